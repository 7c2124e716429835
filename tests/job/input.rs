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
async fn no_line_of_a_title_is_stored_and_a_slow_table_is_not_held_back() {
    let producers = "producers: {command: [sh, -c, 'cat table; exec sleep infinity'], delimiter: Csv}";
    for (table, rows) in [("Orders\nof May\norder,email\n", 0), ("order\n1\n2\n", 2)] {
        let (rig, _server) = rig(&[STEADY, producers, BY_HAND]).await;
        std::fs::write(rig.path("table"), table).unwrap();
        let _pods = (rig.producer(0), rig.consumer(0));
        let job = rig.until("its rows or its end", |job| job.counts.produced == 2 || job.outcome.is_some()).await;
        assert_eq!(job.counts.produced, rows, "{job:#?}");
    }
}

#[tokio::test]
async fn each_interface_can_say_what_the_quotes_of_a_table_mean() {
    const TITLES: &str = "id\ttitle\n1\t\"Untitled\n2\tAlpha\n3\tSingle 7\"\n4\tBeta\n";
    let consumers = "consumers: {command: [echo, '{title}'], columns: [title]}\nresults: {}";
    let run =
        Script::new(&[STEADY, "producers: {command: [cat, table], delimiter: Csv, quoting: None}", consumers]).await;
    run.write("table", TITLES);
    assert_eq!(run.run("$RUN").await.ok().stdout, "\"Untitled\nAlpha\nSingle 7\"\nBeta\n");

    let (rig, _server) = rig(&[STEADY, BY_HAND]).await;
    let pod = rig.consumer(0);
    std::fs::write(rig.path("table"), TITLES).unwrap();
    assert!(pod.call("POST /v1/items?csv=true", TITLES).await.text().contains("two ways"));
    assert_eq!(pod.call("POST /v1/items?csv=true&quoting=none", TITLES).await.json(), json!({"stored": 4}));
    Ran::of(rig.prodcon("put").args(["table", "--csv"])).await.fails_saying("--quoting");
    let ran = Ran::of(rig.prodcon("put").args(["table", "--csv", "--quoting", "standard"])).await.ok();
    assert!(ran.stdout.starts_with("2 items stored"), "{}", ran.stdout);
}

#[tokio::test]
async fn a_table_whose_items_are_far_larger_than_it_is_stored_whole_and_once() {
    let (rig, _server) = rig(&[STEADY, BY_HAND]).await;
    let pod = rig.consumer(0);
    let header: Vec<String> = (0..1000).map(|column| format!("c{column}")).collect();
    let table = header.join(",") + &"\n1,2".repeat(300);
    for _ in 0..2 {
        let headers = [("Prodcon-Source", "test"), ("Prodcon-Sequence", "0")];
        assert_eq!(
            pod.call_with("POST /v1/items?csv=true", &headers, table.clone()).await.json(),
            json!({"stored": 300})
        );
    }
    assert_eq!(rig.look().await.counts.produced, 300);
}

#[tokio::test]
async fn json_lines_as_programs_write_them_fill_the_columns() {
    let run = Script::new(&[STEADY, "producers: {command: [cat, lines]}", COLUMNS, "results: {}"]).await;
    run.write("lines", "{\"order\": 1, \"email\": null}\n  \n{\"order\": 2, \"email\": \"b\", \"score\": NaN}\n");
    assert_eq!(run.run("$RUN").await.ok().stdout, "1||2|b|");
    run.write("lines", r#"[{"order": 1, "email": "a"}]"#);
    run.run("$RUN").await.fails_saying("jq -c '.[]'");
}

#[tokio::test]
async fn a_column_that_no_argument_uses_is_refused() {
    let run = Script::new(&[STEADY, "consumers: {command: [echo, '{emial}'], columns: [email]}"]).await;
    run.run("$RUN").await.fails_saying("did you mean {email} for {emial}?");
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
