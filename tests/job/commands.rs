//! `put`, `close`, `dead` and `status`.

use std::process::Stdio;

use prodcon::job::local;
use prodcon::recipes::{Config, Session};
use serde_json::Value;
use tokio::io::AsyncWriteExt;

use crate::support::eventually;
use crate::support::rig::{PRODCON, Rig};
use crate::{BY_HAND, Ran, STEADY, assert_succeeded, rig, sorted};

pub const HOSTILE: &str = "<img src=x onerror=alert(1)>\x1b[2J";

const RECORD: &str = r#"consumers: {command: [sh, -c, 'printf "%s\n" "$1" >>done', _, '{}'], workers: 4}"#;

async fn put(rig: &Rig, input: impl AsRef<[u8]>, options: &[&str]) -> Ran {
    std::fs::write(rig.path("my items.txt"), input).unwrap();
    Ran::of(rig.prodcon("put").arg("my items.txt").args(options)).await
}

#[tokio::test]
async fn a_standing_queue_is_fed_with_no_pod_running_and_ends_when_closed() {
    let (rig, _server) = rig(&[STEADY, RECORD]).await;
    for _ in 0..2 {
        assert!(put(&rig, "\u{feff}a b\r\n\r\nñ", &[]).await.ok().stdout.starts_with("2 items stored"));
    }
    assert_eq!(put(&rig, "c\0d\0", &["-0", "-o", "json"]).await.ok().stdout, "{\"stored\":2}\n");
    put(&rig, b"\xFF\xFEa\0\n\0", &[]).await.fails_saying("UTF-16");
    Ran::of(rig.prodcon("put").arg("/dev/zero")).await.fails_saying("line 1 is longer than the limit of 256 KiB");
    Ran::of(rig.prodcon("put").arg("missing.txt")).await.fails_saying("cannot read missing.txt");
    Ran::of(&mut rig.prodcon("close")).await.ok();
    put(&rig, "late", &[]).await.fails_saying("closed");
    let _pod = rig.consumer(0);
    assert_succeeded(&rig.ended().await, 6);
    assert_eq!(sorted(rig.lines("done")), ["a b", "a b", "c", "d", "ñ", "ñ"]);
}

#[tokio::test]
async fn an_interrupted_put_is_resumed_without_repeats() {
    let input: String = (1..=100).map(|item| format!("{item}\n")).collect();
    for source in [&["items"][..], &["--id", "mine"]] {
        let (rig, _server) = rig(&[STEADY, RECORD, "buffer: {capacity: 30}"]).await;
        std::fs::write(rig.path("items"), &input).unwrap();
        let mut first = rig.prodcon("put").args(source).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        first.stdin.as_mut().unwrap().write_all(input.as_bytes()).await.unwrap();
        rig.until("a full buffer", |job| job.counts.buffered == 30).await;
        first.kill().await.unwrap();
        let _pod = rig.consumer(0);
        let second = rig
            .prodcon("put")
            .args(source)
            .stdin(std::fs::File::open(rig.path("items")).unwrap())
            .stderr(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        assert!(Ran::from(second.unwrap().wait_with_output().await.unwrap()).ok().stderr.contains("resuming"));
        Ran::of(&mut rig.prodcon("close")).await.ok();
        assert_succeeded(&rig.ended().await, 100);
        assert_eq!(sorted(rig.lines("done")), sorted(1..=100));
    }
}

#[tokio::test]
async fn a_put_whose_file_has_changed_says_what_it_stores_again_and_an_ended_one_leaves_no_cursor() {
    let (rig, server) = rig(&[STEADY, RECORD]).await;
    put(&rig, format!("a\nb\nc\n{}", "x".repeat(300_000)), &[]).await.fails_saying("so far: at least 3.");
    let again = put(&rig, "a\nb\nC\nd\n", &[]).await.ok().stderr;
    assert!(again.contains("stored 3 items; all after the first 2 are stored again"), "{again}");
    put(&rig, b"\xFF\xFEa\0\n\0", &[]).await.fails_saying("UTF-16");
    let session = Session::connect(&Config::new(server.hosts())).await.unwrap();
    let cursors = session.client().list_children(&format!("{}/jobs/{}/cursors", local::ROOT, rig.uid)).await;
    assert_eq!((cursors.unwrap().len(), rig.look().await.counts.produced), (0, 5));
}

#[tokio::test]
async fn a_line_has_its_line_end_on_standard_input_and_other_items_stay_exact() {
    let consumer =
        "consumers: {command: [sh, -c, 'cat >>rows; [ $PRODCON_ATTEMPT = 2 ] || [ $PRODCON_ITEM_ID != 6 ]']}";
    let (rig, _server) = rig(&[STEADY, consumer, "retry: {backoff: 1ms}"]).await;
    put(&rig, "a\r\nb", &[]).await.ok();
    put(&rig, "c\0d", &["-0"]).await.ok();
    let pod = rig.consumer(0);
    pod.call("POST /v1/items", "e").await;
    pod.call("POST /v1/items?lines=true", "f").await;
    pod.call("POST /v1/close", "").await;
    assert_succeeded(&rig.ended().await, 6);
    assert_eq!(std::fs::read_to_string(rig.path("rows")).unwrap(), "a\nb\ncdef\nf\n");
}

#[tokio::test]
async fn a_put_that_waits_for_room_counts_what_it_has_stored() {
    let (rig, _server) = rig(&[STEADY, RECORD, "buffer: {maxBytes: 10}"]).await;
    std::fs::write(rig.path("items"), "one\ntwo\nsix\nten\n").unwrap();
    let _put =
        rig.prodcon("put").arg("items").stderr(std::fs::File::create(rig.path("told")).unwrap()).spawn().unwrap();
    eventually("the count", async || rig.lines("told").contains(&"3 items stored".into())).await;
    assert!(rig.look().await.is_full());
}

#[tokio::test]
async fn kubernetes_options_may_stand_before_the_command() {
    let prodcon = async |args: &str| Ran::of(tokio::process::Command::new(PRODCON).args(args.split(' '))).await;
    prodcon("--kubeconfig /no/such/file -n team status job").await.fails_saying("/no/such/file");
    assert_eq!(prodcon("-n team crd").await.code, Some(2));
}

#[tokio::test]
async fn a_job_with_producers_is_neither_fed_nor_closed_and_an_unknown_one_is_named() {
    let (mut rig, _server) = rig(&[STEADY, "producers: {demo: {}}", BY_HAND]).await;
    put(&rig, "x", &[]).await.fails_saying("only a standing queue");
    Ran::of(&mut rig.prodcon("close")).await.fails_saying("only a standing queue");
    rig.name = "misspelt".into();
    Ran::of(&mut rig.prodcon("status")).await.fails_saying(r#"there is no job "misspelt""#);
}

#[tokio::test]
async fn dead_items_are_listed_as_text_and_retried_or_dropped() {
    let consumer = r#"consumers: {command: [sh, -c, '[ -e fixed ] || [ "$1" = fine ] || { echo "no $1" >&2; exit 3; }; echo "$1" >>done', _, '{}']}"#;
    let (rig, _server) = rig(&[STEADY, consumer, "retry: {maxAttempts: 1}"]).await;
    rig.job().await.unwrap().set_owner(HOSTILE).await.unwrap();
    put(&rig, format!("fine\nmendable\n{HOSTILE}"), &[]).await.ok();
    Ran::of(&mut rig.prodcon("close")).await.ok();
    let first = rig.consumer(0);
    rig.ended().await;
    first.delete().await;

    let shown = "<img src=x onerror=alert(1)>\\u{1b}[2J";
    let listed = Ran::of(rig.prodcon("dead").arg("list")).await.ok().stdout;
    assert!(
        listed.ends_with(&format!("item 3: {shown}\n  exit code 3; failed attempts: 1\n  | no {shown}\n")),
        "{listed}"
    );
    let listed: Value =
        serde_json::from_str(&Ran::of(rig.prodcon("dead").args(["list", "-o", "json"])).await.ok().stdout).unwrap();
    assert_eq!((&listed[1]["item"], &listed[1]["exitCode"]), (&HOSTILE.into(), &3.into()));
    let status = Ran::of(rig.prodcon("status").arg("--watch")).await;
    assert!(
        status.code == Some(1) && !status.stdout.contains('\x1b') && status.stdout.matches(shown).count() == 3,
        "{}",
        status.stdout
    );

    rig.touch("fixed");
    Ran::of(rig.prodcon("dead").args(["drop", "1"])).await.fails_saying("item 1 is not dead");
    Ran::of(rig.prodcon("dead").args(["drop", "3"])).await.ok();
    Ran::of(rig.prodcon("dead").args(["retry", "--item", "2"])).await.fails_saying(r#"no dead item has the text "2""#);
    assert_eq!(Ran::of(rig.prodcon("dead").args(["retry", "mendable"])).await.ok().stdout, "1 dead item retried\n");
    let _second = rig.consumer(0);
    let counts = rig.ended().await.counts;
    assert_eq!((counts.consumed, counts.dropped, rig.lines("done")), (2, 1, vec!["fine".into(), "mendable".into()]));
}

#[tokio::test]
async fn status_says_who_is_missing_who_holds_and_who_waits() {
    let (rig, _server) =
        rig(&[STEADY, "consumers: {io: Http, command: [sleep, infinity], replicas: 2}\nsemaphore: {permits: 1}"]).await;
    let status = async || Ran::of(&mut rig.prodcon("status")).await.ok().stdout;
    let holder = rig.consumer(0);
    rig.until("one pod at the barrier", |job| job.arrived.len() == 1).await;
    let text = status().await;
    assert!(
        text.contains("Barrier   shut, 1 arrived; missing: consumer-1\n") && text.contains(" -          0  not up"),
        "{text}"
    );

    let waiter = rig.consumer(1);
    holder.call("POST /v1/items?lines=true", "a\nb").await;
    holder.claim().await;
    let look = async {
        rig.until("a wait for the permit", |job| !job.permits.as_ref().unwrap().waiters.is_empty()).await;
        (status().await, Ran::of(rig.prodcon("status").args(["-o", "json"])).await.ok().stdout)
    };
    let (text, json) = tokio::select! {
        reply = waiter.claim() => panic!("{reply:?}"),
        shown = look => shown,
    };
    assert!(
        text.contains(&format!("Permits   1 of 1 held: {} (1); waiting: {}\n", holder.name, waiter.name)),
        "{text}"
    );
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        (&json["phase"], &json["inFlight"], &json["pods"][1]["state"]),
        (&"Running".into(), &1.into(), &"waits for a permit".into())
    );
}
