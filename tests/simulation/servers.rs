//! The servers and the network around the tree: what a request costs, and how connections and sessions end.
//!
//! Every read sees every earlier write, so a follower that lags is left to the tests on real ZooKeeper.

use std::any::Any;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::{Mutex, MutexGuard};
use prodcon::recipes::zookeeper_client::{Error, SessionState};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::tree::{Fired, Origin, Tree};

/// `jute.maxbuffer`. A larger request ends its connection. Our client takes a reply of any size.
pub const MAX_REQUEST_BYTES: usize = 1_048_575;
/// The wall clocks start here.
const EPOCH_MS: i64 = 1_800_000_000_000;
const RECONNECT_INTERVAL: Duration = Duration::from_millis(50);
/// What a request and a byte cost the servers, which work on one request at a time.
const TIME_PER_REQUEST: Duration = Duration::from_micros(20);
const TIME_PER_BYTE: Duration = Duration::from_nanos(10);

#[derive(Clone, Copy, Debug)]
pub struct Network {
    pub round_trip: Duration,
    /// What a write waits for the disk. Writes share their flushes.
    pub flush: Duration,
}

pub type Answer = Box<dyn Any + Send>;
type Caller = oneshot::Sender<Result<Answer, Error>>;
type Work = Box<dyn FnOnce(&mut Tree, Origin) -> (Answer, usize) + Send>;
type Event = Box<dyn FnOnce(&mut State) + Send>;

pub struct Request {
    pub is_write: bool,
    pub bytes: usize,
    /// Gives the answer and its size.
    pub work: Work,
}

/// What the network knows of one machine.
#[derive(Clone, Default)]
pub struct Host {
    pub is_dead: bool,
    pub cut_until: Option<Instant>,
    pub frozen_until: Option<Instant>,
    pub slow: Option<(Instant, Duration)>,
    pub clock_offset: i64,
}

struct Session {
    host: usize,
    timeout: Duration,
    /// Counts its connections.
    connection: u64,
    disconnected_at: Option<Instant>,
    /// The connection is broken, and the client has yet to notice.
    is_unaware: bool,
    is_expired: bool,
    /// `None` once the client has given it up.
    client: Option<oneshot::Sender<()>>,
    unsent: Vec<(Request, Caller)>,
    unanswered: BTreeMap<u64, Caller>,
    missed: Vec<Fired>,
    /// Its requests arrive, run and are answered in order.
    arrived: Instant,
    ran: Instant,
    delivered: Instant,
}

pub struct State {
    pub tree: Tree,
    pub hosts: Vec<Host>,
    pub leader_offset: i64,
    pub requests: u64,
    pub largest_request: usize,
    /// Is shown the tree after each write.
    pub after_write: Box<dyn FnMut(&Tree) + Send>,
    network: Network,
    began: Instant,
    busy_until: Instant,
    down_until: Instant,
    sessions: BTreeMap<i64, Session>,
    events: BTreeMap<(Instant, u64), Event>,
    scheduled: u64,
    changed: Arc<Notify>,
    random: fastrand::Rng,
    trace: DefaultHasher,
}

#[derive(Clone)]
pub struct Servers(Arc<Mutex<State>>);

impl Servers {
    pub fn start(network: Network, seed: u64) -> Self {
        let (now, changed) = (Instant::now(), Arc::new(Notify::new()));
        let servers = Self(Arc::new(Mutex::new(State {
            tree: Tree::default(),
            hosts: Vec::new(),
            leader_offset: 0,
            requests: 0,
            largest_request: 0,
            after_write: Box::new(|_| {}),
            network,
            began: now,
            busy_until: now,
            down_until: now,
            sessions: BTreeMap::new(),
            events: BTreeMap::new(),
            scheduled: 0,
            changed: changed.clone(),
            random: fastrand::Rng::with_seed(seed),
            trace: DefaultHasher::new(),
        })));
        let running = servers.clone();
        tokio::spawn(async move {
            loop {
                let next = running.lock().run_due_events();
                tokio::select! {
                    biased;
                    () = changed.notified() => {}
                    Some(()) = OptionFuture::from(next.map(sleep_until)) => {}
                }
            }
        });
        servers
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// Drops what waits, which holds the sessions, which hold this.
    pub fn stop(&self) {
        let mut state = self.lock();
        let waiting = (std::mem::take(&mut state.events), std::mem::take(&mut state.tree));
        drop(state);
        drop(waiting);
    }
}

fn is_ahead(time: Option<Instant>) -> bool {
    time > Some(Instant::now())
}

impl State {
    fn run_due_events(&mut self) -> Option<Instant> {
        while let Some(event) = self.events.first_entry().filter(|event| event.key().0 <= Instant::now()) {
            event.remove()(self);
        }
        self.events.first_key_value().map(|((at, _), _)| *at)
    }

    fn at(&mut self, time: Instant, event: impl FnOnce(&mut Self) + Send + 'static) {
        if self.events.first_key_value().is_none_or(|((first, _), _)| time < *first) {
            self.changed.notify_one();
        }
        self.scheduled += 1;
        self.events.insert((time, self.scheduled), Box::new(event));
    }

    fn session(&mut self, id: i64) -> &mut Session {
        self.sessions.get_mut(&id).unwrap()
    }

    /// Sums up every request so far, with its time.
    pub fn digest(&self) -> u64 {
        self.trace.finish()
    }

    pub fn wall_clock(&self, offset: i64) -> i64 {
        EPOCH_MS + self.began.elapsed().as_millis() as i64 + offset
    }

    fn origin(&self, session: i64) -> Origin {
        Origin { session, time: self.wall_clock(self.leader_offset) }
    }

    pub fn is_reachable(&self, host: usize) -> bool {
        let host = &self.hosts[host];
        !host.is_dead && ![host.cut_until, host.frozen_until, Some(self.down_until)].into_iter().any(is_ahead)
    }

    /// Timers have whole milliseconds and round up, which this makes up for on average.
    fn one_way(&mut self, id: i64) -> Duration {
        let slow = self.hosts[self.sessions[&id].host].slow.filter(|(until, _)| is_ahead(Some(*until)));
        let usual = slow.map_or(self.network.round_trip, |(_, round_trip)| round_trip) / 2;
        usual.mul_f64(0.8 + 0.4 * self.random.f64()).saturating_sub(Duration::from_micros(500))
    }

    /// Also closes what the host has left of an earlier session, as a `Connection` does.
    pub fn open(&mut self, host: usize, timeout: Duration) -> (i64, oneshot::Receiver<()>) {
        self.sessions_of(|other| other == host).into_iter().for_each(|id| self.expire(id));
        let (id, now, (client, ended)) = (self.sessions.len() as i64 + 1, Instant::now(), oneshot::channel());
        let session = Session {
            host,
            timeout,
            connection: 0,
            disconnected_at: None,
            is_unaware: false,
            is_expired: false,
            client: Some(client),
            unsent: Vec::new(),
            unanswered: BTreeMap::new(),
            missed: Vec::new(),
            arrived: now,
            ran: now,
            delivered: now,
        };
        self.sessions.insert(id, session);
        (id, ended)
    }

    pub fn close(&mut self, id: i64) {
        let session = self.session(id);
        if session.client.is_some() && session.disconnected_at.is_none() {
            let after = session.ran.max(session.arrived);
            self.at(after, move |state| state.expire(id));
        }
        self.give_up(id);
    }

    pub fn state_of(&self, id: i64) -> SessionState {
        match &self.sessions[&id] {
            Session { client: None, .. } => SessionState::Expired,
            Session { disconnected_at: Some(_), is_unaware: false, .. } => SessionState::Disconnected,
            _ => SessionState::SyncConnected,
        }
    }

    pub fn send(&mut self, id: i64, request: Request, caller: Caller) {
        let is_frozen = is_ahead(self.hosts[self.sessions[&id].host].frozen_until);
        match self.state_of(id) {
            SessionState::Expired => _ = caller.send(Err(Error::SessionExpired)),
            SessionState::SyncConnected if !is_frozen && self.session(id).unsent.is_empty() => {
                self.transmit(id, request, caller);
            }
            _ => self.session(id).unsent.push((request, caller)),
        }
    }

    fn transmit(&mut self, id: i64, request: Request, caller: Caller) {
        self.requests += 1;
        self.largest_request = self.largest_request.max(request.bytes);
        (self.began.elapsed(), id, request.bytes).hash(&mut self.trace);
        let (number, arrival) = (self.requests, Instant::now() + self.one_way(id));
        let session = self.session(id);
        session.unanswered.insert(number, caller);
        if session.disconnected_at.is_some() {
            return;
        }
        session.arrived = session.arrived.max(arrival);
        let (arrival, connection) = (session.arrived, session.connection);
        self.at(arrival, move |state| match () {
            _ if state.session(id).connection != connection => {}
            _ if request.bytes > MAX_REQUEST_BYTES => state.disconnect(id, Duration::ZERO),
            _ => state.queue(id, number, request),
        });
    }

    fn spend(&mut self, time: Duration) -> Instant {
        self.busy_until = self.busy_until.max(Instant::now() - Duration::from_millis(1)) + time;
        self.busy_until
    }

    fn queue(&mut self, id: i64, number: u64, request: Request) {
        let flush = if request.is_write { self.network.flush } else { Duration::ZERO };
        let due = self.spend(TIME_PER_REQUEST + TIME_PER_BYTE * request.bytes as u32) + flush;
        let session = self.session(id);
        session.ran = session.ran.max(due);
        let (due, connection) = (session.ran, session.connection);
        self.at(due, move |state| {
            if state.session(id).is_expired {
                return;
            }
            let origin = state.origin(id);
            let (answer, bytes) = (request.work)(&mut state.tree, origin);
            if request.is_write {
                (state.after_write)(&state.tree);
                state.send_events();
            }
            let ready = state.spend(TIME_PER_BYTE * bytes as u32);
            state.deliver(id, ready, move |session| {
                if session.connection == connection {
                    session.unanswered.remove(&number).map(|caller| caller.send(Ok(answer)));
                }
            });
        });
    }

    fn deliver(&mut self, id: i64, ready: Instant, arrive: impl FnOnce(&mut Session) + Send + 'static) {
        let arrival = ready.max(Instant::now()) + self.one_way(id);
        let session = self.session(id);
        session.delivered = session.delivered.max(arrival);
        let arrival = session.delivered;
        self.at(arrival, move |state| arrive(state.session(id)));
    }

    fn send_events(&mut self) {
        for (id, watcher, event) in std::mem::take(&mut self.tree.fired) {
            self.deliver(id, Instant::now(), move |session| match session.disconnected_at {
                Some(_) => session.missed.push((id, watcher, event)),
                None => _ = watcher.send(event),
            });
        }
    }

    fn sessions_of(&self, hosts: impl Fn(usize) -> bool) -> Vec<i64> {
        self.sessions.iter().filter(|(_, it)| hosts(it.host) && !it.is_expired).map(|(id, _)| *id).collect()
    }

    /// Requests that have reached a server still run, and their replies are lost. The client notices after `silence`.
    pub fn disconnect_host(&mut self, host: usize, silence: Duration) {
        self.sessions_of(|other| other == host).into_iter().for_each(|id| self.disconnect(id, silence));
    }

    pub fn freeze(&mut self, host: usize, until: Instant) {
        self.hosts[host].frozen_until = self.hosts[host].frozen_until.max(Some(until));
        for id in self.sessions_of(|other| other == host) {
            if until >= Instant::now() + self.session(id).timeout {
                self.disconnect(id, Duration::ZERO);
            }
            self.at(until, move |state| state.send_unsent(id));
        }
    }

    /// No session expires meanwhile, and each has its whole timeout afterwards.
    pub fn stop_until(&mut self, until: Instant) {
        self.down_until = self.down_until.max(until);
        self.sessions_of(|_| true).into_iter().for_each(|id| self.disconnect(id, Duration::ZERO));
    }

    fn disconnect(&mut self, id: i64, silence: Duration) {
        let (session, now) = (self.session(id), Instant::now());
        if session.disconnected_at.is_none() {
            (session.disconnected_at, session.is_unaware) = (Some(now), true);
            session.connection += 1;
            self.at(now + silence, move |state| {
                let session = state.session(id);
                session.is_unaware = false;
                fail(std::mem::take(&mut session.unanswered).into_values(), &Error::ConnectionLoss);
                state.at(Instant::now() + Duration::from_millis(5), move |state| state.reconnect(id));
            });
        }
    }

    fn reconnect(&mut self, id: i64) {
        let (now, down_until, is_reachable) =
            (Instant::now(), self.down_until, self.is_reachable(self.sessions[&id].host));
        let session = self.session(id);
        let (since, timeout) = (session.disconnected_at.unwrap(), session.timeout);
        if now >= since.max(down_until) + timeout {
            self.expire(id);
        }
        let session = self.session(id);
        if is_reachable && session.client.is_some() && !session.is_expired && session.ran < now {
            session.disconnected_at = None;
            session.missed.drain(..).for_each(|(_, watcher, event)| _ = watcher.send(event));
            return self.send_unsent(id);
        }
        // That is how long the real client tries.
        if is_reachable && session.is_expired || now >= since + timeout.mul_f64(1.4) {
            self.give_up(id);
        }
        if matches!(self.session(id), Session { is_expired: false, .. } | Session { client: Some(_), .. }) {
            self.at(now + RECONNECT_INTERVAL, move |state| state.reconnect(id));
        }
    }

    fn send_unsent(&mut self, id: i64) {
        for (request, caller) in std::mem::take(&mut self.session(id).unsent) {
            self.send(id, request, caller);
        }
    }

    fn expire(&mut self, id: i64) {
        if !std::mem::replace(&mut self.session(id).is_expired, true) {
            self.tree.end_session(self.origin(id));
            self.send_events();
        }
    }

    fn give_up(&mut self, id: i64) {
        let session = self.session(id);
        session.client = None;
        session.missed.clear();
        let unsent = session.unsent.drain(..).map(|(_, caller)| caller);
        fail(std::mem::take(&mut session.unanswered).into_values().chain(unsent), &Error::SessionExpired);
    }
}

fn fail(callers: impl Iterator<Item = Caller>, error: &Error) {
    callers.for_each(|caller| _ = caller.send(Err(error.clone())));
}
