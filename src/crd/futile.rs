//! The CEL rules that refuse a change which could have no effect any more. Accepted, it would look like work to come.

use kube::core::Rule;
use serde_json::Value;

use super::Reason;
use crate::job::FailureReason;

/// Fields that may always change. The time to live applies after the end, and other controllers set the rest in any
/// phase.
const ALWAYS_FREE: [&str; 3] = ["ttlSecondsAfterFinished", "suspend", "consumers.replicas"];
/// What decides a producer's items. Its image and template often change together with the consumers', and may.
const PRODUCING: [&str; 3] = ["producers.command", "producers.demo", "producers.delimiter"];

/// It has no command to paste, since a rule cannot see the namespace.
const ADVICE: &str = "To run the changed spec, apply it under another name, or delete this job first. To run the job \
    again as it is, use prodcon's rerun command";

/// `spec` is that field's schema, so that a new field needs no change here.
pub fn rules(spec: &Value) -> [Rule; 3] {
    let fields = |schema: &Value| {
        schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect::<Vec<_>>()
    };
    let of_consumers = fields(&spec["properties"]["consumers"]).into_iter().map(|name| format!("consumers.{name}"));
    let mut fixed: Vec<String> = fields(spec).into_iter().chain(of_consumers).collect();
    fixed.retain(|field| field != "consumers" && !ALWAYS_FREE.contains(&field.as_str()));

    // Dead items that it has tolerated may be retried with a mended command.
    let has_ended = format!(
        "oldSelf.status.phase == 'Succeeded' && oldSelf.status.dead == 0 || {}",
        has_reason(Reason::StoreWiped)
    );
    let has_produced = format!(
        "has(self.spec.producers) && has(oldSelf.spec.producers) \
         && self.spec.producers.replicas <= oldSelf.spec.producers.replicas \
         && (oldSelf.status.phase == 'Draining' || {})",
        has_reason(Reason::Failure(FailureReason::DeadItems))
    );
    let awaits_no_more = "!has(self.spec.barrier.after) || self.spec.barrier.after.all(name, \
        has(oldSelf.spec.barrier.after) && name in oldSelf.spec.barrier.after)";
    [
        rule(&has_ended, &unchanged(&fixed), "the job has ended for good", ".spec"),
        rule(&has_produced, &unchanged(&PRODUCING), "all producers have finished", ".spec.producers"),
        rule("has(oldSelf.status.startTime)", awaits_no_more, "the job has started", ".spec.barrier.after"),
    ]
}

fn rule(when: &str, holds: &str, state: &str, field: &str) -> Rule {
    Rule::new(format!("!has(oldSelf.status) || !({when}) || ({holds})"))
        .message(format!("{state}, so this change would have no effect. {ADVICE}").as_str())
        .field_path(field)
}

fn has_reason(reason: Reason) -> String {
    format!("(has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(it, it.reason == '{reason}'))")
}

fn unchanged(fields: &[impl AsRef<str>]) -> String {
    let same = |field: &str| {
        let (new, old) = (format!("self.spec.{field}"), format!("oldSelf.spec.{field}"));
        format!("(has({new}) ? has({old}) && {new} == {old} : !has({old}))")
    };
    fields.iter().map(|field| same(field.as_ref())).collect::<Vec<_>>().join(" && ")
}
