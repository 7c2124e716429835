//! Runs that last: kept, resumed, listed and deleted, and closed to other users.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use nix::sys::signal::Signal;
use prodcon::advice::Place;
use prodcon::job::{Role, local};
use prodcon::recipes::zookeeper_client::{Acls, CreateMode};
use prodcon::recipes::{Config, Session};
use prodcon::remote::{Direct, Site};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::run::{Run, send};
use crate::support::http::call;
use crate::support::rig::{PRODCON, Rig, resource};
use crate::support::zookeeper::Ensemble;
use crate::support::{eventually, soon};
use crate::{BRIEF, Ran, STEADY, sorted};

const RECORD: &str = "consumers: {command: [sh, -c, 'echo $1 >>done', _, '{}']}";
const STUCK: &str = "consumers: {command: [sh, -c, 'echo $PRODCON_URL >began; sleep 1000']}";
const NOBODY: u32 = 65534;

impl Run {
    /// Gives the job a name of its own, since tests share a ZooKeeper.
    fn write(&self, file: &str, spec: &str) -> String {
        let name = format!("job-{:08x}", rand::random::<u32>());
        std::fs::write(self.folder.path().join(file), resource(&name, spec)).unwrap();
        name
    }

    fn touch(&self, file: &str) {
        std::fs::write(self.folder.path().join(file), "").unwrap();
    }

    pub async fn ran(&self, words: &str) -> Ran {
        Ran::of(&mut self.prodcon(words)).await
    }

    /// Also gives the run's UID.
    async fn start(&self, words: &str) -> (Child, String) {
        let child = self.logged(&mut self.prodcon(words));
        eventually("the run to start", async || self.read("log").contains("; to watch it")).await;
        let log = self.read("log");
        (child, log.split_once("; to watch it").unwrap().0.rsplit(' ').next().unwrap().to_owned())
    }

    /// Both homes of runs.
    fn homes(&self) -> [String; 2] {
        ["--local".into(), format!("--zookeeper {}", self.server.hosts())]
    }

    async fn listed(&self, home: &str, uid: &str) -> Option<Value> {
        let list = self.ran(&format!("runs -o json {home}")).await.ok().stdout;
        list.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).find(|run| run["run"] == uid)
    }
}

async fn exit_code(child: &mut Child) -> Option<i32> {
    soon("a command's end", child.wait()).await.unwrap().code()
}

#[tokio::test]
async fn a_failed_run_says_why_and_how_to_go_on_and_leaves_nothing_once_it_has_succeeded() {
    let run = Run::of("").await;
    let spec = "producers: {command: [sh, -c, 'seq 20; [ -e fixed ] || { echo no input >&2; exit 1; }']}
        consumers: {command: [sh, -c, '[ $1 != 7 ] || [ -e fixed ] || exit 1; echo $1 >>done', _, '{}']}
        retry: {maxAttempts: 1}";
    run.write("my job.yaml", &format!("{STEADY}\n{spec}"));
    let failed = Ran::of(run.prodcon("run --log error").arg("my job.yaml")).await;
    let log = failed.fails_saying("exit code 1: no input").stderr;
    let uid = log.rsplit("--resume ").next().unwrap().trim();
    let listed = run.listed("", uid).await.unwrap();
    assert_eq!(
        (&listed["phase"], &listed["running"], &listed["file"]),
        (&"Failed".into(), &false.into(), &"my job.yaml".into())
    );
    assert!(run.ran("runs").await.ok().stdout.contains(&format!("{uid}  failed")));

    run.touch("fixed");
    let advice = log.rsplit("To go on: ").next().unwrap().replace("prodcon ", &format!("'{PRODCON}' "));
    Ran::of(run.in_folder("sh").args(["-c", &advice])).await.ok();
    assert_eq!(sorted(run.read("done").lines()), sorted(1..=20));
    assert_eq!(std::fs::read_dir(run.state()).unwrap().count(), 0);
}

#[tokio::test]
async fn what_was_put_survives_a_kill_and_a_kept_run_takes_commands() {
    let run = Run::of("").await;
    let consumers = "consumers: {command: [sh, -c, '[ $1 != 1 ] && until [ -e go ]; do sleep 0.02; done && echo $1 >>done', _, '{}']}";
    let name = run.write("q.yaml", &format!("{BRIEF}\n{consumers}\nretry: {{maxAttempts: 1}}"));
    std::fs::write(run.folder.path().join("items"), "1\n2\n3\n").unwrap();
    let (mut child, uid) = run.start("run q.yaml").await;
    run.ran(&format!("put {name} items --local")).await.ok();
    eventually("an item to die", async || {
        run.ran(&format!("dead {name} list --local")).await.ok().stdout.contains("item 1")
    })
    .await;
    child.kill().await.unwrap();
    eventually("every process to be gone", async || run.processes().is_empty()).await;

    // The page keeps the run's ZooKeeper up, and the other commands share that.
    let page = std::fs::File::create(run.folder.path().join("page")).unwrap();
    let _dashboard = run.prodcon("dashboard --local --port 0").stdout(page).spawn().unwrap();
    eventually("the page's address", async || run.read("page").ends_with('\n')).await;
    let url = run.read("page").rsplit(' ').next().unwrap().trim().to_owned();
    let fetch =
        async |path: &str| Ran::of(Command::new("curl").args(["-sf", &format!("{url}{path}")])).await.ok().stdout;
    assert!(fetch("").await.contains(&format!("/jobs/{uid}")));
    assert!(fetch(&format!("jobs/{uid}")).await.contains("it is not running"));

    assert!(run.ran(&format!("status {uid} --local")).await.ok().stdout.contains("it is not running"));
    run.ran(&format!("dead {uid} drop --local")).await.ok();
    std::fs::write(run.folder.path().join("items"), "4\n").unwrap();
    run.ran(&format!("put {uid} items --local")).await.ok();
    run.ran(&format!("close {uid} --local")).await.ok();
    assert_eq!(run.listed("", &uid).await.unwrap()["produced"], 4);
    run.touch("go");
    run.ran(&format!("run q.yaml --resume {uid}")).await.ok();
    assert_eq!(sorted(run.read("done").lines()), ["2", "3", "4"]);
    assert_eq!(run.listed("", &uid).await, None);
}

#[tokio::test]
async fn a_run_is_resumed_only_as_its_own_job_and_by_one_process_and_deleted_only_when_kept() {
    let run = Run::of(STUCK).await;
    for home in run.homes() {
        let name = run.write("q.yaml", &format!("{STEADY}\n{STUCK}"));
        let (mut child, uid) = run.start(&format!("run q.yaml {home}")).await;
        run.ran(&format!("run q.yaml {home} --resume {uid}")).await.fails_saying("is being run by");
        run.ran(&format!("delete {uid} {home}")).await.fails_saying("is being run by");
        assert_eq!(run.listed(&home, &uid).await.unwrap()["running"], true);
        send(&child, Signal::SIGTERM);
        assert_eq!(exit_code(&mut child).await, Some(130));

        run.ran(&format!("run job.yaml {home} --resume {uid}")).await.fails_saying("it is a run of the job");
        let with_producers = resource(&name, &format!("producers: {{demo: {{}}}}\n{STUCK}"));
        std::fs::write(run.folder.path().join("q.yaml"), with_producers).unwrap();
        run.ran(&format!("run q.yaml {home} --resume {uid}")).await.fails_saying("spec.producers cannot be added");
        run.ran(&format!("delete {name} {home}")).await.fails_saying("NAME@ID");
        run.ran(&format!("delete {uid} {home}")).await.ok();
        assert_eq!(run.listed(&home, &uid).await, None);
        run.ran(&format!("delete {uid} {home}")).await.fails_saying("there is no job");
    }
}

#[tokio::test]
async fn a_run_is_taken_from_a_silent_runner_only_once_its_replicas_have_gone() {
    let run = Run::of("").await;
    let [_, home] = run.homes();
    let consumers = "consumers: {command: [sh, -c, 'echo >began; until [ -e go ]; do sleep 0.02; done']}";
    run.write("q.yaml", &format!("{BRIEF}\nproducers: {{command: [seq, '2']}}\n{consumers}"));
    let (mut child, uid) = run.start(&format!("run q.yaml {home}")).await;
    eventually("an item to begin", async || !run.read("began").is_empty()).await;
    send(&child, Signal::SIGSTOP);
    let resume = format!("run q.yaml {home} --resume {uid}");
    run.ran(&resume).await.fails_saying("whose replicas are still up");
    child.kill().await.unwrap();
    run.touch("go");
    run.ran(&resume).await.ok();
}

#[tokio::test]
async fn commands_run_on_while_a_private_zookeeper_is_killed_and_started_again() {
    let run = Run::of(
        "consumers: {command: [sh, -c, 'echo $1 >>began; until [ -e go ]; do sleep 0.02; done', _, '{}']}
         semaphore: {permits: 1}",
    )
    .await;
    let (mut child, uid) = run.start("run job.yaml").await;
    let put = async |item| {
        std::fs::write(run.folder.path().join("items"), item).unwrap();
        run.ran(&format!("put {uid} items --local")).await.ok();
    };
    put("1").await;
    eventually("an item to begin", async || !run.read("began").is_empty()).await;
    let is_server = |words: &str| words.contains("ZooKeeperServerMain") && !words.contains("sh -c");
    let (server, _) = run.processes().into_iter().find(|(_, words)| is_server(words)).unwrap();
    nix::sys::signal::kill(server, Signal::SIGKILL).unwrap();
    put("2").await;
    run.ran(&format!("close {uid} --local")).await.ok();
    run.touch("go");
    assert_eq!((exit_code(&mut child).await, run.read("began")), (Some(0), "1\n2\n".into()));
    assert!(!run.read("log").contains("session lost"), "{}", run.read("log"));
}

#[tokio::test]
async fn a_private_zookeeper_that_ends_says_why() {
    let run = Run::of(&format!(
        "producers: {{demo: {{items: 1000, itemBytes: 200000, interval: 0s}}}}\n{STUCK}\nbuffer: {{maxBytes: 200Mi}}"
    ))
    .await;
    let small_heap = "-Xmx24m -XX:TieredStopAtLevel=1";
    let ran = Ran::of(run.prodcon("run job.yaml").env("JAVA_TOOL_OPTIONS", small_heap)).await;
    let log = ran.fails_saying("run out of memory").fails_saying("Java heap space").stderr;

    let uid = log.split_once("--resume ").unwrap().1.lines().next().unwrap();
    for file in std::fs::read_dir(run.state().join(format!("prodcon/runs/{uid}/data/version-2"))).unwrap() {
        std::fs::write(file.unwrap().path(), "damaged ".repeat(10)).unwrap();
    }
    run.ran(&format!("run job.yaml --resume {uid}")).await.fails_saying("java.io.IOException");
}

#[tokio::test]
async fn a_put_that_waits_does_not_keep_a_killed_run_from_being_resumed() {
    let run = Run::of("").await;
    let [_, home] = run.homes();
    let consumers =
        "consumers: {command: [sh, -c, 'echo >began; until [ -e go ]; do sleep 0.02; done; echo $1 >>done', _, '{}']}";
    run.write("q.yaml", &format!("{BRIEF}\n{consumers}\nbuffer: {{capacity: 1}}"));
    std::fs::write(run.folder.path().join("items"), "1\n2\n3\n").unwrap();
    let (mut child, uid) = run.start(&format!("run q.yaml {home}")).await;
    let put = format!("put {uid} items --close {home}");
    let mut waiting = run.prodcon(&put).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("an item to begin", async || !run.read("began").is_empty()).await;
    child.kill().await.unwrap();

    let (mut child, _) = run.start(&format!("run q.yaml {home} --resume {uid}")).await;
    run.touch("go");
    // On a slow machine the put has seen that nobody ran the job, and has given up.
    if exit_code(&mut waiting).await != Some(0) {
        run.ran(&put).await.ok();
    }
    assert_eq!(exit_code(&mut child).await, Some(0));
    assert_eq!(sorted(run.read("done").lines()), ["1", "2", "3"]);
}

#[tokio::test]
async fn a_killed_run_is_listed_with_its_true_counts_or_else_as_old() {
    let run = Run::of(
        "producers: {command: [seq, '14']}
         consumers: {command: [sh, -c, '[ $1 != 14 ] || { echo >began; sleep 1000; }', _, '{}']}",
    )
    .await;
    let (mut child, uid) = run.start("run job.yaml").await;
    eventually("the last item to begin", async || !run.read("began").is_empty()).await;
    child.kill().await.unwrap();
    eventually("every process to be gone", async || run.processes().is_empty()).await;

    let without_java = async || Ran::of(run.prodcon("runs").env("PATH", "/nowhere").env_remove("JAVA_HOME")).await.ok();
    let old = without_java().await;
    assert!(old.stdout.contains(" (old)") && old.stderr.contains("`java` was not found"), "{}", old.stdout);
    let listed = run.listed("", &uid).await.unwrap();
    assert_eq!([&listed["produced"], &listed["consumed"], &listed["stale"]], [&14.into(), &13.into(), &Value::Null]);
    eventually("every process to be gone", async || run.processes().is_empty()).await;
    let again = without_java().await.stdout;
    assert!(again.split_whitespace().skip(7).take(5).eq([&uid, "stopped", "14", "13", "0"]), "{again}");
}

#[tokio::test]
async fn a_result_that_comes_after_its_turn_is_said_to() {
    let run = Run::of(
        "producers: {command: [seq, '5']}
         consumers: {command: [sh, -c, '[ $1 != 2 ] || [ -e fixed ] && echo $1', _, '{}']}
         retry: {maxAttempts: 1}
         results: {}",
    )
    .await;
    let [_, home] = run.homes();
    let failed = run.ran(&format!("run job.yaml {home}")).await.fails_saying("To go on");
    assert!(failed.stdout == "1\n3\n4\n5\n" && !failed.stderr.contains("out of order"), "{}", failed.stderr);
    let uid = failed.stderr.rsplit("--resume ").next().unwrap().trim();
    run.touch("fixed");
    run.ran(&format!("dead {uid} retry {home}")).await.ok();
    let resumed = run.ran(&format!("run job.yaml {home} --resume {uid}")).await.ok();
    assert_eq!(resumed.stdout, "2\n");
    assert!(resumed.stderr.contains("the result of item 2 is out of order"), "{}", resumed.stderr);
}

#[tokio::test]
async fn a_bare_name_never_means_a_run_that_nobody_runs() {
    let run = Run::of("").await;
    std::fs::write(run.folder.path().join("items"), "1\n").unwrap();
    for home in run.homes() {
        let name = run.write("q.yaml", &format!("{STEADY}\n{RECORD}"));
        let (mut child, killed) = run.start(&format!("run q.yaml {home}")).await;
        child.kill().await.unwrap();
        let put = format!("put {name} items {home}");
        run.ran(&put).await.fails_saying(&format!("name it in full: {killed}"));

        let (mut child, _) = run.start(&format!("run q.yaml {home}")).await;
        run.ran(&put).await.ok();
        run.ran(&format!("close {name} {home}")).await.ok();
        assert_eq!(exit_code(&mut child).await, Some(0));
        assert_eq!(run.listed(&home, &killed).await.unwrap()["produced"], 0);
    }
    assert_eq!(run.read("done"), "1\n1\n");
}

#[tokio::test]
async fn a_put_ends_when_its_run_does() {
    let run = Run::of("").await;
    for home in run.homes() {
        let name = run.write("q.yaml", &format!("{STEADY}\n{STUCK}\nbuffer: {{capacity: 1}}"));
        let (mut child, uid) = run.start(&format!("run q.yaml {home}")).await;
        let mut put =
            run.prodcon(&format!("put {name} {home}")).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        put.stdin.take().unwrap().write_all(b"1\n2\n3\n").await.unwrap();
        eventually("an item to begin", async || std::fs::remove_file(run.folder.path().join("began")).is_ok()).await;
        send(&child, Signal::SIGINT);
        eventually("the offer to stop at once", async || run.read("log").contains("interrupt again")).await;
        send(&child, Signal::SIGINT);
        assert_eq!(exit_code(&mut child).await, Some(130));
        Ran::from(soon("the put's end", put.wait_with_output()).await.unwrap())
            .fails_saying(&format!("{uid} has ended"));
    }
}

#[tokio::test]
async fn a_run_that_an_earlier_version_kept_is_resumed() {
    let run = Run::of("").await;
    let spec = format!("{STEADY}\nproducers: {{command: [seq, '2']}}\n{RECORD}");
    let kept = Rig::new(&run.server.hosts(), &spec).await;
    kept.change(|settings| settings.suspended = true).await;
    std::fs::write(run.folder.path().join("job.yaml"), resource(&kept.name, &spec)).unwrap();
    Ran::of(run.command().args(["--resume", &kept.uid])).await.ok();
    assert_eq!(run.read("done"), "1\n2\n");
}

#[tokio::test]
async fn a_limit_on_a_shared_semaphore_ends_with_its_run() {
    let run = Run::of("").await;
    let [_, home] = run.homes();
    let semaphore = format!("db-{:08x}", rand::random::<u32>());
    let spec = |permits| format!("{BRIEF}\n{STUCK}\nsemaphore: {{name: {semaphore}, permits: {permits}}}");
    let other = Rig::new(&run.server.hosts(), &spec(5)).await;
    run.write("strict.yaml", &spec(1));
    for signal in [Signal::SIGHUP, Signal::SIGKILL] {
        let (child, _) = run.start(&format!("run strict.yaml {home}")).await;
        other.until("the lower limit", |job| job.permits.as_ref().unwrap().limit == 1).await;
        send(&child, signal);
        other.until("its own limit", |job| job.permits.as_ref().unwrap().limit == 5).await;
    }
}

#[tokio::test]
async fn a_full_disk_stops_the_run_which_goes_on_once_there_is_room() {
    let run = Run::of(
        "producers: {demo: {items: 24, itemBytes: 200000, interval: 0s}}
         consumers: {demo: {duration: 0s}}",
    )
    .await;
    let file = run.folder.path().join("job.yaml");
    std::fs::write(&file, run.read("job.yaml").replace(STEADY, BRIEF)).unwrap();
    let script = r#"mkdir state && mount -t tmpfs -o size=2m small state || exit
        "$0" run job.yaml 2>log; echo $? >code
        mount -o remount,size=64m state
        "$0" run job.yaml --output json --resume "$(ls state/prodcon/runs)""#;
    let resumed =
        Ran::of(run.in_folder("unshare").args(["--map-root-user", "--mount", "sh", "-c", script, PRODCON])).await.ok();
    let log = run.read("log");
    assert!(run.read("code") == "1\n" && log.contains("No space left on device") && log.contains("--resume"), "{log}");
    assert_eq!(serde_json::from_str::<Value>(&resumed.stdout).unwrap()["consumed"], 24);
}

#[tokio::test]
async fn another_user_can_neither_read_nor_write_a_private_run() {
    let run = Run::of(&format!("producers: {{command: [echo, secret]}}\n{STUCK}")).await;
    std::fs::create_dir_all(run.state().join("prodcon/runs")).unwrap();
    std::fs::set_permissions(run.folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    let (_child, uid) = run.start("run job.yaml --dashboard").await;
    eventually("an item to begin", async || run.read("began").ends_with('\n')).await;
    let folder = format!("state/prodcon/runs/{uid}");
    let password = run.read(&format!("{folder}/password"));
    assert!(!password.is_empty() && run.processes().iter().all(|(_, words)| !words.contains(&password)));
    assert_eq!(run.folder.path().join(&folder).metadata().unwrap().permissions().mode() & 0o777, 0o700);

    // ZooKeeper knows a user only by the password.
    let settings = run.read(&format!("{folder}/zoo.cfg"));
    let port = settings.lines().find_map(|line| line.strip_prefix("clientPort=")).unwrap();
    let config = Config::new(format!("127.0.0.1:{port}"));
    let reach = async |config: Config| {
        let connect = async || Session::connect(&config).await.ok();
        let open = CreateMode::Ephemeral.with_acls(Acls::anyone_all());
        let ledger = format!("{}/jobs/{uid}/ledger", local::ROOT);
        let reads = async { connect().await?.client().check_stat(&ledger).await.ok() }.await.is_some();
        let writes = async { connect().await?.client().create("/mine", b"", &open).await.ok() }.await.is_some();
        (reads, writes)
    };
    assert_eq!(reach(config.clone()).await, (false, false));
    assert_eq!(reach(config.clone().digest("prodcon:guess")).await, (false, false));
    assert_eq!(reach(config.clone().sasl("prodcon", "guess")).await, (false, false));
    assert_eq!(reach(config.sasl("prodcon", &password).digest(format!("prodcon:{password}"))).await, (true, true));

    if !rustix::process::geteuid().is_root() {
        return eprintln!("only root can act as a second user, so the ports are not tried");
    }
    let log = run.read("log");
    let page = log.split_once("the dashboard is at ").unwrap().1.lines().next().unwrap();
    let sidecar = run.read("began");
    let sidecar = sidecar.trim();
    let succeeds = async |user, script: &str| {
        Ran::of(run.in_folder("sh").args(["-c", script]).uid(user).gid(user)).await.code == Some(0)
    };
    assert!(succeeds(NOBODY, "cat job.yaml && ls state/prodcon/runs && curl --version").await);
    for script in [
        format!("cat {folder}/data/version-2/log.* >/dev/null"),
        format!("cat {folder}/password"),
        format!("touch {folder}/mine"),
        format!("curl -sf {sidecar}/v1/job"),
        format!("curl -sf -X POST {sidecar}/v1/dead/drop -H content-type:application/json -d '{{}}'"),
        format!("curl -sf {page}"),
    ] {
        assert!(!succeeds(NOBODY, &script).await, "another user can: {script}");
        assert!(succeeds(0, &script).await, "the owner cannot: {script}");
    }
}

/// As on the systems that do not tell who has connected.
#[tokio::test]
async fn a_sidecar_and_a_page_with_a_secret_path_work_there_and_show_nothing_elsewhere() {
    // Its own server, since the page reads every job there.
    let server = Ensemble::new(1).await;
    let rig = Rig::new(&server.hosts(), &format!("{STEADY}\n{RECORD}")).await;
    let mut pod = rig.pod(Role::Consumer, 0, &rig.spec);
    let sidecar = pod.address.clone();
    pod.address += "/secret";
    let _pod = pod.started();
    call(&sidecar, "POST /secret/v1/items", &[], "1").await.unwrap();
    rig.until("the item to be consumed", |job| job.counts.consumed == 1).await;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let page = listener.local_addr().unwrap().to_string();
    let site = Site::Direct(Direct::new(Config::new(server.hosts()), Place::Private));
    tokio::spawn(prodcon::dashboard::serve(prodcon::dashboard::Port { listener, path: "/secret".into() }, site));
    let get = async |address, path: &str| call(address, &format!("GET {path}"), &[], "").await.unwrap();
    let job = format!("/jobs/{}", rig.uid);
    for (address, path) in [(&sidecar, "/v1/job"), (&page, "/"), (&page, &job), (&page, "/style.css")] {
        assert_eq!(get(address, &format!("/secret{path}")).await.status, 200, "{path}");
        for guess in ["", "/secre", "/secrets"] {
            let refusal = get(address, &format!("{guess}{path}")).await;
            assert!(refusal.status == 403 && !refusal.text().contains("secret"), "{guess}{path}: {refusal:?}");
        }
    }
    let list = get(&page, "/secret/").await;
    assert!(list.text().contains(&format!("/secret{job}")));
    assert!(list.text().split("=\"/").skip(1).all(|link| link.starts_with("secret/")), "{}", list.text());
}
