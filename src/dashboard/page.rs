//! The frame of every page, and the list of jobs.

use maud::{DOCTYPE, Markup, html};

use crate::crd::Phase;
use crate::view::JobView;
use crate::view::text::inert;
use crate::words::span;

/// `place` says whose jobs these are, and `base` begins each link.
pub fn frame(title: &str, place: &str, base: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (inert(title)) " · prodcon" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href={ (base) "/style.css" };
                script src={ (base) "/refresh.js" } type="module" {}
            }
            body {
                nav { a href={ (base) "/" } { "prodcon" } span #place .quiet { (inert(place)) } span #offline hidden {} }
                main { (content) }
            }
        }
    }
}

pub fn problem(error: &impl ToString) -> Markup {
    html! { p.message.bad { (inert(&error.to_string())) } }
}

/// A pod's name without that of its job.
pub fn short(view: &JobView, pod: &str) -> String {
    inert(pod.strip_prefix(&view.name).and_then(|rest| rest.strip_prefix('-')).unwrap_or(pod))
}

pub fn phase(view: &JobView) -> Markup {
    let tone = match view.phase {
        Phase::Running | Phase::Draining if view.reason.is_some() => "bad",
        Phase::Running | Phase::Draining => "busy",
        Phase::Succeeded => "good",
        Phase::Failed => "bad",
        Phase::Pending | Phase::WaitingAtBarrier | Phase::Suspended => "wait",
    };
    html! { span.pill.(tone) { (view.phase) @if let Some(reason) = &view.reason { ": " (inert(reason)) } } }
}

/// The consumed items, and after them those that were given up.
pub fn progress(view: &JobView) -> Markup {
    let (consumed, done) = (view.counts.consumed, view.done());
    html! {
        svg.bar viewBox={ "0 0 " (view.counts.produced.max(1)) " 1" } preserveAspectRatio="none" role="img"
            aria-label={ (consumed) " consumed and " (done - consumed) " dead or dropped, of " (view.counts.produced) } {
            rect.busy width=(consumed) height="1" {}
            rect.bad x=(consumed) width=(done - consumed) height="1" {}
        }
    }
}

/// `link` gives the path of a job's page.
pub fn list(jobs: &[JobView], link: impl Fn(&JobView) -> String, now: u64) -> Markup {
    html! {
        h1 { "Jobs" }
        @if jobs.is_empty() { p.message { "There are none here. Apply a ProducerConsumer, and it will appear." } }
        @for job in jobs {
            a.card.listed href=(link(job)) {
                span {
                    @if let Some(namespace) = &job.namespace { span.quiet { (namespace) " / " } }
                    strong { (job.name) }
                    @if let Some(owner) = &job.owner { span.quiet { " " (inert(owner)) } }
                }
                span { (phase(job)) }
                (progress(job))
                span.quiet {
                    (job.done()) " of " (job.counts.produced) @if job.counts.dead > 0 { ", " (job.counts.dead) " dead" }
                    @if let Some(count @ 1..) = job.results { "; results stored: " (count) }
                    @if job.stale.is_some() { " (old counts)" }
                }
                span.quiet { @if let Some(at) = job.created_at { (span(now.saturating_sub(at) / 1000)) " old" } }
                @if job.reason.is_some() { span.why.quiet { (inert(&first_and_last_line(&job.message))) } }
            }
        }
    }
}

/// A message begins with what has failed, and a traceback ends with the cause.
fn first_and_last_line(message: &str) -> String {
    let mut lines = message.lines();
    lines.next().into_iter().chain(lines.next_back()).collect::<Vec<_>>().join(" … ")
}
