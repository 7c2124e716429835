//! Builds a job's pods. Nothing here talks to a server.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::credentials;
use crate::api::{self, HEALTH_PORT};
use crate::crd::{INDEX_LABEL, JOB_LABEL, ProducerConsumer, ROLE_LABEL, Runtime, Spec};
use crate::job::{ReplicaId, Role, ledger};

pub const MAIN: &str = "main";
pub const FINGERPRINT: &str = "prodcon.dev/fingerprint";

const BIN_DIR: &str = "/.prodcon";
const SPOOL_DIR: &str = "/.prodcon-spool";
const TLS_DIR: &str = "/tls";
const DEFAULT_GRACE_SECONDS: i64 = 30;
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
    let invalid = |cause| InvalidTemplate { role: replica.role, cause };
    let pods = job.spec.pods(replica.role);
    let image = pods.and_then(|pods| pods.image.as_deref());
    let template: PodTemplateSpec = match pods.and_then(|pods| pods.template.as_ref()) {
        Some(template) => serde_path_to_error::deserialize(template).map_err(invalid)?,
        None => PodTemplateSpec::default(),
    };

    let mut spec: PodSpec =
        serde_path_to_error::deserialize(replica_spec(job, replica, runtime, image)).map_err(invalid)?;
    let overlay = template.spec.unwrap_or_default();
    yield_defaults(&mut spec, &overlay);
    spec.merge_from(overlay);
    spec.restart_policy = Some("OnFailure".into());
    let grace = *spec.termination_grace_period_seconds.get_or_insert(DEFAULT_GRACE_SECONDS);
    if let Some(main) = spec.containers.iter_mut().find(|container| container.name == MAIN) {
        let args = ["worker".to_owned(), "--grace".to_owned(), format!("{grace}s")].into_iter();
        main.args = Some(args.chain(job.spec.worker_args(replica.role)).map(|arg| literal(&arg)).collect());
        main.command = image.map(|_| vec![format!("{BIN_DIR}/prodcon")]);
        main.image = Some(image.unwrap_or(&runtime.image).to_owned());
    }

    let given = template.metadata.unwrap_or_default();
    let mut labels = given.labels.unwrap_or_default();
    labels.insert(JOB_LABEL.into(), job.name_any());
    labels.insert(ROLE_LABEL.into(), replica.role.to_string());
    labels.insert(INDEX_LABEL.into(), replica.index.to_string());
    let mut annotations = given.annotations.unwrap_or_default();
    annotations.insert(FINGERPRINT.into(), fingerprint(&job.spec, replica.role));
    annotations.entry("kubectl.kubernetes.io/default-container".into()).or_insert(MAIN.into());
    let mut owner = job.controller_owner_ref(&());
    if let Some(owner) = &mut owner {
        owner.block_owner_deletion = Some(true);
    }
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
    let runtime = job.status.as_ref()?.gateway.as_ref()?;
    let mut spec = pod_basics(runtime);
    spec["restartPolicy"] = json!("Never");
    spec["activeDeadlineSeconds"] = json!(GATEWAY_DEADLINE_SECONDS);
    spec["containers"] = json!([sidecar(job, runtime, None)]);
    spec["containers"][0]["readinessProbe"] =
        json!({"httpGet": {"path": "/healthz", "port": HEALTH_PORT}, "periodSeconds": 1});
    let metadata = json!({
        "generateName": format!("{}-gateway-", name_stem(job)),
        "namespace": job.namespace(),
        "labels": {JOB_LABEL: job.name_any()},
        "ownerReferences": [job.owner_ref(&())?],
    });
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).ok()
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
}

fn replica_spec(job: &ProducerConsumer, replica: ReplicaId, runtime: &Runtime, image: Option<&str>) -> Value {
    let mut env = identity(job, runtime, Some(replica));
    env.push(variable("PRODCON_URL", &api::url()));
    let mut main = json!({
        "name": MAIN,
        "env": env,
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        // A frozen worker cannot stop its command, so the kubelet does.
        "livenessProbe": {
            "httpGet": {"path": "/healthz/worker", "port": HEALTH_PORT},
            "periodSeconds": 3,
            "timeoutSeconds": 5,
            "terminationGracePeriodSeconds": 1,
        },
    });
    let mut sidecar = sidecar(job, runtime, Some(replica));
    sidecar["restartPolicy"] = json!("Always");

    let mut spec = pod_basics(runtime);
    if image.is_some() {
        let mut install = own_container("install", runtime);
        install["args"] = json!(["worker", "--install", format!("{BIN_DIR}/prodcon")]);
        install["volumeMounts"] = json!([{"name": "prodcon-bin", "mountPath": BIN_DIR}]);
        main["volumeMounts"] = json!([{"name": "prodcon-bin", "mountPath": BIN_DIR, "readOnly": true}]);
        push(&mut spec["volumes"], json!({"name": "prodcon-bin", "emptyDir": {}}));
        push(&mut spec["initContainers"], install);
    } else {
        main["imagePullPolicy"] = json!(runtime.image_pull_policy);
    }
    if replica.role == Role::Producer && job.spec.upstream().is_none() {
        // The image may have no folder that the worker can write to.
        push(&mut spec["volumes"], json!({"name": "prodcon-spool", "emptyDir": {}}));
        push(&mut main["volumeMounts"], json!({"name": "prodcon-spool", "mountPath": SPOOL_DIR}));
        push(&mut main["env"], variable("PRODCON_SPOOL", SPOOL_DIR));
    }
    push(&mut spec["initContainers"], sidecar);
    push(&mut spec["containers"], main);
    spec
}

fn pod_basics(runtime: &Runtime) -> Value {
    let mut spec = json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "imagePullSecrets": runtime.image_pull_secrets.iter().map(|name| json!({"name": name})).collect::<Vec<_>>(),
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": runtime.run_as_user,
            "runAsGroup": runtime.run_as_user,
            "fsGroup": runtime.run_as_user,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    let files: Vec<Value> = tls_files(runtime).map(|(key, _)| json!({"key": key, "path": key})).collect();
    if !files.is_empty() {
        let secret = json!({"secretName": credentials::SECRET, "items": files});
        push(&mut spec["volumes"], json!({"name": "prodcon-tls", "secret": secret}));
    }
    spec
}

/// The only container that gets the credentials. Without a replica it is a gateway.
fn sidecar(job: &ProducerConsumer, runtime: &Runtime, replica: Option<ReplicaId>) -> Value {
    let mut env = identity(job, runtime, replica);
    env.push(variable("PRODCON_UID", &job.uid().unwrap_or_default()));
    env.push(variable("PRODCON_SESSION_TIMEOUT", &format!("{}ms", job.spec.session_timeout().as_millis())));
    let optional = credentials::OPTIONAL_VARIABLES.into_iter().filter(|(key, _)| has_key(runtime, key));
    env.extend(credentials::VARIABLES.into_iter().chain(optional).map(
        |(key, name)| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": credentials::SECRET, "key": key}}}),
    ));
    env.extend(tls_files(runtime).map(|(key, name)| variable(name, &format!("{TLS_DIR}/{key}"))));

    let mut sidecar = own_container("sidecar", runtime);
    sidecar["args"] = if replica.is_some() { json!(["sidecar"]) } else { json!(["sidecar", "--gateway"]) };
    sidecar["env"] = json!(env);
    sidecar["ports"] = json!([{"name": "prodcon-metrics", "containerPort": HEALTH_PORT}]);
    sidecar["livenessProbe"] =
        json!({"httpGet": {"path": "/healthz", "port": HEALTH_PORT}, "timeoutSeconds": 5, "failureThreshold": 6});
    if tls_files(runtime).next().is_some() {
        sidecar["volumeMounts"] = json!([{"name": "prodcon-tls", "mountPath": TLS_DIR, "readOnly": true}]);
    }
    sidecar
}

fn own_container(name: &str, runtime: &Runtime) -> Value {
    json!({
        "name": name,
        "image": runtime.image,
        "imagePullPolicy": runtime.image_pull_policy,
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

fn identity(job: &ProducerConsumer, runtime: &Runtime, replica: Option<ReplicaId>) -> Vec<Value> {
    let mut env = vec![
        variable("PRODCON_JOB", &job.name_any()),
        json!({"name": "PRODCON_POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        variable("PRODCON_LOG_FORMAT", &runtime.log_format),
    ];
    env.extend(job.spec.owner().map(|owner| variable("PRODCON_OWNER", &owner)));
    if let Some(replica) = replica {
        env.push(variable("PRODCON_ROLE", &replica.role.to_string()));
        env.push(variable("PRODCON_INDEX", &replica.index.to_string()));
    }
    env
}

fn has_key(runtime: &Runtime, key: &str) -> bool {
    runtime.extra_keys.iter().any(|extra| extra == key)
}

fn tls_files(runtime: &Runtime) -> impl Iterator<Item = (&'static str, &'static str)> {
    credentials::OPTIONAL_FILES.into_iter().filter(|(key, _)| has_key(runtime, key))
}

fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": literal(value)})
}

/// Kubernetes expands `$(NAME)` in arguments and variables, and reads `$$` as `$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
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
