//! The processes around the real member loops: a worker, a producer, the operator and a reader of results.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{join_all, pending};
use prodcon::job::ledger::{Claimed, CursorAction, Failure, Put, Reader, Refusal, Source, Verdict, Writer};
use prodcon::job::{self, Deduplicate, InOrder, Job, Member, ReplicaId, Role, Settings};
use prodcon::recipes::Connection;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::history::{SharedHistory, item_of};
use crate::scenario::{Scenario, Work, ms, secs};

/// As long as a cluster's paths are.
pub const ROOT: &str = "/prodcon/a-namespace";
pub const UID: &str = "00000000-0000-0000-0000-000000000000";
const GRACE_PERIOD: Duration = secs(30);

/// What can be done to a pod from outside.
#[derive(Default)]
pub struct Signals {
    pub delete: Notify,
    pub crash_worker: Notify,
}

pub struct Pod {
    pub scenario: Arc<Scenario>,
    pub history: SharedHistory,
    pub signals: Arc<Signals>,
    pub host: usize,
    pub connection: Connection,
    /// `None` for a gateway that feeds a standing queue.
    pub replica: Option<ReplicaId>,
}

/// Calls its closure when it is dropped, as when its task is cancelled.
fn on_drop(action: impl FnOnce()) -> impl Sized {
    std::mem::DropGuard::new((), |()| action())
}

impl Pod {
    /// Ends when the pod has left.
    pub async fn run(self) {
        let name = format!("pod-{}", self.host);
        let (member, loops) = Member::new(self.connection.clone(), ROOT, UID, &name, self.replica);
        let life = async {
            match self.replica.map(|replica| replica.role) {
                Some(Role::Consumer) => self.consume(&member).await,
                _ => tokio::select! {
                    biased;
                    () = self.signals.delete.notified() => {}
                    () = self.produce(&member) => {}
                },
            }
            member.set_present(false);
            member.leave().await;
            pending::<()>().await;
        };
        tokio::select! {
            biased;
            ended = loops => self.history.lock().check(ended.is_ok(), || format!("{name} stopped: {ended:?}")),
            () = life => {}
        }
        drop(member);
        self.connection.close().await;
    }

    fn input(&self) -> Vec<Bytes> {
        let Scenario { items, item_bytes, settings, .. } = &*self.scenario;
        let (index, sharers) = (self.replica.map_or(0, |it| it.index), settings.producers.unwrap_or(1));
        let own = (1..=*items).skip(index as usize).step_by(sharers as usize);
        let repeats = matches!(settings.deduplicate, Some(Deduplicate::Always { .. }));
        let text = |item: u64| {
            let mut text = item.to_string().into_bytes();
            text.resize(*item_bytes, b' ');
            Bytes::from(text)
        };
        own.flat_map(|item| vec![text(item); if repeats && item % 3 == 0 { 2 } else { 1 }]).collect()
    }

    async fn produce(&self, member: &Member) {
        let source = self.replica.map_or(Source::Put(1), |replica| Source::Producer(replica.index));
        let (writer, mut state) = (Writer { source, epoch: self.host as u64 }, member.state());
        let feed = async {
            if self.replica.is_some() {
                member.set_present(true);
                let _ = state.wait_for(|state| state.holds_replica || state.over).await;
            }
            let mut next = member.move_cursor(writer.clone(), CursorAction::Take).await?.last().count;
            let _ = state.wait_for(|state| state.barrier_open || state.over).await;
            for items in self.input()[next as usize..].chunks(self.scenario.items_per_put as usize) {
                let put = Put {
                    items: items.to_vec().into(),
                    lines: true,
                    writer: Some(writer.clone()),
                    sequence: Some(next),
                };
                member.put(put, None).await.refusal.map_or(Ok(()), Err)?;
                next += items.len() as u64;
            }
            match self.replica {
                Some(_) => member.move_cursor(writer, CursorAction::Finish).await.map(drop),
                None => member.close().await,
            }
        };
        if let Err(refusal) = feed.await {
            let is_expected =
                matches!(refusal, Refusal::Finished | Refusal::Closed | Refusal::Over | Refusal::Superseded);
            self.history.lock().check(is_expected, || format!("a producer was refused: {refusal}"));
        }
    }

    /// As the worker does: it attaches, runs commands while that is safe, and gives back what it holds when it detaches.
    async fn consume(&self, member: &Member) {
        let (leaving, mut state) = (watch::Sender::new(false), member.state());
        let mut deleted = pin!(async {
            self.signals.delete.notified().await;
            leaving.send_replace(true);
            sleep(GRACE_PERIOD).await;
        });
        member.set_batch_size(self.scenario.settings.batch.map(|batch| batch.size as usize));
        while !*leaving.borrow() && !state.borrow().over {
            member.set_present(true);
            let work = async {
                tokio::select! {
                    biased;
                    () = until_true(&leaving) => return,
                    _ = state.wait_for(|state| state.barrier_open && state.holds_replica || state.over) => {}
                }
                join_all((0..self.scenario.workers).map(|_| self.work(member, &leaving))).await;
            };
            let has_crashed = tokio::select! {
                biased;
                () = self.until_unsafe(member) => false,
                () = self.signals.crash_worker.notified() => true,
                () = &mut deleted => false,
                () = work => false,
            };
            member.set_present(false);
            member.take_back(has_crashed, None, None);
            sleep(ms(20)).await;
        }
    }

    async fn until_unsafe(&self, member: &Member) {
        let mut heard = member.safe_until();
        while heard > Instant::now() {
            heard = member.safe_until();
            self.history.lock().safe_until.insert(self.host, heard);
            sleep_until(heard.min(Instant::now() + member.beat_interval())).await;
        }
    }

    async fn work(&self, member: &Member, leaving: &watch::Sender<bool>) {
        let most = self.scenario.settings.batch.map_or(1, |batch| batch.size as usize);
        let mut next = member.claim(most, secs(30));
        loop {
            let claims = {
                self.history.lock().waiting_workers += 1;
                let _waiting = on_drop(|| self.history.lock().waiting_workers -= 1);
                tokio::select! {
                    biased;
                    () = until_true(leaving) => return,
                    claims = next.receive() => claims,
                }
            };
            let Some(claims) = claims else { return };
            let (exit_code, work) = if claims.is_empty() { (0, Vec::new()) } else { self.attempt(&claims).await };
            let answer = |(claim, work): (&Claimed, Work)| match exit_code {
                0 => member.answer(claim.serial, Verdict::Ack, result(claim, work)),
                code => member.answer(
                    claim.serial,
                    Verdict::Nack(Failure { exit_code: Some(code), ..Failure::new("failed") }),
                    Bytes::new(),
                ),
            };
            let answers = join_all(claims.iter().zip(work).map(answer));
            let more = (!*leaving.borrow()).then(|| member.claim(most, secs(30)));
            let counted = answers.await;
            for (claim, _) in claims.iter().zip(counted).filter(|(_, counts)| *counts && exit_code == 0) {
                self.history.lock().acknowledged(claim);
            }
            let Some(more) = more else { return };
            next = more;
        }
    }

    async fn attempt(&self, claims: &[Claimed]) -> (i32, Vec<Work>) {
        let (number, work) = self.history.lock().start(self.host, claims);
        let _running = on_drop(|| self.history.lock().end(number));
        sleep(work.iter().map(|work| work.time).max().unwrap()).await;
        let exit_code = work.iter().map(|work| work.exit_code).max().unwrap();
        self.history.lock().exited(claims, exit_code);
        (exit_code, work)
    }
}

async fn until_true(flag: &watch::Sender<bool>) {
    let _ = flag.subscribe().wait_for(|flag| *flag).await;
}

fn result(claim: &Claimed, work: Work) -> Bytes {
    let mut text = item_of(&claim.data).to_string().into_bytes();
    text.resize(work.result_bytes.max(text.len()), b' ');
    text.into()
}

pub async fn job(connection: &Connection) -> job::Result<Job> {
    Ok(Job::new(connection.session().await?, ROOT, UID))
}

/// Keeps the ledger's settings up to date.
pub async fn operate(connection: Connection, mut settings: watch::Receiver<Settings>) {
    loop {
        let wanted = settings.borrow_and_update().clone();
        let _ = timeout(secs(15), async { job(&connection).await?.configure(&wanted).await }).await;
        let _ = timeout(secs(2), settings.changed()).await;
    }
}

/// As `prodcon results --follow --take` does, through a gateway.
pub async fn take_results(connection: Connection, history: SharedHistory) {
    const READER: Reader = Reader::Command(1);
    let (member, loops) = Member::new(connection, ROOT, UID, "reader", None);
    let take = async {
        persist(async || member.job().await?.become_reader(READER).await).await.unwrap();
        let mut order = InOrder::new(&Default::default());
        loop {
            let page = persist(async || member.job().await?.results(order.next_segment(), secs(20)).await).await;
            let has_all = page.outcome.is_some() && page.end() >= page.log.tail;
            for finished in order.push(page) {
                let (Ok(result), mut history) = (finished.result, history.lock()) else { continue };
                let item = item_of(&finished.item);
                history.check(item_of(&result) == item, || format!("item {item} has another's result"));
                history.results_taken.push(item);
            }
            let (advance, until) = (order.advance(), history.lock().reader_stalls_until);
            sleep_until(until).await;
            persist(async || member.job().await?.free_results(READER, advance).await).await.unwrap();
            if has_all {
                return;
            }
            sleep(ms(10)).await;
        }
    };
    tokio::select! {
        biased;
        ended = loops => panic!("the gateway stopped: {ended:?}"),
        () = take => {}
    }
}

pub async fn persist<T>(call: impl AsyncFn() -> job::Result<T>) -> T {
    loop {
        match call().await {
            Ok(answer) => return answer,
            Err(_) => sleep(ms(100)).await,
        }
    }
}
