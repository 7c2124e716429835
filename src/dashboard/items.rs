//! The lists of a job's page: its items in work, its dead ones, and its timeline.

use maud::{Markup, html};

use super::page;
use crate::job::items::OpenItem;
use crate::job::{NoticeKind, Snapshot};
use crate::view::JobView;
use crate::view::items::timing;
use crate::view::text::{inert, inert_lines};
use crate::words::span;

fn more(total: u64, shown: usize, command: String) -> Markup {
    html! {
        @if let more @ 1.. = total.saturating_sub(shown as u64) { p.quiet { "and " (more) " more: " code { (command) } } }
    }
}

pub fn open(view: &JobView, job: &Snapshot) -> Markup {
    let (in_work, waiting): (Vec<&OpenItem>, Vec<_>) = job.open_items.iter().partition(|item| item.pod.is_some());
    html! {
        @if job.open_items.is_empty() { p.quiet { "None just now." } }
        @for (items, total) in [(in_work, job.counts.in_flight), (waiting, job.in_backoff)] {
            @if !items.is_empty() {
                table {
                    tr.quiet { th { "ID" } th { "Item" } th { "Pod" } th { "Attempt" } th { "Age" } }
                    @for item in &items {
                        tr {
                            td { (item.id) }
                            td { code { (inert(&item.payload.to_string())) } }
                            td { (item.pod.as_ref().map_or("in backoff".into(), |pod| page::short(view, pod))) }
                            td { (item.attempt) }
                            td { (timing(item)) }
                        }
                    }
                }
                (more(total, items.len(), view.address.command("items", &[])))
            }
        }
    }
}

pub fn dead(view: &JobView) -> Markup {
    html! {
        ul.events.tall {
            @for dead in &view.dead_items {
                li.bad {
                    span.quiet { "item " (dead.id) }
                    div {
                        code { (inert(&dead.item)) } ": " (inert(&dead.reason))
                        @if !dead.output.is_empty() { pre { (inert_lines(&dead.output, "")) } }
                    }
                }
            }
        }
        (more(view.counts.dead, view.dead_items.len(), view.address.command("dead", &["list"])))
    }
}

pub fn timeline(view: &JobView, now: u64) -> Markup {
    html! {
        @if view.timeline.is_empty() { p.quiet { "Session losses, failures and redeliveries appear here." } }
        ol.events {
            @for notice in view.timeline.iter().rev() {
                li.(tone(notice.kind)) {
                    span.quiet { (span(now.saturating_sub(notice.at) / 1000)) " ago" }
                    span.lines { strong { (inert(&notice.pod)) } " " (inert_lines(&notice.message, "")) }
                }
            }
        }
    }
}

/// The style sheet's class.
pub fn tone(kind: NoticeKind) -> &'static str {
    match kind {
        _ if kind.is_good_news() => "good",
        NoticeKind::SessionLost | NoticeKind::WorkerCrashed | NoticeKind::ItemDead | NoticeKind::CommandFailed => "bad",
        _ => "wait",
    }
}
