//! Runs a scenario on one thread with a paused clock, so that its seed decides everything.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use prodcon::job::ledger::Ledger;
use prodcon::job::{ReplicaId, Role, Settings};
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};

use crate::history::{History, SharedHistory, Start};
use crate::machine::Machine;
use crate::pods::{self, Pod, ROOT, Signals, UID};
use crate::scenario::{Fault, Scenario, ms, secs};
use crate::servers::{MAX_REQUEST_BYTES, Servers};

const STEP: Duration = ms(100);
/// Once the faults have stopped, no free worker waits so long beside an item that it may start.
const LONGEST_IDLE: Duration = secs(3);

pub struct Report {
    pub violations: Vec<String>,
    pub starts: Vec<Start>,
    pub barrier_opened: Option<Duration>,
    /// `None` if the time was up first.
    pub ended: Option<Duration>,
    pub ledger: Ledger,
    pub most_result_bytes: u64,
    /// How many requests there had been at each step.
    pub requests: Vec<(Duration, u64)>,
    pub digest: u64,
}

struct Running {
    host: usize,
    signals: Arc<Signals>,
    freeze: mpsc::UnboundedSender<Instant>,
    task: JoinHandle<()>,
}

/// The cluster: it keeps a pod running for each replica, and carries out the faults.
struct Cluster {
    scenario: Arc<Scenario>,
    servers: Servers,
    history: SharedHistory,
    settings: watch::Sender<Settings>,
    pods: BTreeMap<usize, Running>,
    absent_until: BTreeMap<usize, Instant>,
    /// When all that the faults so far have caused is over.
    calm_from: Instant,
}

pub fn run(scenario: &Scenario) -> Report {
    fastrand::seed(scenario.seed);
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build_local(LocalOptions::default());
    runtime.unwrap().block_on(async {
        let (servers, history) = (Servers::start(scenario.network, scenario.seed), History::new(scenario));
        show_ledger_to(&history, &servers);
        let cluster = Cluster {
            scenario: Arc::new(scenario.clone()),
            servers: servers.clone(),
            history,
            settings: watch::Sender::new(scenario.settings.clone()),
            pods: BTreeMap::new(),
            absent_until: BTreeMap::new(),
            calm_from: Instant::now(),
        };
        let report = cluster.run().await;
        servers.stop();
        report
    })
}

fn show_ledger_to(history: &SharedHistory, servers: &Servers) {
    let (history, path, mut seen) = (history.clone(), format!("{ROOT}/jobs/{UID}/ledger"), None);
    servers.lock().after_write = Box::new(move |tree| {
        let version = tree.stat(&path).map(|stat| stat.version);
        if std::mem::replace(&mut seen, version) != version {
            history.lock().ledger_written(Ledger::decode(&tree.data(&path).unwrap().0).unwrap());
        }
    });
}

impl Cluster {
    fn machine(&self) -> Machine {
        let (offsets, host) = (&self.scenario.clock_offsets, self.servers.lock().hosts.len());
        Machine::new(&self.servers, offsets[host % offsets.len()])
    }

    fn spawn(&self, process: impl Future<Output = ()> + 'static) -> JoinHandle<()> {
        let history = self.history.clone();
        let ended = AssertUnwindSafe(process).catch_unwind();
        spawn_local(ended.map(move |ended| history.lock().check(ended.is_ok(), || "a process panicked".into())))
    }

    async fn run(mut self) -> Report {
        let (scenario, began) = (self.scenario.clone(), Instant::now());
        let connection = |name| self.machine().connection(name, scenario.session_timeout);
        let operator = connection("operator");
        pods::job(&operator).await.unwrap().create(&scenario.settings).await.unwrap();
        if scenario.has_operator {
            self.spawn(pods::operate(operator, self.settings.subscribe()));
        }
        let reader = scenario.reader_from.map(|from| {
            let take = pods::take_results(connection("reader"), self.history.clone());
            self.spawn(sleep(from).then(|()| take))
        });

        let (mut faults, mut requests, mut ended) = (scenario.faults.iter().peekable(), Vec::new(), None);
        let mut idle_since = began;
        while began.elapsed() < scenario.time_limit && self.history.lock().violations.is_empty() {
            while let Some((_, fault)) = faults.next_if(|(at, _)| *at <= began.elapsed()) {
                self.inject(fault);
            }
            self.keep_pods();
            requests.push((began.elapsed(), self.servers.lock().requests));
            if self.ledger().outcome.is_some() && reader.as_ref().is_none_or(JoinHandle::is_finished) {
                ended = Some(began.elapsed());
                self.history.lock().check_end();
                break;
            }
            self.check_nobody_idles(&mut idle_since);
            sleep_until(
                faults.peek().map_or(Instant::now() + STEP, |(at, _)| (began + *at).min(Instant::now() + STEP)),
            )
            .await;
        }

        let (servers, mut history) = (self.servers.lock(), self.history.lock());
        let largest = servers.largest_request;
        history.check(largest <= MAX_REQUEST_BYTES, || format!("a request had {largest} bytes"));
        Report {
            violations: std::mem::take(&mut history.violations),
            starts: std::mem::take(&mut history.starts),
            barrier_opened: history.barrier_opened,
            ended,
            ledger: history.ledger.clone().unwrap(),
            most_result_bytes: history.most_result_bytes,
            requests,
            digest: servers.digest(),
        }
    }

    fn ledger(&self) -> Ledger {
        self.history.lock().ledger.clone().unwrap()
    }

    fn check_nobody_idles(&self, since: &mut Instant) {
        let (mut history, now) = (self.history.lock(), Instant::now());
        let ledger = history.ledger.as_ref().unwrap();
        let has_permit = ledger.settings.permits.is_none_or(|permits| history.in_work().count() < permits as usize);
        let has_item =
            ledger.ready(ledger.time.unwrap_or(0)) + ledger.granted > 0 && ledger.room_for_results() != Some(0);
        let patience = LONGEST_IDLE
            + 20 * self.scenario.network.round_trip
            + ledger.settings.rate_limit.map_or(Duration::ZERO, |it| it.per / it.items);
        if !has_permit || !has_item || history.waiting_workers == 0 || now < self.calm_from {
            *since = now;
        }
        let idle = (now - *since).min(history.starts.last().map_or(Duration::MAX, |start| history.now() - start.at));
        history.check(idle < patience, || format!("workers have waited for {idle:?} beside items that they may start"));
    }

    fn producers(&self) -> usize {
        self.scenario.settings.producers.unwrap_or(1) as usize
    }

    fn keep_pods(&mut self) {
        let (ledger, producers) = (self.ledger(), self.producers());
        let wanted =
            if self.settings.borrow().suspended { 0 } else { producers + self.settings.borrow().consumers as usize };
        self.pods.split_off(&wanted).values().for_each(|pod| pod.signals.delete.notify_one());
        self.pods.retain(|_, pod| !pod.task.is_finished());
        for number in 0..wanted {
            let is_done = number < producers && (ledger.closed || ledger.finished.contains(&(number as u32)));
            let is_away = self.absent_until.get(&number) > Some(&Instant::now());
            if !is_done && !is_away && ledger.outcome.is_none() && !self.pods.contains_key(&number) {
                let pod = self.start_pod(number);
                self.pods.insert(number, pod);
            }
        }
    }

    fn start_pod(&self, number: usize) -> Running {
        let replica = match number.checked_sub(self.producers()) {
            Some(index) => Some(ReplicaId { role: Role::Consumer, index: index as u32 }),
            None => self.scenario.settings.producers.map(|_| ReplicaId { role: Role::Producer, index: number as u32 }),
        };
        let (machine, signals, (freeze, mut frozen)) =
            (self.machine(), Arc::<Signals>::default(), mpsc::unbounded_channel());
        let pod = Pod {
            scenario: self.scenario.clone(),
            history: self.history.clone(),
            signals: signals.clone(),
            host: machine.host,
            connection: machine.connection("pod", self.scenario.session_timeout),
            replica,
        };
        let task = self.spawn(async move {
            let mut life = pin!(pod.run());
            loop {
                tokio::select! {
                    biased;
                    Some(until) = frozen.recv() => sleep_until(until).await,
                    () = &mut life => return,
                }
            }
        });
        Running { host: machine.host, signals, freeze, task }
    }

    fn inject(&mut self, fault: &Fault) {
        let (now, timeout, mut servers) = (Instant::now(), self.scenario.session_timeout, self.servers.lock());
        let mut length = Duration::ZERO;
        match *fault {
            Fault::Outage(time) => {
                servers.stop_until(now + time);
                length = time;
            }
            Fault::StallReader(time) => self.history.lock().reader_stalls_until = now + time,
            Fault::JumpLeaderClock(by) => {
                servers.leader_offset += by;
                self.history.lock().leader_jumps += 1;
            }
            Fault::Edit(ref settings) => {
                self.history.lock().edit((**settings).clone());
                self.settings.send_replace((**settings).clone());
            }
            Fault::Crash(ref numbers, away) => {
                for (number, pod) in self.pods.extract_if(numbers.clone(), |_, _| true) {
                    servers.hosts[pod.host].is_dead = true;
                    servers.disconnect_host(pod.host, Duration::ZERO);
                    pod.task.abort();
                    self.absent_until.insert(number, now + away);
                }
                length = away;
            }
            Fault::Delete(number) => _ = self.pods.remove(&number).map(|pod| pod.signals.delete.notify_one()),
            Fault::CrashWorker(number) if let Some(pod) = self.pods.get(&number) => {
                pod.signals.crash_worker.notify_one()
            }
            Fault::LoseReplies(number) if let Some(pod) = self.pods.get(&number) => {
                servers.disconnect_host(pod.host, Duration::ZERO);
            }
            Fault::CutOff(number, time) if let Some(pod) = self.pods.get(&number) => {
                servers.hosts[pod.host].cut_until = Some(now + time);
                servers.disconnect_host(pod.host, timeout / 5);
                length = time;
            }
            Fault::Delay(number, time, round_trip) if let Some(pod) = self.pods.get(&number) => {
                servers.hosts[pod.host].slow = Some((now + time, round_trip));
                length = time;
            }
            Fault::Freeze(number, time) if let Some(pod) = self.pods.get(&number) => {
                servers.freeze(pod.host, now + time);
                let _ = pod.freeze.send(now + time);
                length = time;
            }
            Fault::JumpClock(number, by) if let Some(pod) = self.pods.get(&number) => {
                servers.hosts[pod.host].clock_offset += by
            }
            // It has no pod just now.
            _ => {}
        }
        self.calm_from = self.calm_from.max(now + length + timeout + secs(1));
    }
}

impl Report {
    /// Panics on a violation.
    #[track_caller]
    pub fn keeping_the_promises(self) -> Self {
        assert!(self.violations.is_empty(), "{:#?}", &self.violations[..self.violations.len().min(5)]);
        self
    }

    /// Also panics unless the job has ended.
    #[track_caller]
    pub fn end(&self) -> Duration {
        assert!(self.violations.is_empty(), "{:#?}", &self.violations[..self.violations.len().min(5)]);
        self.ended.unwrap_or_else(|| panic!("the job has not ended: {:?}", self.ledger.counts))
    }

    pub fn starts_between(&self, from: Duration, until: Duration) -> usize {
        self.starts.iter().filter(|start| (from..until).contains(&start.at)).count()
    }

    pub fn requests_between(&self, from: Duration, until: Duration) -> u64 {
        let by = |time| self.requests.iter().rfind(|(at, _)| *at <= time).unwrap().1;
        by(until) - by(from)
    }
}
