//! What the dashboard remembers of a job while a page shows it.

use std::collections::VecDeque;

use crate::job::{Counts, NoticeKind};
use crate::view::JobView;

/// Milliseconds that the plot shows.
pub const SPAN: u64 = 120_000;
const SAMPLE_SPACING: u64 = 900;
/// Redeliveries this close together are one entry.
const MERGE_WITHIN: u64 = 5000;
const MAX_EVENTS: usize = 40;

#[derive(Default)]
pub struct History {
    pub samples: VecDeque<(u64, Counts)>,
    /// Oldest first.
    pub events: VecDeque<Event>,
    last_notice: u64,
}

pub struct Event {
    pub at: u64,
    pub what: What,
}

pub enum What {
    Notice { kind: NoticeKind, pod: String, message: String },
    Redelivered(u64),
}

impl History {
    pub fn record(&mut self, view: &JobView, now: u64) {
        let Some(job) = &view.live else { return };
        // Counts only rise, so this is another job of the same name.
        if self.samples.back().is_some_and(|(_, last)| job.counts.produced < last.produced) {
            *self = Self::default();
        }
        let seen = self.last_notice;
        for notice in job.notices.iter().filter(|notice| notice.number > seen) {
            self.last_notice = notice.number;
            let what = What::Notice { kind: notice.kind, pod: notice.pod.clone(), message: notice.message.clone() };
            self.events.push_back(Event { at: notice.at, what });
        }
        if self.samples.back().is_none_or(|(at, _)| now >= at + SAMPLE_SPACING) {
            let before = self.samples.back().map_or(job.counts, |(_, counts)| *counts);
            self.note_redeliveries(job.counts.redelivered.saturating_sub(before.redelivered), now);
            self.samples.push_back((now, job.counts));
            self.samples.retain(|(at, _)| at + SPAN >= now);
        }
        self.events.drain(..self.events.len().saturating_sub(MAX_EVENTS));
    }

    fn note_redeliveries(&mut self, count: u64, now: u64) {
        match self.events.back_mut() {
            _ if count == 0 => {}
            Some(Event { at, what: What::Redelivered(earlier) }) if now < *at + MERGE_WITHIN => *earlier += count,
            _ => self.events.push_back(Event { at: now, what: What::Redelivered(count) }),
        }
    }

    /// Items per second between each two samples, at the later one's time.
    pub fn rates(&self, count: fn(&Counts) -> u64) -> Vec<(u64, f64)> {
        let pairs = self.samples.iter().zip(self.samples.iter().skip(1));
        pairs
            .map(|((from, old), (to, new))| {
                (*to, count(new).saturating_sub(count(old)) as f64 * 1000.0 / (to - from) as f64)
            })
            .collect()
    }
}

impl What {
    /// The style sheet's class.
    pub fn tone(&self) -> &'static str {
        match self {
            Self::Notice { kind, .. } if kind.is_good_news() => "good",
            Self::Notice {
                kind:
                    NoticeKind::SessionLost | NoticeKind::WorkerCrashed | NoticeKind::ItemDead | NoticeKind::CommandFailed,
                ..
            } => "bad",
            _ => "wait",
        }
    }
}
