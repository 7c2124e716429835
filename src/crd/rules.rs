//! The CEL rules. The API server runs them at apply, and [`super::load`] runs the same text.

use kube::core::Rule;
use schemars::{Schema, SchemaGenerator, json_schema};

// The API server prices a rule by the largest command that the schema allows times the length of the rule's regular
// expression.
pub const MAX_ARGUMENTS: usize = 64;
pub const MAX_ARGUMENT_LENGTH: usize = 12 * 1024;

pub const YEAR: &str = "8760h";

/// The one rule that does not hold outside Kubernetes.
pub const NEEDS_IMAGE: &str = "!has(self.command) || has(self.image)";

/// The fields below `spec` that switch something on by being there, each with a value to suggest. With no value they are
/// refused, by [`super::load`] and by the chart's admission policy: to the CRD's rules, null is the same as absent.
pub const SWITCHES: [(&str, &str); 5] = [
    ("producers", "{demo: {}}"),
    ("results", "{}"),
    ("rateLimit", "{items: 10}"),
    ("consumers.batch", "{}"),
    ("consumers.autoscale", "{}"),
];

const NEEDS_COMMAND: &str = "is required with an image, whose ENTRYPOINT and CMD prodcon does not use: write the program \
    and its arguments, such as command: [python3, app.py]";

fn rule(holds: impl Into<String>, message: &str) -> Rule {
    Rule::new(holds).message(message)
}

pub fn name() -> Rule {
    rule("size(self.metadata.name) <= 63", "metadata.name must be at most 63 characters, as it labels the job's pods")
}

pub fn not_itself() -> Rule {
    rule(
        "(!has(self.spec.producers) || !has(self.spec.producers.fromJob) || self.spec.producers.fromJob != self.metadata.name) \
         && (!has(self.spec.barrier.after) || !(self.metadata.name in self.spec.barrier.after))",
        "a job cannot name itself in producers.fromJob or barrier.after: that is a cycle",
    )
}

pub fn spec() -> Vec<Rule> {
    vec![
        rule("has(self.results) == has(oldSelf.results)", "cannot be added to or removed from an existing job")
            .field_path(".results"),
        rule(
            "!has(self.producers) || !has(self.producers.fromJob) || !has(self.barrier.after) \
             || !(self.producers.fromJob in self.barrier.after)",
            "must not name the job of producers.fromJob, which could never end while nobody reads its results",
        )
        .field_path(".barrier.after"),
        rule("has(self.producers) == has(oldSelf.producers)", "cannot be added to or removed from an existing job")
            .field_path(".producers"),
        rule(
            "has(self.producers) || !has(self.barrier.producers) || self.barrier.producers == 0",
            "a job without producers cannot wait for any",
        )
        .field_path(".barrier.producers"),
        rule(
            "!has(self.consumers.batch) || self.consumers.batch.size <= self.buffer.capacity",
            "is more than buffer.capacity, so no batch could fill",
        )
        .field_path(".consumers.batch.size"),
        rule(
            "!has(self.retry.fatalExitCodes) && !has(self.retry.laterExitCodes) \
             || has(self.consumers.command) && self.consumers.io != 'Http'",
            "exit codes are for Stdio and Lines commands; over Http, a nack can be fatal or name a delay",
        )
        .field_path(".retry"),
        rule(
            "!has(self.consumers.autoscale) || !has(self.barrier.consumers) \
             || self.barrier.consumers <= self.consumers.autoscale.max",
            "is more than consumers.autoscale.max, so the barrier could never open",
        )
        .field_path(".barrier.consumers"),
    ]
}

pub fn producers() -> Vec<Rule> {
    let mut rules = vec![
        rule("!has(self.image) || has(self.command) || has(self.demo) || has(self.fromJob)", NEEDS_COMMAND)
            .field_path(".command"),
        rule(
            "[has(self.command), has(self.demo), has(self.fromJob)].filter(given, given).size() \
             in (has(self.image) ? [0, 1] : [1])",
            "needs exactly one of command, demo and fromJob (the plainest is demo: {})",
        ),
        rule(
            "has(self.fromJob) == has(oldSelf.fromJob) && (!has(self.fromJob) || self.fromJob == oldSelf.fromJob)",
            "cannot be changed in an existing job",
        )
        .field_path(".fromJob"),
        rule("!has(self.fromJob) || self.replicas <= 1", "one pod reads the other job's results; scale the consumers")
            .field_path(".replicas"),
        rule("!has(self.fromJob) || self.io == 'Stdio'", "fromJob has no io to choose").field_path(".io"),
        rule("self.io != 'Lines'", "Lines is for consumers; a Stdio producer prints lines").field_path(".io"),
        rule(
            "self.delimiter != 'Csv' || !has(self.demo) && self.io == 'Stdio'",
            "Csv is for a Stdio command or fromJob",
        )
        .field_path(".delimiter"),
        rule("!has(self.quoting) || self.delimiter == 'Csv'", "is for delimiter: Csv").field_path(".quoting"),
    ];
    rules.extend(pods());
    rules
}

fn pods() -> Vec<Rule> {
    let containers = |list: &str, is_ours: &str, ours: &str| {
        rule(
            format!(
                "!has(self.template) || !has(self.template.spec) || !has(self.template.spec.{list}) \
                 || self.template.spec.{list}.all(it, {is_ours} || has(it.image))"
            ),
            &format!("a container has no image. To change {ours}. To add a container, give it an image"),
        )
        .field_path(format!(".template.spec.{list}"))
    };
    vec![
        containers("containers", "it.name == 'main'", "the one that runs your command, write name: main"),
        containers(
            "initContainers",
            "it.name == 'sidecar' || it.name == 'install'",
            "one of prodcon's, write name: sidecar or name: install",
        ),
        rule(NEEDS_IMAGE, "a command needs an image to run in").field_path(".image"),
        rule("!has(self.demo) || self.io == 'Stdio'", "the demo has no io to choose").field_path(".io"),
        rule("!has(self.command) || self.command.size() == 0 || self.command[0] != ''", "the program's name is empty")
            .field_path(".command"),
    ]
}

/// The two commonest mistakes with `{}` are refused at apply. [`crate::command::judge`] finds them all.
pub fn consumers() -> Vec<Rule> {
    const ADVICE: &str = r#"Pass it as an argument: [sh, -c, 'convert "$1"', _, "{}"]. Write {{}} for a literal {}"#;
    let no_item_in = |index: usize| format!("!self.command[{index}].replace('{{{{}}}}', '_').contains('{{}}')");
    let command = |holds: String, fault: &str| {
        rule(
            format!("self.io != 'Stdio' || !has(self.command) || {holds}"),
            &format!("{{}} {fault} would let an item run as code. {ADVICE}"),
        )
        .field_path(".command")
    };
    let is_shell = "self.command[0].matches('(^|/)(ba|da|z)?sh$') && self.command[1].matches('^-[a-z]*c$')";
    let mut rules = vec![
        rule("!has(self.image) || has(self.command) || has(self.demo)", NEEDS_COMMAND).field_path(".command"),
        rule(
            "has(self.command) ? !has(self.demo) : has(self.demo) || has(self.image)",
            "needs exactly one of command and demo (the plainest is demo: {})",
        ),
    ];
    rules.extend(pods());
    rules.extend([
        rule(
            "!has(self.batch) || self.io != 'Lines'",
            "is for Stdio and Http; a Lines command gets one item at a time",
        )
        .field_path(".batch"),
        rule("!has(self.columns) || has(self.command) && self.io == 'Stdio'", "fill the arguments of a Stdio command")
            .field_path(".columns"),
        rule("!has(self.columns) || !has(self.batch)", "cannot go with batch; read the rows from standard input")
            .field_path(".columns"),
        rule("!has(self.startupTimeout) || self.io != 'Stdio'", "is for Lines and Http, whose commands start once")
            .field_path(".startupTimeout"),
        rule("!self.tagLogs || has(self.command) && self.io != 'Http'", "is for Stdio and Lines commands")
            .field_path(".tagLogs"),
        rule(
            "!has(self.autoscale) || !has(oldSelf.autoscale) || self.replicas == oldSelf.replicas",
            "has no effect while consumers.autoscale is set; change its min and max, or remove it",
        )
        .field_path(".replicas"),
        command(format!("self.command.size() == 0 || {}", no_item_in(0)), "in the program's name"),
        command(format!("self.command.size() < 3 || !({is_shell}) || {}", no_item_in(2)), "in a shell's script text"),
    ]);
    rules
}

pub fn buffer() -> Vec<Rule> {
    vec![
        rule("self.deduplicate == oldSelf.deduplicate", "cannot be changed in an existing job")
            .field_path(".deduplicate"),
        rule("!has(self.maxKeys) || self.deduplicate == 'Always'", "is for deduplicate: Always").field_path(".maxKeys"),
    ]
}

pub fn retry() -> Vec<Rule> {
    vec![
        rule("self.tolerateDead <= self.maxDead", "is more than retry.maxDead, at which the job stops; raise that too")
            .field_path(".tolerateDead"),
        rule(
            "!has(self.fatalExitCodes) || !has(self.laterExitCodes) \
             || self.fatalExitCodes.all(code, !(code in self.laterExitCodes))",
            "an exit code cannot be in both fatalExitCodes and laterExitCodes",
        )
        .field_path(".laterExitCodes"),
    ]
}

pub fn duration(min: &str, max: &str) -> Vec<Rule> {
    const WELL_FORMED: &str = "self.matches('^([0-9]{1,6}([.][0-9]{1,6})?(us|ms|s|m|h)){1,3}$')";
    vec![
        rule(WELL_FORMED, "must be a duration with a unit, such as 500ms, 30s or 1h30m"),
        rule(
            format!("!{WELL_FORMED} || (duration(self) >= duration('{min}') && duration(self) <= duration('{max}'))"),
            &format!("must be from {min} to {max}"),
        ),
    ]
}

pub fn autoscale() -> Vec<Rule> {
    vec![rule("self.min <= self.max", "is more than autoscale.max").field_path(".min")]
}

pub fn shared_name() -> Vec<Rule> {
    vec![rule(
        "self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')",
        "must start with a letter or digit, and go on with those, '.', '_' and '-'",
    )]
}

pub fn column() -> Vec<Rule> {
    vec![rule(
        r"self.matches(r'^[^{}\x00]*[^{}\x00\s][^{}\x00]*$')",
        "must be a column's name, with no braces: columns: [email] fills {email} in the command",
    )]
}

/// Starts a rule on a value that is a number or a string. An API server may price it as if the string were 3 MiB long,
/// so its expression must stay short.
pub const IF_TEXT: &str = "type(self) == int || self";

pub fn owner(_: &mut SchemaGenerator) -> Schema {
    let one_line = rule(format!(r"{IF_TEXT}.matches(r'^[^\x00-\x1f\x7f]*$')"), "must be one line of text");
    json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 100, "x-kubernetes-validations": [one_line]})
}

pub fn bytes(_: &mut SchemaGenerator) -> Schema {
    let quantity = rule(
        IF_TEXT.to_owned() + ".matches('^[1-9][0-9]{0,11}([.][0-9]{1,3})?(Ki|Mi|Gi|k|M|G)?$')",
        "must be a number of bytes, such as 200M, 200Mi or 65536. The units are k, M, G, Ki, Mi and Gi, with no B",
    );
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "x-kubernetes-validations": [quantity]})
}
