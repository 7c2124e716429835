//! Throughput against pods, as SVG.

use maud::html;

use crate::Servers;
use crate::rows::SCALING_PODS;

const LEFT: f64 = 60.0;
const WIDTH: f64 = 480.0;
const TOP: f64 = 36.0;
const HEIGHT: f64 = 220.0;
const COLOURS: [&str; 3] = ["#1f63d6", "#b35900", "#1a7f37"];

/// Each curve has a rate for each of [`SCALING_PODS`].
pub fn svg(curves: &[(Servers, Vec<f64>)]) -> String {
    let top = (curves.iter().flat_map(|(_, rates)| rates).copied().fold(0.0, f64::max) / 400.0).ceil() * 400.0;
    let x = |index: usize| LEFT + WIDTH * index as f64 / (SCALING_PODS.len() - 1) as f64;
    let y = |rate: f64| (TOP + HEIGHT * (1.0 - rate / top)).round();
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 580 306" width="580" font-family="sans-serif" font-size="13" {
            rect width="580" height="306" fill="white" {}
            text x="12" y="20" { "Items per second" }
            @for rate in (0..=4).map(|quarter| top * f64::from(quarter) / 4.0) {
                line x1=(LEFT) x2=(LEFT + WIDTH) y1=(y(rate)) y2=(y(rate)) stroke="#ddd" {}
                text x=(LEFT - 10.0) y=(y(rate) + 4.0) text-anchor="end" { (rate) }
            }
            @for (index, pods) in SCALING_PODS.iter().enumerate() {
                text x=(x(index)) y=(TOP + HEIGHT + 20.0) text-anchor="middle" { (pods) }
            }
            text x=(LEFT + WIDTH / 2.0) y="298" text-anchor="middle" { "Consumer pods" }
            @for (place, ((servers, rates), colour)) in curves.iter().zip(COLOURS).enumerate() {
                @let line: String = rates.iter().enumerate().map(|(index, rate)| format!("{},{} ", x(index), y(*rate))).collect();
                polyline points=(line) fill="none" stroke=(colour) stroke-width="2" {}
                @for (index, rate) in rates.iter().enumerate() { circle cx=(x(index)) cy=(y(*rate)) r="4" fill=(colour) {} }
                text x=(180 + 120 * place) y="20" fill=(colour) { (servers.title()) }
            }
        }
    };
    svg.into_string() + "\n"
}
