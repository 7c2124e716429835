//! A cluster's jobs as they are shown and followed.

use super::freshness::{UNREPORTED, is_reported, needs_edit};
use super::route::{SNAPSHOT_LIMIT, is_serving};
use super::{Cluster, Error, Result};
use crate::api::{self, Client};
use crate::crd::{self, Phase, ProducerConsumer, Status};
use crate::job::Snapshot;
use crate::job::items::SAMPLE;
use crate::kubernetes::containers;
use crate::kubernetes::{describe, is_denial};
use crate::view::text::inert;
use crate::view::{JobView, KnownPod, Stale};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const FOLLOW_INTERVAL: Duration = Duration::from_secs(1);

impl Cluster {
    /// Tells of each change to a job's summary, until `done` or until only a change to a spec would let it go on.
    pub async fn follow(&self, name: &str, done: impl Fn(&Status) -> bool, tell: impl Fn(&str)) -> Result<Status> {
        let (mut job, mut told) = (self.job(name).await?, String::new());
        loop {
            let status = job.status.clone().unwrap_or_default();
            let news = self.news(&job);
            if news != told {
                tell(&news);
                told = news;
            }
            if holds(&job) && done(&status) || needs_edit(&job) {
                return Ok(status);
            }
            sleep(FOLLOW_INTERVAL).await;
            match self.job(name).await {
                // The job may well outlast a restart of the API server.
                Err(Error::Kubernetes(error)) if !is_denial(&error) => {
                    tell(&format!("cannot see the job, and will keep trying: {}", describe(&error)));
                }
                seen => job = seen?,
            }
        }
    }

    /// The job's phase and summary, in one line.
    pub(super) fn news(&self, job: &ProducerConsumer) -> String {
        match job.status.as_ref().and_then(|status| Some((status.phase, status.summary()?))) {
            None => "Pending: the operator has not seen the job yet".into(),
            Some((phase, summary)) if holds(job) => {
                inert(&format!("{phase}: {}", self.place_of(&self.namespace).complete(&summary.message)))
            }
            Some(_) => UNREPORTED.into(),
        }
    }

    fn view_of(&self, job: &ProducerConsumer, live: Option<Snapshot>, pods: &[KnownPod]) -> JobView {
        let address = self.place_of(&job.namespace().unwrap_or_default()).job(&job.name_any());
        JobView {
            uid: job.uid().unwrap_or_default(),
            namespace: job.namespace(),
            created_at: job.creation_timestamp().map(|time| time.0.as_millisecond() as u64),
            ..JobView::new(address, job.spec.owner(), job.status.clone(), live, pods)
        }
    }

    pub(super) async fn list(&self) -> Result<Vec<JobView>> {
        let view = |job: ProducerConsumer| self.view_of(&job, None, &[]);
        let jobs = if self.lists_all { Api::all(self.jobs.clone().into_client()) } else { self.jobs.clone() };
        match jobs.list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Err(Error::NotInstalled),
            jobs => Ok(jobs?.into_iter().map(view).collect()),
        }
    }

    pub(super) async fn look(&self, name: &str, kept: &mut Option<(String, Client)>) -> Result<JobView> {
        let job = self.job(name).await?;
        let (pods, uid) = (self.pods_of(&job).await?, job.uid().unwrap_or_default());
        kept.take_if(|(kept_uid, _)| *kept_uid != uid);
        let (mut live, mut live_error) = (None, None);
        if pods.iter().any(is_serving) {
            let (_, client) = kept.get_or_insert_with(|| (uid, self.client(&job, None)));
            // The kept connection may lead to a pod that has just gone.
            let snapshot =
                timeout(SNAPSHOT_LIMIT, api::retry(Some(Duration::from_millis(1)), || client.snapshot(SAMPLE))).await;
            match snapshot {
                Ok(Ok(snapshot)) => live = Some(snapshot),
                Ok(Err(error)) => live_error = Some(error.to_string()),
                Err(_) => live_error = Some("the sidecar is slow to answer, as when ZooKeeper is away".into()),
            }
        }
        let known: Vec<KnownPod> = pods.iter().filter_map(known).collect();
        let mut view = self.view_of(&job, live, &known);
        view.from_job = job.spec.upstream().map(Into::into);
        if job.spec.results.is_some() && view.reader.is_none() {
            view.reader = self.reader_of(name).await;
        }
        // The sidecars of a job that has ended are gone before Kubernetes says so.
        let cause = live_error.filter(|_| !view.phase.is_finished());
        let stale =
            cause.map(|cause| Stale { since: reported_at(&job), cause: format!("no pod can be asked, since {cause}") });
        Ok(JobView { stale: stale.or_else(|| unreported(&job).filter(|_| view.live.is_none())), ..view })
    }

    /// Of several jobs that ask to read its results, the one that has started.
    async fn reader_of(&self, name: &str) -> Option<String> {
        let reads = |job: &ProducerConsumer| job.spec.upstream() == Some(name);
        let readers = self.jobs.list(&ListParams::default()).await.ok()?.into_iter().filter(reads);
        readers.min_by_key(|job| job.status.as_ref().is_none_or(|status| status.start_time.is_none()))?.metadata.name
    }
}

/// Whether the status is still true. A success with no dead item is final, whatever has changed since.
fn holds(job: &ProducerConsumer) -> bool {
    job.status.as_ref().is_some_and(|it| it.phase == Phase::Succeeded && it.counts.dead == 0) || is_reported(job)
}

/// When the operator last changed the status.
fn reported_at(job: &ProducerConsumer) -> Option<u64> {
    let of_status = job.managed_fields().iter().filter(|entry| entry.subresource.as_deref() == Some("status"));
    of_status.filter_map(|entry| Some(entry.time.as_ref()?.0.as_millisecond() as u64)).max()
}

fn unreported(job: &ProducerConsumer) -> Option<Stale> {
    (!is_reported(job)).then(|| Stale { since: reported_at(job), cause: UNREPORTED.into() })
}

fn trouble(pod: &Pod) -> Option<String> {
    let waiting = pod
        .status
        .iter()
        .flat_map(containers)
        .find_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.clone());
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    waiting.or_else(|| {
        conditions.filter(|condition| condition.type_ == "PodScheduled").find_map(|condition| condition.reason.clone())
    })
}

fn known(pod: &Pod) -> Option<KnownPod> {
    Some(KnownPod {
        name: pod.name_any(),
        replica: crd::replica_of(pod)?,
        terminating: pod.metadata.deletion_timestamp.is_some(),
        completed: pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Succeeded")),
        reason: trouble(pod),
    })
}
