//! The page says what is so, whenever it is opened.

use super::browser::Page;
use crate::script::seq;
use crate::support::rig::{Part, Rig};
use crate::support::zookeeper::Ensemble;
use crate::{BRIEF, STEADY, rig};

/// The least contrast of any text against what is behind it.
const LEAST_CONTRAST: &str = "(() => {
    const canvas = document.createElement('canvas').getContext('2d', {willReadFrequently: true});
    const paint = (color) => { canvas.fillStyle = color; canvas.fillRect(0, 0, 1, 1); };
    const luminance = () => [...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3).map(value => value / 255)
        .map(value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
        .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0.05);
    const behind = (element) => { if (element) { behind(element.parentElement); paint(getComputedStyle(element).backgroundColor); } };
    const hasText = (element) => [...element.childNodes].some(node => node.nodeType == 3 && node.data.trim());
    return Math.min(...['light', 'dark'].flatMap(scheme => {
        document.documentElement.style.colorScheme = scheme;
        const contrasts = [...document.body.querySelectorAll('*')].filter(hasText).map(element => {
            behind(element);
            const back = luminance();
            paint(getComputedStyle(element).color);
            return Math.max(back / luminance(), luminance() / back);
        });
        document.documentElement.style.colorScheme = '';
        return contrasts;
    }));
})()";

#[tokio::test]
async fn a_failed_job_that_is_opened_late_shows_its_dead_items_and_their_errors_as_printed() {
    let script = "import sys\nn = int(input())\nif n == 2: print('no such order'); sys.exit(3)\nif n <= 30: {}['key ' * 60 + 'end']";
    let consumers = format!(
        "consumers: {{workers: 4, command: [python3, -c, {}]}}",
        serde_json::Value::from(script.replace("{}", "dict()"))
    );
    let (rig, _server) = rig(&[STEADY, &seq(40), &consumers, "retry: {maxAttempts: 1}"]).await;
    let pods = [rig.producer(0), rig.consumer(0)];
    rig.ended().await;
    for pod in &pods {
        pod.delete().await;
    }

    let page = Page::list(&rig.hosts).await;
    let listed = format!("a[href*={}]", rig.name);
    page.shows(&listed, "Failed: DeadItems").await;
    page.shows(&listed, "s old").await;
    let red = format!(
        "document.querySelector('{listed} rect.bad').getBoundingClientRect().width / document.querySelector('{listed} .bar').clientWidth"
    );
    assert!((page.run(&red).await.as_f64().unwrap() - 0.75).abs() < 0.02);
    page.picture("list").await;

    page.open(&format!("/jobs/{}", rig.uid)).await;
    page.shows("#dead", "1: exit code 1\nTraceback (most recent call last):\n  File").await;
    page.shows("#dead", "key end'").await;
    page.shows("#dead", "2: exit code 3\nno such order").await;
    page.shows("#dead", "and 18 more").await;
    page.shows("#timeline", "\nKeyError").await;
    page.shows("#timeline", "the barrier opened").await;
    page.shows("#consumers", "stopped").await;
    page.shows(".flow", "of 16 MiB").await;
    assert!(page.run(LEAST_CONTRAST).await.as_f64().unwrap() >= 4.5);
    page.picture("dead").await;

    page.open("/jobs/").await;
    page.shows("h1", "Jobs").await;
    page.open("/elsewhere").await;
    page.shows("main", "no such page").await;
}

#[tokio::test]
async fn a_crash_is_on_the_timeline_with_its_own_time_and_its_pod_is_listed_once() {
    let (rig, _server) = rig(&[BRIEF, &seq(30), "consumers: {command: [sleep, '999'], workers: 30}"]).await;
    let pods = [rig.producer(0), rig.consumer(0)];
    rig.until("all items in work", |job| job.counts.in_flight == 30).await;
    pods[1].kill(Part::Sidecar);
    pods[1].start_sidecar();
    let job = rig.until("their redelivery", |job| job.counts.redelivered >= 30).await;
    let lost_at = job.notices.iter().find(|notice| notice.message.contains("session ended")).unwrap().at;

    let page = Page::of(&rig).await;
    page.shows("#timeline", "items 1, 2, 3, 4, 5, 6, 7, 8 and 22 more are taken back, to be redelivered").await;
    page.shows("#items", "and 18 more").await;
    assert_eq!(page.run("document.querySelectorAll('#consumers .pod').length").await, 1);
    assert!(page.run(LEAST_CONTRAST).await.as_f64().unwrap() >= 4.5);
    // A new dashboard can know the age only from the job.
    crate::support::eventually("the crash to age", async || prodcon::job::now_ms() > lost_at + 3000).await;
    let page = Page::of(&rig).await;
    page.shows("#timeline", "taken back").await;
    let age = page
        .run("[...document.querySelectorAll('#timeline li')].find(it => it.innerText.includes('taken back')).innerText")
        .await;
    assert!(!["0s", "1s", "2s"].iter().any(|young| age.as_str().unwrap().starts_with(young)), "{age}");
}

#[tokio::test]
async fn the_page_outlasts_zookeeper_its_run_and_its_server_and_says_how_old_it_is() {
    let server = Ensemble::shared().await;
    let rig = Rig::new(
        &server.hosts(),
        &[
            STEADY,
            "producers: {command: [sh, -c, 'echo oops >&2; exit 1']}\nconsumers: {demo: {}}\nretry: {maxAttempts: 1}",
        ]
        .join("\n"),
    )
    .await;
    let proxy = crate::support::proxy::Proxy::new(&rig.hosts);
    let mut page = Page::list(&proxy.hosts()).await;
    page.open(&format!("/jobs/{}", rig.name)).await;
    let pods = [rig.producer(0), rig.consumer(0)];
    page.shows("#producers .bad", "failed").await;
    drop(pods);

    proxy.blackhole();
    page.shows("#stale", "s ago").await;
    page.shows("#timeline", "oops").await;
    proxy.heal();
    crate::support::eventually("a fresh view", async || page.run("document.querySelector('#stale')").await.is_null())
        .await;

    rig.job().await.unwrap().remove().await.unwrap();
    page.shows("#stale", "it has been removed since").await;
    page.shows("#message", "oops").await;

    let namesake = Rig::attach(&rig.hosts, &prodcon::job::local::new_uid(&rig.name), "consumers: {demo: {}}");
    namesake.job().await.unwrap().create(&namesake.spec.settings()).await.unwrap();
    let _pod = namesake.consumer(0);
    page.shows("#timeline", "the barrier opened for 1 pod").await;
    assert_eq!(page.run("document.body.innerText.includes('oops')").await, false);

    page.dashboard.kill().await.unwrap();
    page.shows("#offline", "s ago").await;
}
