//! A job that some page shows, with what was last seen of it.

use std::time::Duration;

use tokio::time::Instant;

use super::history::History;
use crate::job::now_ms;
use crate::remote::{self, Observer, Site};
use crate::view::JobView;

/// A failed refresh is cached for this long, so that the requests which wait behind it do not each try again.
const FAILURE_LASTS: Duration = Duration::from_secs(3);

pub struct Watched {
    site: Site,
    observer: Observer,
    pub history: History,
    last: Option<(JobView, u64)>,
    failed: Option<(Instant, String)>,
}

impl Watched {
    pub fn new(site: &Site, address: &str) -> Self {
        Self {
            site: site.clone(),
            observer: site.observe(address),
            history: History::default(),
            last: None,
            failed: None,
        }
    }

    /// Falls back on the last view, marked as old.
    pub async fn look(&mut self) -> remote::Result<JobView> {
        let cause = match self.failed.as_ref().filter(|(at, _)| at.elapsed() < FAILURE_LASTS) {
            Some((_, cause)) => cause.clone(),
            None => match self.observer.look_briefly().await {
                Ok(view) => return Ok(self.remember(view).await),
                Err(error) if self.last.is_none() => return Err(error),
                Err(error) if error.is_absence() => "it has been removed since".into(),
                Err(error) => self.failed.insert((Instant::now(), error.to_string())).1.clone(),
            },
        };
        let last = self.last.clone().map(|(view, at)| view.outdated(at, cause));
        last.ok_or(remote::Error::NoAnswer)
    }

    async fn remember(&mut self, view: JobView) -> JobView {
        if self.last.as_ref().is_none_or(|(last, _)| last.uid != view.uid) {
            // A local run then waits at its end, before it removes its data, so that the page can show how it ended.
            let _ = remote::briefly(self.site.follow(&view.uid)).await;
        }
        self.history.record(&view, now_ms());
        self.last = Some((view.clone(), now_ms()));
        view
    }
}
