//! What prodcon tells its users to do, pasted into a shell.

use std::path::Path;
use std::process::Stdio;

use axum::http::Uri;
use axum::{Json, Router};
use prodcon::crd::{NEVER_FITS, Phase, ProducerConsumer, Status};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use crate::run::Run;
use crate::support::rig::{PRODCON, resource};
use crate::support::{eventually, soon};
use crate::{BRIEF, Ran, STEADY, rig};

/// The first command in backticks that has these words.
#[track_caller]
fn advised<'a>(text: &'a str, words: &str) -> &'a str {
    let mut commands = text.lines().flat_map(|line| line.split('`').skip(1).step_by(2));
    commands.find(|command| command.contains(words)).unwrap_or_else(|| panic!("no {words:?} in {text}"))
}

/// In another folder than the run's.
fn shell(run: &Run, script: &str) -> Command {
    let mut command = run.in_folder("sh");
    let path = format!("{}:{}", Path::new(PRODCON).parent().unwrap().display(), std::env::var("PATH").unwrap());
    command.args(["-c", script]).env("PATH", path).current_dir("/");
    command
}

#[tokio::test]
async fn each_command_that_a_local_run_advises_works_as_printed() {
    let run = Run::of("").await;
    let file = "it's a $job.yaml";
    let spec = "consumers: {command: ['false']}\nretry: {maxAttempts: 1, tolerateDead: 20}";
    std::fs::write(run.folder.path().join(file), resource("job", &format!("{BRIEF}\n{spec}"))).unwrap();
    let closed_root = format!("--zookeeper {}/{:x} --auth ann:hunter2", run.server.hosts(), rand::random::<u64>());
    for home in ["--local", &closed_root] {
        let paste = async |script: &str| Ran::of(shell(&run, script).env("PRODCON_AUTH", "ann:hunter2")).await.ok();
        let mut child = run.logged(run.prodcon(&format!("run {home}")).arg(file));
        eventually("the queue to open", async || run.read("log").contains("the queue is open")).await;
        let log = run.read("log");
        assert!(!log.contains("hunter2"));
        let status = log.split_once("to watch it: ").unwrap().1.lines().next().unwrap().replace(" --watch", "");
        child.kill().await.unwrap();
        eventually("the run to look stopped", async || paste(&status).await.stdout.contains("is not running")).await;

        paste(&format!("seq 13 | {}", advised(&log, "prodcon put"))).await;
        paste(advised(&log, "prodcon close")).await;
        let log = paste(advised(&paste(&status).await.stdout, "--resume")).await.stderr;
        assert!(paste(advised(&log, "prodcon dead")).await.stdout.contains("item 13: 13"));

        let uid = status.split(' ').nth(2).unwrap();
        let shown = std::fs::File::create(run.folder.path().join("shown")).unwrap();
        let _dashboard = run.prodcon(&format!("dashboard --port 0 {home}")).stdout(shown).spawn().unwrap();
        eventually("the page's address", async || run.read("shown").ends_with('\n')).await;
        let url = format!("{}jobs/{uid}", run.read("shown").rsplit(' ').next().unwrap().trim());
        // The first look may have to start the run's ZooKeeper, and gives up if that is slow.
        let page = Ran::of(Command::new("curl").args(["-sf", "--retry", "9", &url])).await.ok().stdout;
        let more = page.split_once(" more: <code>").unwrap().1.split_once("</code>").unwrap().0;
        assert!(paste(&more.replace("&quot;", "\"")).await.stdout.contains("item 13: 13"));

        let refusal = run.ran(&format!("delete job {home}")).await.fails_saying("NAME@ID").stderr;
        assert!(paste(advised(&refusal, "prodcon runs")).await.stdout.contains(uid));
        paste(advised(&log, "prodcon delete")).await;
        assert!(!paste(advised(&refusal, "prodcon runs")).await.stdout.contains(uid));
    }
}

#[tokio::test]
async fn a_run_whose_output_is_read_slowly_advises_no_second_reader() {
    let run = Run::of(
        "producers: {command: [seq, '40']}
         consumers: {command: [head, -c, '100000', /dev/zero]}
         results: {maxBytes: 256Ki}",
    )
    .await;
    let log = std::fs::File::create(run.folder.path().join("log")).unwrap();
    let command = format!("run job.yaml --zookeeper {}", run.server.hosts());
    let child = run.prodcon(&command).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    eventually("the results to be full", async || run.read("log").contains("until the run has passed some on")).await;
    let output = soon("the run's end", child.wait_with_output()).await.unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(0), 4_000_000));
    assert!(!run.read("log").contains("--take"));
}

/// An API server that has one job, `job` in the namespace `team`, and no pod.
struct OneJob {
    folder: tempfile::TempDir,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl OneJob {
    fn resource(status: Option<Status>) -> Value {
        let metadata = json!({"name": "job", "namespace": "team", "uid": "1", "generation": 1});
        let status = status.map(|status| Status { observed_generation: Some(1), ..status });
        let kind = ("prodcon.dev/v1alpha1", "ProducerConsumer");
        json!({"apiVersion": kind.0, "kind": kind.1, "metadata": metadata, "spec": {"consumers": {}}, "status": status})
    }

    async fn with(status: Status) -> Self {
        let job = Self::resource(Some(status));
        let answer = move |uri: Uri| {
            let is_job = uri.path().ends_with("/namespaces/team/producerconsumers/job");
            std::future::ready(Json(if is_job { job.clone() } else { json!({"metadata": {}, "items": []}) }))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = json!({
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "contexts": [{"name": "my lab", "context": {"cluster": "c"}}],
        });
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("config"), config.to_string()).unwrap();
        let server = tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { folder, _server: AbortOnDropHandle::new(server) }
    }

    async fn waiting_for_quota(advice: &str, has_started: bool) -> Self {
        let mut status = Status { start_time: has_started.then(prodcon::crd::now), ..Status::default() };
        status.explain(false, "QuotaExceeded", &format!("the job needs 1Gi, so {advice}"));
        Self::with(status).await
    }

    fn prodcon(&self, words: &str) -> Command {
        let mut command = Command::new(PRODCON);
        command.args(words.split(' ')).args(["-n", "team", "--context", "my lab", "--kubeconfig", "config"]);
        command.env_clear().current_dir(self.folder.path()).stdin(Stdio::null()).kill_on_drop(true);
        command
    }
}

#[tokio::test]
async fn the_operators_advice_has_the_namespace_and_gains_the_users_cluster() {
    let (rig, _server) = rig(&[STEADY, "consumers: {demo: {}}"]).await;
    let mut snapshot = rig.look().await;
    (snapshot.outcome, snapshot.counts.dead) = (Some(prodcon::job::Outcome::Succeeded), 1);
    let job: ProducerConsumer = serde_json::from_value(OneJob::resource(None)).unwrap();
    let status = Status::from_snapshot(&snapshot, &job.address());
    assert_eq!(status.phase, Phase::Succeeded);
    assert_eq!(advised(&status.summary().unwrap().message, "dead"), "prodcon dead job list -n team");

    let cluster = OneJob::with(status).await;
    let config = cluster.folder.path().canonicalize().unwrap().join("config");
    let expected = format!("prodcon dead job list -n team --context 'my lab' --kubeconfig {}", config.display());
    assert_eq!(advised(&Ran::of(&mut cluster.prodcon("status job")).await.ok().stdout, "dead"), expected);
    assert_eq!(advised(&Ran::of(&mut cluster.prodcon("wait job")).await.ok().stderr, "dead"), expected);
}

#[tokio::test]
async fn no_command_waits_for_a_job_that_can_never_fit_its_quota() {
    let cluster = OneJob::waiting_for_quota(NEVER_FITS, false).await;
    for words in ["wait job", "put job", "close job", "dead job list", "items job", "results job --follow"] {
        let said = Ran::of(&mut cluster.prodcon(words)).await.fails_saying(NEVER_FITS).stderr;
        assert_eq!(said.lines().count(), 1, "{words}: {said}");
    }
}

#[tokio::test]
async fn commands_wait_for_a_job_that_may_yet_go_on_and_say_for_what() {
    let running = OneJob::waiting_for_quota(NEVER_FITS, true).await;
    assert_eq!(Ran::of(&mut running.prodcon("wait job --timeout 1s")).await.code, Some(124));

    let queued = OneJob::waiting_for_quota("it waits for other jobs", false).await;
    let log = queued.folder.path().join("log");
    let _put = queued.prodcon("put job").stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
    let cause = "waiting for the job job to start. Pending: the job needs 1Gi, so it waits for other jobs";
    eventually("the cause", async || std::fs::read_to_string(&log).unwrap().contains(cause)).await;
}
