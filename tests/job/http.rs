//! The item and claim calls. Every reply is also checked against the OpenAPI description.

use std::collections::BTreeSet;

use bytes::Bytes;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::http::Reply;
use crate::support::rig::{Part, Pod};
use crate::{BY_HAND, STEADY, assert_succeeded, rig};

const PRODUCER_BY_HAND: &str =
    "producers: {io: Http, command: [sh, -c, 'touch began; until [ -e finish ]; do sleep 0.02; done']}";

struct Described {
    description: Value,
    called: Mutex<BTreeSet<String>>,
}

impl Described {
    async fn by(pod: &Pod) -> Self {
        Self { description: pod.call("GET /v1/openapi.json", "").await.json(), called: Mutex::default() }
    }

    async fn call(
        &self,
        pod: &Pod,
        line: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
        status: u16,
    ) -> Reply {
        let reply = pod.call_with(line, headers, body).await;
        assert_eq!(reply.status, status, "{line}: {reply:?}");
        let (method, target) = line.split_once(' ').unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let fits = |template: &str| {
            let (wanted, given) = (template.split('/'), path.split('/'));
            wanted.clone().count() == given.clone().count()
                && wanted.zip(given).all(|(wanted, given)| wanted == given || wanted.starts_with('{'))
        };
        let (template, methods) =
            self.description["paths"].as_object().unwrap().iter().find(|(template, _)| fits(template)).unwrap();
        let operation = &methods[method.to_lowercase()];
        self.called.lock().insert(format!("{method} {template}"));
        for (name, _) in query.split('&').filter_map(|pair| pair.split_once('=')).filter(|_| status != 400) {
            assert!(
                operation["parameters"].as_array().unwrap().iter().any(|it| self.resolve(it)["name"] == name),
                "{line}: {name}"
            );
        }
        let response = &operation["responses"][status.to_string()];
        assert!(response.is_object(), "{line}: {status} is not described");
        match reply.headers.get("content-type").map(|kind| &response["content"][kind.to_str().unwrap()]) {
            None => assert!(response["content"].is_null(), "{line}"),
            Some(Value::Null) => panic!("{line}: the content type is not described"),
            Some(content) if content["schema"].is_object() && reply.header("content-type") == "application/json" => {
                assert!(self.fits(&content["schema"], &reply.json()), "{line}: {reply:?} does not fit {content}");
            }
            Some(_) => {
                response["headers"].as_object().unwrap().keys().for_each(|name| assert!(!reply.header(name).is_empty()))
            }
        }
        reply
    }

    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        node["$ref"].as_str().map_or(node, |pointer| self.description.pointer(&pointer[1..]).unwrap())
    }

    fn fits(&self, schema: &Value, value: &Value) -> bool {
        let schema = self.resolve(schema);
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        let each = |list: &Value| list.as_array().cloned().unwrap_or_default().into_iter();
        let mut properties = schema["properties"].as_object().into_iter().flatten();
        match (&schema["allOf"], &schema["oneOf"]) {
            (all @ Value::Array(_), _) => each(all).all(|part| self.fits(&part, value)),
            (_, one @ Value::Array(_)) => each(one).any(|choice| self.fits(&choice, value)),
            _ => {
                schema["type"].to_string().contains(kind)
                    && each(&schema["required"]).all(|name| value.get(name.as_str().unwrap()).is_some())
                    && properties.all(|(name, schema)| value.get(name).is_none_or(|value| self.fits(schema, value)))
                    && each(value).all(|item| self.fits(&schema["items"], &item))
            }
        }
    }
}

#[tokio::test]
async fn every_call_does_what_the_description_says() {
    let (rig, _server) = rig(&[
        STEADY,
        PRODUCER_BY_HAND,
        BY_HAND,
        "buffer: {capacity: 6}\nsemaphore: {permits: 3}\nretry: {maxAttempts: 1}",
    ])
    .await;
    let (producer, consumer) = (rig.producer(0), rig.consumer(0));
    eventually("the producer to start", async || rig.path("began").exists()).await;
    let api = Described::by(&producer).await;
    let at = |number| [("prodcon-sequence", number)];

    api.call(&consumer, "POST /v1/claims?wait=0s", &[], "", 204).await;
    api.call(&producer, "POST /v1/items", &at("0"), &b"\xFF\n\0"[..], 201).await;
    api.call(&producer, "POST /v1/items", &at("0"), &b"\xFF\n\0"[..], 201).await;
    api.call(&producer, "POST /v1/items", &at("2"), "early", 409).await;
    api.call(&producer, "POST /v1/items", &at("one"), "x", 400).await;
    api.call(&producer, "POST /v1/items?wait=5", &[], "x", 400).await;
    api.call(&producer, "POST /v1/items?lines=true", &[], format!("fine\n{}", "x".repeat(300_000)), 413).await;
    api.call(&producer, "POST /v1/items?lines=true", &[], "x\n".repeat(3 << 20), 413).await;
    let full =
        api.call(&producer, "POST /v1/items?lines=true&wait=0s", &at("1"), "\u{feff}2\r\n\n3\n4\n5\n6\n7", 429).await;
    assert_eq!(full.json()["stored"], 5);
    assert_eq!(api.call(&producer, "GET /v1/cursor", &[], "", 200).await.json(), 6);
    api.call(&producer, "POST /v1/cursor", &[], r#""read""#, 200).await;
    api.call(&producer, "POST /v1/claims", &[], "", 409).await;
    api.call(&consumer, "POST /v1/items", &[], "x", 409).await;
    api.call(&consumer, "POST /v1/close", &[], "", 409).await;

    let on = |claim: &Reply, answer: &str| format!("POST /v1/claims/{}/{answer}", claim.header("prodcon-claim"));
    let first = api.call(&consumer, "POST /v1/claims?wait=30s", &[], "", 200).await;
    assert_eq!(
        (&first.body[..], first.header("prodcon-item-id"), first.header("prodcon-attempt")),
        (&b"\xFF\n\0"[..], "1", "1")
    );
    api.call(&consumer, &on(&first, "release"), &[], "", 204).await;
    api.call(&consumer, &on(&first, "ack"), &[], "", 409).await;
    api.call(&consumer, "POST /v1/claims/nonsense/ack", &[], "", 400).await;

    let mut claims = Vec::new();
    while claims.len() < 3 {
        claims.extend(
            api.call(&consumer, "POST /v1/claims?max=250", &[], "", 200).await.json()["claims"]
                .as_array()
                .unwrap()
                .clone(),
        );
    }
    assert_eq!((claims.len(), &claims[0]["itemBase64"], &claims[1]["item"]), (3, &json!("/woA"), &json!("2")));
    api.call(&consumer, "POST /v1/claims?wait=0s", &[], "", 204).await;
    let answers = json!({"ack": [claims[0]["claim"], claims[1]["claim"], first.header("prodcon-claim")], "nack": [{"claim": claims[2]["claim"]}]});
    let answered = api.call(&consumer, "POST /v1/answers", &[], answers.to_string(), 200).await;
    assert_eq!(answered.json(), json!({"claims": [], "lost": [first.header("prodcon-claim")], "stop": false}));
    api.call(&consumer, "POST /v1/answers", &[], r#"{"acks": []}"#, 400).await;

    let fourth = consumer.claim().await;
    let fifth = api.call(&consumer, &on(&fourth, "nack?next=true"), &[], "out of paper", 200).await;
    let sixth = api.call(&consumer, &on(&fifth, "ack?next=true"), &[], "", 200).await;
    assert_eq!([fourth.text(), fifth.text(), sixth.text()], ["4", "5", "6"]);
    let dead = api.call(&consumer, "GET /v1/dead?after=3", &[], "", 200).await.json();
    assert_eq!((&dead[0]["item"], &dead[0]["stderr"], &dead[1]), (&json!("4"), &json!("out of paper"), &Value::Null));
    api.call(&consumer, "POST /v1/dead/drop", &[], r#"{"ids": [9]}"#, 404).await;
    assert_eq!(api.call(&consumer, "POST /v1/dead/retry", &[], "", 200).await.json(), 2);
    assert_eq!(api.call(&consumer, "GET /v1/job", &[], "", 200).await.json()["counts"]["buffered"], 2);
    api.call(&consumer, "POST /v1/items/99/stop", &[], "", 404).await;
    api.call(&consumer, "POST /v1/faults", &[], r#"{"freeze": 1}"#, 204).await;

    rig.touch("finish");
    let mut claim = sixth;
    for status in [200, 200, 410] {
        claim = api.call(&consumer, &on(&claim, "ack?next=true"), &[], "", status).await;
    }
    assert_succeeded(&rig.ended().await, 6);

    for reference in api.description.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(api.description.pointer(pointer).is_some(), "{pointer} is missing");
    }
    // The recipes' calls have tests of their own.
    let is_recipe = |path: &str| {
        ["locks", "semaphores", "barriers", "counters"].iter().any(|kind| path.starts_with(&format!("/v1/{kind}/")))
    };
    for (path, methods) in api.description["paths"].as_object().unwrap().iter().filter(|(path, _)| !is_recipe(path)) {
        for method in methods.as_object().unwrap().keys() {
            assert!(
                api.called.lock().contains(&format!("{} {path}", method.to_uppercase())),
                "{method} {path} was not called"
            );
        }
    }
}

#[tokio::test]
async fn web_pages_are_kept_out() {
    let (rig, _server) = rig(&[STEADY, BY_HAND]).await;
    let pod = rig.consumer(0);
    for header in [("origin", "http://example.test"), ("host", "example.test")] {
        assert_eq!(pod.call_with("POST /v1/items", &[header], "x").await.status, 403);
    }
    assert_eq!(pod.call("POST /v1/items", "x").await.status, 201);
    assert_eq!(rig.look().await.counts.produced, 1);
}

#[tokio::test]
async fn metrics_follow_the_work() {
    let (rig, _server) = rig(&[STEADY, BY_HAND, "semaphore: {permits: 2}"]).await;
    let pod = rig.consumer(0);
    pod.call("POST /v1/items?lines=true", "a\nb\nc\nd").await;
    pod.answer(&pod.claim().await, "release").await;
    pod.answer(&pod.claim().await, "ack?next=true").await;
    let read = async || pod.call("GET /metrics", "").await;
    eventually("the backlog to be settled", async || read().await.text().contains("\nprodcon_backlog_items 2\n")).await;
    let metrics = read().await;
    for line in [
        "items_produced_total 4",
        "items_consumed_total 1",
        "items_redelivered_total 1",
        "permits_in_use 1",
        "session_connected 1",
    ] {
        assert!(metrics.text().contains(&format!("\nprodcon_{line}\n")), "no {line} in {}", metrics.text());
    }
    assert!(metrics.text().contains("prodcon_lock_wait_seconds_bucket"));
}

#[tokio::test]
async fn a_claim_past_the_timeout_stops_the_command_and_fails_only_that_item() {
    let consumer = "consumers: {io: Http, timeout: 1s, startupTimeout: 0s, command: [sh, -c, 'echo up >>starts; exec sleep infinity']}";
    let (rig, _server) = rig(&[STEADY, consumer, "retry: {maxAttempts: 1}"]).await;
    let pod = rig.consumer(0);
    pod.call("POST /v1/items?lines=true", "a\nb").await;
    rig.until_lines("starts", 1).await;
    let claim = pod.claim().await;
    rig.until_lines("starts", 2).await;
    let job = rig.until("the item to die", |job| job.counts.dead == 1).await;
    assert_eq!((job.counts.buffered, pod.answer(&claim, "ack").await.status), (1, 409));
    assert!(job.notices.last().unwrap().message.contains("timed out after 1s"));
}

#[tokio::test]
async fn a_consumer_that_is_asked_to_leave_before_its_first_claim_has_not_failed() {
    let script = "touch began; until [ -e go ]; do sleep 0.02; done; curl -s -X POST $PRODCON_URL/v1/claims";
    let (rig, _server) =
        rig(&[STEADY, &format!("consumers: {{io: Http, command: [sh, -c, '{script}']}}"), "retry: {maxAttempts: 1}"])
            .await;
    let pod = rig.consumer(0);
    eventually("the command to start", async || rig.path("began").exists()).await;
    pod.signal(Part::Worker, Signal::SIGTERM);
    rig.touch("go");
    pod.delete().await;
    assert_eq!(rig.look().await.outcome, None);
}

#[tokio::test]
async fn a_consumer_that_fails_to_start_waits_out_the_backoff_and_leaves_nothing_running() {
    let consumer = "consumers: {io: Http, command: [sh, -c, 'echo up >>starts; sleep 1000 >/dev/null 2>&1 &']}";
    let (rig, _server) = rig(&[STEADY, consumer, "retry: {backoff: 5m}"]).await;
    let pod = rig.consumer(0);
    rig.until("the failure", |job| job.notices.iter().any(|notice| notice.message.contains("attempt 1 of 3"))).await;
    eventually("its child to be killed", async || pod.pids(Part::Commands).is_empty()).await;
    // Time for a restart that comes too soon to show.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!(rig.lines("starts").len(), 1);
}

#[tokio::test]
async fn each_put_that_waits_for_room_ends_at_its_own_time() {
    let (rig, _server) = rig(&[STEADY, PRODUCER_BY_HAND, BY_HAND, "buffer: {capacity: 1}"]).await;
    let (producer, _consumer) = (rig.producer(0), rig.consumer(0));
    eventually("the producer to start", async || rig.path("began").exists()).await;
    let put = async |wait: &str| producer.call(&format!("POST /v1/items?wait={wait}"), "x").await.status;
    assert_eq!(put("30s").await, 201);
    assert_eq!(tokio::join!(put("1s"), put("2s")), (429, 429));
}
