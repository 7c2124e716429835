//! What the operator and the commands share in their use of Kubernetes.

use std::error::Error as _;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodStatus};
use kube::Api;
use kube::api::{DeleteParams, Preconditions};
use kube::client::AuthError;

/// False if the pod has gone already, or if `uid` shows that another pod has taken its name.
pub async fn delete_pod(pods: &Api<Pod>, name: &str, uid: Option<String>) -> kube::Result<bool> {
    let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version: None });
    match pods.delete(name, &params).await {
        Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => Ok(false),
        deleted => deleted.map(|_| true),
    }
}

pub fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

/// Five characters that make a name unique.
pub fn random_suffix() -> String {
    format!("{:05x}", rand::random_range(0..1u32 << 20))
}

/// What failed, and what to do about it. kube's own texts hold Rust's debug output, so none of them is shown.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => describe_refusal(status),
        kube::Error::Auth(error) => describe_login(error),
        kube::Error::Service(error) if let Some(error) = error.downcast_ref() => describe_login(error),
        kube::Error::Service(_) | kube::Error::HyperError(_) | kube::Error::ReadEvents(_) => format!(
            "cannot reach the Kubernetes API server: {}; check the connection, and that kubectl reaches that cluster",
            root_cause(error)
        ),
        kube::Error::SerdeError(cause) => format!(
            "cannot read the Kubernetes API server's answer: {cause}; check that prodcon and its CRD have one version"
        ),
        other => other.to_string(),
    }
}

pub fn describe_refusal(status: &kube::core::Status) -> String {
    // A proxy in between may answer with a whole page, or with nothing.
    let message = match status.message.lines().next() {
        Some(line) if !line.starts_with('<') => line.to_owned(),
        _ => format!("the Kubernetes API answered with HTTP status {}", status.code),
    };
    let advice = match status.code {
        401 => "log in to the cluster again, or choose other credentials",
        403 if message.contains("quota") => "that ResourceQuota says what the namespace allows",
        403 if message.contains(" cannot ") => "ask the cluster's administrator for that right",
        429 | 500.. => "try again in a moment",
        _ => return message,
    };
    format!("{message}; {advice}")
}

/// Whether the user lacks a right, which no later try would mend.
pub fn is_denial(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 401 | 403))
}

fn describe_login(error: &AuthError) -> String {
    let cause = match error {
        AuthError::AuthExecRun { out, .. } => {
            let said = String::from_utf8_lossy(&out.stderr);
            format!("the kubeconfig's credential plugin ended with {} {}", out.status, said.trim()).trim().to_owned()
        }
        other => other.to_string(),
    };
    format!("cannot log in to the cluster: {cause}; check that kubectl can")
}

fn root_cause(error: &kube::Error) -> String {
    std::iter::successors(error.source(), |&cause| cause.source()).last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_the_servers_sentence_and_a_next_step() {
        let says = |code, message| {
            describe(&kube::Error::Api(kube::core::Status::failure(message, "Reason").with_code(code).boxed()))
        };
        assert_eq!(says(422, "spec.x: Invalid value"), "spec.x: Invalid value");
        assert!(says(403, "failed quota: q: must specify limits.cpu").contains("cpu; that ResourceQuota"));
        assert!(says(403, "User \"u\" cannot list resource").ends_with("for that right"));
        assert_eq!(
            says(502, "<html>\n<body>"),
            "the Kubernetes API answered with HTTP status 502; try again in a moment"
        );
    }
}
