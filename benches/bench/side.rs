//! The things whose rate is measured.

use std::time::Duration;

use serde_json::Value;

use crate::curator::{self, Curator};
use crate::{Run, Servers, jetstream, jobs, pipeline, recipes};

#[derive(Clone, PartialEq)]
pub enum Side {
    /// The spec of a job that never ends.
    Job(Value),
    /// The same on servers of its own, with TLS to them and among them.
    JobOverTls(Value),
    /// The spec of a job with one demo producer, timed from its first item to its last.
    WholeJob(Value),
    /// The specs of jobs that never end, each of which feeds the next.
    Pipeline(Vec<Value>),
    Recipe(recipes::Work),
    /// Sessions that each do an item's work and then write a node of their own. No durable answer can cost less.
    BareWrites {
        sessions: usize,
        item_time: Duration,
    },
    Curator(curator::Work),
    JetStream {
        consumers: usize,
    },
    /// A command that reads the same item again and again. The guess is about its rate, and only sizes the input.
    Shell {
        command: &'static str,
        item: &'static str,
        guess: f64,
    },
}

/// Operations per second in each window, or why this side cannot run here.
pub type Rates = Result<Vec<f64>, &'static str>;

#[derive(Default)]
pub struct Measurer {
    curator: Option<Curator>,
    known: Vec<(Servers, Side, Rates)>,
}

impl Measurer {
    /// Measures a side once on each ensemble, however many rows have it.
    pub async fn rates(&mut self, side: &Side, run: &Run) -> Rates {
        if let Some((.., rates)) = self.known.iter().find(|known| known.0 == run.servers && known.1 == *side) {
            return rates.clone();
        }
        let rates = self.measure(side, run).await;
        self.known.push((run.servers, side.clone(), rates.clone()));
        rates
    }

    pub async fn measure(&mut self, side: &Side, run: &Run) -> Rates {
        let rates = match *side {
            Side::Job(ref spec) => jobs::steady(run, spec).await,
            Side::JobOverTls(ref spec) => jobs::over_tls(run, spec).await,
            Side::WholeJob(ref spec) => jobs::whole(run, spec).await,
            Side::Pipeline(ref specs) => pipeline::steady(run, specs).await,
            Side::Recipe(work) => recipes::measure(run, work).await,
            Side::BareWrites { sessions, item_time } => recipes::bare_writes(run, sessions, item_time).await,
            Side::Curator(work) => self.curator.get_or_insert_with(Curator::start).measure(work, run).await,
            Side::JetStream { consumers } => jetstream::measure(run, consumers).await?,
            Side::Shell { command, item, guess } => jobs::shell(run, command, item, guess).await,
        };
        run.clean_up().await;
        Ok(rates)
    }
}
