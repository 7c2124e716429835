//! Throughput against replicas, as SVG.

use maud::html;

const LEFT: f64 = 60.0;
const WIDTH: f64 = 480.0;
const TOP: f64 = 36.0;
const HEIGHT: f64 = 220.0;

/// Each point is the replicas of each role, our rate, and Curator's.
pub fn svg(points: &[(usize, f64, f64)]) -> String {
    let top = (points.iter().map(|(_, ours, theirs)| ours.max(*theirs)).fold(0.0, f64::max) / 400.0).ceil() * 400.0;
    let x = |index: usize| LEFT + WIDTH * index as f64 / (points.len() - 1) as f64;
    let y = |rate: f64| (TOP + HEIGHT * (1.0 - rate / top)).round();
    let ours: Vec<f64> = points.iter().map(|point| point.1).collect();
    let theirs: Vec<f64> = points.iter().map(|point| point.2).collect();
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 306" width="640" font-family="sans-serif" font-size="13" {
            rect width="640" height="306" fill="white" {}
            text x="12" y="20" { "Items per second" }
            @for rate in (0..=4).map(|quarter| top * f64::from(quarter) / 4.0) {
                line x1=(LEFT) x2=(LEFT + WIDTH) y1=(y(rate)) y2=(y(rate)) stroke="#ddd" {}
                text x=(LEFT - 10.0) y=(y(rate) + 4.0) text-anchor="end" { (rate) }
            }
            @for (index, (replicas, ..)) in points.iter().enumerate() {
                text x=(x(index)) y=(TOP + HEIGHT + 20.0) text-anchor="middle" { (replicas) " + " (replicas) }
            }
            text x=(LEFT + WIDTH / 2.0) y="298" text-anchor="middle" { "Producers + consumers" }
            @for (name, colour, rates) in [("prodcon", "#1f63d6", &ours), ("Curator", "#b35900", &theirs)] {
                @let line: String = rates.iter().enumerate().map(|(index, rate)| format!("{},{} ", x(index), y(*rate))).collect();
                polyline points=(line) fill="none" stroke=(colour) stroke-width="2" {}
                @for (index, rate) in rates.iter().enumerate() { circle cx=(x(index)) cy=(y(*rate)) r="4" fill=(colour) {} }
                text x=(LEFT + WIDTH + 12.0) y=(y(rates[rates.len() - 1]) + 4.0) fill=(colour) { (name) }
            }
        }
    };
    svg.into_string() + "\n"
}
