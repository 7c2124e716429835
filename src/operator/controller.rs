//! Watches the jobs and pods of one namespace, or of all, and decides when a job gets a pass.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{WatchStreamExt, predicates, reflector, watcher};
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tracing::{Instrument, info_span, warn};

use super::context::{Operator, Pass, Scope, Watched, reference};
use super::error::{Error, within};
use super::memory::{MAX_BACKOFF, Memory, backoff};
use super::quota::Quota;
use super::sweep::Sweeper;
use super::tenancy::Tenant;
use super::watch::watch;
use super::{pipeline, pod_summary, reconcile};
use crate::crd::{JOB_LABEL, ProducerConsumer};

const PARALLEL_PASSES: u16 = 16;
const PASS_DEADLINE: Duration = Duration::from_secs(60);
/// Lets the several pod events of one moment share a pass.
const DEBOUNCE: Duration = Duration::from_millis(20);

pub async fn run(operator: Arc<Operator>, namespace: Option<String>) {
    let (jobs, job_writer) = reflector::store();
    let (pods, pod_writer) = reflector::store();
    let (wake, mut woken) = mpsc::channel(256);
    let quota = Quota::new(operator.namespace_quota);
    let scope =
        Arc::new(Scope { operator, namespace, quota, jobs: jobs.clone(), pods, memories: Mutex::default(), wake });
    let sweeper = Arc::new(Sweeper::default());

    let on_change = {
        let (scope, sweeper) = (scope.clone(), sweeper.clone());
        move |event: &watcher::Event<Watched>| {
            // The cache shows a new listing only now, so a pass that one of its jobs called for may have come too soon.
            if let watcher::Event::InitDone = event {
                tokio::spawn(wake_all(scope.clone()));
            }
            if let watcher::Event::Delete(job) = event {
                sweeper.suspect(job.namespace().unwrap_or_default());
            }
            if let watcher::Event::Apply(job) | watcher::Event::Delete(job) = event
                && let Ok(job) = &job.0
            {
                wake_related(&scope, job);
            }
        }
    };
    let liveness = &scope.operator.metrics.liveness;
    let job_changes = watch(scope.api::<Watched>(), None, jobs.clone(), liveness.clone())
        .modify(|job| (job.meta_mut().managed_fields, job.meta_mut().annotations) = (None, None))
        .reflect(job_writer)
        .inspect_ok(on_change)
        .applied_objects()
        // The operator's own writes to the status must not call for another pass.
        .predicate_filter(predicates::generation, Default::default());
    let pod_changes = watch(scope.api::<Pod>(), Some(JOB_LABEL), scope.pods.clone(), liveness.clone())
        .modify(pod_summary::trim)
        .reflect(pod_writer)
        .touched_objects();

    let passes = Controller::for_stream(job_changes, jobs)
        .owns_stream(pod_changes)
        .reconcile_on(stream::poll_fn(move |cx| woken.poll_recv(cx)))
        .with_config(controller::Config::default().concurrency(PARALLEL_PASSES).debounce(DEBOUNCE))
        .run(run_pass, |_, _, _| Action::requeue(MAX_BACKOFF), scope.clone())
        // Passes and watches log their own failures.
        .for_each(async |_| {});
    tokio::join!(passes, sweeper.run(&scope));
}

async fn run_pass(job: Arc<Watched>, scope: Arc<Scope>) -> Result<Action, !> {
    if job.meta().deletion_timestamp.is_some() || scope.pods.wait_until_ready().await.is_err() {
        return Ok(Action::await_change());
    }
    let span = info_span!("job", namespace = job.namespace(), name = job.name_any(), owner = tracing::field::Empty);
    let job = match &job.0 {
        Ok(job) => job,
        Err(invalid) => {
            warn!(parent: &span, error = invalid.error, "cannot read the job; is the CRD of this version of prodcon?");
            return Ok(Action::await_change());
        }
    };
    span.record("owner", job.spec.owner());
    let memory = scope.memory(job);
    let mut memory = memory.lock().await;
    let began = Instant::now();
    let cached = scope.jobs.state();
    let neighbours = &neighbours(job, &cached);
    let pass = async {
        let tenant = &tenant(&scope.operator, job, &mut memory).await?;
        reconcile::run(Pass { scope: &scope, job, neighbours, tenant }, &mut memory).await
    };
    let result = within(PASS_DEADLINE, pass).instrument(span.clone()).await;
    scope.operator.metrics.record_pass(began.elapsed(), result.is_ok());
    scope.operator.metrics.record_job(job.meta(), &memory.status, memory.results.as_ref());
    memory.failed_passes = if result.is_ok() { 0 } else { memory.failed_passes.saturating_add(1) };
    Ok(Action::requeue(result.unwrap_or_else(|error| {
        warn!(parent: &span, %error, "reconciling has failed, and will be tried again");
        backoff(memory.failed_passes)
    })))
}

async fn tenant(operator: &Operator, job: &ProducerConsumer, memory: &mut Memory) -> Result<Arc<Tenant>, Error> {
    if let Some(tenant) = &memory.tenant {
        return Ok(tenant.clone());
    }
    let name = job.namespace().unwrap_or_default();
    let namespace = Api::<PartialObjectMeta<Namespace>>::all(operator.client.clone()).get(&name).await?;
    let tenant = operator.tenancy.tenant(&name, &namespace.uid().unwrap_or_default());
    Ok(memory.tenant.insert(tenant).clone())
}

/// The jobs of the job's namespace that are not being deleted, by name, so that all see them in one order.
fn neighbours<'a>(job: &ProducerConsumer, all: &'a [Arc<Watched>]) -> Vec<&'a ProducerConsumer> {
    let mut jobs: Vec<&ProducerConsumer> = all.iter().filter_map(|other| other.0.as_ref().ok()).collect();
    jobs.retain(|it| it.metadata.namespace == job.metadata.namespace && it.metadata.deletion_timestamp.is_none());
    jobs.sort_by_key(|it| it.metadata.name.as_deref());
    jobs
}

/// Asks for a pass over each job that may be waiting for this one, to start or to be deleted.
fn wake_related(scope: &Scope, job: &ProducerConsumer) {
    let is_at_work = |other: &ProducerConsumer| other.status.as_ref().is_some_and(|it| it.phase.is_at_work());
    for other in neighbours(job, &scope.jobs.state()) {
        if other.metadata.uid != job.metadata.uid && !is_at_work(other) && pipeline::are_related(job, other) {
            // If the channel is full, the routine pass finds the change.
            let _ = scope.wake.try_send(reference(other));
        }
    }
}

async fn wake_all(scope: Arc<Scope>) {
    for job in scope.jobs.state() {
        // Sending fails only once the controller has ended.
        let _ = scope.wake.send(ObjectRef::from_obj(&*job)).await;
    }
}
