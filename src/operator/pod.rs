//! Builds a job's pods. Nothing here talks to a server.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{
    Affinity, Container, LocalObjectReference, Pod, PodSecurityContext, PodSpec, PodTemplateSpec, SeccompProfile,
    Toleration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::containers::{Containers, MAIN, SIDECAR};
use crate::crd::{INDEX_LABEL, JOB_LABEL, ProducerConsumer, ROLE_LABEL, Runtime, Spec};
use crate::job::{ReplicaId, Role, ledger};

pub const FINGERPRINT: &str = "prodcon.dev/fingerprint";
/// The annotation with the [`ledger::WRITER`] of a pod's sidecar. Release 0.2.0 set none.
pub const WRITER: &str = "prodcon.dev/writer";

const DEFAULT_GRACE_SECONDS: i64 = 30;
/// The taints of a node that has stopped reporting, and how long a pod stays on it. Kubernetes' default is five
/// minutes.
const LOST_NODE_TAINTS: [&str; 2] = ["node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"];
const LOST_NODE_SECONDS: i64 = 20;
const GATEWAY_DEADLINE_SECONDS: i64 = 24 * 60 * 60;

#[derive(Debug, thiserror::Error)]
#[error("spec.{role}s.template is not a pod template: {cause}")]
pub struct InvalidTemplate {
    role: Role,
    cause: serde_path_to_error::Error<serde_json::Error>,
}

/// Sums up what the user chose for a role's pods, and the stored format that they speak. A pod is replaced when this
/// changes, so an upgrade of the operator replaces none unless it changes the format.
pub fn fingerprint(spec: &Spec, role: Role) -> String {
    let pods = spec.pods(role);
    let chosen = json!([
        pods.map(|pods| (&pods.image, &pods.template)),
        spec.worker_args(role),
        spec.owner(),
        spec.session_timeout().as_millis(),
        ledger::FORMAT,
    ]);
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(chosen.to_string().as_bytes()))
}

/// The start of a pod's name. It leaves room for `-consumer-999-` and five characters within the 63 of a host name.
fn name_stem(job: &ProducerConsumer) -> String {
    job.name_any().chars().take(44).collect::<String>().trim_end_matches(['.', '-']).to_owned()
}

/// The pod of one replica. `suffix` tells it from the replica's earlier pods, which may still be terminating.
pub fn replica(
    job: &ProducerConsumer,
    replica: ReplicaId,
    runtime: &Runtime,
    suffix: &str,
) -> Result<Pod, InvalidTemplate> {
    let template = template(&job.spec, replica.role)?;
    let containers = Containers { job, runtime, replica: Some(replica) };
    let mut spec = PodSpec {
        init_containers: Some(containers.install().into_iter().chain([containers.sidecar()]).collect()),
        containers: vec![containers.main()],
        ..common_spec(containers)
    };
    lay_over(&mut spec, template.spec.unwrap_or_default());
    spec.restart_policy = Some("OnFailure".into());
    leave_lost_nodes_soon(spec.tolerations.get_or_insert_default());
    let grace = *spec.termination_grace_period_seconds.get_or_insert(DEFAULT_GRACE_SECONDS);
    if let Some(main) = spec.containers.iter_mut().find(|container| container.name == MAIN) {
        containers.run_worker_in(main, replica.role, grace);
    }

    let given = template.metadata.unwrap_or_default();
    let mut labels = given.labels.unwrap_or_default();
    labels.insert(JOB_LABEL.into(), job.name_any());
    labels.insert(ROLE_LABEL.into(), replica.role.to_string());
    labels.insert(INDEX_LABEL.into(), replica.index.to_string());
    let mut annotations = given.annotations.unwrap_or_default();
    annotations.insert(FINGERPRINT.into(), fingerprint(&job.spec, replica.role));
    annotations.insert(WRITER.into(), ledger::WRITER.to_string());
    annotations.entry("kubectl.kubernetes.io/default-container".into()).or_insert(MAIN.into());
    let owner = job.controller_owner_ref(&()).map(|owner| OwnerReference { block_owner_deletion: Some(true), ..owner });
    let metadata = ObjectMeta {
        name: Some(format!("{}-{replica}-{suffix}", name_stem(job))),
        namespace: job.namespace(),
        labels: Some(labels),
        annotations: Some(annotations),
        owner_references: owner.map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    Ok(Pod { metadata, spec: Some(spec), status: None })
}

/// A short-lived pod that serves the job's API when none of its own pods runs. `None` until the job has started.
pub fn gateway_pod(job: &ProducerConsumer) -> Option<Pod> {
    let containers = Containers { job, runtime: job.status.as_ref()?.gateway.as_ref()?, replica: None };
    let mut spec = PodSpec {
        restart_policy: Some("Never".into()),
        active_deadline_seconds: Some(GATEWAY_DEADLINE_SECONDS),
        containers: vec![containers.sidecar()],
        ..common_spec(containers)
    };
    // A template that does not parse must not keep anyone from the job's items.
    let consumers = template(&job.spec, Role::Consumer).ok().and_then(|template| template.spec);
    lay_over(&mut spec, gateway_overlay(consumers.unwrap_or_default()));
    let metadata = ObjectMeta {
        generate_name: Some(format!("{}-gateway-", name_stem(job))),
        namespace: job.namespace(),
        labels: Some([(JOB_LABEL.into(), job.name_any())].into()),
        owner_references: Some(vec![job.owner_ref(&())?]),
        ..ObjectMeta::default()
    };
    Some(Pod { metadata, spec: Some(spec), status: None })
}

/// The part of the consumers' template that says where a pod may run, and what its sidecar may use there.
fn gateway_overlay(consumers: PodSpec) -> PodSpec {
    let sidecar = consumers.init_containers.into_iter().flatten().find(|container| container.name == SIDECAR);
    let resources = sidecar.and_then(|sidecar| sidecar.resources);
    PodSpec {
        containers: vec![Container { name: SIDECAR.into(), resources, ..Container::default() }],
        node_name: consumers.node_name,
        node_selector: consumers.node_selector,
        // Rules about other pods are meant for the consumers, and could leave a gateway no node.
        affinity: consumers.affinity.map(|it| Affinity { node_affinity: it.node_affinity, ..Affinity::default() }),
        tolerations: consumers.tolerations,
        scheduler_name: consumers.scheduler_name,
        priority_class_name: consumers.priority_class_name,
        runtime_class_name: consumers.runtime_class_name,
        image_pull_secrets: consumers.image_pull_secrets,
        dns_policy: consumers.dns_policy,
        dns_config: consumers.dns_config,
        host_aliases: consumers.host_aliases,
        ..PodSpec::default()
    }
}

fn template(spec: &Spec, role: Role) -> Result<PodTemplateSpec, InvalidTemplate> {
    match spec.pods(role).and_then(|pods| pods.template.as_ref()) {
        Some(template) => serde_path_to_error::deserialize(template).map_err(|cause| InvalidTemplate { role, cause }),
        None => Ok(PodTemplateSpec::default()),
    }
}

fn common_spec(containers: Containers) -> PodSpec {
    let Runtime { image_pull_secrets, run_as_user, .. } = containers.runtime;
    PodSpec {
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        image_pull_secrets: Some(
            image_pull_secrets.iter().cloned().map(|name| LocalObjectReference { name }).collect(),
        ),
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(true),
            run_as_user: *run_as_user,
            run_as_group: *run_as_user,
            fs_group: *run_as_user,
            fs_group_change_policy: Some("OnRootMismatch".into()),
            seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
            ..PodSecurityContext::default()
        }),
        volumes: containers.volumes(),
        ..PodSpec::default()
    }
}

/// Unless the template says otherwise. An early eviction is safe, since a successor waits for a pod that still works.
fn leave_lost_nodes_soon(tolerations: &mut Vec<Toleration>) {
    for taint in LOST_NODE_TAINTS {
        let covers = |it: &Toleration| {
            it.key.as_deref().is_none_or(|key| key == taint) && it.effect.as_deref().is_none_or(|it| it == "NoExecute")
        };
        if !tolerations.iter().any(covers) {
            tolerations.push(Toleration {
                key: Some(taint.into()),
                operator: Some("Exists".into()),
                effect: Some("NoExecute".into()),
                toleration_seconds: Some(LOST_NODE_SECONDS),
                value: None,
            });
        }
    }
}

fn lay_over(spec: &mut PodSpec, overlay: PodSpec) {
    yield_defaults(spec, &overlay);
    spec.merge_from(overlay);
}

/// Takes back the defaults that would defeat what a template asks for.
fn yield_defaults(spec: &mut PodSpec, overlay: &PodSpec) {
    if overlay.service_account_name.is_some() {
        spec.automount_service_account_token = None;
    }
    let is_root =
        |container: &Container| container.security_context.as_ref().is_some_and(|it| it.run_as_user == Some(0));
    let wants_root = overlay.security_context.as_ref().is_some_and(|context| context.run_as_user == Some(0))
        || overlay.containers.iter().chain(overlay.init_containers.iter().flatten()).any(is_root);
    if wants_root && let Some(context) = &mut spec.security_context {
        context.run_as_non_root = None;
    }
    // A request may be above our limit.
    for ours in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
        let mut theirs = overlay.containers.iter().chain(overlay.init_containers.iter().flatten());
        let requests = theirs.find(|it| it.name == ours.name).and_then(|it| it.resources.as_ref()?.requests.as_ref());
        if let (Some(requests), Some(limits)) = (requests, ours.resources.as_mut().and_then(|it| it.limits.as_mut())) {
            limits.retain(|resource, _| !requests.contains_key(resource));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::operator::credentials;
    use crate::operator::fixtures::{CONSUMER, PRODUCER, job, runtime};

    fn built(spec: &str) -> Value {
        json!(replica(&job(spec), CONSUMER, &runtime(), "abcde").unwrap())
    }

    #[test]
    fn the_command_is_kept_from_expansion_and_the_credentials_from_the_command() {
        let pod = built("{consumers: {image: i, command: [echo, $(PRODCON_JOB), $$]}}");
        let main = &pod["spec"]["containers"][0];
        assert_eq!(
            main["args"],
            json!(["worker", "--grace", "30s", "--workers", "1", "--", "echo", "$$(PRODCON_JOB)", "$$$$"])
        );
        assert!(!main.to_string().contains(credentials::SECRET));
        assert!(pod["spec"]["initContainers"][1].to_string().contains(credentials::SECRET));
    }

    #[test]
    fn a_template_adds_to_the_pod_and_cannot_change_its_role() {
        let pod = built(
            "consumers:
               image: i
               command: [cat]
               template:
                 metadata: {name: mine, labels: {team: a, prodcon.dev/role: producer}, finalizers: [x]}
                 spec:
                   restartPolicy: Never
                   terminationGracePeriodSeconds: 90
                   securityContext: {runAsUser: 0}
                   containers: [{name: main, command: [x], env: [{name: A, value: b}], resources: {limits: {cpu: 1}}}]",
        );
        assert_eq!(pod["metadata"]["name"], "job-consumer-0-abcde");
        assert_eq!(pod["metadata"]["labels"]["team"], "a");
        assert_eq!(pod["metadata"]["labels"][ROLE_LABEL], "consumer");
        assert!(pod["metadata"]["finalizers"].is_null());
        assert_eq!(pod["spec"]["restartPolicy"], "OnFailure");
        assert!(pod["spec"]["securityContext"]["runAsNonRoot"].is_null());
        let [main] = pod["spec"]["containers"].as_array().unwrap().as_slice() else { panic!("{pod}") };
        assert_eq!((&main["command"], &main["args"][2]), (&json!(["/.prodcon/prodcon"]), &json!("90s")));
        assert_eq!(main["resources"]["limits"]["cpu"], "1");
        assert!(["PRODCON_URL", "\"A\""].iter().all(|name| main["env"].to_string().contains(name)));
    }

    #[test]
    fn the_producer_of_a_later_stage_is_prodcon_alone() {
        let job = job("{producers: {fromJob: before}, consumers: {image: i, command: [cat]}}");
        let spec = replica(&job, PRODUCER, &runtime(), "abcde").unwrap().spec.unwrap();
        assert_eq!((spec.containers[0].image.as_deref(), &spec.containers[0].command), (Some("prodcon"), &None));
        assert_eq!((spec.volumes, spec.init_containers.unwrap().len()), (None, 1));
    }

    #[test]
    fn prodcons_own_containers_have_limits_that_follow_the_jobs_room_and_yield_to_a_request() {
        let limits = |container: &Value| container["resources"]["limits"].clone();
        let own = built("{consumers: {image: i, command: [cat]}, results: {maxBytes: 100Mi}}")["spec"].take();
        assert!(limits(&own["containers"][0]).is_null());
        for container in own["initContainers"].as_array().unwrap() {
            assert_eq!(limits(container), json!({"cpu": "1", "memory": "328Mi"}));
        }
        let template = "{spec: {containers: [{name: main, resources: {requests: {memory: 1Gi}}}]}}";
        let demo = built(&format!("{{consumers: {{demo: {{}}, template: {template}}}}}"));
        assert_eq!(limits(&demo["spec"]["containers"][0]), json!({"cpu": "1"}));
    }

    #[test]
    fn a_gateway_runs_where_the_consumers_may_and_gets_nothing_else_of_theirs() {
        let mut job = job("consumers:
               demo: {}
               template:
                 spec:
                   nodeSelector: {pool: a}
                   serviceAccountName: mine
                   affinity: {podAntiAffinity: {}}
                   initContainers: [{name: sidecar, resources: {limits: {cpu: 200m}}}, {name: other}]");
        job.status = Some(crate::crd::Status { gateway: Some(runtime()), ..Default::default() });
        let spec = json!(gateway_pod(&job).unwrap().spec);
        assert_eq!((&spec["nodeSelector"], &spec["affinity"]), (&json!({"pool": "a"}), &json!({})));
        assert_eq!(spec["containers"][0]["resources"]["limits"], json!({"cpu": "200m", "memory": "128Mi"}));
        assert!(spec["serviceAccountName"].is_null() && spec["initContainers"].is_null());
    }

    #[test]
    fn a_template_that_does_not_parse_names_the_field() {
        let job = job("{consumers: {demo: {}, template: {spec: {priority: 99999999999}}}}");
        let error = replica(&job, CONSUMER, &runtime(), "abcde").unwrap_err().to_string();
        assert!(error.contains("spec.consumers.template") && error.contains("priority"), "{error}");
    }

    #[test]
    fn the_longest_name_makes_a_host_name() {
        let mut job = job("{consumers: {demo: {}}}");
        job.metadata.name = Some("a".repeat(63));
        let last = ReplicaId { index: 999, ..CONSUMER };
        assert_eq!(replica(&job, last, &runtime(), "abcde").unwrap().name_any().len(), 63);
    }

    /// If this value changes, upgrading to this version replaces every running pod.
    #[test]
    fn the_fingerprint_is_stable_and_blind_to_live_fields() {
        let of = |spec| fingerprint(&job(spec).spec, Role::Consumer);
        let plain = of("{consumers: {image: i, command: [cat]}}");
        assert_eq!(plain, "a05a56af41c15a90");
        assert_eq!(plain, of("{consumers: {image: i, command: [cat], replicas: 9}, semaphore: {permits: 1}}"));
        assert_ne!(plain, of("{consumers: {image: j, command: [cat]}}"));
        assert_ne!(plain, of("{consumers: {image: i, command: [tac]}}"));
    }
}
