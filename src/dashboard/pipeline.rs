//! The stages of a job's pipeline, drawn side by side.

use maud::{Markup, html};

use super::{job, page};
use crate::view::JobView;
use crate::view::pipeline::bottleneck;
use crate::view::text;

pub struct Stage {
    /// The path of its page.
    pub link: String,
    pub view: JobView,
}

/// Nothing for a job that stands alone. `shown` is the job whose page this is.
pub fn draw(stages: &[Stage], shown: &JobView) -> Markup {
    let bottleneck = bottleneck(&stages.iter().map(|stage| &stage.view).collect::<Vec<_>>());
    html! {
        @if stages.len() > 1 {
            section #pipeline {
                h2 { "Pipeline" }
                .stages {
                    @for (index, Stage { link, view }) in stages.iter().enumerate() {
                        @let cause = bottleneck.filter(|(at, _)| *at == index);
                        a.card.stage.bottleneck[cause.is_some()] href=(link)
                            aria-current=[(view.name == shown.name).then_some("page")] {
                            p { strong { (view.name) } " " (page::phase(view)) }
                            p.quiet { (text::progress_in_words(view)) }
                            @if let Some(job) = &view.live {
                                p { "Buffer: " (job.counts.depth()) " of " (job.settings.capacity) " slots" }
                                progress.stock value=(job.counts.depth()) max=(job.settings.capacity) {}
                            }
                            @if let Some(count) = view.results { p { "Results: " (count) " stored" } (job::results_bar(view)) }
                            @if let Some((_, why)) = cause { p.cause { strong { "Holds the others back: " } (why) "." } }
                        }
                    }
                }
            }
        }
    }
}
