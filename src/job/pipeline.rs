//! A job's results as their reader handles them, and its neighbours in a pipeline.

use std::time::Duration;

use super::ledger::{Advance, Ledger, Reader, Refusal, Reply, Request, RequestId};
use super::store::Store;
use super::{Error, Job, JobRef, Outcome, Page, Result, ResultsView, Settings, UpstreamState, UpstreamView, results};

impl Job {
    /// Another job of the same namespace.
    pub fn neighbour(&self, uid: &str) -> Self {
        Self { store: Store::new(self.store.session.clone(), self.store.layout.neighbour(uid)) }
    }

    pub async fn upstream(&self) -> Result<Option<JobRef>> {
        Ok(self.read().await?.settings.upstream)
    }

    /// The results from the segment `from` on. Waits up to `wait` for one, or for the job's end.
    pub async fn results(&self, from: u64, wait: Duration) -> Result<Page> {
        results::read(&self.store, self.read().await?, from, wait).await
    }

    /// Makes `reader` the only one that may free results.
    pub async fn become_reader(&self, reader: Reader) -> Result<Result<(), Refusal>> {
        let gone = self.reading_job().await?.filter(|(_, state)| *state == UpstreamState::Gone);
        self.ask(Request::BecomeReader { reader, gone: gone.map(|(job, _)| job.uid) }).await
    }

    pub async fn free_results(&self, reader: Reader, advance: Advance) -> Result<Result<(), Refusal>> {
        self.ask(Request::FreeResults { reader, advance }).await
    }

    /// Has each later job of the pipeline read on, after this one was reopened. [`Self::configure`] makes up for a call
    /// that is interrupted.
    pub async fn reopen_readers(&self) -> Result<()> {
        let mut job = self.clone();
        while let Some((reader, state)) = job.reading_job().await?
            && state != UpstreamState::Gone
        {
            job = job.neighbour(&reader.uid);
            job.commit(&[(RequestId(0), &Request::FollowUpstream)]).await?;
        }
        Ok(())
    }

    async fn ask(&self, request: Request) -> Result<Result<(), Refusal>> {
        let reply = self.commit(&[(RequestId(0), &request)]).await?.into_values().next();
        Ok(if let Some(Reply::Refused(refusal)) = reply { Err(refusal) } else { Ok(()) })
    }

    async fn reading_job(&self) -> Result<Option<(JobRef, UpstreamState)>> {
        let Some(Reader::Job(job)) = self.read().await?.results.reader else { return Ok(None) };
        self.view_of(&job).await.map(|view| Some((job, view.state)))
    }

    pub(super) async fn upstream_view(&self, settings: &Settings) -> Result<Option<UpstreamView>> {
        let Some(job) = &settings.upstream else { return Ok(None) };
        self.view_of(job).await.map(Some)
    }

    async fn view_of(&self, job: &JobRef) -> Result<UpstreamView> {
        let ledger = match self.neighbour(&job.uid).read().await {
            Err(Error::Missing) => None,
            read => Some(read?),
        };
        let state = ledger.as_ref().map_or(UpstreamState::Gone, |ledger| match ledger.outcome {
            None => UpstreamState::Running,
            Some(Outcome::Succeeded) => UpstreamState::Succeeded,
            Some(Outcome::Failed { .. }) => UpstreamState::Failed,
        });
        let oldest_writer = ledger.map_or(0, |ledger| ledger.oldest_writer);
        Ok(UpstreamView { name: job.name.clone(), state, oldest_writer })
    }
}

pub(super) fn results_view(ledger: &Ledger, now: u64) -> Option<ResultsView> {
    let (log, max_bytes) = (&ledger.results, ledger.settings.results?);
    let is_held_up = matches!(log.reader, Some(Reader::Command(_))) && ledger.next_due(now).is_some();
    Some(ResultsView {
        count: log.count,
        bytes: log.bytes,
        max_bytes,
        full: log.bytes >= max_bytes,
        reader: if let Some(Reader::Job(job)) = &log.reader { Some(job.name.clone()) } else { None },
        awaited: log.taken.id.checked_add(1).filter(|_| is_held_up),
    })
}
