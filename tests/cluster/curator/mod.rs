//! A Java pod beside a job, with nothing but the namespace's Secret.

use serde_json::json;

use crate::harness::*;
use crate::java;
use crate::recorder::Recorder;
use crate::sandbox::Sandbox;
use crate::tenancy::java_container;

/// The stand-in for ZooKeeper's image has a Curator of its own. The official one gets this machine's.
const HOLD: &str = r#"
until [ -e /tmp/copied ]; do sleep 0.2; done
ZOOBINDIR=$(dirname "$(command -v zkServer.sh)")
source "$ZOOBINDIR/zkEnv.sh"
own=$(printf '/usr/share/java/%s.jar:' curator-{recipes,framework,client} guava)
exec "$JAVA" -cp "/tmp:$CLASSPATH:$own/tmp/*" Holder /tmp/release
"#;

const COPY: &str = r#"
for file; do kubectl --namespace "$0" exec -i java -- sh -c 'cat >"/tmp/$0"' "${file##*/}" <"$file"; done
kubectl --namespace "$0" exec java -- touch /tmp/copied
"#;

#[test]
fn a_java_pod_shares_a_semaphore_with_a_job_over_tls() {
    let sandbox = Sandbox::new("curator");
    let recorder = Recorder::start(&sandbox);
    let (producer, consumer) = ("image: PYTHON, command: [seq, '300']", "record done $1 || sleep 2");
    let spec = format!(
        "{{producers: {{{producer}}}, consumers: {{{}}}, semaphore: {{name: database, permits: 1}}}}",
        recorder.bash(consumer)
    );
    let job = sandbox.start("job", &spec);
    sandbox.start_pod("java", java_container(json!(["bash", "-c", HOLD])));
    let classpath = java::curator_classpath();
    let classes = java::compile("tests/cluster/curator", &classpath).read_dir().unwrap();
    let classes: Vec<_> = classes.map(|entry| entry.unwrap().path().display().to_string()).collect();
    let jars = classpath.split(':').filter(|jar| jar.contains("curator") || jar.contains("guava"));
    job.progresses();
    ready_pods(&sandbox.name, "test=java", 1);
    run("bash", ["-ec", COPY, &sandbox.name].into_iter().chain(jars).chain(classes.iter().map(String::as_str)), "")
        .ok();

    until("Curator's permit", || sandbox.log("java", "main"), |log| log.contains("holding 1 of 1\n"));
    // With the gate open, a job that had a permit would finish at once.
    let done = recorder.numbers("done");
    recorder.open_gate();
    job.reaches(json!({"consumed": done.len(), "inFlight": 0}));
    assert!(done.len() < 300 && recorder.numbers("done") == done);

    sandbox.kubectl("exec java -- touch /tmp/release");
    recorder.finish(&job, 300);
}
