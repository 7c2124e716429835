//! Faults drawn from a seed. Each pod and the ensemble have a schedule of their own, and all run at once.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use prodcon::job::Role;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use tokio::sync::RwLock;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::support::eventually;
use crate::support::proxy::{self, Harm};
use crate::support::rig::{Part, Pod};
use crate::support::zookeeper::Ensemble;
use crate::traffic::{self, SESSION_TIMEOUT, Stage, Traffic};

const PARTS: [Part; 3] = [Part::Sidecar, Part::Worker, Part::Commands];
/// A producer whose command fails three times fails the job, as it should.
const PRODUCER_KILLS: u32 = 2;
/// Time for other pods to notice a stall, and to take its items.
const LATE: Duration = Duration::from_secs(2);
const SETTLE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
enum PodFault {
    Kill(Part),
    KillAll,
    Freeze(Part),
    FreezeAll,
    Delete,
    Partition,
    /// A report arrives so late that the items which it starts may have gone to another pod. Only its fence stops it.
    LateReport,
    /// Strikes one request or its reply.
    Wire(proxy::Fault, Target),
}

#[derive(Clone, Copy, Debug)]
enum Target {
    Commit,
    Report,
    Write,
    Nth(usize),
}

#[derive(Clone, Copy, Debug)]
enum EnsembleFault {
    KillLeader,
    FreezeLeader,
    LoseQuorum,
    LoseAll,
    IsolateFollower,
}

pub struct Injector<'a> {
    ensemble: &'a Ensemble,
    traffic: &'a Traffic,
    tally: RefCell<BTreeMap<String, usize>>,
    stop: CancellationToken,
    /// A frozen worker cannot stop its commands, so no promise covers it if its session is lost as well.
    sessions_safe: RwLock<()>,
}

/// Shorter than a session in two draws of three, and otherwise longer.
fn length(rng: &mut StdRng) -> Duration {
    SESSION_TIMEOUT.mul_f64(if rng.random_ratio(2, 3) {
        rng.random_range(0.02..0.6)
    } else {
        rng.random_range(1.0..2.4)
    })
}

fn draw(rng: &mut StdRng, length: Duration) -> PodFault {
    let part = *PARTS.choose(rng).unwrap();
    let harm = *[Harm::Drop, Harm::Cut, Harm::Delay(length), Harm::DropAndRefuse, Harm::Blackhole].choose(rng).unwrap();
    let side = if rng.random() { proxy::Fault::Request(harm) } else { proxy::Fault::Reply(harm) };
    let target =
        *[Target::Commit, Target::Report, Target::Write, Target::Nth(rng.random_range(0..10))].choose(rng).unwrap();
    match rng.random_range(0..23) {
        0..3 => PodFault::Kill(part),
        3 => PodFault::KillAll,
        4..7 => PodFault::Freeze(part),
        7 => PodFault::FreezeAll,
        8 => PodFault::Delete,
        9..11 => PodFault::Partition,
        // The hardest case: the write has landed, and its pod goes on without knowing.
        11..15 => {
            PodFault::Wire(proxy::Fault::Reply(Harm::Drop), *[Target::Commit, Target::Report].choose(rng).unwrap())
        }
        _ => PodFault::Wire(side, target),
    }
}

impl<'a> Injector<'a> {
    pub fn new(ensemble: &'a Ensemble, traffic: &'a Traffic) -> Self {
        Self {
            ensemble,
            traffic,
            tally: RefCell::default(),
            stop: CancellationToken::new(),
            sessions_safe: RwLock::new(()),
        }
    }

    /// The faults that have struck, by kind.
    pub fn tally(&self) -> BTreeMap<String, usize> {
        self.tally.borrow().clone()
    }

    pub fn count(&self) -> usize {
        self.tally.borrow().values().sum()
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Returns once it is stopped and every fault is undone.
    pub async fn run(&self, seed: u64) {
        let mut seeds = StdRng::seed_from_u64(seed);
        let pods = self.traffic.stages.iter().flat_map(|stage| stage.pods.iter().map(move |pod| (stage, pod)));
        let pods: Vec<_> = pods.map(|(stage, pod)| self.harm_pod(stage, pod, StdRng::from_rng(&mut seeds))).collect();
        tokio::join!(futures::future::join_all(pods), self.harm_ensemble(StdRng::from_rng(&mut seeds)));
    }

    /// False once stopped.
    async fn rest(&self, seconds: f64) -> bool {
        self.stop.run_until_cancelled(sleep(Duration::from_secs_f64(seconds))).await.is_some()
    }

    fn note(&self, kind: String, length: Option<Duration>) {
        let length = length.map_or("", |length| if length < SESSION_TIMEOUT { ", short" } else { ", long" });
        *self.tally.borrow_mut().entry(format!("{kind}{length}")).or_default() += 1;
    }

    async fn harm_pod(&self, stage: &Stage, pod: &Pod, mut rng: StdRng) {
        // The whole pipeline waits for a pod that is alone in its role.
        let is_alone = stage.pods.iter().filter(|other| other.replica.role == pod.replica.role).count() == 1;
        // In a short session, a report that is late enough would have its items given back for want of trust.
        let outlasts_delays = pod.replica.role == Role::Consumer && stage.rig.spec.session_timeout() > SESSION_TIMEOUT;
        let mut command_kills = 0;
        while self.rest(rng.random_range(0.5..3.5) * if is_alone { 4.0 } else { 1.0 }).await {
            let length = length(&mut rng);
            let fault = if outlasts_delays && rng.random() { PodFault::LateReport } else { draw(&mut rng, length) };
            let kills_a_producer =
                matches!(fault, PodFault::Kill(Part::Commands)) && pod.replica.role == Role::Producer;
            command_kills += u32::from(kills_a_producer);
            if kills_a_producer && command_kills > PRODUCER_KILLS {
                continue;
            }
            let slow = rng.random_ratio(3, 4) && !matches!(fault, PodFault::Wire(..) | PodFault::LateReport);
            if traffic::slowly(slow.then_some(pod), self.strike(pod, fault, length)).await {
                match fault {
                    PodFault::Wire(proxy::Fault::Request(_), _) => self.note("Wire(Request)".into(), None),
                    PodFault::Wire(..) => self.note("Wire(Reply)".into(), None),
                    PodFault::Kill(_) | PodFault::KillAll | PodFault::Delete | PodFault::LateReport => {
                        self.note(format!("{fault:?}"), None)
                    }
                    _ => self.note(format!("{fault:?}"), Some(length)),
                }
            }
            traffic::tend(pod);
        }
    }

    /// False if there was nothing to strike.
    async fn strike(&self, pod: &Pod, fault: PodFault, length: Duration) -> bool {
        traffic::record(pod, "harmed");
        match fault {
            PodFault::Kill(part) | PodFault::Freeze(part) if pod.pids(part).is_empty() => return false,
            PodFault::Kill(part) => pod.kill(part),
            PodFault::KillAll => [Part::Sidecar, Part::Worker].into_iter().for_each(|part| pod.kill(part)),
            PodFault::Delete => pod.delete().await,
            PodFault::Freeze(Part::Sidecar) => {
                pod.signal(Part::Sidecar, SIGSTOP);
                sleep(length).await;
                pod.signal(Part::Sidecar, SIGCONT);
            }
            // A command that is frozen before its exec holds up the worker too.
            PodFault::Freeze(part) => {
                let Ok(_safe) = self.sessions_safe.try_read() else { return false };
                pod.signal(part, SIGSTOP);
                sleep(length).await;
                if pod.call("GET /healthz/worker", "").await.status != 200 {
                    pod.kill(Part::Worker);
                }
                pod.signal(part, SIGCONT);
            }
            PodFault::FreezeAll => {
                traffic::record(pod, "frozen");
                PARTS.into_iter().for_each(|part| pod.signal(part, SIGSTOP));
                sleep(length).await;
                PARTS.into_iter().rev().for_each(|part| pod.signal(part, SIGCONT));
                sleep(SETTLE).await;
                traffic::record(pod, "thawed");
            }
            PodFault::Partition => {
                pod.proxy.blackhole();
                sleep(length).await;
                pod.proxy.heal();
            }
            PodFault::LateReport => {
                return strike_wire(pod, proxy::Fault::Request(Harm::Delay(LATE)), Target::Report, LATE).await;
            }
            PodFault::Wire(fault, target) => return strike_wire(pod, fault, target, length).await,
        }
        true
    }

    async fn harm_ensemble(&self, mut rng: StdRng) {
        use EnsembleFault::*;
        let (ensemble, mut deck) = (self.ensemble, Vec::new());
        while self.rest(rng.random_range(6.0..14.0)).await {
            if deck.is_empty() {
                deck = vec![KillLeader, FreezeLeader, LoseQuorum, LoseAll, IsolateFollower];
                deck.shuffle(&mut rng);
            }
            let (fault, length) = (deck.pop().unwrap(), SESSION_TIMEOUT.mul_f64(rng.random_range(0.1..2.0)));
            let _unsafe = self.sessions_safe.write().await;
            let leader = ensemble.leader().await;
            let follower = (leader + rng.random_range(1..3)) % 3;
            let strike = async {
                self.traffic.pods().for_each(|pod| traffic::record(pod, "harmed"));
                match fault {
                    KillLeader => ensemble.stop(leader),
                    FreezeLeader => ensemble.freeze(leader),
                    LoseQuorum => [leader, follower].into_iter().for_each(|server| ensemble.stop(server)),
                    LoseAll => ensemble.stop_all(),
                    IsolateFollower => ensemble.isolate(follower),
                }
                sleep(length).await;
                if matches!(fault, FreezeLeader) {
                    ensemble.thaw(leader);
                }
                ensemble.heal();
                ensemble.start_all().await;
            };
            let slow: Vec<&Pod> = self.traffic.pods().filter(|_| rng.random()).collect();
            traffic::slowly(slow, strike).await;
            self.note(format!("{fault:?}"), Some(length));
            sleep(SESSION_TIMEOUT).await;
        }
    }
}

async fn strike_wire(pod: &Pod, fault: proxy::Fault, target: Target, length: Duration) -> bool {
    let trigger = match target {
        Target::Report if pod.replica.role == Role::Consumer => pod.proxy.inject(fault, |request| request.is_report()),
        Target::Commit | Target::Report => {
            pod.proxy.inject(fault, |request| request.is_write() && request.mentions("/ledger"))
        }
        Target::Write => pod.proxy.inject(fault, |request| request.is_write()),
        Target::Nth(n) => pod.proxy.inject_nth(fault, n),
    };
    // The connection may break before the reply that was to be struck, so the fault may never strike.
    let _ = timeout(SESSION_TIMEOUT, eventually("a fault", async || trigger.has_fired())).await;
    pod.proxy.disarm();
    let (proxy::Fault::Request(harm) | proxy::Fault::Reply(harm)) = fault;
    if trigger.has_fired() && !matches!(harm, Harm::Drop | Harm::Cut) {
        sleep(length).await;
    }
    pod.proxy.heal();
    trigger.has_fired()
}
