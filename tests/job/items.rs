//! `prodcon items`

use serde_json::{Value, json};

use crate::script::seq;
use crate::support::rig::{Rig, lives};
use crate::{Ran, STEADY, rig};

async fn listed(rig: &Rig) -> Vec<Value> {
    serde_json::from_str(&Ran::of(rig.prodcon("items").args(["-o", "json"])).await.ok().stdout).unwrap()
}

#[tokio::test]
async fn the_stuck_item_is_found_and_stopped_whatever_its_io() {
    let work = r#"[ $x != 2 ] || { echo $$ >stuck; exec sleep 999; }"#;
    let claim = r#"curl -sfD head -X POST $PRODCON_URL/v1/claims"#;
    let ack = r#"curl -sfX POST $PRODCON_URL/v1/claims/$(sed -n 's/^prodcon-claim: \(.*\)\r/\1/p' head)/ack"#;
    for (io, script) in [
        ("Stdio", format!("read x; {work}")),
        ("Lines", format!("while read x; do {work}; echo; done")),
        ("Http", format!("while x=$({claim}); do [ -n \"$x\" ] || continue; {work}; {ack}; done")),
    ] {
        let consumers = format!("consumers: {{io: {io}, command: [sh, -c, {}]}}", Value::from(script));
        let (rig, _server) = rig(&[STEADY, &seq(3), &consumers, "retry: {backoff: 2m}"]).await;
        let pods = [rig.producer(0), rig.consumer(0)];
        let stuck = rig.until_lines("stuck", 1).await.remove(0);
        let [item] = &listed(&rig).await[..] else { panic!("{io}") };
        assert_eq!(
            [&item["id"], &item["item"], &item["pod"], &item["attempt"]],
            [&json!(2), &json!("2"), &json!(pods[1].name), &json!(1)]
        );
        assert!(item["ageSeconds"].as_u64().unwrap() < 600);

        Ran::of(rig.prodcon("items").args(["stop", "1"])).await.fails_saying("item 1 is not in work");
        Ran::of(rig.prodcon("items").args(["stop", "2"])).await.ok();
        assert!(!lives(&stuck), "{io}");
        let job = rig.until("the others", |job| job.counts.consumed == 2 && job.in_backoff == 1).await;
        assert!(
            job.notices.iter().any(|it| it.message.contains("item 2 failed attempt 1 of 3: stopped on request")),
            "{job:#?}"
        );
        let table = Ran::of(&mut rig.prodcon("items")).await.ok().stdout;
        let row: Vec<&str> = table.lines().nth(1).unwrap().split_whitespace().collect();
        assert_eq!((&row[..5], row.last()), (&["2", "(backoff)", "2", "due", "in"][..], Some(&"2")), "{table}");
    }
}
