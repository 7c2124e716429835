//! Our recipes, and bare writes. Each session does one thing at a time, as each of Curator's does.

use std::cell::Cell;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use prodcon::recipes::{AtomicLong, Config, Limit, Mutex, Queue, Result, Semaphore, Session, Transaction};
use tokio::time::sleep;

use crate::Run;
use crate::curator::Pipeline;
use crate::support::PATIENCE;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Mutex { sessions: usize },
    MutexSeparately { sessions: usize },
    Counter { sessions: usize },
    Semaphore { sessions: usize, permits: u32 },
    Queue(Pipeline),
}

pub async fn measure(run: &Run, work: Work) -> Vec<f64> {
    match work {
        Work::Mutex { sessions } => mutex(run, sessions).await,
        Work::MutexSeparately { sessions } => mutex_separately(run, sessions).await,
        Work::Counter { sessions } => counter(run, sessions).await,
        Work::Semaphore { sessions, permits } => semaphore(run, sessions, permits).await,
        Work::Queue(pipeline) => queue(run, pipeline).await,
    }
}

async fn mutex(run: &Run, sessions: usize) -> Vec<f64> {
    rate(run, sessions, async |session, _, count| {
        let mutex = Mutex::new(session, format!("{}/lock", run.path))?;
        let mut guard = mutex.acquire().await?;
        loop {
            guard = guard.commit_and_rejoin(Transaction::new()).await?.acquire().await?;
            count();
        }
    })
    .await
}

async fn mutex_separately(run: &Run, sessions: usize) -> Vec<f64> {
    rate(run, sessions, async |session, _, count| {
        let mutex = Mutex::new(session, format!("{}/lock", run.path))?;
        loop {
            drop(mutex.acquire().await?);
            count();
        }
    })
    .await
}

pub async fn bare_writes(run: &Run, sessions: usize, item_time: Duration) -> Vec<f64> {
    rate(&run.for_items_of(item_time), sessions, async |session, index, count| {
        let node = format!("{}/{index}", run.path);
        AtomicLong::new(session, &node)?.add(0).await?;
        loop {
            // A sleep of zero would still wait for the timer's next tick.
            if !item_time.is_zero() {
                sleep(item_time).await;
            }
            session.client().set_data(&node, &[0; 8], None).await?;
            count();
        }
    })
    .await
}

async fn counter(run: &Run, sessions: usize) -> Vec<f64> {
    rate(run, sessions, async |session, _, count| {
        let (mutex, value) = (Mutex::new(session, format!("{}/lock", run.path))?, format!("{}/value", run.path));
        AtomicLong::new(session, &value)?.add(0).await?;
        let (mut guard, mut bytes) = mutex.acquire_and_read(&value).await?;
        loop {
            let next = i64::from_be_bytes(bytes.unwrap().try_into().unwrap()) + 1;
            let waiter = guard.commit_and_rejoin(Transaction::new().set(&value, next.to_be_bytes())).await?;
            count();
            (guard, bytes) = waiter.acquire_and_read(&value).await?;
        }
    })
    .await
}

async fn semaphore(run: &Run, sessions: usize, permits: u32) -> Vec<f64> {
    rate(run, sessions, async |session, _, count| {
        let semaphore = Semaphore::new(session, format!("{}/semaphore", run.path), Limit::Fixed(permits))?;
        loop {
            drop(semaphore.acquire().await?);
            count();
        }
    })
    .await
}

async fn queue(run: &Run, Pipeline { sessions, capacity, item_bytes, .. }: Pipeline) -> Vec<f64> {
    rate(run, 2 * sessions, async |session, index, count| {
        let queue = Queue::new(session, format!("{}/queue", run.path), format!("{}/claims", run.path))?;
        let (queue, item) = (queue.bounded(capacity), vec![0; item_bytes]);
        loop {
            if index < sessions {
                queue.put(&item).await?;
            } else {
                queue.take().await?.ack().await?;
                count();
            }
        }
    })
    .await
}

/// Runs the endless work once per session, given the session's index, and says how often per second it counts.
async fn rate(run: &Run, sessions: usize, work: impl AsyncFn(&Session, usize, &dyn Fn()) -> Result<()>) -> Vec<f64> {
    let config = Config::new(&run.hosts).session_timeout(PATIENCE);
    let sessions = join_all((0..sessions).map(async |_| Session::connect(&config).await.unwrap())).await;
    let done = Cell::new(0);
    let count = || done.set(done.get() + 1);
    let mut loops: FuturesUnordered<_> =
        sessions.iter().enumerate().map(|(index, session)| work(session, index, &count)).collect();
    let rates = tokio::select! {
        rates = crate::rate::in_windows(run, async || done.get()) => rates,
        ended = loops.next() => panic!("the work ended with {ended:?}"),
    };
    drop(loops);
    join_all(sessions.into_iter().map(Session::close)).await;
    rates
}
