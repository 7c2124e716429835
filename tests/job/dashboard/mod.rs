//! The page in headless Chromium, beside a running job. With PRODCON_SCREENSHOTS set to a folder, it saves pictures.

mod browser;
mod truth;

use prodcon::job::{JobRef, Role, Settings};

use crate::commands::HOSTILE;
use crate::support::http::call;
use crate::support::rig::{Part, Rig};
use crate::{BRIEF, STEADY, rig};
use browser::Page;

#[tokio::test]
async fn the_page_follows_a_job_from_the_barrier_through_a_crash_to_thirty_pods() {
    let spec = "producers: {demo: {items: 0, interval: 20ms}, replicas: 2}\nconsumers: {demo: {duration: 200ms}, replicas: 4, workers: 2}";
    let (rig, _server) = rig(&[BRIEF, spec, "buffer: {capacity: 60}\nsemaphore: {permits: 5}"]).await;
    let page = Page::of(&rig).await;
    let mut pods = vec![rig.producer(0), rig.producer(1), rig.consumer(0), rig.consumer(1), rig.consumer(2)];
    page.shows("#barrier", "5 of 6").await;
    page.shows("#barrier", "consumer-3").await;
    page.picture("barrier").await;

    pods.push(rig.consumer(3));
    page.shows("#barrier", "open").await;
    page.shows("#producers", "waits for room").await;
    page.shows("#permits", "5 of 5 held").await;
    page.shows("#permits", "Held by consumer-").await;
    page.shows("#items", "consumer-").await;
    page.picture("busy").await;

    pods[2].kill(Part::Sidecar);
    page.shows("#timeline", &format!("{} its ZooKeeper session ended", pods[2].name)).await;
    page.picture("crash").await;

    pods[2].start_sidecar();
    rig.change(|settings| settings.consumers = 28).await;
    page.shows("#consumers", "consumer-27").await;
    pods.extend((4..28).map(|index| rig.consumer(index)));
    page.shows("#consumers", &pods[29].name).await;
    page.picture("thirty").await;
    page.resize(420, 1500).await;
    page.picture("narrow").await;
    let foreign =
        "performance.getEntriesByType('resource').filter(entry => !entry.name.startsWith(location.origin)).length";
    assert_eq!(page.run(foreign).await, 0);
}

/// The next stage of the run that `before` belongs to.
async fn stage_after(before: &Rig, name: &str, spec: &str) -> Rig {
    let mut rig = Rig::new(&before.hosts, &format!("producers: {{fromJob: {}}}\n{spec}", before.name)).await;
    rig.job().await.unwrap().remove().await.unwrap();
    rig.name = format!("{name}-{:08x}", rand::random::<u32>());
    rig.uid = before.uid.replace(&before.name, &rig.name);
    let upstream = Some(JobRef { name: before.name.clone(), uid: before.uid.clone() });
    rig.job().await.unwrap().create(&Settings { upstream, ..rig.spec.settings() }).await.unwrap();
    rig
}

#[tokio::test]
async fn the_page_draws_a_pipeline_and_marks_the_stage_that_holds_it_back() {
    let spec = |consumer: &str| {
        format!("{STEADY}\nconsumers: {{{consumer}}}\nbuffer: {{capacity: 20}}\nresults: {{maxBytes: 16Ki}}")
    };
    let quick = spec("demo: {duration: 0s}");
    let (first, _server) = rig(&["producers: {demo: {items: 0, interval: 0s}}", &quick]).await;
    let middle =
        stage_after(&first, "convert", &spec("command: [sh, -c, 'until [ -e go ]; do sleep 0.1; done; cat']")).await;
    let last = stage_after(&middle, "load", &quick).await;
    let _pods = [&first, &middle, &last].map(|rig| {
        let mut producer = rig.pod(Role::Producer, 0, &rig.spec);
        producer.worker_args.extend(["--job".into(), rig.name.clone()]);
        (producer.started(), rig.consumer(0))
    });

    let page = Page::of(&first).await;
    page.shows(".stage:nth-child(3)", &last.name).await;
    page.shows("#results", &format!("full; {} reads them", middle.name)).await;
    page.shows("#consumers", "waits for room").await;
    page.shows(".stage:nth-child(2).bottleneck", "does not keep up").await;
    page.picture("pipeline").await;

    middle.touch("go");
    page.run("document.querySelector('.stage:nth-child(3)').click()").await;
    page.shows("h1", &last.name).await;
    page.shows(".stage:nth-child(1)", &first.name).await;
    page.shows(".stage:nth-child(3).bottleneck", "wait to be taken").await;
    page.resize(420, 1500).await;
    page.picture("pipeline-narrow").await;
}

#[tokio::test]
async fn users_text_shows_as_text_and_only_loopback_may_read() {
    let (rig, _server) = rig(&[
        STEADY,
        r#"consumers: {command: [sh, -c, 'cat >&2; exit 1']}"#,
        "retry: {maxAttempts: 2, backoff: 10ms}",
    ])
    .await;
    rig.job().await.unwrap().set_owner(HOSTILE).await.unwrap();
    let (page, pod) = (Page::of(&rig).await, rig.consumer(0));
    pod.call("POST /v1/items", HOSTILE).await;
    pod.call("POST /v1/close", "").await;
    for selector in ["#owner", "#message.bad", "#timeline", "#dead"] {
        page.shows(selector, "<img src=x onerror=alert(1)>\\u{1b}[2J").await;
    }
    assert_eq!(page.run("document.images.length").await, 0);
    page.picture("failed").await;

    assert_eq!(call(&page.address, "GET /", &[("host", "example.test")], "").await.unwrap().status, 403);
    assert_eq!(call(&page.address, "POST /", &[], "").await.unwrap().status, 405);
    assert_eq!(call(&page.address, "GET /jobs/no-such-job", &[], "").await.unwrap().status, 404);
}
