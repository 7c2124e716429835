//! A job as plain text.

use std::fmt::{self, Write};
use std::time::Duration;

use super::JobView;
use crate::job::{Notice, NoticeKind, Snapshot};
use crate::words::{count, list, size, span, steers_terminal};

const BAR_WIDTH: u64 = 24;
const NAMES_SHOWN: usize = 8;
const NOTICES_SHOWN: usize = 6;
/// Stands before each later line of a text that has several.
const MARGIN: &str = "          | ";

/// Users' text with its control characters spelled out, so that it cannot steer a terminal or break a line.
pub fn inert(text: &str) -> String {
    text.chars().fold(String::new(), |mut shown, c| {
        if steers_terminal(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
        shown
    })
}

/// The same for a command's output, whose lines stay lines. A `margin` sets them apart from prodcon's own.
pub fn inert_lines(text: &str, margin: &str) -> String {
    text.lines().map(|line| inert(&line.replace('\t', "    "))).collect::<Vec<_>>().join(&format!("\n{margin}"))
}

/// `None` unless the view is old.
pub fn staleness(view: &JobView, now: u64) -> Option<String> {
    let stale = view.stale.as_ref()?;
    let when = stale.since.map_or("last reported".into(), |at| format!("{} ago", span(now.saturating_sub(at) / 1000)));
    Some(format!("the job as it was {when}: {}", inert(&stale.cause)))
}

fn bar(part: u64, whole: u64) -> String {
    let filled = (u128::from(part.min(whole)) * u128::from(BAR_WIDTH)).checked_div(whole.into()).unwrap_or(0) as usize;
    format!("[{}{}]", "#".repeat(filled), "-".repeat(BAR_WIDTH as usize - filled))
}

/// One line: the bar, the rate and the time left.
pub fn progress(view: &JobView) -> String {
    format!("{} {}", bar(view.done(), view.counts.produced), progress_in_words(view))
}

pub fn progress_in_words(view: &JobView) -> String {
    let more_to_come = !view.phase.is_finished() && !view.live.as_ref().is_some_and(|job| job.closed);
    let mut line = format!("{} of {}{}", view.done(), view.counts.produced, if more_to_come { " so far" } else { "" });
    if view.counts.dead > 0 {
        let _ = write!(line, ", {} dead", view.counts.dead);
    }
    if let Some(rate) = view.rate {
        let _ = write!(line, ", {rate:.*}/s", usize::from(rate < 100.0));
    }
    if let Some(seconds) = view.seconds_left {
        let left = humantime::format_duration(Duration::from_secs(seconds));
        let _ = write!(line, ", {}{left} left", if more_to_come { "at least " } else { "" });
    }
    line
}

/// `None` for a job without results.
pub fn results_in_words(view: &JobView) -> Option<String> {
    let mut line = format!("{} stored", view.results?);
    if let Some(results) = view.live_results() {
        let full = if results.full { ", full" } else { "" };
        let _ = write!(line, ", {} of {}{full}", size(results.bytes), size(results.max_bytes));
    }
    if let Some(reader) = &view.reader {
        let _ = write!(line, "; {} reads them", inert(reader));
    }
    Some(line)
}

/// A job, and the present time.
pub struct Report<'a>(pub &'a JobView, pub u64);

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (view, counts) = (self.0, self.0.counts);
        writeln!(f, "Job       {}", inert(&view.name))?;
        if let Some(owner) = &view.owner {
            writeln!(f, "Owner     {}", inert(owner))?;
        }
        if let Some(words) = staleness(view, self.1) {
            writeln!(f, "Old view  {words}")?;
        }
        writeln!(f, "Phase     {}: {}", view.phase, inert_lines(&view.message, MARGIN))?;
        if let Some(upstream) = &view.from_job {
            writeln!(f, "Input     the results of {}", inert(upstream))?;
        }
        writeln!(f, "Progress  {}", progress(view))?;
        writeln!(
            f,
            "Items     {} produced = {} consumed + {} buffered + {} in flight + {} dead + {} dropped; {} redelivered",
            counts.produced,
            counts.consumed,
            counts.buffered,
            counts.in_flight,
            counts.dead,
            counts.dropped,
            counts.redelivered
        )?;
        if counts.duplicates > 0 {
            writeln!(f, "Skipped   {}", count(counts.duplicates, "duplicate"))?;
        }
        if let Some(words) = results_in_words(view) {
            let room = view.live_results().map(|results| bar(results.bytes, results.max_bytes) + " ");
            writeln!(f, "Results   {}{words}", room.unwrap_or_default())?;
        }
        if let Some(job) = &view.live {
            coordination(f, view, job)?;
        }
        pods(f, view)?;
        troubles(f, &view.timeline)
    }
}

fn coordination(f: &mut fmt::Formatter<'_>, view: &JobView, job: &Snapshot) -> fmt::Result {
    let (depth, capacity) = (job.counts.depth(), job.settings.capacity);
    writeln!(
        f,
        "Buffer    {} {depth} of {capacity} items, {} of {}",
        bar(depth, capacity),
        size(job.bytes),
        size(job.settings.max_bytes)
    )?;
    if job.barrier_open {
        writeln!(f, "Barrier   open")?;
    } else {
        let missing: Vec<String> = view.missing_at_barrier(job).cloned().collect();
        writeln!(f, "Barrier   shut, {} arrived; missing: {}", job.arrived.len(), names(&missing))?;
    }
    match job.mutex.split_first() {
        Some((holder, waiters)) => writeln!(f, "Mutex     held by {}; waiting: {}", inert(holder), names(waiters))?,
        None => writeln!(f, "Mutex     free")?,
    }
    if let Some(limit) = job.settings.rate_limit {
        writeln!(f, "Rate      at most {limit}")?;
    }
    let Some(permits) = &job.permits else { return writeln!(f, "Permits   no limit") };
    let mut holders = permits.holders.clone();
    holders.sort();
    let holders: Vec<String> =
        holders.chunk_by(String::eq).map(|same| format!("{} ({})", same[0], same.len())).collect();
    writeln!(
        f,
        "Permits   {} of {} held: {}; waiting: {}",
        permits.holders.len(),
        permits.limit,
        names(&holders),
        names(&permits.waiters)
    )
}

fn names(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { inert(&list(names, NAMES_SHOWN)) }
}

fn pods(f: &mut fmt::Formatter<'_>, view: &JobView) -> fmt::Result {
    let Some(width) = view.pods.iter().map(|pod| pod.name.len()).max() else { return Ok(()) };
    writeln!(f, "\n{:width$}  {:>9}  IN FLIGHT  STATE", "POD", "ITEMS")?;
    for pod in &view.pods {
        let reason = pod.reason.as_ref().map(|reason| format!(" ({})", inert(reason))).unwrap_or_default();
        let items = pod.items.map_or("-".into(), |items| items.to_string());
        writeln!(f, "{:width$}  {items:>9}  {:>9}  {}{reason}", inert(&pod.name), pod.in_flight, pod.state)?;
    }
    Ok(())
}

fn troubles(f: &mut fmt::Formatter<'_>, notices: &[Notice]) -> fmt::Result {
    let troubles: Vec<&Notice> = notices.iter().filter(|notice| notice.kind != NoticeKind::BarrierOpened).collect();
    if !troubles.is_empty() {
        writeln!(f, "\nRecent events")?;
    }
    for notice in &troubles[troubles.len().saturating_sub(NOTICES_SHOWN)..] {
        let at = humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + Duration::from_millis(notice.at));
        writeln!(f, "{at}  {}  {}", inert(&notice.pod), inert_lines(&notice.message, MARGIN))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_cannot_steer_the_terminal() {
        assert_eq!(inert("é <b>\x1b[2J\r\n\u{9b}\u{202e}"), "é <b>\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}");
    }

    #[test]
    fn a_bar_stays_its_width() {
        assert_eq!(bar(0, 0), format!("[{}]", "-".repeat(24)));
        assert_eq!(bar(1, 2), format!("[{}{}]", "#".repeat(12), "-".repeat(12)));
        assert_eq!(bar(u64::MAX, 5), format!("[{}]", "#".repeat(24)));
    }
}
