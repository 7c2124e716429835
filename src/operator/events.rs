//! What a job's owner is told through Events.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};

use super::report::printable;
use crate::crd::{Phase, ProducerConsumer, Reason, Status};
use crate::job::Notice;

/// The API server's limit.
const MAX_NOTE_BYTES: usize = 1024;
/// Events of one reason that a job gets at once, and how often it gets one more.
const BURST: u32 = 10;
const REFILL: Duration = Duration::from_secs(30);

/// The Events that lead from one status to the next.
///
/// They are not sent through kube's `Recorder`, which would keep the first text of a reason and drop the later ones.
pub fn between(job: &ProducerConsumer, old: &Status, new: &Status, notices: &[Notice], operator: &str) -> Vec<Event> {
    let event = |id: String, warns: bool, reason: &str, note: &str, at: Timestamp| Event {
        metadata: ObjectMeta { name: Some(format!("{}.{id}", job.name_any())), ..ObjectMeta::default() },
        regarding: Some(job.object_ref(&())),
        type_: Some(if warns { "Warning" } else { "Normal" }.into()),
        reason: Some(reason.into()),
        note: Some(printable(note, MAX_NOTE_BYTES)),
        action: Some("Reconcile".into()),
        event_time: Some(MicroTime(at)),
        reporting_controller: Some("prodcon.dev/operator".into()),
        reporting_instance: Some(operator.into()),
        ..Event::default()
    };
    let now = Timestamp::now();
    let mut events: Vec<Event> = (notices.iter().filter(|notice| Some(notice.number) > old.last_notice))
        .map(|notice| {
            // With a fixed name, a notice that is sent again after a crash is refused.
            let id = format!("{}.{}", job.uid().unwrap_or_default(), notice.number);
            let warns = !notice.kind.is_good_news();
            let named = notice.pod.is_empty() || notice.message.contains(&notice.pod);
            let note = if named { notice.message.clone() } else { format!("{}: {}", notice.pod, notice.message) };
            let at = Timestamp::from_millisecond(notice.at as i64).unwrap_or(now);
            event(id, warns, &format!("{:?}", notice.kind), &note, at)
        })
        .collect();

    if let Some(summary) = new.summary() {
        let phase = new.phase.to_string();
        let warns = new.phase == Phase::Failed || (summary.reason != phase && !new.has_any_reason(&Reason::ROUTINE));
        let is_news = new.phase != old.phase || (warns && old.summary().is_none_or(|old| old.reason != summary.reason));
        if is_news {
            let reason = if warns { &summary.reason } else { &phase };
            events.push(event(format!("{:x}", now.as_nanosecond()), warns, reason, &summary.message, now));
        }
    }
    if let Some(scaled) = &new.autoscale
        && old.autoscale.as_ref().is_some_and(|old| old.replicas != scaled.replicas)
    {
        events.push(event(format!("scaled.{:x}", now.as_nanosecond()), false, "Scaled", &scaled.to_string(), now));
    }
    events
}

/// Keeps a job whose every item fails from flooding the cluster with Events.
#[derive(Default)]
pub struct EventBudget {
    /// For each reason, the time at which its full burst is allowed again (GCRA).
    repaid: HashMap<String, Instant>,
}

impl EventBudget {
    pub fn spend(&mut self, reason: &str, now: Instant) -> bool {
        let repaid = self.repaid.entry(reason.to_owned()).or_insert(now);
        let later = now.max(*repaid) + REFILL;
        let allowed = later <= now + BURST * REFILL;
        if allowed {
            *repaid = later;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::NoticeKind;
    use crate::operator::fixtures::{job, snapshot};

    #[test]
    fn each_notice_and_each_phase_is_told_once() {
        let job = job("{consumers: {demo: {}}}");
        let notice =
            |number| Notice { number, at: 0, kind: NoticeKind::ItemDead, pod: "p".into(), message: "m".into() };
        let notices = [notice(1), notice(2)];
        let old = Status { last_notice: Some(1), ..Status::default() };
        let new = Status { last_notice: Some(2), ..Status::from_snapshot(&snapshot(&job), &job.address()) };
        let reasons =
            |old| between(&job, old, &new, &notices, "me").into_iter().flat_map(|it| it.reason).collect::<Vec<_>>();
        assert_eq!(reasons(&old), ["ItemDead", "Running"]);
        assert!(reasons(&new).is_empty());
    }

    #[test]
    fn a_flood_of_one_reason_is_thinned_and_silences_no_other() {
        let (mut event_budget, now) = (EventBudget::default(), Instant::now());
        assert_eq!((0..100).filter(|_| event_budget.spend("AttemptFailed", now)).count(), BURST as usize);
        assert!(event_budget.spend("ItemDead", now));
        assert_eq!((0..100).filter(|_| event_budget.spend("AttemptFailed", now + REFILL)).count(), 1);
    }
}
