//! The tables.

use crate::Servers;
use crate::figures::{Figure, Target};
use crate::rows::{Row, SCALING_PODS};
use crate::side::Rates;

/// The share of the rate that twice as many pods may lose.
const MOST_LOSS: f64 = 0.1;

pub const HEADER: &str = "\
| Work | prodcon, per second | Beside | Per second | Ratio | Target |
|---|--:|---|--:|--:|--:|";

pub fn line(Row { work, beside, target, .. }: &Row, ours: &Rates, theirs: &Rates) -> String {
    let ratio = (ours.is_ok() && theirs.is_ok()).then(|| median(ours) / median(theirs));
    let target = target.map(|least| format!("{least}x{}", verdict(ratio.is_none_or(|ratio| ratio >= least))));
    let (ratio, target) = (ratio.map(|ratio| format!("{ratio:.2}x")).unwrap_or_default(), target.unwrap_or_default());
    format!("| {work} | {} | {beside} | {} | {ratio} | {target} |", spread(ours), spread(theirs))
}

/// Each curve has a rate for each of [`SCALING_PODS`].
pub fn scaling(curves: &[(Servers, Vec<f64>)]) -> String {
    let line = |(servers, rates): &(Servers, Vec<f64>)| {
        let loss = rates.windows(2).map(|pair| 1.0 - pair[1] / pair[0]).fold(0.0, f64::max);
        let rates: String = rates.iter().map(|rate| format!(" {rate:.0} |")).collect();
        let target = format!("at most {:.0} %{}", 100.0 * MOST_LOSS, verdict(loss <= MOST_LOSS));
        format!("| {} |{rates} {:.0} % | {target} |\n", servers.title(), 100.0 * loss)
    };
    let pods = SCALING_PODS.map(|pods| format!(" {pods} |")).concat();
    let rule = "--:|".repeat(SCALING_PODS.len() + 2);
    table(
        &format!("| Items per second, by pods |{pods} Worst loss of a doubling | Target |\n|---|{rule}"),
        curves,
        line,
    )
}

pub fn figures(figures: &[(Servers, Figure)]) -> String {
    let line = |(_, Figure { what, value, unit, target }): &(Servers, Figure)| {
        let (side, bound, met) = match *target {
            Target::None => return format!("| {what} | {value:.1} {unit} | |\n"),
            Target::AtMost(bound) => ("at most", bound, *value <= bound),
            Target::AtLeast(bound) => ("at least", bound, *value >= bound),
        };
        format!("| {what} | {value:.1} {unit} | {side} {bound} {unit}{} |\n", verdict(met))
    };
    let on_one_ensemble = |figures: &[(Servers, Figure)]| {
        table(&format!("| Figure | {} | Target |\n|---|--:|--:|", figures[0].0.title()), figures, line)
    };
    figures.chunk_by(|one, next| one.0 == next.0).map(on_one_ensemble).collect()
}

fn table<T>(header: &str, rows: &[T], line: impl Fn(&T) -> String) -> String {
    if rows.is_empty() { String::new() } else { format!("{header}\n{}\n", rows.iter().map(line).collect::<String>()) }
}

fn verdict(met: bool) -> &'static str {
    if met { "" } else { ", missed" }
}

/// Of a side that has run.
pub fn median(rates: &Rates) -> f64 {
    let rates = sorted(rates.as_ref().unwrap());
    let last = rates.len() - 1;
    rates[last / 2].midpoint(rates[last.div_ceil(2)])
}

fn spread(rates: &Rates) -> String {
    match rates.as_deref().map(sorted) {
        Ok(all) => format!("{:.0} ({:.0} to {:.0})", median(rates), all[0], all[all.len() - 1]),
        Err(reason) => format!("not run: {reason}"),
    }
}

fn sorted(rates: &[f64]) -> Vec<f64> {
    let mut rates = rates.to_vec();
    rates.sort_by(f64::total_cmp);
    rates
}
