//! The producer of a `fromJob` job: each line of the upstream job's results becomes an item here.
//!
//! The other job's log never changes, and records how many items were made of what has been freed. So a relay that
//! starts again numbers every line as before, and this job's cursor skips those that it has. A result that cannot be cut
//! into lines becomes one dead item.

use std::time::Duration;

use axum::http::StatusCode;
use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::Problem;
use super::extract::Json;
use super::state::{Sidecar, State};
use crate::api::Relay;
use crate::api::portions::{Items, Portion};
use crate::job::ledger::{Advance, DeadPut, Failure, Put, Reader, Refusal, Source, Taken, Writer};
use crate::job::{self, Finished, Job, JobRef, Outcome};

/// Freeing takes a commit of the other job, so it waits this long, or for this part of that job's room.
const FREE_INTERVAL: Duration = Duration::from_millis(100);
const FREE_SHARE: u64 = 4;
const IDLE_WAIT: Duration = Duration::from_secs(30);
/// How often the relay checks a failed upstream job, or its own buffer before it fails this job.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

enum Stop {
    /// No later try can do better.
    Broken(String),
    Problem(Problem),
}

impl From<job::Error> for Stop {
    fn from(error: job::Error) -> Self {
        match error {
            job::Error::Missing => {
                Self::Broken("it was deleted before all of them were read; apply both jobs anew".into())
            }
            error => Self::Problem(error.into()),
        }
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Broken(refusal.to_string())
    }
}

/// Replies when the upstream job has succeeded and all its results are stored here, or with the reason why they cannot
/// be.
pub async fn relay(sidecar: State, Json(query): Json<Relay>) -> Result<axum::Json<Option<Failure>>, Problem> {
    let own = sidecar.member.job().await?;
    let Some(upstream) = own.upstream().await? else {
        return Err(Problem::new(StatusCode::CONFLICT, "this job reads no other job"));
    };
    match sidecar.copy_results(&own.neighbour(&upstream.uid), &upstream.name, query).await {
        Ok(()) => Ok(axum::Json(None)),
        Err(Stop::Problem(problem)) => Err(problem),
        Err(Stop::Broken(why)) => {
            // Failing the job would stop the work, so the items that are already here finish first.
            while own.counts().await?.depth() > 0 && !sidecar.member.state().borrow().over {
                sleep(LOOK_INTERVAL).await;
            }
            Ok(axum::Json(Some(Failure::new(format!("cannot read the results of the job {}: {why}", upstream.name)))))
        }
    }
}

impl Sidecar {
    async fn copy_results(&self, upstream: &Job, name: &str, query: Relay) -> Result<(), Stop> {
        let reader = Reader::Job(JobRef { name: query.job_name.clone(), uid: self.member.uid().into() });
        upstream.become_reader(reader.clone()).await??;
        let mut taken = Taken { id: u64::MAX, ..upstream.results(u64::MAX, Duration::ZERO).await?.log.taken };
        let (mut freed, mut unfreed_bytes) = (Instant::now(), 0);
        loop {
            let page =
                upstream.results(taken.segment, if unfreed_bytes > 0 { FREE_INTERVAL } else { IDLE_WAIT }).await?;
            // The relay that this one replaces may have stored more.
            if page.first > taken.segment {
                taken = page.log.taken;
                continue;
            }
            taken.segment = page.end();
            for entries in &page.segments {
                unfreed_bytes += 1 + entries
                    .iter()
                    .map(|it| it.item.len() + it.result.as_ref().map_or(0, Bytes::len))
                    .sum::<usize>() as u64;
            }
            taken.items = self.put_lines(page.segments.into_iter().flatten(), name, taken.items, &query).await?;

            let has_all = page.outcome.is_some() && taken.segment == page.log.tail;
            let is_due =
                has_all || freed.elapsed() >= FREE_INTERVAL || Some(unfreed_bytes * FREE_SHARE) >= page.max_bytes;
            if is_due && page.log.head < taken.segment {
                upstream.free_results(reader.clone(), Advance { taken, free_before: taken.segment }).await??;
                (freed, unfreed_bytes) = (Instant::now(), 0);
            }
            match page.outcome.filter(|_| has_all) {
                Some(Outcome::Succeeded) => return Ok(()),
                Some(Outcome::Failed { .. }) => sleep(LOOK_INTERVAL).await,
                None => {}
            }
        }
    }

    /// Stores the lines, the first of which has the number `next`, and returns the number after the last.
    async fn put_lines(
        &self,
        entries: impl Iterator<Item = Finished>,
        upstream: &str,
        mut next: u64,
        query: &Relay,
    ) -> Result<u64, Stop> {
        let mut portion = Portion::default();
        for Finished { id, result, .. } in entries {
            let data = result.unwrap_or_default();
            match Items::of(query.delimiter, data.clone()).await {
                Ok(mut items) => {
                    while portion.fill(&mut items).await {
                        next = self.put_portion(&mut portion, next, query).await?;
                    }
                }
                Err(error) => {
                    // It takes a number for each line that it could have: release 0.2.0 may have stored some of them.
                    next = self.put_portion(&mut portion, next, query).await? + data.len() as u64;
                    let reason =
                        format!("it is the result of item {id} of the job {upstream}, and no list of items: {error}");
                    let put = DeadPut { data, failure: Failure::new(reason), writer: writer(query), next };
                    self.member.put_dead(put).await.map_err(|refusal| Stop::Problem(refusal.into()))?;
                }
            }
        }
        self.put_portion(&mut portion, next, query).await
    }

    async fn put_portion(&self, portion: &mut Portion, next: u64, query: &Relay) -> Result<u64, Stop> {
        let items = portion.take();
        if items.is_empty() {
            return Ok(next);
        }
        let put =
            Put { items, lines: query.delimiter.gives_lines(), writer: Some(writer(query)), sequence: Some(next) };
        let outcome = self.member.put(put, None).await;
        outcome.refusal.map_or(Ok(next + outcome.stored.count as u64), |refusal| Err(Stop::Problem(refusal.into())))
    }
}

fn writer(query: &Relay) -> Writer {
    Writer { source: Source::Producer(0), epoch: query.epoch }
}
