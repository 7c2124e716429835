//! The fields that users write. Their comments are the text of `kubectl explain` and of the field reference.

use std::time::Duration as StdDuration;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::CustomResource;
use kube::core::Duration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Bytes, Status, rules};
use crate::job::{MAX_CLAIMS, MAX_DEAD, MAX_ITEM_BYTES, MAX_REPLICAS};

/// What runs, and within which bounds.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "prodcon.dev",
    version = "v1alpha1",
    kind = "ProducerConsumer",
    shortname = "prodcon",
    doc = "Runs two programs as a bounded, crash-safe producer/consumer job.",
    namespaced,
    status = "Status",
    validation = rules::name(),
    validation = rules::not_itself(),
    scale(
        spec_replicas_path = ".spec.consumers.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Produced", type_ = "integer", json_path = ".status.produced"),
    printcolumn(name = "Consumed", type_ = "integer", json_path = ".status.consumed"),
    printcolumn(name = "Buffered", type_ = "integer", json_path = ".status.buffered"),
    printcolumn(name = "In-Flight", type_ = "integer", json_path = ".status.inFlight"),
    printcolumn(name = "Dead", type_ = "integer", json_path = ".status.dead"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::spec()))]
pub struct Spec {
    /// A name or student number. It is on every log line that prodcon writes for the job. Quote a number that starts
    /// with 0, or kubectl reads it as octal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "rules::owner")]
    pub owner: Option<Owner>,
    /// The pods that make items. Without them the job is a standing queue, fed by `prodcon put` and ended by
    /// `prodcon close`. They cannot be added or removed later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub producers: Option<Producers>,
    /// The pods that work on items.
    pub consumers: Consumers,
    /// How much may wait between producers and consumers.
    #[serde(default)]
    pub buffer: Buffer,
    /// Keeps each item's result: the standard output of its successful attempt, or the body of its `ack`, of at most
    /// 256 KiB. `prodcon results` prints them, and another job can read them. It cannot be added or removed later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Results>,
    /// A limit on the items in work at once, over all pods.
    #[serde(default)]
    pub semaphore: Semaphore,
    /// A limit on the attempts that start, over all pods and with the retries. They are evenly spaced. Live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    /// The pods that must be up before any command starts. The barrier opens once, and later pods join at once.
    #[serde(default)]
    pub barrier: Barrier,
    /// What happens to items and producers that fail.
    #[serde(default)]
    pub retry: Retry,
    /// How long a silent pod keeps its permits and items, and so how long running work outlasts a ZooKeeper outage.
    /// From 2s to 10m. A change replaces the pods.
    #[serde(default = "millis::<10_000>")]
    #[schemars(with = "String", length(max = 32), extend("x-kubernetes-validations" = rules::duration("2s", "10m")))]
    pub session_timeout: Duration,
    /// Removes the pods and keeps the buffer, until it is false again.
    #[serde(default)]
    pub suspend: bool,
    /// Deletes the job, with its pods and its data, this many seconds after it has succeeded or failed. It waits
    /// while the job has results that are not taken, or another job still needs it.
    pub ttl_seconds_after_finished: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Owner {
    Name(String),
    Number(serde_json::Number),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::producers()))]
pub struct Producers {
    #[serde(flatten)]
    pub pods: Pods,
    /// What ends an item in the command's output: `Line`, or `Nul` as `find -print0` writes. With `Csv` the output is a
    /// table with a header, and each row becomes a JSON object of strings.
    #[serde(default)]
    pub delimiter: Delimiter,
    /// For `Csv`: with `Standard`, quotes can enclose a cell, and with `None` they are text. Unset is `Standard` for commas
    /// and semicolons. Any other table is read in the one way that is valid, and refused if both are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quoting: Option<Quoting>,
    /// Makes up items, in place of a command.
    pub demo: Option<ProducerDemo>,
    /// In place of a command: each line of each result of the job with this name becomes an item, exactly once. A job
    /// has at most one such reader. It cannot be changed later.
    #[schemars(length(min = 1, max = 63))]
    pub from_job: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::consumers()))]
pub struct Consumers {
    #[serde(flatten)]
    pub pods: Pods,
    /// Items that one pod works on at once, with `Stdio`, `Lines` and the demo. A batch counts as one.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 1, max = MAX_CLAIMS))]
    pub workers: u32,
    /// The longest time from claim to answer. Then the command is stopped, and the attempt has failed.
    #[schemars(with = "Option<String>", length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = rules::duration("1ms", rules::YEAR)))]
    pub timeout: Option<Duration>,
    /// For `Lines` and `Http`: added to `timeout` for a new process's first answer. Unset is 10m.
    #[schemars(with = "Option<String>", length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = rules::duration("0s", rules::YEAR)))]
    pub startup_timeout: Option<Duration>,
    /// For `Stdio` and `Http`: one attempt takes several items, and counts once for permits and the rate. `{}` expands
    /// to all of them, or else they are lines on standard input. A failed batch is split, so that only the guilty item
    /// uses up attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<Batch>,
    /// For `Stdio`: items are JSON objects, and `{NAME}` in the command is replaced by that field, for these names and
    /// in any letter case. The command must use each. An item that lacks one is dead at once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 128)))]
    pub columns: Vec<String>,
    /// For `Stdio` and `Lines`: each line that a command logs starts with its item's ID and attempt.
    #[serde(default)]
    pub tag_logs: bool,
    /// Lets an item be read as an option. Otherwise an item that would start an argument with `-` is dead at once,
    /// unless `--` or a shell script comes before it, or it is a number. A change replaces the consumers' pods.
    #[serde(default)]
    pub allow_options: bool,
    /// Pretends to work on items, in place of a command.
    pub demo: Option<ConsumerDemo>,
    /// The operator sets the number of pods by the backlog and the time per item. `replicas` then counts only for
    /// `prodcon run`, and `kubectl scale` is refused. Live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<Autoscale>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::autoscale()))]
pub struct Autoscale {
    /// The pods that stay when there is no work.
    #[serde(default)]
    #[schemars(range(max = MAX_REPLICAS))]
    pub min: u32,
    /// The most pods.
    #[serde(default = "number::<8>")]
    #[schemars(range(min = 1, max = MAX_REPLICAS))]
    pub max: u32,
    /// How long a pod stays after it was last needed.
    #[serde(default = "millis::<60_000>")]
    #[schemars(with = "String", length(max = 32), extend("x-kubernetes-validations" = rules::duration("1s", "24h")))]
    pub idle_after: Duration,
}

// The fields that both roles have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pods {
    /// Pods of this role. Live. Scaling to 0 pauses the role and ends nothing.
    #[serde(default = "number::<1>")]
    #[schemars(range(max = MAX_REPLICAS))]
    pub replicas: u32,
    /// The image that holds the command. A change replaces this role's pods and keeps the job's progress.
    #[schemars(length(min = 1, max = 512))]
    pub image: Option<String>,
    /// The program and its arguments, which reach it as typed. Quote numbers. For `Stdio` consumers the item replaces
    /// `{}` in the arguments, or else is the standard input; `{{}}` is a literal `{}`. `{}` is refused where it would
    /// be code. A change replaces this role's pods and keeps the job's progress.
    #[schemars(length(min = 1, max = rules::MAX_ARGUMENTS), inner(length(max = rules::MAX_ARGUMENT_LENGTH)))]
    pub command: Option<Vec<String>>,
    /// How the command meets items: `Stdio`, through its arguments and standard streams, or `Http`, by calling
    /// `PRODCON_URL`. A `Lines` consumer starts once per worker, reads a line per item and prints a line in answer.
    #[serde(default)]
    pub io: Io,
    /// A pod template laid over the generated one: volumes, env, resources, placement, grace period. The workload's
    /// container is `main`. A change replaces this role's pods.
    // Kept as JSON, so that a template which does not parse is one job's problem and is told in its status.
    #[schemars(with = "Option<PodTemplateSpec>")]
    pub template: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Io {
    #[default]
    Stdio,
    Lines,
    Http,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Delimiter {
    #[default]
    Line,
    Nul,
    Csv,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Quoting {
    Standard,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Batch {
    /// The most items of one attempt. A change replaces the consumers' pods.
    #[serde(default = "number::<100>")]
    #[schemars(range(min = 1, max = MAX_CLAIMS))]
    pub size: u32,
    /// How long fewer items wait for more, while more can come. Live.
    #[serde(default = "millis::<1000>")]
    #[schemars(with = "String", length(max = 32), extend("x-kubernetes-validations" = rules::duration("0s", "5m")))]
    pub wait: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    /// So many attempts start in `per`. A batch counts as one.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub items: u32,
    /// From 1ms to 24h.
    #[serde(default = "millis::<1000>")]
    #[schemars(with = "String", length(max = 32), extend("x-kubernetes-validations" = rules::duration("1ms", "24h")))]
    pub per: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProducerDemo {
    /// Items that each replica makes. 0 never ends.
    #[serde(default = "number::<100>")]
    pub items: u32,
    /// The time between two items.
    #[serde(default = "millis::<200>")]
    #[schemars(with = "String", length(max = 32), extend("x-kubernetes-validations" = rules::duration("0s", "24h")))]
    pub interval: Duration,
    /// The size of each item.
    #[serde(default = "number::<100>")]
    #[schemars(range(min = 1, max = MAX_ITEM_BYTES))]
    pub item_bytes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConsumerDemo {
    /// The time that each item takes.
    #[serde(default = "millis::<500>")]
    #[schemars(with = "String", length(max = 32), extend("x-kubernetes-validations" = rules::duration("0s", "24h")))]
    pub duration: Duration,
    /// Fails the first attempt of every Nth item. 0 fails none.
    #[serde(default)]
    pub fail_every: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = rules::buffer()))]
pub struct Buffer {
    /// Items that may be buffered or in work. An item holds its slot until it is acknowledged or dead. Live.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub capacity: u32,
    /// Bytes of items that the job may hold, dead ones included, since ZooKeeper keeps everything in memory. The job
    /// reserves them from its namespace's quota. Live.
    #[schemars(schema_with = "rules::bytes")]
    pub max_bytes: Bytes,
    /// `WhilePending` skips an item that is already waiting for its first attempt, and `Always` one that the job has
    /// ever accepted. It cannot be changed later.
    pub deduplicate: Deduplicate,
    /// With `Always`: puts wait once the job has accepted so many items. Unset is 2,000,000. The job reserves 40 bytes
    /// for each from its namespace's quota. Live.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 50_000_000))]
    pub max_keys: Option<u32>,
}

impl Default for Buffer {
    fn default() -> Self {
        Self { capacity: 1000, max_bytes: Bytes(16 << 20), deduplicate: Deduplicate::Never, max_keys: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Deduplicate {
    Never,
    WhilePending,
    Always,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Results {
    /// When the results that are not taken yet fill this, with their items, no new item starts. Nothing is dropped. The
    /// job reserves it from its namespace's quota. Live.
    #[schemars(schema_with = "rules::bytes")]
    pub max_bytes: Bytes,
}

impl Default for Results {
    fn default() -> Self {
        Self { max_bytes: Bytes(16 << 20) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Semaphore {
    /// Items in work at once, first come first served. Unset is no limit, and 0 pauses. Live: a lower limit holds as
    /// running items end.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 10_000))]
    pub permits: Option<u32>,
    /// Jobs of one namespace that give the same name share the permits. The lowest `permits` among running jobs wins.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = rules::shared_name()))]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Barrier {
    /// Producer pods that must be up. Unset is all replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = MAX_REPLICAS))]
    pub producers: Option<u32>,
    /// Consumer pods that must be up. Unset is all replicas, or `consumers.autoscale.min`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = MAX_REPLICAS))]
    pub consumers: Option<u32>,
    /// Names of jobs that must have succeeded before this one gets pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 63)))]
    pub after: Vec<String>,
    /// Fails the job if those pods are not up by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = rules::duration("1ms", rules::YEAR)))]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = rules::retry()))]
pub struct Retry {
    /// Failures (non-zero exit, nack, timeout) before an item is dead, or before a producer fails the job.
    #[schemars(range(min = 1))]
    pub max_attempts: u32,
    /// Times that an item's worker may vanish unannounced before the item is dead.
    #[schemars(range(min = 1))]
    pub max_crashes: u32,
    /// The wait after a first failure. It doubles per failure, up to 5 minutes, and an item's is made up to half longer
    /// so that items do not retry together. A waiting item holds no permit and blocks no other item.
    #[schemars(with = "String", length(max = 32), extend("x-kubernetes-validations" = rules::duration("0s", "5m")))]
    pub backoff: Duration,
    /// With more dead items than this, or when they leave no room, the job stops as `Failed` and keeps everything.
    #[schemars(range(max = MAX_DEAD))]
    pub max_dead: u32,
    /// The job succeeds with up to this many dead items, which stay listed. At most `maxDead`. Live.
    #[schemars(range(max = MAX_DEAD))]
    pub tolerate_dead: u32,
    /// A consumer's command that exits with one of these makes its item dead at once. Live.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 255), inner(range(min = 1, max = 255)))]
    pub fatal_exit_codes: Vec<i32>,
    /// These mean "not now": the item waits out a backoff, and uses up no attempt. Live.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 255), inner(range(min = 1, max = 255)))]
    pub later_exit_codes: Vec<i32>,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            max_crashes: 5,
            backoff: millis::<1000>(),
            max_dead: 1000,
            tolerate_dead: 0,
            fatal_exit_codes: Vec::new(),
            later_exit_codes: Vec::new(),
        }
    }
}

fn number<const N: u32>() -> u32 {
    N
}

fn millis<const N: u64>() -> Duration {
    StdDuration::from_millis(N).into()
}
