//! The containers of a job's pods, and the volumes that they mount. Nothing here talks to a server.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, EmptyDirVolumeSource, EnvVar, EnvVarSource, HTTPGetAction, KeyToPath,
    ObjectFieldSelector, Probe, ResourceRequirements, SecretKeySelector, SecretVolumeSource, SecurityContext, Volume,
    VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::credentials;
use crate::api::{self, HEALTH_PORT};
use crate::crd::{ProducerConsumer, Runtime};
use crate::job::{MAX_CLAIMS, MAX_ITEM_BYTES, ReplicaId, Role};
use crate::sidecar::Variable;

pub const MAIN: &str = "main";
pub const SIDECAR: &str = "sidecar";

const BASE_MEMORY_MIB: u64 = 96;
const LEAST_IN_HAND_MIB: u64 = 16;
/// A pod's most claims, with items and results of the largest size.
const MOST_IN_HAND_MIB: u64 = (MAX_CLAIMS * 2 * MAX_ITEM_BYTES) as u64 >> 20;

/// A volume, and where containers have it.
#[derive(Clone, Copy)]
struct Mount {
    volume: &'static str,
    path: &'static str,
}

const BIN: Mount = Mount { volume: "prodcon-bin", path: "/.prodcon" };
/// The image may have no folder that the worker can write to.
const SPOOL: Mount = Mount { volume: "prodcon-spool", path: "/.prodcon-spool" };
const TLS: Mount = Mount { volume: "prodcon-tls", path: "/tls" };

impl Mount {
    fn writable(self) -> VolumeMount {
        VolumeMount { name: self.volume.into(), mount_path: self.path.into(), ..VolumeMount::default() }
    }

    fn read_only(self) -> VolumeMount {
        VolumeMount { read_only: Some(true), ..self.writable() }
    }

    fn empty_dir(self) -> Volume {
        Volume { name: self.volume.into(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Volume::default() }
    }
}

/// Builds the containers of one pod.
#[derive(Clone, Copy)]
pub struct Containers<'a> {
    pub job: &'a ProducerConsumer,
    pub runtime: &'a Runtime,
    /// `None` for a gateway.
    pub replica: Option<ReplicaId>,
}

impl Containers<'_> {
    pub fn volumes(&self) -> Option<Vec<Volume>> {
        let item = |(key, _): (&str, _)| KeyToPath { key: key.into(), path: key.into(), ..KeyToPath::default() };
        let tls = non_empty(self.tls_files().map(item)).map(|items| {
            let (secret_name, items) = (Some(credentials::SECRET.into()), Some(items));
            let secret = SecretVolumeSource { secret_name, items, ..SecretVolumeSource::default() };
            Volume { name: TLS.volume.into(), secret: Some(secret), ..Volume::default() }
        });
        let (bin, spool) = (self.user_image().map(|_| BIN.empty_dir()), self.spools().then(|| SPOOL.empty_dir()));
        non_empty([tls, bin, spool].into_iter().flatten())
    }

    /// Copies prodcon to where `main` finds it, unless that runs in prodcon's own image.
    pub fn install(&self) -> Option<Container> {
        self.user_image().map(|_| Container {
            args: Some(vec!["worker".into(), "--install".into(), installed_program()]),
            volume_mounts: Some(vec![BIN.writable()]),
            ..self.own_container("install")
        })
    }

    /// The only container that gets the credentials.
    pub fn sidecar(&self) -> Container {
        let port = ContainerPort {
            name: Some("prodcon-metrics".into()),
            container_port: HEALTH_PORT.into(),
            ..ContainerPort::default()
        };
        let sidecar = Container {
            env: Some([self.identity(), self.connection()].concat()),
            ports: Some(vec![port]),
            liveness_probe: Some(Probe { timeout_seconds: Some(5), failure_threshold: Some(6), ..probe("/healthz") }),
            volume_mounts: self.tls_files().next().map(|_| vec![TLS.read_only()]),
            ..self.own_container(SIDECAR)
        };
        match self.replica {
            Some(_) => {
                Container { args: Some(vec!["sidecar".into()]), restart_policy: Some("Always".into()), ..sidecar }
            }
            None => Container {
                args: Some(vec!["sidecar".into(), "--gateway".into()]),
                readiness_probe: Some(Probe { period_seconds: Some(1), ..probe("/healthz") }),
                ..sidecar
            },
        }
    }

    /// The parts of the workload's container that a template may change.
    pub fn main(&self) -> Container {
        let mut env = self.identity();
        env.push(literal_variable(Variable::Url.name(), &api::url()));
        env.extend(self.spools().then(|| literal_variable(Variable::Spool.name(), SPOOL.path)));
        let mounts = [self.user_image().map(|_| BIN.read_only()), self.spools().then(|| SPOOL.writable())];
        Container {
            name: MAIN.into(),
            env: Some(env),
            image_pull_policy: self.user_image().is_none().then(|| self.runtime.image_pull_policy.clone()),
            volume_mounts: non_empty(mounts.into_iter().flatten()),
            resources: self.runs_only_prodcon().then(|| self.resources()),
            security_context: Some(unprivileged()),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            // A frozen worker cannot stop its command, so this probe has the kubelet kill the container.
            liveness_probe: Some(Probe {
                period_seconds: Some(3),
                timeout_seconds: Some(5),
                termination_grace_period_seconds: Some(1),
                ..probe("/healthz/worker")
            }),
            ..Container::default()
        }
    }

    /// Sets the parts of it that no template may change.
    pub fn run_worker_in(&self, main: &mut Container, role: Role, grace_seconds: i64) {
        let args = ["worker".to_owned(), "--grace".to_owned(), format!("{grace_seconds}s")].into_iter();
        main.args = Some(args.chain(self.job.spec.worker_args(role)).map(|arg| literal(&arg)).collect());
        main.command = self.user_image().map(|_| vec![installed_program()]);
        main.image = Some(self.user_image().unwrap_or(&self.runtime.image).to_owned());
    }

    fn own_container(&self, name: &str) -> Container {
        Container {
            name: name.into(),
            image: Some(self.runtime.image.clone()),
            image_pull_policy: Some(self.runtime.image_pull_policy.clone()),
            resources: Some(self.resources()),
            security_context: Some(SecurityContext { read_only_root_filesystem: Some(true), ..unprivileged() }),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            ..Container::default()
        }
    }

    /// A ResourceQuota refuses a container that lacks any of these. prodcon has one thread, so one CPU never throttles
    /// it. A replica may have all of the job's items and results in memory at once, and a copy of each on its way.
    fn resources(&self) -> ResourceRequirements {
        let spec = &self.job.spec;
        let room = spec.buffer.max_bytes.0.saturating_add(spec.results.as_ref().map_or(0, |it| it.max_bytes.0));
        let in_hand = self.replica.map_or(LEAST_IN_HAND_MIB, |_| room.div_ceil(1 << 20));
        let memory = BASE_MEMORY_MIB + 2 * in_hand.clamp(LEAST_IN_HAND_MIB, MOST_IN_HAND_MIB);
        let amounts = |cpu: &str, memory: &str| {
            Some([("cpu".into(), Quantity(cpu.into())), ("memory".into(), Quantity(memory.into()))].into())
        };
        let (requests, limits) = (amounts("10m", "16Mi"), amounts("1", &format!("{memory}Mi")));
        ResourceRequirements { requests, limits, claims: None }
    }

    fn identity(&self) -> Vec<EnvVar> {
        let mut values = Variable::identity(&self.job.name_any(), self.job.spec.owner(), self.replica);
        values.push((Variable::LogFormat, self.runtime.log_format.clone()));
        let own_name = ObjectFieldSelector { field_path: "metadata.name".into(), api_version: None };
        let pod = variable_from(Variable::Pod.name(), EnvVarSource { field_ref: Some(own_name), ..Default::default() });
        values.iter().map(|(variable, value)| literal_variable(variable.name(), value)).chain([pod]).collect()
    }

    /// How the sidecar finds the job in ZooKeeper.
    fn connection(&self) -> Vec<EnvVar> {
        let timeout = format!("{}ms", self.job.spec.session_timeout().as_millis());
        let mut env = vec![
            literal_variable(Variable::Uid.name(), &self.job.uid().unwrap_or_default()),
            literal_variable(Variable::SessionTimeout.name(), &timeout),
        ];
        let optional = credentials::OPTIONAL_VARIABLES.into_iter().filter(|(key, _)| self.has_key(key));
        env.extend(credentials::VARIABLES.into_iter().chain(optional).map(|(key, name)| {
            let key = SecretKeySelector { name: credentials::SECRET.into(), key: key.into(), optional: None };
            variable_from(name, EnvVarSource { secret_key_ref: Some(key), ..EnvVarSource::default() })
        }));
        env.extend(self.tls_files().map(|(key, name)| literal_variable(name, &format!("{}/{key}", TLS.path))));
        env
    }

    fn user_image(&self) -> Option<&str> {
        self.job.spec.pods(self.replica?.role)?.image.as_deref()
    }

    /// The demo and the producer of `fromJob` have no command.
    fn runs_only_prodcon(&self) -> bool {
        self.replica.and_then(|replica| self.job.spec.pods(replica.role)).is_none_or(|pods| pods.command.is_none())
    }

    fn spools(&self) -> bool {
        self.replica.is_some_and(|replica| replica.role == Role::Producer) && self.job.spec.upstream().is_none()
    }

    fn has_key(&self, key: &str) -> bool {
        self.runtime.extra_keys.iter().any(|extra| extra == key)
    }

    fn tls_files(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        credentials::OPTIONAL_FILES.into_iter().filter(|(key, _)| self.has_key(key))
    }
}

fn installed_program() -> String {
    format!("{}/prodcon", BIN.path)
}

fn unprivileged() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
        ..SecurityContext::default()
    }
}

fn probe(path: &str) -> Probe {
    let port = IntOrString::Int(HEALTH_PORT.into());
    let get = HTTPGetAction { path: Some(path.into()), port, ..HTTPGetAction::default() };
    Probe { http_get: Some(get), ..Probe::default() }
}

fn literal_variable(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.into(), value: Some(literal(value)), value_from: None }
}

fn variable_from(name: &str, source: EnvVarSource) -> EnvVar {
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}

/// Kubernetes expands `$(NAME)` in arguments and variables, and reads `$$` as `$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn non_empty<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(items.collect::<Vec<T>>()).filter(|items| !items.is_empty())
}
