//! The frame of every page, and the list of jobs.

use maud::{DOCTYPE, Markup, html};

use crate::crd::Phase;
use crate::view::JobView;
use crate::view::text::inert;

pub fn frame(title: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (inert(title)) " · prodcon" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/style.css";
                script src="/refresh.js" type="module" {}
            }
            body {
                nav { a href="/" { "prodcon" } span #offline hidden { "The dashboard's server has stopped. This is the last that it showed." } }
                main { (content) }
            }
        }
    }
}

pub fn problem(error: &impl ToString) -> Markup {
    html! { p.message.bad { (inert(&error.to_string())) } }
}

pub fn phase(phase: Phase) -> Markup {
    let tone = match phase {
        Phase::Running | Phase::Draining => "busy",
        Phase::Succeeded => "good",
        Phase::Failed => "bad",
        Phase::Pending | Phase::WaitingAtBarrier | Phase::Suspended => "wait",
    };
    html! { span.pill.(tone) { (phase) } }
}

pub fn progress(view: &JobView) -> Markup {
    html! { progress value=(view.done()) max=(view.counts.produced.max(1)) {} }
}

pub fn list(jobs: &[JobView]) -> Markup {
    html! {
        h1 { "Jobs" }
        @if jobs.is_empty() { p.message { "There are none here. Apply a ProducerConsumer, and it will appear." } }
        @for job in jobs {
            a.card.listed href={ "/jobs/" (job.name) } {
                span { strong { (job.name) } @if let Some(owner) = &job.owner { span.quiet { " " (inert(owner)) } } }
                span { (phase(job.phase)) }
                (progress(job))
                span.quiet {
                    (job.done()) " of " (job.counts.produced) @if job.counts.dead > 0 { ", " (job.counts.dead) " dead" }
                    @if let Some(count @ 1..) = job.results { "; results stored: " (count) }
                }
            }
        }
    }
}
