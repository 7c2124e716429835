//! The recipes' rows. Each session does one thing at a time, as each of Curator's does.
//!
//! Each side uses its fastest form. For our mutex and semaphore that is to release and line up again in one write.

use std::cell::Cell;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use prodcon::recipes::{AtomicLong, Config, Limit, Mutex, Queue, Result, Semaphore, Session, Transaction};
use tokio::time::{Instant, sleep};

use crate::curator::{Pipeline, Work};
use crate::support::PATIENCE;
use crate::{Row, Run, Side};

pub fn rows() -> Vec<Row> {
    let counter_row = |work: &str, sessions| Row {
        work: format!("A counter changed under the mutex, {work}"),
        ours: Side::new(move |run| counter(run, sessions)),
        beside: "the same in Curator",
        theirs: Side::Curator(Work::Counter { sessions }),
        target: 2.2,
    };
    vec![
        Row {
            work: "Mutex hand-overs, 8 sessions".into(),
            ours: Side::new(|run| mutex(run, 8)),
            beside: "InterProcessMutex",
            theirs: Side::Curator(Work::Mutex { sessions: 8 }),
            target: 1.7,
        },
        Row {
            work: "Mutex hand-overs, each a separate acquire and drop".into(),
            ours: Side::new(|run| mutex_by_itself(run, 8)),
            beside: "the same",
            theirs: Side::Curator(Work::Mutex { sessions: 8 }),
            target: 1.7,
        },
        Row {
            work: "No lock: one session's bare writes, one after another".into(),
            ours: Side::new(bare_writes),
            beside: "the same",
            theirs: Side::Curator(Work::Mutex { sessions: 8 }),
            target: 0.0,
        },
        counter_row("1 session", 1),
        counter_row("8 sessions", 8),
        Row {
            work: "Semaphore acquire and release, 8 sessions, 4 permits".into(),
            ours: Side::new(|run| semaphore(run, 8, 4)),
            beside: "InterProcessSemaphoreV2",
            theirs: Side::Curator(Work::Semaphore { sessions: 8, permits: 4 }),
            target: 2.0,
        },
        Row {
            work: "Queue recipe, 4 + 4 sessions".into(),
            ours: Side::new(|run| queue(run, Pipeline::default())),
            beside: "DistributedQueue with lockPath and maxItems",
            theirs: Side::Curator(Work::Queue(Pipeline::default())),
            target: 2.0,
        },
    ]
}

async fn mutex(run: Run, sessions: usize) -> f64 {
    rate(&run, sessions, async |session, _, count| {
        let mutex = Mutex::new(session, format!("{}/lock", run.path))?;
        let mut guard = mutex.acquire().await?;
        loop {
            guard = guard.commit_and_rejoin(Transaction::new()).await?.acquire().await?;
            count();
        }
    })
    .await
}

async fn mutex_by_itself(run: Run, sessions: usize) -> f64 {
    rate(&run, sessions, async |session, _, count| {
        let mutex = Mutex::new(session, format!("{}/lock", run.path))?;
        loop {
            drop(mutex.acquire().await?);
            count();
        }
    })
    .await
}

/// No hand-over can take less than one durable write.
async fn bare_writes(run: Run) -> f64 {
    rate(&run, 1, async |session, _, count| {
        AtomicLong::new(session, &run.path)?.add(0).await?;
        loop {
            session.client().set_data(&run.path, &[], None).await?;
            count();
        }
    })
    .await
}

async fn counter(run: Run, sessions: usize) -> f64 {
    rate(&run, sessions, async |session, _, count| {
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

async fn semaphore(run: Run, sessions: usize, permits: u32) -> f64 {
    rate(&run, sessions, async |session, _, count| {
        let semaphore = Semaphore::new(session, format!("{}/semaphore", run.path), Limit::Fixed(permits))?;
        let mut permit = semaphore.acquire().await?;
        loop {
            permit = semaphore.release_and_acquire(permit).await?;
            count();
        }
    })
    .await
}

async fn queue(run: Run, Pipeline { sessions, capacity, item_bytes, .. }: Pipeline) -> f64 {
    rate(&run, 2 * sessions, async |session, index, count| {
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
async fn rate(run: &Run, sessions: usize, work: impl AsyncFn(&Session, usize, &dyn Fn()) -> Result<()>) -> f64 {
    let config = Config::new(&run.hosts).session_timeout(PATIENCE);
    let sessions = join_all((0..sessions).map(async |_| Session::connect(&config).await.unwrap())).await;
    let done = Cell::new(0_u32);
    let count = || done.set(done.get() + 1);
    let mut loops: FuturesUnordered<_> =
        sessions.iter().enumerate().map(|(index, session)| work(session, index, &count)).collect();
    let measure = async {
        sleep(run.warm_up).await;
        done.set(0);
        let began = Instant::now();
        sleep(run.duration).await;
        f64::from(done.get()) / began.elapsed().as_secs_f64()
    };
    let rate = tokio::select! {
        rate = measure => rate,
        ended = loops.next() => panic!("the work ended with {ended:?}"),
    };
    drop(loops);
    join_all(sessions.into_iter().map(Session::close)).await;
    rate
}
