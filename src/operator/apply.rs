//! The fourth stage: deletes and creates the pods of a plan, and keeps the Secret that they need.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use tracing::{info, warn};

use super::context::Pass;
use super::error::{Error, Trouble};
use super::memory::Memory;
use super::plan::Plan;
use super::{credentials, pod};
use crate::crd::Reason;
use crate::job::ReplicaId;
use crate::kubernetes::{delete_pod, describe, random_suffix};

/// A pass creates and deletes at most this many pods each, so that a huge job takes turns with the others.
const PODS_PER_PASS: usize = 50;
const PARALLEL_REQUESTS: usize = 8;
/// How often a job's Secret is compared with what it should hold.
const CREDENTIALS_INTERVAL: Duration = Duration::from_secs(60);

pub async fn run(pass: Pass<'_>, memory: &mut Memory, plan: &Plan) -> Result<(), Error> {
    let pods = pass.api::<Pod>();
    let deletions = plan.delete.iter().take(PODS_PER_PASS).cloned().map(|name| delete(&pods, name));
    stream::iter(deletions.collect::<Vec<_>>()).buffer_unordered(PARALLEL_REQUESTS).try_collect::<()>().await?;
    match create_pods(pass, &plan.create).await {
        Ok(()) => memory.refusal = None,
        Err(trouble) => {
            warn!("{}", trouble.message);
            memory.refuse(trouble, pass.job.metadata.generation);
        }
    }
    Ok(())
}

/// Restarted sidecars and gateways read the Secret too, long after the job's pods were made.
pub async fn renew_credentials(pass: Pass<'_>, memory: &mut Memory) {
    if memory.credentials_checked.is_none_or(|at| at.elapsed() >= CREDENTIALS_INTERVAL) {
        memory.credentials_checked = Some(Instant::now());
        if let Err(trouble) = write_credentials(pass).await {
            warn!("{}", trouble.message);
        }
    }
}

async fn delete(pods: &Api<Pod>, name: String) -> Result<(), Error> {
    if delete_pod(pods, &name, None).await? {
        info!(pod = name, "deleted");
    }
    Ok(())
}

async fn create_pods(pass: Pass<'_>, replicas: &[ReplicaId]) -> Result<(), Trouble> {
    // One pod goes first, so that a job whose pods are refused costs one request per try.
    let Some((first, rest)) = replicas.split_first() else { return Ok(()) };
    write_credentials(pass).await?;
    create_pod(pass, *first).await?;
    let creations: Vec<_> = rest.iter().take(PODS_PER_PASS - 1).map(|replica| create_pod(pass, *replica)).collect();
    stream::iter(creations).buffered(PARALLEL_REQUESTS).collect::<Vec<_>>().await.into_iter().collect()
}

async fn create_pod(pass: Pass<'_>, replica: ReplicaId) -> Result<(), Trouble> {
    let suffix = random_suffix();
    let pod = pod::replica(pass.job, replica, &pass.scope.operator.runtime, &suffix)
        .map_err(|error| Trouble::new(Reason::PodRefused, error.to_string()))?;
    if let Err(error) = pass.api().create(&PostParams::default(), &pod).await {
        // Without the random part of the name, the message and so the status stay the same from try to try.
        let cause = describe(&error).replace(&format!("{replica}-{suffix}"), &replica.to_string());
        return Err(Trouble::new(Reason::PodRefused, format!("cannot create a pod for {replica}: {cause}")));
    }
    info!(pod = pod.name_any(), "created");
    Ok(())
}

async fn write_credentials(pass: Pass<'_>) -> Result<(), Trouble> {
    let write = async {
        let data = pass.scope.operator.tenancy.credentials(pass.tenant)?;
        Ok::<_, Error>(credentials::ensure(&pass.api(), data).await?)
    };
    write.await.map_err(|error| {
        Trouble::new(Reason::SecretRefused, format!("cannot write the Secret {}: {error}", credentials::SECRET))
    })
}
