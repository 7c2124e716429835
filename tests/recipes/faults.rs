//! Every recipe, cancelled at each await point and with each request and reply lost in turn.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{join_all, poll_fn};
use futures::stream::FuturesUnordered;
use prodcon::recipes::zookeeper_client::CreateMode;
use prodcon::recipes::{
    AtomicLong, Barrier, DoubleBarrier, Error, Limit, Mutex, Queue, Result, Semaphore, Session, SharedCount,
    Transaction,
};

use crate::fixture::{BRIEF, Fixture, STEADY};
use crate::support::proxy::{Fault, Harm, Proxy, opcode};
use crate::support::{eventually, soon};

/// A use of a recipe that has to wait for a rival, and that takes effect a known number of times.
#[derive(Clone, Copy, Debug)]
enum Use {
    FreshMutex,
    Mutex,
    Semaphore,
    Barrier,
    DoubleBarrier,
    Put,
    Take,
    Add,
    CompareAndSet,
}

const USES: [Use; 9] = {
    use Use::*;
    [FreshMutex, Mutex, Semaphore, Barrier, DoubleBarrier, Put, Take, Add, CompareAndSet]
};

/// The recipes of one session at one path.
struct Recipes {
    path: String,
    mutex: Mutex,
    semaphore: Semaphore,
    barrier: Barrier,
    pair: DoubleBarrier,
    queue: Queue,
    long: AtomicLong,
    count: SharedCount,
}

impl Recipes {
    fn new(session: &Session, path: &str) -> Result<Self> {
        let at = |name| format!("{path}/{name}");
        Ok(Self {
            path: path.to_owned(),
            mutex: Mutex::new(session, at("mutex"))?,
            semaphore: Semaphore::new(session, at("semaphore"), Limit::Shared(at("count")))?,
            barrier: Barrier::new(session, at("barrier"))?,
            pair: DoubleBarrier::new(session, at("pair"), 2)?,
            queue: Queue::new(session, at("queue"), at("claims"))?.bounded(1),
            long: AtomicLong::new(session, at("long"))?,
            count: SharedCount::new(session, at("count"))?,
        })
    }

    /// Leaves one more node each time that it is applied.
    fn effect(&self) -> Transaction {
        Transaction::new().create(format!("{}/count/effect-", self.path), [], CreateMode::PersistentSequential)
    }
}

impl Use {
    /// Gets in the way, and gives what gets out of it again.
    async fn obstruct(self, rival: &Recipes) -> Result<impl Future<Output = Result<()>>> {
        rival.count.create_if_missing(3).await?;
        let (mut guard, mut permits) = (None, Vec::new());
        match self {
            Self::Mutex => guard = Some(rival.mutex.acquire().await?),
            Self::Semaphore => permits = rival.semaphore.acquire_up_to(3).await?,
            Self::Barrier => rival.barrier.set().await?,
            Self::Put => rival.queue.put("in the way").await?,
            _ => {}
        }
        Ok(async move {
            drop((guard, permits));
            match self {
                Self::Barrier => rival.barrier.remove().await,
                Self::DoubleBarrier => rival.pair.enter().await?.leave().await,
                Self::Put => rival.queue.take().await?.ack().await,
                Self::Take => rival.queue.put("item").await,
                _ => Ok(()),
            }
        })
    }

    async fn run(self, ours: &Recipes) -> Result<()> {
        match self {
            Self::FreshMutex => ours.mutex.try_acquire().await?.expect("a free mutex").release().await,
            Self::Mutex => {
                let mut guard = ours.mutex.acquire().await?;
                guard.commit(ours.effect()).await?;
                let guard = guard.commit_and_rejoin(ours.effect()).await?.acquire().await?;
                drop(guard);
                ours.mutex.acquire().await?.commit_and_release(ours.effect()).await
            }
            Self::Semaphore => {
                let mut permits = ours.semaphore.acquire_up_to(3).await?;
                let traded = ours.semaphore.release_and_acquire(permits.remove(0)).await?;
                drop(traded);
                drop(ours.semaphore.acquire().await?);
                Semaphore::release_all(permits).await
            }
            Self::Barrier => ours.barrier.wait().await,
            Self::DoubleBarrier => ours.pair.enter().await?.leave().await,
            Self::Put => ours.queue.put("item").await,
            Self::Take => {
                drop(ours.queue.take().await?);
                ours.queue.take().await?.commit_and_ack(ours.effect()).await
            }
            Self::Add => ours.long.add(1).await.map(|sum| assert_eq!(sum, 1)),
            Self::CompareAndSet => {
                ours.count.compare_and_set(&ours.count.get().await?, 4).await.map(|set| assert!(set))
            }
        }
    }

    /// How often it has taken effect, and how often a whole run does.
    async fn effects(self, fixture: &Fixture, rival: &Recipes) -> Result<(usize, usize)> {
        let committed = fixture.children(&format!("{}/count", rival.path)).await.len();
        Ok(match self {
            Self::Mutex => (committed, 3),
            Self::Take => (committed, 1),
            Self::Put => (rival.queue.depth().await?, 1),
            Self::Add => (rival.long.get().await? as usize, 1),
            Self::CompareAndSet => (rival.count.get().await?.version as usize, 1),
            _ => (committed, 0),
        })
    }
}

struct Stage {
    fixture: Fixture,
    session: Session,
    proxy: Proxy,
}

impl Stage {
    async fn new() -> Self {
        let fixture = Fixture::new().await;
        let (session, proxy) = fixture.proxied_session(STEADY).await;
        Self { fixture, session, proxy }
    }

    /// Plays a use through `perform`, which says whether it ran to its end, and checks what is left.
    async fn play(&self, case: Use, step: usize, perform: impl AsyncFnOnce(&Recipes) -> bool) -> bool {
        let path = format!("/{}", uuid::Uuid::new_v4());
        let (ours, rival) = (Recipes::new(&self.session, &path), Recipes::new(&self.fixture.observer, &path));
        let (ours, rival) = (ours.unwrap(), rival.unwrap());
        let give_way = case.obstruct(&rival).await.unwrap();
        let mut rival_part = pin!(async {
            self.quiet().await;
            give_way.await.unwrap();
        });
        let (mut our_part, mut rival_is_done) = (Box::pin(soon("our part", perform(&ours))), false);
        let completed = loop {
            tokio::select! {
                completed = &mut our_part => break completed,
                () = &mut rival_part, if !rival_is_done => rival_is_done = true,
            }
        };
        // Without us, a rival at the double barrier would wait for ever.
        if !rival_is_done && (completed || !matches!(case, Use::DoubleBarrier)) {
            soon("the rival", rival_part).await;
        }

        let client = self.session.client();
        eventually(&format!("{case:?} at step {step} to leave no node"), async || {
            self.session.retry(|| client.list_ephemerals(&path)).await.unwrap().is_empty()
        })
        .await;
        let (effects, whole) = case.effects(&self.fixture, &rival).await.unwrap();
        assert!(effects == whole || (!completed && effects < whole), "{case:?} at step {step} had {effects} effects");
        if matches!(case, Use::Take) {
            assert_eq!(rival.queue.depth().await.unwrap() + effects, 1, "at step {step}");
        }
        completed
    }

    /// Resolves once our side has probably come to a wait. Being early only makes a run cover less.
    async fn quiet(&self) {
        let mut seen = None;
        while seen.replace(self.proxy.requests()) != seen {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }
}

/// Drops the future at the await point where it waits for the `polls`th time.
async fn cancel_after<T>(mut polls: usize, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    let counted = poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Pending if polls == 0 => Poll::Ready(None),
        poll => {
            polls = polls.saturating_sub(1);
            poll.map(Some)
        }
    });
    // With a waker of its own, it is polled only when it can go on, and not whenever its neighbours can.
    FuturesUnordered::from_iter([counted]).next().await.flatten()
}

#[tokio::test]
async fn cancelling_at_any_await_point_leaves_nothing() {
    join_all(USES.map(async |case| {
        let stage = Stage::new().await;
        for polls in 0.. {
            let perform =
                async |ours: &Recipes| cancel_after(polls, case.run(ours)).await.transpose().unwrap().is_some();
            if stage.play(case, polls, perform).await {
                return assert!(polls > 0, "{case:?} never waited");
            }
        }
    }))
    .await;
}

/// Strikes the first request of each use, then the second, and so on until a run has no more.
async fn strike_each_request(fault: Fault, then_cancel: bool) {
    join_all(USES.map(async |case| {
        let stage = Stage::new().await;
        for nth in 0.. {
            let trigger = stage.proxy.inject_nth(fault, nth);
            let mut struck = false;
            let perform = async |ours: &Recipes| {
                let completed = tokio::select! {
                    result = case.run(ours) => {
                        assert_eq!(result, Ok(()), "{case:?} at step {nth}");
                        true
                    }
                    () = trigger.fired(), if then_cancel => false,
                };
                struck = trigger.has_fired();
                completed
            };
            stage.play(case, nth, perform).await;
            stage.proxy.disarm();
            if !struck {
                return assert!(nth > 0, "{case:?} sent nothing");
            }
        }
    }))
    .await;
}

#[tokio::test]
async fn losing_any_request_changes_nothing() {
    strike_each_request(Fault::Request(Harm::Cut), false).await;
}

#[tokio::test]
async fn losing_any_reply_changes_nothing() {
    strike_each_request(Fault::Reply(Harm::Drop), false).await;
}

#[tokio::test]
async fn cancelling_just_after_any_lost_reply_leaves_nothing() {
    strike_each_request(Fault::Reply(Harm::Drop), true).await;
}

#[tokio::test]
async fn a_reply_lost_with_the_session_is_reported_as_unknown() {
    let fixture = Fixture::new().await;
    let (session, proxy) = fixture.proxied_session(BRIEF).await;
    proxy.inject(Fault::Reply(Harm::DropAndRefuse), |request| request.opcode == opcode::MULTI);
    let added = soon("the add", AtomicLong::new(&session, "/long").unwrap().add(1)).await;
    assert_eq!(added, Err(Error::OutcomeUnknown));
    assert!(added.unwrap_err().is_unknown_outcome());
    assert_eq!(AtomicLong::new(&fixture.observer, "/long").unwrap().get().await, Ok(1));
    fixture.await_children("/long", 0).await;
}
