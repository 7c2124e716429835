//! Jobs of format 1, as release 0.1.0 wrote them. `record` says how each came about. `pipeline` has those of 0.2.0.

mod dump;
mod newer;
mod pipeline;
mod record;

use std::ops::RangeInclusive;
use std::sync::Arc;

use prodcon::job::ledger::{Lane, Ledger, PAGE_CHUNKS};
use prodcon::job::{Counts, Error, Job, local};
use prodcon::recipes::zookeeper_client::{Acls, CreateMode};
use prodcon::recipes::{Config, Session};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::proxy::{Fault, Harm, Proxy};
use crate::support::rig::{PRODCON, Rig, resource};
use crate::support::zookeeper::Ensemble;
use crate::{Ran, STEADY, sorted};

/// Its producer's items come in 300 puts of several sizes. Once it is resumed, it has ten more.
const BUSY: &str = "producers: {command: [sh, -c, '\
    n=0; for size in 3 3 14 $(yes 1 2 1 | head -n 99); do \
    [ -e resumed ] || { seq $((n + 1)) $((n + size)); sleep 0.03; }; n=$((n + size)); done; \
    [ -e resumed ] || sleep infinity; seq $((n + 10))']}
    retry: {backoff: 10ms, maxCrashes: 3}
    semaphore: {permits: 10}
    sessionTimeout: 4s";
const BUSY_ITEMS: u64 = 416;
const QUEUE: &str = "semaphore: {name: shared, permits: 2}\nsessionTimeout: 4s";
const FAILED: &str = "producers: {command: [seq, '5']}\nretry: {maxAttempts: 1}\nsessionTimeout: 4s";

const CONSUMERS: &str = "consumers: {replicas: 2, workers: 2, command: [sh, -c, 'echo $1 $PRODCON_ITEM_ID $PRODCON_ATTEMPT >>done', _, '{}']}";

fn lines(count: u64) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

fn fixture_path(name: &str) -> String {
    format!("{}/tests/job/migration/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn load(name: &str) -> dump::Nodes {
    dump::parse(&std::fs::read_to_string(fixture_path(name)).unwrap())
}

fn fixture() -> dump::Nodes {
    load("format-1.txt")
}

/// Writes the nodes under a root of their own, and returns that with a session on it.
async fn restore(server: &Ensemble, nodes: &dump::Nodes) -> (String, Session) {
    let root = format!("/copy-{:08x}", rand::random::<u32>());
    let session = Session::connect(&Config::new(format!("{}{root}", server.hosts()))).await.unwrap();
    dump::write(session.client(), nodes).await;
    (root, session)
}

/// A copy of the fixture under a root of its own, and one of its jobs.
struct Copy {
    rig: Rig,
    root: String,
    session: Session,
    server: Arc<Ensemble>,
}

impl Copy {
    async fn of(name: &str, spec: &str) -> Self {
        let server = Ensemble::shared().await;
        let (root, session) = restore(&server, &fixture()).await;
        let hosts = format!("{}{root}", server.hosts());
        let uids = Job::list(&session, local::ROOT).await.unwrap();
        let spec = format!("{}\n{CONSUMERS}", spec.replace("sessionTimeout: 4s", STEADY));
        let rig = Rig::attach(&hosts, uids.iter().find(|uid| local::name_of(uid) == name).unwrap(), &spec);
        std::fs::write(rig.path("job.yaml"), resource(name, &spec)).unwrap();
        rig.touch("resumed");
        Self { rig, root, session, server }
    }

    fn path(&self, node: &str) -> String {
        format!("{}/jobs/{}/{node}", local::ROOT, self.rig.uid)
    }

    async fn ledger(&self) -> Ledger {
        Ledger::decode(&self.session.client().get_data(&self.path("ledger")).await.unwrap().0).unwrap()
    }

    async fn nodes(&self) -> dump::Nodes {
        dump::read(self.session.client()).await
    }

    /// A run that nobody runs must be named in full.
    fn prodcon(&self, subcommand: &str) -> Command {
        self.command(&[subcommand, &self.rig.uid])
    }

    fn command(&self, args: &[&str]) -> Command {
        let (mut command, folder) = (Command::new(PRODCON), self.rig.folder.path());
        command.args(args).args(["--zookeeper", &self.rig.hosts]).kill_on_drop(true);
        command.current_dir(folder).env("XDG_STATE_HOME", folder);
        command
    }

    async fn json(&self, subcommand: &str, args: &[&str]) -> Value {
        serde_json::from_str(&Ran::of(self.prodcon(subcommand).args(args).arg("-ojson")).await.ok().stdout).unwrap()
    }

    /// Runs the job to its end, and returns its last status.
    async fn resume(&self) -> Value {
        let ran = Ran::of(&mut self.command(&["run", "job.yaml", "-ojson", "--resume", &self.rig.uid])).await;
        serde_json::from_str(ran.stdout.lines().last().unwrap_or_else(|| panic!("{}", ran.stderr))).unwrap()
    }

    /// Each of the items ran once, under its own id, and as the attempt that follows its earlier failures.
    #[track_caller]
    fn assert_done(&self, items: RangeInclusive<u64>, failures: impl Fn(u64) -> u32) {
        let expected = items.map(|item| format!("{item} {item} {}", failures(item) + 1));
        assert_eq!(sorted(self.rig.lines("done")), sorted(expected));
    }

    /// Item 4 stays dead. The producer prints everything again, so only its cursor keeps the items from doubling.
    async fn assert_busy_job_ends_exactly(&self) {
        let (status, produced) = (self.resume().await, BUSY_ITEMS + 10);
        // Six times before, and now for three items that were in flight and five that waited.
        let expected =
            Counts { produced, consumed: produced - 2, dead: 1, dropped: 1, redelivered: 14, ..Counts::default() };
        assert_eq!((&status["phase"], counts(&status)), (&json!("Failed"), expected), "{status}");
        self.assert_done(6..=produced, |item| match item {
            7 | 10 | 11 => 1,
            9 => 2,
            _ => 0,
        });
        let (ledger, left) = (self.ledger().await, self.nodes().await);
        assert_eq!((ledger.needs_migration(), ledger.bytes), (false, 1));
        let is_used_up =
            |path: &&String| ["items/", "retry/", "index/"].iter().any(|it| path.starts_with(&self.path(it)));
        assert_eq!(left.keys().find(is_used_up), None);
    }
}

fn counts(status: &Value) -> Counts {
    serde_json::from_value(status.clone()).unwrap()
}

#[tokio::test]
async fn the_fixture_has_every_kind_of_record() {
    let paths = fixture().into_keys().collect::<Vec<_>>().join("\n");
    for kind in
        "items/ retry/ dead/ members/ lost/ cursors/producer- cursors/put- journal barrier semaphore/ semaphores/"
            .split(' ')
    {
        assert!(paths.contains(&format!("/{kind}")), "{kind}");
    }
    let ledger = Copy::of("busy", BUSY).await.ledger().await;
    let fresh = ledger.lane(Lane::Fresh);
    assert!(ledger.needs_migration() && fresh.head > 0 && fresh.offset > 0 && fresh.tail > PAGE_CHUNKS, "{fresh:?}");
    assert!(ledger.pins.keys().any(|chunk| chunk.number < fresh.head) && ledger.lane(Lane::Suspect).items == 1);
    assert_eq!(ledger.lanes.values().filter(|lane| lane.items > 0).count(), 5);
}

#[tokio::test]
async fn a_job_in_mid_run_opens_whole() {
    let copy = Copy::of("busy", BUSY).await;
    let (produced, buffered) = (BUSY_ITEMS, BUSY_ITEMS - 8);
    let expected =
        Counts { produced, consumed: 3, buffered, in_flight: 3, dead: 1, dropped: 1, redelivered: 6, duplicates: 0 };
    assert_eq!(counts(&copy.json("status", &[]).await), expected);
    let job = copy.rig.job().await.unwrap().snapshot().await.unwrap();
    let members: Vec<_> = job.members.iter().map(|it| (it.alive, it.produced, it.consumed, it.in_flight)).collect();
    assert_eq!(members, [(false, BUSY_ITEMS, 0, 0), (false, 0, 3, 3), (false, 0, 0, 0)]);
    assert!(job.notices.iter().any(|notice| notice.message.starts_with("item 4 is dead")), "{job:#?}");
    assert_eq!(job.permits.unwrap().limit, 10);
    assert!(copy.nodes().await == fixture(), "a look has changed the job");

    let dead = copy.json("dead", &["list"]).await;
    assert!(dead[0]["id"] == 4 && dead[0]["item"] == "4" && dead[0]["attempts"] == 3 && dead[1].is_null(), "{dead}");
    assert!(dead.to_string().contains("no good"), "{dead}");
}

#[tokio::test]
async fn a_job_in_mid_run_is_resumed_and_does_each_item_once() {
    Copy::of("busy", BUSY).await.assert_busy_job_ends_exactly().await;
}

#[tokio::test]
async fn a_queue_behind_a_shut_barrier_keeps_its_place_in_a_put() {
    let copy = Copy::of("queue", QUEUE).await;
    let status = copy.json("status", &[]).await;
    assert!(counts(&status).buffered == 10 && copy.ledger().await.barrier.is_some(), "{status}");
    std::fs::write(copy.rig.path("rows"), lines(15)).unwrap();
    let feed = async {
        copy.rig.until_lines("done", 10).await;
        copy.json("put", &["rows", "--id", "rows"]).await;
        Ran::of(&mut copy.prodcon("close")).await.ok();
    };
    let (status, ()) = tokio::join!(copy.resume(), feed);
    assert_eq!(counts(&status), Counts { produced: 15, consumed: 15, ..Counts::default() });
    copy.assert_done(1..=15, |_| 0);
}

#[tokio::test]
async fn a_failed_job_tells_why_and_can_be_retried() {
    let copy = Copy::of("failed", FAILED).await;
    let status = copy.json("status", &[]).await;
    assert!(status["phase"] == "Failed" && status.to_string().contains("1 of 5 items are dead"), "{status}");
    let dead = copy.json("dead", &["list"]).await;
    assert!(dead[0]["item"] == "3" && dead[0]["exitCode"] == 7 && dead.to_string().contains("no good"), "{dead}");
    assert_eq!(copy.json("dead", &["retry"]).await, json!({"retried": 1}));
    assert_eq!(counts(&copy.resume().await), Counts { produced: 5, consumed: 5, redelivered: 1, ..Counts::default() });
    copy.assert_done(3..=3, |_| 0);
}

/// Cuts a migration off for good at its nth write, and says whether it was done by then.
async fn crash(copy: &Copy, fault: Fault, n: usize) -> bool {
    let (proxy, mut writes) = (Proxy::new(&copy.server.hosts()), 0..);
    let session = Session::connect(&Config::new(format!("{}{}", proxy.hosts(), copy.root))).await.unwrap();
    let trigger = proxy.inject(fault, move |request| request.is_write() && writes.next() == Some(n));
    let (job, settings) = (Job::new(session, local::ROOT, &copy.rig.uid), copy.rig.spec.settings());
    tokio::select! {
        biased;
        () = trigger.fired() => {}
        ended = job.configure(&settings) => assert!(trigger.has_fired(), "{ended:?}"),
    }
    !copy.ledger().await.needs_migration()
}

#[tokio::test]
async fn a_crash_at_any_write_of_the_migration_loses_and_repeats_nothing() {
    let survives = async |fault, n| {
        let copy = Copy::of("busy", BUSY).await;
        let (migrated, nodes) = (crash(&copy, fault, n).await, copy.nodes().await);
        // The released binary could still go on.
        assert!(migrated || fixture().iter().all(|(path, data)| nodes.get(path) == Some(data)), "{fault:?} {n}");
        copy.assert_busy_job_ends_exactly().await;
        migrated
    };
    let (request, reply) = (Fault::Request(Harm::DropAndRefuse), Fault::Reply(Harm::DropAndRefuse));
    let (_server, mut n) = (Ensemble::shared().await, 0);
    while tokio::join!(survives(request, n), survives(reply, n)) == (false, false) {
        n += 1;
    }
    assert!(n >= 3, "two folders and a page of the index come before the ledger");
}

#[tokio::test]
async fn a_job_is_migrated_only_once_its_old_members_have_gone() {
    let copy = Copy::of("busy", BUSY).await;
    let (client, job) = (copy.session.client(), copy.rig.job().await.unwrap());
    let member = client.list_children(&copy.path("members")).await.unwrap().remove(0);
    let alive = copy.path(&format!("alive/{member}"));
    client.create(&alive, &[], &CreateMode::Ephemeral.with_acls(Acls::anyone_all())).await.unwrap();

    std::assert_matches!(job.configure(&copy.rig.spec.settings()).await, Err(Error::OlderMembers));
    Ran::of(copy.prodcon("dead").arg("retry")).await.fails_saying("an older prodcon still runs this job");
    assert!(copy.nodes().await == fixture(), "the job has changed");

    client.delete(&alive, None).await.unwrap();
    copy.assert_busy_job_ends_exactly().await;
}
