//! What a consumer does with the items that it was granted: start some, wait, or give them back.
//!
//! The ledger's `supply` decides which items are granted. This has the few rules that only the pod can apply.

/// What holds once the answers of the next report are stored. Counts are of attempts.
pub struct Conditions {
    /// How many more its permits allow.
    pub permitted: usize,
    /// It holds no permit that a new attempt could use, even when those in work have ended.
    pub lacks_permits: bool,
    /// It gave up its permits just as these items were granted for them. If such items went back, they could go from pod
    /// to pod for ever.
    pub expects_permits: bool,
    /// How many start times have come. `None` if there is no rate limit.
    pub due: Option<usize>,
    /// No start time is left, due or not.
    pub lacks_start_times: bool,
    pub lacks_room_for_results: bool,
    /// An item that has reached no worker goes back, and the prefetched ones must not overtake it.
    pub returns_unseen_item: bool,
    /// More answers wait than the report carries. An item starts only once all answers before it are durable.
    pub has_later_answers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Up to so many attempts.
    Start(usize),
    Wait,
    GiveBack(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// No worker has taken the items for long, or none asks any more.
    Unwanted,
    NoPermit,
    NoStartTime,
    NoRoomForResults,
    Order,
}

pub fn admit(conditions: &Conditions) -> Admission {
    let attempts = conditions.permitted.min(conditions.due.unwrap_or(usize::MAX));
    match conditions {
        Conditions { returns_unseen_item: true, .. } => Admission::GiveBack(Reason::Order),
        Conditions { lacks_room_for_results: true, .. } => Admission::GiveBack(Reason::NoRoomForResults),
        Conditions { lacks_permits: true, expects_permits: false, .. } => Admission::GiveBack(Reason::NoPermit),
        Conditions { lacks_start_times: true, .. } => Admission::GiveBack(Reason::NoStartTime),
        Conditions { has_later_answers: false, .. } if attempts > 0 => Admission::Start(attempts),
        _ => Admission::Wait,
    }
}
