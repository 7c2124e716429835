//! One job, drawn as producers, buffer and consumers, above what coordinates them.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::history::History;
use super::page::short;
use super::{items, page, plot};
use crate::crd::Phase;
use crate::job::{PermitsView, Role, Snapshot};
use crate::view::text::{self, inert, inert_lines};
use crate::view::{JobView, PodRow, PodState, gang_progress};
use crate::words::size;

/// With a larger capacity, each cell stands for several items.
const MAX_CELLS: u64 = 100;
const MAX_SLOTS: usize = 64;
const MAX_CHIPS: usize = 7;
/// More pods of a role are drawn small, so that the rest stays in view.
const MAX_ROOMY_PODS: usize = 9;

pub fn draw(view: &JobView, history: &History, now: u64, pipeline: Markup) -> Markup {
    let counts = view.counts;
    let figures = [
        ("produced", counts.produced),
        ("buffered", counts.buffered),
        ("in flight", counts.in_flight),
        ("consumed", counts.consumed),
        ("redelivered", counts.redelivered),
        ("dead", counts.dead),
        ("dropped", counts.dropped),
    ];
    let figures = figures.into_iter().chain((counts.duplicates > 0).then_some(("duplicates", counts.duplicates)));
    html! {
        header {
            h1 { (view.name) } (page::phase(view))
            @if let Some(namespace) = &view.namespace { span.quiet { "in " (namespace) } }
            @if let Some(owner) = &view.owner { span #owner .quiet { (inert(owner)) } }
        }
        @if let Some(words) = text::staleness(view, now) { p #stale .card.stale { "This is " (words) "." } }
        p #message .message.lines.bad[view.phase == Phase::Failed] { (inert_lines(&view.message, "")) }
        (pipeline)
        (page::progress(view))
        p.quiet { (text::progress_in_words(view)) }
        dl.figures {
            @for (name, count) in figures { .card { dt { (name) } dd.bad[name == "dead" && count > 0] { (count) } } }
        }
        @if counts.dead > 0 { section.card #dead { h2 { "Dead items" } (items::dead(view)) } }
        .flow {
            (pods(view, Role::Producer, "Producers"))
            section.card { h2 { "Buffer" } (view.live.as_ref().map_or_else(|| html! { p.quiet { "No pod can be asked." } }, buffer)) }
            (pods(view, Role::Consumer, "Consumers"))
        }
        @if let Some(words) = text::results_in_words(view) {
            section.card #results { h2 { "Results" } (results_bar(view)) p { (words) } }
        }
        @if let Some(job) = &view.live {
            .thirds {
                section.card #barrier { h2 { "Barrier" } (barrier(view, job)) }
                section.card { h2 { "Mutex" } (mutex(view, job)) }
                section.card #permits { h2 { "Permits" } (permits(view, job.permits.as_ref())) }
            }
        }
        .halves {
            section.card { h2 { "Throughput" } (plot::draw(history, &view.timeline, now)) }
            section.card #timeline { h2 { "Timeline" } (items::timeline(view, now)) }
        }
        @if let Some(job) = view.live.as_ref().filter(|job| job.outcome.is_none() || !job.open_items.is_empty()) {
            section.card #items { h2 { "Items in work" } (items::open(view, job)) }
        }
    }
}

pub fn results_bar(view: &JobView) -> Markup {
    html! { @if let Some(results) = view.live_results() { progress.stock value=(results.bytes) max=(results.max_bytes) {} } }
}

fn pods(view: &JobView, role: Role, title: &str) -> Markup {
    let rows: Vec<&PodRow> = view.pods.iter().filter(|pod| pod.replica.role == role).collect();
    let standing = role == Role::Producer && view.live.as_ref().is_some_and(|job| job.settings.producers.is_none());
    html! {
        section.card id={ (role) "s" } {
            h2 { (title) " " span.quiet { (rows.len()) } }
            @if standing { p.quiet { "A standing queue, fed by " code { (view.address.command("put", &[])) } "." } }
            ul.pods.many[rows.len() > MAX_ROOMY_PODS] {
                @for pod in rows {
                    li.pod.(tone(pod.state)) title=(inert(&pod.name)) {
                        strong { (short(view, &pod.name)) }
                        span { (pod.state) @if let Some(reason) = &pod.reason { ": " (inert(reason)) } }
                        @if let Some(items) = pod.items.filter(|items| items + pod.in_flight > 0) {
                            span.quiet { (items) " done" @if pod.in_flight > 0 { ", " (pod.in_flight) " in work" } }
                        }
                    }
                }
            }
        }
    }
}

fn tone(state: PodState) -> &'static str {
    match state {
        PodState::Working | PodState::BetweenItems => "busy",
        PodState::Finished => "good",
        PodState::Lost | PodState::Slowed | PodState::Failed => "bad",
        PodState::Missing | PodState::Up | PodState::Leaving | PodState::Stopped | PodState::Suspended => "absent",
        _ => "wait",
    }
}

fn buffer(job: &Snapshot) -> Markup {
    let (capacity, depth) = (job.settings.capacity.max(1), job.counts.depth());
    let cells = capacity.min(MAX_CELLS);
    let cells_for = |items: u64| (items * cells).div_ceil(capacity);
    html! {
        .cells.few[cells <= 20] {
            @for cell in 0..cells { i.busy[cell < cells_for(job.counts.in_flight)].full[cell < cells_for(depth)] {} }
        }
        p { strong { (depth) } " of " (capacity) " slots" }
        p.quiet { (size(job.bytes)) " of " (size(job.settings.max_bytes)) }
        p.quiet { span.key.buffered { "buffered" } span.key.working { "in flight" } }
    }
}

fn chips<'a>(view: &JobView, tone: &str, pods: impl IntoIterator<Item = &'a String>) -> Markup {
    let mut pods = pods.into_iter();
    html! {
        @for pod in pods.by_ref().take(MAX_CHIPS) { span.chip.(tone) { (short(view, pod)) } " " }
        @if let more @ 1.. = pods.count() { "and " (more) " more" }
    }
}

fn barrier(view: &JobView, job: &Snapshot) -> Markup {
    let (arrived, needed) = gang_progress(job);
    html! {
        @if job.barrier_open {
            p { span.pill.good { "open" } " Later pods join at once." }
        } @else {
            p { span.pill.wait { "shut" } " " (arrived) " of " (needed) " have arrived." }
            p { "Missing: " (chips(view, "absent", view.missing_at_barrier(job))) }
        }
    }
}

fn mutex(view: &JobView, job: &Snapshot) -> Markup {
    html! {
        @if let Some((holder, waiters)) = job.mutex.split_first() {
            p { "Held by " (chips(view, "busy", [holder])) }
            @if !waiters.is_empty() { p { "In line: " (chips(view, "wait", waiters)) } }
        } @else {
            p { span.pill.good { "free" } " A commit holds it for about a millisecond." }
        }
    }
}

fn permits(view: &JobView, permits: Option<&PermitsView>) -> Markup {
    let Some(PermitsView { limit, holders, waiters }) = permits else { return html! { p.quiet { "No limit." } } };
    html! {
        .cells.few {
            @for slot in 0..(*limit as usize).max(holders.len()).min(MAX_SLOTS) {
                i.busy[slot < holders.len()] {}
            }
        }
        p { strong { (holders.len()) } " of " (limit) " held" }
        @if !holders.is_empty() { p { "Held by " (chips(view, "busy", holders.iter().collect::<BTreeSet<_>>())) } }
        @if !waiters.is_empty() { p { "In line: " (chips(view, "wait", waiters)) } }
    }
}
