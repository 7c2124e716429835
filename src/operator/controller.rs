//! Watches the jobs and pods of one namespace, or of all, and decides when a job gets a pass.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::core::{DeserializeGuard, NamespaceResourceScope, PartialObjectMeta};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, predicates, watcher};
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span, warn};

use super::events::EventBudget;
use super::quota::{Neighbour, Quota};
use super::reconcile::Pass;
use super::replica::{self, Replica, Trouble};
use super::sweep::Sweeper;
use super::tenancy::Tenant;
use super::{Error, Operator, pipeline, within};
use crate::crd::{JOB_LABEL, ProducerConsumer, Status};
use crate::job::ResultsView;

const PARALLEL_PASSES: u16 = 16;
const PASS_DEADLINE: Duration = Duration::from_secs(60);
/// Lets the several pod events of one moment share a pass.
const DEBOUNCE: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// A job that does not parse is kept as such, where it would otherwise end the watch of all.
type Watched = DeserializeGuard<ProducerConsumer>;

pub struct Scope {
    pub operator: Arc<Operator>,
    /// `None` is all.
    pub namespace: Option<String>,
    pub quota: Quota,
    pub sweeper: Sweeper,
    jobs: Store<Watched>,
    pods: Store<Pod>,
    /// By UID.
    memories: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Memory>>>>,
    wake: mpsc::Sender<ObjectRef<Watched>>,
}

/// What is kept of a job from pass to pass. An operator that has just started can do without.
#[derive(Default)]
pub struct Memory {
    /// The status as last written, which the cache may not show yet.
    pub status: Status,
    pub written: Option<Instant>,
    /// The job's ledger has been made.
    pub started: bool,
    /// As last seen. The status has only their count.
    pub results: Option<ResultsView>,
    pub tenant: Option<Arc<Tenant>>,
    pub watch: Option<AbortOnDropHandle<()>>,
    pub credentials_checked: Option<Instant>,
    pub refusal: Option<Refusal>,
    pub event_budget: EventBudget,
    failed_passes: u32,
}

/// Why the job's pods could not be created.
#[derive(Clone)]
pub struct Refusal {
    pub trouble: Trouble,
    pub generation: Option<i64>,
    pub retry_at: Instant,
    tries: u32,
}

impl Memory {
    pub fn refuse(&mut self, trouble: Trouble, generation: Option<i64>) {
        let tries = self.refusal.as_ref().map_or(0, |refusal| refusal.tries) + 1;
        self.refusal = Some(Refusal { trouble, generation, retry_at: Instant::now() + backoff(tries), tries });
    }
}

pub struct Waker(mpsc::Sender<ObjectRef<Watched>>, ObjectRef<Watched>);

impl Waker {
    pub async fn wake(&self) {
        // It fails only once the controller has ended.
        let _ = self.0.send(self.1.clone()).await;
    }
}

pub async fn run(operator: Arc<Operator>, namespace: Option<String>) {
    let (jobs, job_writer) = reflector::store();
    let (pods, pod_writer) = reflector::store();
    let (wake, mut woken) = mpsc::channel(256);
    let scope = Arc::new(Scope {
        quota: Quota::new(operator.namespace_quota),
        sweeper: Sweeper::default(),
        operator,
        namespace,
        jobs: jobs.clone(),
        pods,
        memories: Mutex::default(),
        wake,
    });

    let config = watcher::Config::default().timeout(60).page_size(50);
    let on_change = scope.clone();
    let job_changes = watcher(scope.api::<Watched>(), config.clone())
        .default_backoff()
        .modify(|job| (job.meta_mut().managed_fields, job.meta_mut().annotations) = (None, None))
        .reflect(job_writer)
        .inspect_ok(move |event| {
            if let watcher::Event::Delete(job) = event {
                on_change.sweeper.suspect(job.namespace().unwrap_or_default());
            }
            if let watcher::Event::Apply(job) | watcher::Event::Delete(job) = event
                && let Ok(job) = &job.0
            {
                on_change.wake_related(job);
            }
        })
        .applied_objects()
        // The operator's own writes to the status must not call for another pass.
        .predicate_filter(predicates::generation, Default::default());
    let pod_changes = watcher(scope.api::<Pod>(), config.labels(JOB_LABEL))
        .default_backoff()
        .modify(replica::trim)
        .reflect(pod_writer)
        .touched_objects();

    let passes = Controller::for_stream(job_changes, jobs)
        .owns_stream(pod_changes)
        .reconcile_on(stream::poll_fn(move |cx| woken.poll_recv(cx)))
        .with_config(controller::Config::default().concurrency(PARALLEL_PASSES).debounce(DEBOUNCE))
        .run(reconcile, |_, _, _| Action::requeue(MAX_BACKOFF), scope.clone())
        .for_each(async |result| {
            if let Err(controller::Error::QueueError(error)) = result {
                warn!(%error, "a watch has failed, and will be renewed");
            }
        });
    tokio::join!(passes, scope.sweeper.run(&scope));
}

async fn reconcile(job: Arc<Watched>, scope: Arc<Scope>) -> Result<Action, std::convert::Infallible> {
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
    let pass = Pass { scope: &scope, job, neighbours, memory: &mut memory }.run();
    let result = within(PASS_DEADLINE, pass).instrument(span.clone()).await;
    scope.operator.metrics.record_pass(began.elapsed(), result.is_ok());
    scope.operator.metrics.record_job(job.meta(), &memory.status, memory.results.as_ref());
    memory.failed_passes = if result.is_ok() { 0 } else { memory.failed_passes.saturating_add(1) };
    Ok(result.unwrap_or_else(|error| {
        warn!(parent: &span, %error, "the pass has failed, and will be tried again");
        Action::requeue(backoff(memory.failed_passes))
    }))
}

fn backoff(failures: u32) -> Duration {
    Duration::from_millis(250).saturating_mul(2u32.saturating_pow(failures)).min(MAX_BACKOFF)
}

/// The jobs of the job's namespace that are not being deleted, by name, so that all see them in one order.
fn neighbours<'a>(job: &ProducerConsumer, all: &'a [Arc<Watched>]) -> Vec<&'a ProducerConsumer> {
    let mut jobs: Vec<&ProducerConsumer> = all.iter().filter_map(|other| other.0.as_ref().ok()).collect();
    jobs.retain(|it| it.metadata.namespace == job.metadata.namespace && it.metadata.deletion_timestamp.is_none());
    jobs.sort_by_key(|it| it.metadata.name.as_deref());
    jobs
}

/// Those of `pods` that the job owns.
pub fn replicas<'a>(job: &ProducerConsumer, pods: impl IntoIterator<Item = &'a Pod>) -> Vec<Replica> {
    let now = Timestamp::now();
    pods.into_iter().filter(|pod| job.owns(pod)).filter_map(|pod| Replica::of(pod, now)).collect()
}

impl Scope {
    pub fn cached_pods(&self, job: &ProducerConsumer) -> Vec<Replica> {
        replicas(job, self.pods.state().iter().map(Arc::as_ref))
    }

    /// Asks the API server. While a pass waited, the job may have been changed, or deleted along with its namespace.
    pub async fn is_current(&self, job: &ProducerConsumer) -> Result<bool, Error> {
        let (client, namespace) = (self.operator.client.clone(), job.namespace().unwrap_or_default());
        let live =
            Api::<PartialObjectMeta<ProducerConsumer>>::namespaced(client, &namespace).get_opt(&job.name_any()).await?;
        Ok(live.is_some_and(|live| live.uid() == job.uid() && live.metadata.generation == job.metadata.generation))
    }

    pub fn reservations(&self, job: &ProducerConsumer) -> Vec<Neighbour> {
        let jobs = self.jobs.state();
        let neighbours = jobs.iter().filter(|other| other.meta().namespace == job.metadata.namespace);
        neighbours.filter_map(|other| Some((other.uid()?, stored_reservation(other).unwrap_or(0)))).collect()
    }

    pub fn waker(&self, job: &ProducerConsumer) -> Waker {
        Waker(self.wake.clone(), ObjectRef::new(&job.name_any()).within(&job.namespace().unwrap_or_default()))
    }

    /// Asks for a pass over each job that may be waiting for this one, to start or to be deleted.
    fn wake_related(&self, job: &ProducerConsumer) {
        let is_at_work = |other: &ProducerConsumer| other.status.as_ref().is_some_and(|it| it.phase.is_at_work());
        for other in neighbours(job, &self.jobs.state()) {
            if other.metadata.uid != job.metadata.uid && !is_at_work(other) && pipeline::are_related(job, other) {
                // If the channel is full, the routine pass finds the change.
                let Waker(wake, other) = self.waker(other);
                let _ = wake.try_send(other);
            }
        }
    }

    /// Lets go of all that is kept for jobs that no longer exist.
    pub fn forget_deleted(&self) {
        let existing: HashSet<String> = self.jobs.state().iter().filter_map(|job| job.uid()).collect();
        self.quota.retain(|uid| existing.contains(uid));
        for (uid, _) in self.memories.lock().extract_if(|uid, _| !existing.contains(uid)) {
            self.operator.metrics.forget_job(&uid);
        }
    }

    fn memory(&self, job: &ProducerConsumer) -> Arc<tokio::sync::Mutex<Memory>> {
        let recall = |uid: &String| {
            let status = job.status.clone().unwrap_or_default();
            self.quota.hold(uid, status.reserved_bytes.unwrap_or(0));
            Arc::new(Memory { started: status.start_time.is_some(), status, ..Memory::default() }.into())
        };
        self.memories.lock().entry(job.uid().unwrap_or_default()).or_insert_with_key(recall).clone()
    }

    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Debug>(&self) -> Api<K> {
        let client = self.operator.client.clone();
        match &self.namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        }
    }
}

fn stored_reservation(job: &Watched) -> Option<u64> {
    job.0.as_ref().ok()?.status.as_ref()?.reserved_bytes
}
