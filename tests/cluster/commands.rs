//! The `prodcon` command and `kubectl apply` around a job's end, and where the cluster says no.

use serde_json::{Value, json};

use crate::harness::*;
use crate::sandbox::{Sandbox, manifest};

/// Fails, with its one item dead.
pub const DOOMED: &str =
    "{producers: {demo: {items: 1}}, consumers: {demo: {duration: 0s, failEvery: 1}}, retry: {maxAttempts: 1}}";

#[test]
fn a_change_that_could_have_no_effect_is_refused_and_rerun_runs_the_job_again() {
    let sandbox = Sandbox::new("futile");
    let counting = |items: u32, consumers: &str, rest: &str| {
        format!(
            "{{producers: {{image: PYTHON, command: [seq, '{items}']}}, consumers: {{demo: {{}}, {consumers}}}, {rest}}}"
        )
    };
    let refusal = |spec: String| {
        let said =
            run("kubectl", ["--namespace", &sandbox.name, "apply", "-f", "-"], &manifest("job", &spec)).refused();
        assert!(said.contains("no effect") && said.contains("rerun command"), "{said}");
        said
    };
    let job = sandbox.start("job", &counting(3, "replicas: 0", ""));
    job.reaches(json!({"phase": "Draining"}));
    assert!(refusal(counting(9, "replicas: 0", "")).contains("all producers have finished"));
    assert!(refusal(counting(3, "replicas: 0", "barrier: {after: [other]}")).contains("the job has started"));
    let late = sandbox.prodcon("wait job --timeout 1s", "");
    assert_eq!(late.code, Some(124), "{late:?}");

    sandbox.start("job", &counting(3, "replicas: 1", "")).succeeds(3);
    for changed in [counting(9, "", ""), counting(3, "workers: 2", ""), counting(3, "", "owner: me")] {
        assert!(refusal(changed).contains("ended for good"));
    }
    sandbox.start("job", &counting(3, "replicas: 2", "suspend: true, ttlSecondsAfterFinished: 3600"));
    sandbox.kubectl("label prodcon job team=a").ok();
    sandbox.prodcon("wait job --timeout 5m", "").ok();

    let copy = sandbox.job(sandbox.prodcon("rerun job --wait", "").ok().trim());
    assert!(copy.name.starts_with("job-") && copy.status()["consumed"] == 3);
    assert_eq!(copy.resource()["metadata"]["labels"]["team"], "a");
}

#[test]
fn rerun_copies_a_suspended_pipeline_and_fails_with_any_copy() {
    let sandbox = Sandbox::new("rerun");
    let stage = |name, rest: &str| {
        sandbox.start(name, &format!("{{consumers: {{demo: {{duration: 0s}}}}, suspend: true, {rest}}}"))
    };
    stage("first", "producers: {demo: {items: 2}}, results: {}");
    let original = stage("second", "producers: {fromJob: first}");
    assert!(sandbox.prodcon("rerun second", "").refused().contains("name both"));
    assert!(sandbox.prodcon("rerun first secnod", "").refused().contains("there is no job \"secnod\""));
    assert_eq!(sandbox.kubectl("get prodcon -o name").ok().lines().count(), 2);

    let names = sandbox.prodcon("rerun second first --wait", "").ok();
    let [second, first] = names.lines().collect::<Vec<_>>()[..] else { panic!("{names}") };
    assert_eq!(sandbox.job(second).resource()["spec"]["producers"]["fromJob"], first);
    assert_eq!((sandbox.job(second).count("consumed"), original.count("consumed")), (2, 0));

    sandbox.start("doomed", "{consumers: {demo: {}, replicas: 0}, barrier: {consumers: 1, timeout: 1s}}");
    sandbox.start("endless", "{consumers: {demo: {}, replicas: 0}}");
    assert_eq!(sandbox.prodcon("rerun endless doomed --wait", "").code, Some(1));
    assert_eq!(sandbox.prodcon("rerun endless --wait --timeout 1s", "").code, Some(124));
}

#[test]
fn each_command_sees_what_the_one_before_it_did() {
    let sandbox = Sandbox::new("script");
    let (job, queue) = (sandbox.start("job", DOOMED), sandbox.start("queue", "{consumers: {demo: {}, replicas: 0}}"));
    // In one shell, so that nothing comes between the commands.
    let script = "prodcon wait job || prodcon dead job list
        prodcon dead job drop; prodcon wait job
        seq 3 | prodcon put queue; prodcon status queue -o json";
    let printed = sandbox.shell(script).ok();
    assert!(printed.starts_with("item 1:") && printed.contains("1 dead item dropped"), "{printed}");
    let view: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    assert_eq!(view["buffered"], 3);
    assert_eq!((job.count("dropped"), queue.count("produced")), (1, 3));
}

#[test]
fn a_pod_that_does_not_answer_is_passed_over() {
    let sandbox = Sandbox::new("silent");
    let job = sandbox.start("job", &format!("{{consumers: {FREEZABLE}}}"));
    sandbox.freeze_sidecar(&job.ready_pods("consumer", 1)[0]);
    sandbox.prodcon("put job", "item\n").ok();
    assert_eq!(job.count("produced"), 1);
    assert_eq!(restarts(&job.pods("consumer"))[0].1, 0);
}

#[test]
fn pods_and_gateways_fit_a_quota_on_limits_and_gateways_follow_the_consumers() {
    let sandbox = Sandbox::new("limits");
    let quota = |name: &str, hard: &str| {
        sandbox.kubectl(&format!("create quota {name} --hard {hard}")).ok();
        let path = format!("/api/v1/namespaces/{}/resourcequotas/{name}", sandbox.name);
        until("the quota", || get(&path), |quota| quota["status"]["used"].is_object());
    };
    quota("limits", "limits.memory=1Gi,limits.cpu=8,requests.memory=1Gi,requests.cpu=1");
    let template = "{spec: {nodeSelector: {kubernetes.io/os: linux}, containers: [{name: main, resources: {limits: {cpu: 100m, memory: 64Mi}}}]}}";
    let queue = sandbox.start(
        "queue",
        &format!("{{consumers: {{image: PYTHON, command: [cat], replicas: 0, template: {template}}}, results: {{}}}}"),
    );
    let next = sandbox.start("next", "{producers: {fromJob: queue}, consumers: {demo: {duration: 0s}}}");
    sandbox.prodcon("put queue", "one\ntwo\n").ok();

    let follower = sandbox.start_prodcon("results queue --follow", "");
    let gateways = || pods(&sandbox.name, "prodcon.dev/job=queue,!prodcon.dev/role");
    let gateway = eventually("a gateway", || gateways().into_iter().find(is_ready).ok_or(()));
    assert_eq!(gateway["spec"]["nodeSelector"], json!({"kubernetes.io/os": "linux"}));
    queue.patch("{consumers: {replicas: 1}}");
    sandbox.prodcon("close queue", "").ok();
    next.succeeds(2);
    follower.join().unwrap().ok();

    quota("full", "pods=0");
    let said = sandbox.prodcon("dead queue list", "").refused();
    assert!(
        said.contains("gateway") && said.contains("exceeded quota: full") && said.contains("ResourceQuota"),
        "{said}"
    );
}

#[test]
fn a_cluster_that_says_no_is_quoted_in_words_with_a_next_step() {
    let sandbox = Sandbox::new("denied");
    let says = |change: &dyn Fn(&mut Value)| {
        let mut config = sandbox.kubeconfig();
        change(&mut config);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config.to_string()).unwrap();
        let commands = ["status job", "wait job", "dead job list", "rerun job", "chaos job"];
        let said = commands.map(|args| run_as(file.path().as_os_str(), PRODCON, args.split(' '), "").refused());
        assert!(said.iter().all(|it| *it == said[0] && it.lines().count() == 1), "{said:?}");
        assert_in_words(&said[0]);
        said[0].clone()
    };
    assert!(says(&|_| {}).contains("ask the cluster's administrator"));
    assert!(says(&|config| config["users"][0]["user"]["token"] = json!("expired")).contains("log in"));
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", "echo logged out >&2; exit 1"], "interactiveMode": "Never"});
    assert!(says(&|config| config["users"][0]["user"] = json!({"exec": plugin})).contains("logged out"));

    // It has the port, and does not listen.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let server = json!(format!("https://{}", socket.local_addr().unwrap()));
    assert!(says(&|config| config["clusters"][0]["cluster"]["server"] = server.clone()).contains("Connection refused"));
}
