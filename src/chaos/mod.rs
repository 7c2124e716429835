//! Injects faults into one job's pods on a cluster, one fault at a time, and watches it recover.

mod verdict;

use std::time::Duration;

use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};

use crate::api::{self, Fault};
use crate::crd::{self, ProducerConsumer};
use crate::job::{NoticeKind, Role, Snapshot};
use crate::kubernetes::delete_pod;
use crate::remote::{self, Cluster, Observer, Site, is_serving};
use crate::view::{JobView, PodState};
use verdict::{Evidence, Workload};
pub use verdict::{PROMISES, Verdict};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// The kubelet waits up to five minutes before it restarts a container that has crashed often.
const RECOVERY_LIMIT: Duration = Duration::from_secs(360);
const BETWEEN_FAULTS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Change the number of consumers
    Scale,
    /// Delete a pod, which shuts down gracefully
    Delete,
    /// Crash a sidecar, so that its session expires
    Crash,
    /// Stop a sidecar for longer than its session timeout, then let it go on
    Freeze,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the job is {0}, and chaos needs one that runs")]
    NotRunning(crd::Phase),
    #[error(transparent)]
    Remote(#[from] remote::Error),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Remote(error.into())
    }
}

pub struct Chaos<Tell> {
    cluster: Cluster,
    job: ProducerConsumer,
    observer: Observer,
    evidence: Evidence,
    view: JobView,
    scaled: bool,
    began: Instant,
    tell: Tell,
}

impl<Tell: Fn(&str)> Chaos<Tell> {
    pub async fn new(cluster: Cluster, name: &str, tell: Tell) -> Result<Self, Error> {
        let job = cluster.job(name).await?;
        let mut observer = Site::Cluster(cluster.clone()).observe(name);
        let (view, evidence) = (observer.look().await?, Evidence::new(workload(&job.spec)));
        Ok(Self { cluster, job, observer, evidence, view, scaled: false, began: Instant::now(), tell })
    }

    /// Draws faults from `kinds` for `duration`, each kind once before any is drawn again.
    pub async fn run(&mut self, kinds: &[Kind], duration: Duration, seed: u64) -> Result<(), Error> {
        let waits = |view: &JobView| matches!(view.phase, crd::Phase::Pending | crd::Phase::WaitingAtBarrier);
        self.watch_until(RECOVERY_LIMIT, |view| !waits(view)).await?;
        if !self.view.phase.is_at_work() {
            return Err(Error::NotRunning(self.view.phase));
        }
        let (began, mut rng, mut deck) = (Instant::now(), StdRng::seed_from_u64(seed), Vec::new());
        while began.elapsed() < duration && !self.view.phase.is_finished() {
            if deck.is_empty() {
                deck = kinds.to_vec();
                deck.shuffle(&mut rng);
            }
            match deck.pop() {
                Some(Kind::Scale) => self.scale(&mut rng).await?,
                Some(kind) => self.harm(kind, &mut rng).await?,
                None => break,
            }
            self.watch_until(BETWEEN_FAULTS, |_| false).await?;
        }
        Ok(())
    }

    /// Puts the number of consumers back.
    pub async fn restore(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.scaled) {
            let replicas = self.job.spec.settings().consumers;
            (self.tell)(&format!("scaling the consumers back to {replicas}"));
            self.set_replicas(replicas).await?;
        }
        Ok(())
    }

    pub async fn await_end(&mut self) -> Result<(), Error> {
        (self.tell)("waiting for the job to end");
        self.watch_until(Duration::MAX, |_| false).await.map(drop)
    }

    pub fn verdicts(&self) -> [Verdict; 9] {
        self.evidence.verdicts((self.view.phase == crd::Phase::Succeeded).then_some(self.view.counts))
    }

    async fn set_replicas(&self, replicas: u32) -> Result<(), Error> {
        let patch = Patch::Merge(serde_json::json!({"spec": {"replicas": replicas}}));
        self.cluster.jobs.patch_scale(&self.job.name_any(), &PatchParams::default(), &patch).await?;
        Ok(())
    }

    async fn scale(&mut self, rng: &mut StdRng) -> Result<(), Error> {
        if self.job.spec.consumers.autoscale.is_some() {
            (self.tell)("not scaling, since consumers.autoscale sets the number");
            return Ok(());
        }
        let usual = self.job.spec.settings().consumers.max(1);
        let now = self.view.live.as_ref().map_or(usual, |job| job.settings.consumers);
        let drawn = rng.random_range(1..(usual + usual.min(8) + 1).min(crate::job::MAX_REPLICAS));
        let replicas = if drawn >= now { drawn + 1 } else { drawn };
        for pod in
            self.view.pods.iter().filter(|pod| pod.replica.role == Role::Consumer && pod.replica.index >= replicas)
        {
            self.evidence.asked_to_leave(&pod.name);
        }
        self.scaled = true;
        self.set_replicas(replicas).await?;
        let fault = format!("scale the consumers from {now} to {replicas}");
        self.await_recovery(&fault, |job| job.settings.consumers == replicas).await.map(drop)
    }

    async fn harm(&mut self, kind: Kind, rng: &mut StdRng) -> Result<(), Error> {
        let mut pods = self.cluster.pods_of(&self.job).await?;
        let at_work = |name: String| {
            self.view
                .pods
                .iter()
                .any(|row| row.name == name && !matches!(row.state, PodState::Finished | PodState::Missing))
        };
        pods.retain(|pod| is_serving(pod) && at_work(pod.name_any()));
        pods.sort_by_key(crd::replica_of);
        let Some(pod) = pods.choose(rng).map(ResourceExt::name_any) else { return Ok(()) };

        if kind == Kind::Delete {
            self.evidence.asked_to_leave(&pod);
            delete_pod(&self.cluster.pods, &pod, None).await?;
            let gone = |job: &Snapshot| job.members.iter().all(|member| member.pod != pod);
            return self.await_recovery(&format!("delete {pod}"), gone).await.map(drop);
        }
        let freeze = self.job.spec.session_timeout() + Duration::from_secs(5);
        let (fault, words) = match kind {
            Kind::Crash => (Fault::Crash, format!("crash the sidecar of {pod}")),
            _ => (
                Fault::Freeze(freeze.as_millis() as u32),
                format!("freeze the sidecar of {pod} for {}s", freeze.as_secs()),
            ),
        };
        self.evidence.harmed(&pod);
        let seen = self.view.live.iter().flat_map(|job| &job.notices).map(|notice| notice.number).max().unwrap_or(0);
        let sidecar = self.cluster.client_of(pod.clone());
        match sidecar.inject(fault).await {
            // The sidecar may crash before its reply is sent.
            Ok(()) | Err(api::Error::Unreachable(_) | api::Error::Broken(_)) if kind == Kind::Crash => {}
            Ok(()) => {}
            Err(error) => {
                (self.tell)(&format!("could not {words}: {error}"));
                return Ok(());
            }
        }
        let expired = |job: &Snapshot| {
            job.notices
                .iter()
                .any(|notice| notice.number > seen && notice.kind == NoticeKind::SessionLost && notice.pod == pod)
        };
        if self.await_recovery(&words, expired).await? {
            self.evidence.recovered();
        }
        Ok(())
    }

    /// Waits until the fault has `struck` and every replica has a live member again. False if that was not seen.
    async fn await_recovery(&mut self, fault: &str, struck: impl Fn(&Snapshot) -> bool) -> Result<bool, Error> {
        (self.tell)(fault);
        let (began, before) = (Instant::now(), self.view.counts);
        let is_well = |view: &JobView| {
            let settled = |state| !matches!(state, PodState::Missing | PodState::Lost | PodState::Leaving);
            view.live.as_ref().is_some_and(&struck) && view.pods.iter().all(|pod| settled(pod.state))
        };
        let recovered = self.watch_until(RECOVERY_LIMIT + self.job.spec.session_timeout(), is_well).await?;
        let counts = self.view.counts;
        if recovered {
            let consumed = counts.consumed.saturating_sub(before.consumed);
            let again = counts.redelivered.saturating_sub(before.redelivered);
            (self.tell)(&format!(
                "  recovered in {:.1}s; meanwhile {consumed} consumed, {again} redelivered",
                began.elapsed().as_secs_f64()
            ));
        } else if self.view.phase.is_finished() {
            (self.tell)(&format!("  the job has ended: {}", self.view.phase));
        } else {
            (self.tell)(&format!("  no recovery: {}", self.view.message));
            self.evidence.did_not_recover(fault);
        }
        Ok(recovered)
    }

    /// False if the time ran out or the job ended first.
    async fn watch_until(&mut self, limit: Duration, done: impl Fn(&JobView) -> bool) -> Result<bool, Error> {
        let began = Instant::now();
        loop {
            let asked = self.began.elapsed();
            self.view = self.observer.look().await?;
            if let Some(job) = &self.view.live {
                self.evidence.look(job, asked..self.began.elapsed());
            }
            if done(&self.view) || self.view.phase.is_finished() || began.elapsed() >= limit {
                return Ok(done(&self.view));
            }
            sleep(LOOK_INTERVAL).await;
        }
    }
}

fn workload(spec: &crd::Spec) -> Workload {
    let demo_items =
        spec.producers.as_ref().and_then(|producers| producers.demo.as_ref()).map(|demo| u64::from(demo.items));
    let replicas = u64::from(spec.settings().producers.unwrap_or(0));
    Workload {
        total_items: demo_items.map(|items| items.saturating_mul(replicas)).filter(|total| *total > 0),
        never_fails: spec.consumers.timeout.is_none()
            && spec.consumers.demo.as_ref().is_some_and(|demo| demo.fail_every == 0),
    }
}
