//! Reads format 1, which is postcard's encoding of the types here. It has no field names, so these never change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;

use super::lane::Lane;
use super::{item, member, records};
use crate::job;

pub const WRITER: u32 = 1;

#[derive(Deserialize)]
struct Ledger {
    settings: Settings,
    /// Produced, consumed, buffered, in flight, dead, dropped and redelivered.
    counts: [u64; 7],
    bytes: u64,
    head: (u64, u16),
    fresh: u64,
    next_chunk: u64,
    pins: BTreeMap<u64, u32>,
    /// The head and the tail of each.
    lanes: BTreeMap<u8, (u64, u64)>,
    barrier: Option<ClosedBarrier>,
    finished: BTreeSet<u32>,
    failures: BTreeMap<ReplicaId, u32>,
    closed: bool,
    outcome: Option<Outcome>,
}

#[derive(Deserialize)]
struct Settings {
    producers: Option<u32>,
    consumers: u32,
    capacity: u64,
    max_bytes: u64,
    permits: Option<u32>,
    semaphore: Option<String>,
    gang: (u32, u32, Option<Duration>),
    retry: (u32, u32, Duration, u32),
    suspended: bool,
}

#[derive(Deserialize)]
struct ClosedBarrier {
    since: u64,
    arrived: BTreeMap<ReplicaId, u64>,
    answered: BTreeSet<ReplicaId>,
    answered_at: u64,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
enum ReplicaId {
    Producer(u32),
    Consumer(u32),
}

#[derive(Deserialize)]
enum Outcome {
    Succeeded,
    /// The reason is a variant's index.
    Failed(usize, String),
}

#[derive(Deserialize)]
struct Parked {
    id: u64,
    data: Bytes,
    failures: u32,
    crashes: Vec<Charge>,
    due: u64,
    last_failure: Option<(String, Option<i32>, String)>,
}

#[derive(Deserialize)]
enum Charge {
    Worker,
    Session(u64, u32),
}

#[derive(Deserialize)]
struct Member {
    identity: (u64, String, Option<ReplicaId>),
    life: u32,
    commit: u64,
    last_serial: u64,
    /// With each item's size.
    claims: BTreeMap<u64, (Place, u32)>,
    crowded: bool,
    blamed: Option<u64>,
    produced: u64,
    consumed: u64,
}

#[derive(Deserialize)]
enum Place {
    Chunk(u64, u16),
    Lane(u8, u64),
}

#[derive(Deserialize)]
struct Notice {
    number: u64,
    at: u64,
    /// A variant's index.
    kind: usize,
    pod: String,
    message: String,
}

fn read<'b, T: Deserialize<'b>>(body: &'b [u8]) -> Option<T> {
    postcard::from_bytes(body).ok()
}

/// It lacks the index, and the pins of retries in flight. The migration adds those.
pub fn ledger(body: &[u8]) -> Option<records::Ledger> {
    use job::FailureReason::*;
    let old: Ledger = read(body)?;
    let [produced, consumed, buffered, in_flight, dead, dropped, redelivered] = old.counts;
    // Each retry had a node of its own, which is now a chunk of one item.
    let retries = old.lanes.into_iter().map(|(lane, (head, tail))| {
        (Lane::of_number(lane), records::Queue { head, offset: 0, tail, items: tail.saturating_sub(head), due: 0 })
    });
    let fresh = records::Queue { head: old.head.0, offset: old.head.1, tail: old.next_chunk, items: old.fresh, due: 0 };
    let outcome = match old.outcome {
        Some(Outcome::Failed(reason, message)) => {
            let reason = *[DeadItems, TooManyDead, ProducerFailed, ConsumerFailed, BarrierTimeout].get(reason)?;
            Some(job::Outcome::Failed { reason, message })
        }
        other => other.map(|_| job::Outcome::Succeeded),
    };
    Some(records::Ledger {
        oldest_writer: WRITER,
        counts: job::Counts { produced, consumed, buffered, in_flight, dead, dropped, redelivered, duplicates: 0 },
        bytes: old.bytes,
        lanes: retries.chain([(Lane::Fresh, fresh)]).collect(),
        pins: (old.pins.into_iter())
            .map(|(number, pins)| (item::ChunkId { lane: Lane::Fresh, number }, pins))
            .collect(),
        barrier: old.barrier.map(Into::into),
        finished: old.finished,
        failures: old.failures.into_iter().map(|(replica, failures)| (replica.into(), failures)).collect(),
        closed: old.closed,
        outcome,
        ..records::Ledger::new(old.settings.into(), 0)
    })
}

pub fn node(key: &records::Key, body: &[u8]) -> Option<records::Node> {
    use records::{Key, Node};
    let chunk = |items| Node::Chunk(Arc::new(item::Chunk { items }));
    Some(match key {
        Key::Chunk(id) if id.lane == Lane::Fresh => {
            let (first_id, items): (u64, Vec<Bytes>) = read(body)?;
            chunk((first_id..).zip(items).map(|(id, data)| item::Item { id, data, ..Default::default() }).collect())
        }
        Key::Chunk(_) => chunk(vec![read::<Parked>(body)?.into()]),
        Key::Dead(_) => Node::Dead(read::<Parked>(body)?.into()),
        Key::Member(_) | Key::Lost(_) => Node::Member(read::<Member>(body)?.into()),
        Key::Cursor(_) => {
            let (epoch, marks): (u64, Vec<(u64, u64)>) = read(body)?;
            let marks = marks.into_iter().map(|(count, digest)| records::Mark { count, digest }).collect();
            Node::Cursor(records::Cursor { epoch, marks })
        }
        Key::Journal => {
            let (notices, lost): (Vec<Notice>, Vec<u64>) = read(body)?;
            Node::Journal(records::Journal {
                notices: notices.into_iter().map(notice).collect::<Option<_>>()?,
                lost: lost.into_iter().map(super::MemberId).collect(),
                ..Default::default()
            })
        }
        _ => return None,
    })
}

fn notice(Notice { number, at, kind, pod, message }: Notice) -> Option<job::Notice> {
    use job::NoticeKind::*;
    let kinds = [
        BarrierOpened,
        SessionLost,
        WorkerCrashed,
        AttemptFailed,
        ItemDead,
        CommandFailed,
        ProducerOutputChanged,
        ProducerRemoved,
        Reopened,
    ];
    Some(job::Notice { number, at, kind: *kinds.get(kind)?, pod, message })
}

impl From<Settings> for job::Settings {
    fn from(old: Settings) -> Self {
        let (max_attempts, max_crashes, backoff, max_dead) = old.retry;
        Self {
            producers: old.producers,
            consumers: old.consumers,
            capacity: old.capacity,
            max_bytes: old.max_bytes,
            permits: old.permits,
            semaphore: old.semaphore,
            gang: job::Gang { producers: old.gang.0, consumers: old.gang.1, timeout: old.gang.2 },
            retry: job::Retry { max_attempts, max_crashes, backoff, max_dead, tolerate_dead: 0 },
            suspended: old.suspended,
            results: None,
            upstream: None,
            rate_limit: None,
            batch: None,
            exit_codes: job::ExitCodes::default(),
            deduplicate: None,
        }
    }
}

impl From<ReplicaId> for job::ReplicaId {
    fn from(old: ReplicaId) -> Self {
        match old {
            ReplicaId::Producer(index) => Self { role: job::Role::Producer, index },
            ReplicaId::Consumer(index) => Self { role: job::Role::Consumer, index },
        }
    }
}

impl From<ClosedBarrier> for records::ClosedBarrier {
    fn from(old: ClosedBarrier) -> Self {
        Self {
            since: old.since,
            arrived: old.arrived.into_iter().map(|(replica, id)| (replica.into(), super::MemberId(id))).collect(),
            answered: old.answered.into_iter().map(Into::into).collect(),
            answered_at: old.answered_at,
        }
    }
}

impl From<Parked> for item::Item {
    fn from(old: Parked) -> Self {
        let charge = |charge| match charge {
            Charge::Worker => item::Charge::Worker,
            Charge::Session(id, life) => item::Charge::Session { member: super::MemberId(id), life },
        };
        let history = item::History {
            failures: old.failures,
            crashes: old.crashes.into_iter().map(charge).collect(),
            due: old.due,
            last_failure: old.last_failure.map(|(reason, exit_code, stderr)| item::Failure {
                reason,
                exit_code,
                stderr,
            }),
            ..item::History::default()
        };
        Self { id: old.id, data: old.data, is_line: false, history: Some(history.into()) }
    }
}

impl From<Member> for member::MemberRecord {
    fn from(old: Member) -> Self {
        let claim = |(serial, (place, _))| {
            let (lane, number, offset) = match place {
                Place::Chunk(number, offset) => (Lane::Fresh, number, offset),
                Place::Lane(lane, number) => (Lane::of_number(lane), number, 0),
            };
            (
                serial,
                member::Claim {
                    place: item::Place { chunk: item::ChunkId { lane, number }, offset },
                    epoch: 0,
                    start_at: None,
                },
            )
        };
        let (id, pod, replica) = old.identity;
        Self {
            life: old.life,
            commit: old.commit,
            claims: old.claims.into_iter().map(claim).collect(),
            last_serial: old.last_serial,
            // An item started when it was claimed.
            started: old.last_serial,
            crowded: old.crowded,
            blamed: old.blamed,
            produced: old.produced,
            consumed: old.consumed,
            ..Self::new(member::Identity { id: super::MemberId(id), pod, replica: replica.map(Into::into) })
        }
    }
}
