//! Throughput over the last two minutes, with a mark at each event.

use maud::{Markup, html};

use super::history::{History, SPAN};
use crate::job::Notice;

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 140.0;

pub fn draw(history: &History, timeline: &[Notice], now: u64) -> Markup {
    let lines =
        [("produced", history.rates(|counts| counts.produced)), ("consumed", history.rates(|counts| counts.consumed))];
    let top = round_up(lines.iter().flat_map(|(_, rates)| rates).flatten().map(|(_, rate)| *rate).fold(0.0, f64::max));
    let x = |at: u64| WIDTH * (1.0 - now.saturating_sub(at) as f64 / SPAN as f64);
    let points = |rates: &[(u64, f64)]| {
        rates.iter().map(|(at, rate)| format!("{:.1},{:.1} ", x(*at), HEIGHT * (1.0 - rate / top))).collect::<String>()
    };
    html! {
        .axis { span { (top) " items/s" } span { span.key.produced { "produced" } span.key.consumed { "consumed" } } }
        svg.plot viewBox={ "0 -2 " (WIDTH) " " (HEIGHT + 4.0) } preserveAspectRatio="none" role="img" aria-label="Items per second" {
            @for y in [0.0, HEIGHT / 2.0, HEIGHT] { line.grid x1="0" x2=(WIDTH) y1=(y) y2=(y) {} }
            @for event in timeline.iter().filter(|event| event.at + SPAN >= now) {
                line.mark.(super::items::tone(event.kind)) x1=(x(event.at)) x2=(x(event.at)) y1="0" y2=(HEIGHT) {}
            }
            @for (name, stretches) in &lines { @for rates in stretches { polyline.(name) points=(points(rates)) {} } }
        }
        .axis { span { "2 minutes ago" } span { "now" } }
    }
}

/// The next of 1, 2, 5, 10, 20, … from `value`.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|step| step * power).find(|top| *top >= value).unwrap_or(10.0 * power)
}
