//! Where a job's znodes are.

use super::ledger::{ChunkId, Key, Lane, Source};
use super::{ReplicaId, Settings};

#[derive(Clone, Debug)]
pub struct Layout {
    /// The namespace's node.
    root: String,
    pub uid: String,
    pub job: String,
}

pub const ITEMS: &str = "items";
pub const RETRY: &str = "retry";
pub const DEAD: &str = "dead";
pub const MEMBERS: &str = "members";
pub const REPORTS: &str = "reports";
pub const RESULTS: &str = "results";
pub const INDEX: &str = "index";
pub const ALIVE: &str = "alive";
pub const MUTEX: &str = "mutex";
pub const WATCHER: &str = "watcher-";
const LOST: &str = "lost";
const CURSORS: &str = "cursors";
const KEYS: &str = "keys";
pub const FOLDERS: [&str; 12] =
    [ITEMS, KEYS, RESULTS, INDEX, RETRY, DEAD, MEMBERS, REPORTS, ALIVE, MUTEX, LOST, CURSORS];

impl Layout {
    pub fn new(root: &str, uid: &str) -> Self {
        Self { root: root.to_owned(), uid: uid.to_owned(), job: format!("{}/{uid}", Self::jobs(root)) }
    }

    /// Another job of the same namespace.
    pub fn neighbour(&self, uid: &str) -> Self {
        Self::new(&self.root, uid)
    }

    pub fn jobs(root: &str) -> String {
        format!("{root}/jobs")
    }

    pub fn child(&self, name: &str) -> String {
        format!("{}/{name}", self.job)
    }

    pub fn ledger(&self) -> String {
        self.child("ledger")
    }

    pub fn replica_lock(&self, replica: ReplicaId) -> String {
        self.child(&replica.to_string())
    }

    pub fn path(&self, key: &Key) -> String {
        let job = &self.job;
        match key {
            Key::Chunk(ChunkId { lane: Lane::Fresh, number }) => format!("{job}/{ITEMS}/{number}"),
            Key::Chunk(ChunkId { lane, number }) => format!("{job}/{RETRY}/{}-{number}", lane.number()),
            Key::Segment(number) => format!("{job}/{RESULTS}/{number}"),
            Key::Part(member, first) => format!("{job}/{RESULTS}/{member}-{first}"),
            Key::Page(number) => format!("{job}/{INDEX}/{number}"),
            Key::Bucket(number) => format!("{job}/{KEYS}/{number}"),
            Key::Report(id) => format!("{job}/{REPORTS}/{id}"),
            Key::Dead(id) => format!("{job}/{DEAD}/{id}"),
            Key::Member(id) => format!("{job}/{MEMBERS}/{id}"),
            Key::Alive(id) => format!("{job}/{ALIVE}/{id}"),
            Key::Lost(id) => format!("{job}/{LOST}/{id}"),
            Key::Cursor(Source::Producer(index)) => format!("{job}/{CURSORS}/producer-{index}"),
            Key::Cursor(Source::Put(hash)) => format!("{job}/{CURSORS}/put-{hash:032x}"),
            Key::Journal => self.child("journal"),
            Key::Upstream(uid) => self.neighbour(uid).ledger(),
            Key::Barrier => self.child("barrier"),
        }
    }

    /// The semaphore that the job's consumers use, if any.
    pub fn semaphore(&self, settings: &Settings) -> Option<SemaphorePath> {
        match (&settings.semaphore, settings.permits) {
            (Some(name), _) => Some(SemaphorePath::named(&self.root, name)),
            (None, Some(_)) => Some(SemaphorePath(self.child("semaphore"))),
            (None, None) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SemaphorePath(pub String);

impl SemaphorePath {
    /// One that the jobs and workloads of a namespace share.
    pub fn named(root: &str, name: &str) -> Self {
        Self(format!("{root}/semaphores/{name}"))
    }

    /// The SharedCount that holds the limit in force.
    pub fn limit(&self) -> String {
        format!("{}/limit", self.0)
    }

    /// The folder of the limits that running jobs ask for.
    pub fn wishes(&self) -> String {
        format!("{}/jobs", self.0)
    }
}
