//! Producers that fail, are replaced, or start before ZooKeeper.

use prodcon::job::{NoticeKind, Role};

use crate::support::eventually;
use crate::support::rig::{Part, Rig, parse};
use crate::support::zookeeper::Ensemble;
use crate::{BRIEF, STEADY, assert_succeeded, rig};

const RECORD: &str = "consumers: {command: [sh, -c, 'echo $1 >>done', _, '{}']}\nretry: {backoff: 10ms}";

fn producer(script: &str) -> String {
    format!("producers: {{command: [sh, -c, '{script}']}}")
}

/// What the consumer gets of a producer that runs `first`, which fails, and then `second`.
async fn after_a_restart(first: &str, second: &str) -> (String, bool) {
    let (rig, _server) =
        rig(&[STEADY, &producer(&format!("if mkdir once; then {first}; exit 1; fi; {second}")), RECORD]).await;
    let _pods = [rig.producer(0), rig.consumer(0)];
    let job = rig.ended().await;
    assert_succeeded(&job, rig.lines("done").len() as u64);
    (rig.lines("done").join(" "), job.notices.iter().any(|notice| notice.kind == NoticeKind::ProducerOutputChanged))
}

#[tokio::test]
async fn the_same_lines_again_are_neither_lost_nor_repeated_and_a_cut_off_line_is_no_item() {
    assert_eq!(after_a_restart("seq 5; printf 6", "seq 5; echo 66; printf 7").await, ("1 2 3 4 5 66 7".into(), false));
}

#[tokio::test]
async fn a_failure_is_seen_though_a_child_holds_the_output_open() {
    assert_eq!(after_a_restart("seq 2; (sleep 1000 &)", "seq 3").await, ("1 2 3".into(), false));
}

#[tokio::test]
async fn other_lines_are_all_kept_and_a_notice_says_so() {
    assert_eq!(after_a_restart("seq 3", "seq 7 9").await, ("1 2 3 7 8 9".into(), true));
    assert_eq!(after_a_restart("seq 6", "seq 5; echo x; echo y").await, ("1 2 3 4 5 6 5 x y".into(), true));
    assert_eq!(after_a_restart("seq 7", "seq 4; echo x").await, ("1 2 3 4 5 6 7 x".into(), true));
}

#[tokio::test]
async fn what_a_run_prints_before_it_fails_is_stored_unless_a_later_run_repeats_it() {
    let third = async |second: &str, third: &str| {
        after_a_restart("seq 4", &format!("if mkdir twice; then {second}; exit 1; fi; {third}")).await
    };
    assert_eq!(third("seq 2; echo new", "seq 2; seq 8 9").await, ("1 2 3 4 8 9 new".into(), true));
    assert_eq!(third("seq 2; echo new", "seq 5").await, ("1 2 3 4 5 new".into(), true));
    assert_eq!(third("seq 3", "seq 5").await, ("1 2 3 4 5".into(), false));
}

#[tokio::test]
async fn a_deleted_producer_that_exits_0_has_not_finished() {
    let script = r#"trap "exit 0" TERM; seq 3; if mkdir once; then sleep 1000 & touch waits; wait; fi; seq 4 6"#;
    let (rig, _server) = rig(&[STEADY, &producer(script), RECORD]).await;
    let (first, _consumer) = (rig.producer(0), rig.consumer(0));
    eventually("the producer to wait", async || rig.path("waits").exists()).await;
    first.delete().await;
    assert!(!rig.look().await.closed);
    let _successor = rig.producer(0);
    assert_succeeded(&rig.ended().await, 6);
    assert_eq!(rig.lines("done").join(" "), "1 2 3 4 5 6");
}

#[tokio::test]
async fn a_successor_waits_for_the_session_of_the_pod_that_it_replaces_which_is_then_refused() {
    let older = producer(
        "echo 1; until [ -e on ]; do sleep 0.02; done; echo 2; until [ -e old ]; do sleep 0.02; done; echo stale",
    );
    let (rig, _server) = rig(&["sessionTimeout: 10s", &older, RECORD]).await;
    let (older, _consumer) = (rig.producer(0), rig.consumer(0));
    rig.until_lines("done", 1).await;
    let newer = producer("touch started; seq 3; until [ -e new ]; do sleep 0.02; done; echo 4");
    let newer = rig.pod(Role::Producer, 0, &parse(&[&newer, RECORD].join("\n"))).started();
    eventually("the successor to wait", async || newer.log().contains(&format!("until {} has left", older.name))).await;
    rig.touch("on");
    rig.until_lines("done", 2).await;
    assert!(!rig.path("started").exists());

    older.proxy.blackhole();
    rig.until_lines("done", 3).await;
    older.proxy.heal();
    rig.touch("old");
    eventually("the older worker to stop", async || older.has_exited(Part::Worker)).await;
    rig.touch("new");
    assert_succeeded(&rig.ended().await, 4);
    assert_eq!(rig.lines("done").join(" "), "1 2 3 4");
}

#[tokio::test]
async fn a_consumer_that_comes_back_to_find_a_successor_stops_its_command_until_that_has_left() {
    let consumer = "consumers: {io: Http, command: [sh, -c, 'echo $$ >>pids; exec sleep infinity']}";
    let (rig, _server) = rig(&["sessionTimeout: 10s", consumer]).await;
    let older = rig.consumer(0);
    rig.until_lines("pids", 1).await;
    older.signal(Part::Sidecar, nix::sys::signal::SIGSTOP);
    let newer = rig.consumer(0);
    let pids = rig.until_lines("pids", 2).await;
    assert!(newer.log().contains(&format!("until {} has left", older.name)));

    older.signal(Part::Sidecar, nix::sys::signal::SIGCONT);
    eventually("the older pod to wait", async || older.log().contains(&format!("until {} has left", newer.name))).await;
    eventually("its commands to end", async || older.pids(Part::Commands).is_empty()).await;
    assert!(crate::support::rig::lives(&pids[1]));
    newer.delete().await;
    eventually("the older pod to work again", async || !older.pids(Part::Commands).is_empty()).await;
}

#[tokio::test]
async fn a_producers_command_outlasts_its_sidecar() {
    let (rig, _server) = rig(&[
        BRIEF,
        &producer("echo up >>starts; seq 200"),
        RECORD,
        "buffer: {capacity: 10}\nbarrier: {consumers: 0}",
    ])
    .await;
    let producer = rig.producer(0);
    rig.until("a full buffer", |job| job.counts.buffered == 10).await;
    producer.kill(Part::Sidecar);
    producer.start_sidecar();
    let _consumer = rig.consumer(0);
    assert_succeeded(&rig.ended().await, 200);
    assert_eq!(rig.lines("starts").len(), 1);
}

#[tokio::test]
async fn a_producer_that_calls_once_waits_for_a_late_zookeeper() {
    let server = Ensemble::new(1).await;
    let call =
        "touch began; until [ -e go ]; do sleep 0.02; done; touch calls; curl -fsS -d once $PRODCON_URL/v1/items";
    let spec = format!(
        "{BRIEF}\nproducers: {{io: Http, command: [sh, -c, '{call}']}}\nconsumers: {{demo: {{}}}}\nretry: {{maxAttempts: 1}}"
    );
    let rig = Rig::new(&server.hosts(), &spec).await;
    server.stop_all();
    let (producer, _consumer) = (rig.producer(0), rig.consumer(0));
    eventually("the sidecar to fail to connect", async || producer.log().contains("keep trying")).await;
    assert!(producer.call("GET /healthz", "").await.status == 200 && !rig.path("began").exists());
    server.start_all().await;

    // And once more, with the call itself made in the outage, which outlasts the session.
    eventually("the command to start", async || rig.path("began").exists()).await;
    server.stop_all();
    rig.touch("go");
    eventually("the call and the session's end", async || {
        rig.path("calls").exists() && producer.log().contains("lost")
    })
    .await;
    server.start_all().await;
    assert_succeeded(&rig.ended().await, 1);
}
