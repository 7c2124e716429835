//! The tables.

use crate::Row;
use crate::figures::{Figure, Target};

pub const HEADER: &str = "\
| Work | Servers | prodcon, per second | Beside | Per second | Ratio | Target |
|---|--:|--:|---|--:|--:|--:|";

pub fn line(row: &Row, servers: usize, ours: &[f64], theirs: &[f64]) -> String {
    let Row { work, beside, target, .. } = row;
    let (ours, theirs) = (Spread::of(ours), Spread::of(theirs));
    let ratio = ours.median / theirs.median;
    let target = match *target {
        0.0 => String::new(),
        least if ratio >= least => format!("{least}x"),
        least => format!("{least}x, missed"),
    };
    format!("| {work} | {servers} | {ours} | {beside} | {theirs} | {ratio:.2}x | {target} |")
}

pub const FIGURES_HEADER: &str = "\
| Figure | Servers | Measured | Target |
|---|--:|--:|--:|";

pub fn figure_line(Figure { what, value, unit, target }: &Figure, servers: usize) -> String {
    let (side, bound, met) = match *target {
        Target::AtMost(bound) => ("at most", bound, *value <= bound),
        Target::AtLeast(bound) => ("at least", bound, *value >= bound),
    };
    format!("| {what} | {servers} | {value:.1} {unit} | {side} {bound} {unit}{} |", if met { "" } else { ", missed" })
}

pub fn median(rates: &[f64]) -> f64 {
    Spread::of(rates).median
}

struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    fn of(rates: &[f64]) -> Self {
        let mut rates = rates.to_vec();
        rates.sort_by(f64::total_cmp);
        let last = rates.len() - 1;
        Self { least: rates[0], median: rates[last / 2].midpoint(rates[last.div_ceil(2)]), most: rates[last] }
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.0} ({:.0} to {:.0})", self.median, self.least, self.most)
    }
}
