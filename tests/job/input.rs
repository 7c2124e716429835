//! Tables, columns and duplicates.

use serde_json::json;

use crate::script::Script;
use crate::support::rig::Part;
use crate::{BY_HAND, Ran, STEADY, assert_succeeded, rig, sorted};

const TABLE: &str = "\u{feff}Order ;EMAIL\r\n007;\"a;b\r\n$(id)\"\r\n;\r\n8;-x\r\n";
const COLUMNS: &str = "consumers: {command: [printf, --, '%s|%s|', '{order}', '{Email}'], columns: [order, email]}";
const PRINTED: &str = "007|a;b\n$(id)|8|-x|";

#[tokio::test]
async fn a_producers_table_fills_the_columns_of_a_command() {
    let run =
        Script::new(&[STEADY, "producers: {command: [cat, table], delimiter: Csv}", COLUMNS, "results: {}"]).await;
    run.write("table", TABLE);
    assert_eq!(run.run("$RUN").await.ok().stdout, PRINTED);
    run.write("table", "order,mail\n1,a\n");
    run.run("$RUN").await.fails_saying("lacks the column");
    run.write("table", "Orders\norder,email\n1,a\n");
    run.run("$RUN").await.fails_saying("line 2 of the table has more cells than line 1");
}

#[tokio::test]
async fn put_stores_nothing_of_a_broken_table_and_closes_after_a_sound_one() {
    let (rig, _server) = rig(&[STEADY, COLUMNS, "results: {}"]).await;
    let _pod = rig.consumer(0);
    let put = async |text: &str| {
        std::fs::write(rig.path("table"), text).unwrap();
        Ran::of(rig.prodcon("put").args(["table", "--csv", "--close"])).await
    };
    put(&format!("{TABLE}Total: 2\r\n")).await.fails_saying("nothing is stored: line 6 of the table");
    put(TABLE).await.ok();
    assert_eq!(Ran::of(rig.prodcon("results").arg("--follow")).await.ok().stdout, PRINTED);
}

#[tokio::test]
async fn an_item_that_is_already_waiting_is_skipped() {
    let (rig, _server) = rig(&[STEADY, BY_HAND, "buffer: {deduplicate: WhilePending}"]).await;
    let pod = rig.consumer(0);
    let reply = pod.call("POST /v1/items?csv=true", "n\na\nb\na\n").await;
    assert_eq!(reply.json(), json!({"stored": 3, "duplicates": 1}));
    assert_eq!(pod.claim().await.text(), r#"{"n":"a"}"#);
    std::fs::write(rig.path("table"), "N\na\nb\n").unwrap();
    let ran = Ran::of(rig.prodcon("put").args(["table", "--csv"])).await.ok();
    assert!(
        ran.stdout.starts_with("1 item stored") && ran.stdout.ends_with("duplicates skipped: 1\n"),
        "{}",
        ran.stdout
    );
    let counts = rig.look().await.counts;
    assert_eq!((counts.produced, counts.duplicates), (3, 2));
}

#[tokio::test]
async fn a_producer_that_prints_in_a_new_order_after_each_kill_stores_every_line_once() {
    let script = "echo >>runs; [ -e last ] && exec shuf -i 1-3000; shuf -i 1-3000 -n 700; exec sleep 999";
    let producers = format!("producers: {{command: [sh, -c, '{script}']}}");
    let rest =
        "consumers: {io: Lines, command: [cat], workers: 8}\nresults: {}\nretry: {maxAttempts: 9, backoff: 10ms}";
    let (rig, _server) = rig(&[STEADY, &producers, rest, "buffer: {deduplicate: Always}"]).await;
    let (producer, _consumer) = (rig.producer(0), rig.consumer(0));
    for kill in 1..=5 {
        rig.until_lines("runs", kill).await;
        rig.until("its first lines", |job| job.counts.produced + job.counts.duplicates >= 690 * kill as u64).await;
        if kill == 5 {
            rig.touch("last");
        }
        if kill % 2 == 0 {
            producer.kill(Part::Commands);
        } else {
            producer.kill(Part::Worker);
            producer.start_worker();
        }
    }
    let job = rig.ended().await;
    assert!(job.counts.duplicates > 3000, "{job:#?}");
    let counts = prodcon::job::Counts { duplicates: 0, ..job.counts };
    assert_succeeded(&prodcon::job::Snapshot { counts, ..job }, 3000);
    assert_eq!(sorted(Ran::of(&mut rig.prodcon("results")).await.ok().stdout.lines()), sorted(1..=3000));
}
