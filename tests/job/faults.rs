//! Consumers through crashes, freezes, outages and changed settings.

use std::time::Duration;

use nix::sys::signal::Signal;
use prodcon::job::{Error, FailureReason, NoticeKind, Outcome, Role, local};

use crate::support::rig::{Part, Rig};
use crate::support::zookeeper::Ensemble;
use crate::support::{eventually, soon};
use crate::{BRIEF, BY_HAND, STEADY, assert_succeeded, rig, sorted};

/// Notes each item, and then holds it until the file `go` or `go-ITEM` exists.
fn gated(more: &str) -> String {
    let script = "echo $1 >>began; until [ -e go ] || [ -e go-$1 ]; do sleep 0.02; done; echo $1 >>done";
    format!("consumers: {{command: [sh, -c, '{script}', _, '{{}}'], {more}}}")
}

fn seq(count: u32) -> String {
    format!("producers: {{command: [seq, '{count}']}}")
}

#[tokio::test]
async fn the_barrier_stays_shut_for_a_pod_that_died_at_it() {
    let (rig, _server) =
        rig(&[STEADY, "producers: {command: [sh, -c, 'touch began; seq 3']}", &gated("replicas: 2")]).await;
    let (_producer, killed) = (rig.producer(0), rig.consumer(0));
    rig.until("two pods at the barrier", |job| job.arrived.len() == 2).await;
    drop(killed);
    let _second = rig.consumer(1);
    rig.until("a full count", |job| job.arrived.len() == 3).await;
    // Time for a wrong opening to show.
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(!rig.look().await.barrier_open && !rig.path("began").exists());
    rig.touch("go");
    let _successor = rig.consumer(0);
    assert_succeeded(&rig.ended().await, 3);
}

#[tokio::test]
async fn a_frozen_sidecars_command_is_stopped_before_another_pod_takes_its_item() {
    let script = "timeout 1000 flock -n lock -c \"echo $PRODCON_INDEX >>began; until [ -e go ]; do sleep 0.02; done\" || touch overlap";
    let (rig, _server) =
        rig(&[BRIEF, &seq(1), &format!("consumers: {{command: [sh, -c, '{script}']}}"), "semaphore: {permits: 1}"])
            .await;
    let (_producer, frozen) = (rig.producer(0), rig.consumer(0));
    rig.until_lines("began", 1).await;
    frozen.signal(Part::Sidecar, Signal::SIGSTOP);
    let _other = rig.consumer(1);
    eventually("the other pod to take the item", async || {
        rig.lines("began").contains(&"1".into()) || rig.path("overlap").exists()
    })
    .await;
    frozen.signal(Part::Sidecar, Signal::SIGCONT);
    rig.touch("go");
    assert_succeeded(&rig.ended().await, 1);
    assert!(!rig.path("overlap").exists());
}

#[tokio::test]
async fn a_thawed_pods_ack_is_refused() {
    let (rig, _server) = rig(&[BRIEF, BY_HAND]).await;
    let (frozen, other) = (rig.consumer(0), rig.consumer(1));
    frozen.call("POST /v1/items", "only").await;
    let stale = frozen.claim().await;
    // With its worker still frozen, nothing gives the claim back before the ack arrives.
    frozen.signal(Part::Worker, Signal::SIGSTOP);
    frozen.signal(Part::Sidecar, Signal::SIGSTOP);
    let fresh = other.claim().await;
    frozen.signal(Part::Sidecar, Signal::SIGCONT);
    assert_eq!(frozen.answer(&stale, "ack").await.status, 409);
    assert_eq!(other.answer(&fresh, "ack").await.status, 204);
    assert_eq!(rig.look().await.counts.consumed, 1);
}

#[tokio::test]
async fn the_largest_buffer_and_many_dead_items_still_list_and_an_oversize_item_harms_nobody() {
    let (rig, _server) = rig(&[STEADY, BY_HAND, "buffer: {capacity: 1000000}\nretry: {maxDead: 20000}"]).await;
    let pod = rig.consumer(0);
    assert_eq!(pod.call("POST /v1/items?lines=true", "x\n".repeat(1_000_000)).await.json()["stored"], 1_000_000);
    assert_eq!(pod.call("POST /v1/items?wait=0s", "one too many").await.status, 429);
    let (mut nacks, mut dead) = (Vec::new(), 0);
    while dead < 3000 {
        dead += nacks.len();
        let batch = pod.call("POST /v1/answers?next=1000", serde_json::json!({"nack": nacks}).to_string()).await.json();
        nacks = batch["claims"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| serde_json::json!({"claim": it["claim"], "fatal": true}))
            .collect();
    }
    let (oversize, largest) =
        tokio::join!(pod.call("POST /v1/items", vec![0; 2 << 20]), pod.call("POST /v1/items", vec![0; 256 << 10]));
    assert!(oversize.status == 413 && oversize.text().contains("256 KiB") && largest.status == 201);
    let listed = crate::Ran::of(rig.prodcon("dead").args(["list", "-o", "json"])).await.ok();
    assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(&listed.stdout).unwrap().len(), dead);
    assert!(!pod.log().contains("suspended"), "{}", pod.log());

    drop(pod);
    rig.job().await.unwrap().remove().await.unwrap();
    std::assert_matches!(rig.try_look().await, Err(Error::Missing));
}

#[tokio::test]
async fn a_dead_container_or_a_hang_up_frees_items_and_permits_while_the_session_lives() {
    let (rig, _server) = rig(&["sessionTimeout: 10m", BY_HAND, "semaphore: {permits: 1}"]).await;
    let (first, second) = (rig.consumer(0), rig.consumer(1));
    first.call("POST /v1/items", "only").await;
    first.claim().await;
    first.kill(Part::Worker);
    let claim = second.claim().await;

    first.start_worker();
    second.call("POST /v1/items", "more").await;
    tokio::select! {
        reply = first.claim() => panic!("{reply:?}"),
        _ = rig.until("a wait for the permit", |job| job.permits.as_ref().unwrap().waiters == [first.name.clone()]) => {}
    }
    rig.until("the line to be empty", |job| job.permits.as_ref().unwrap().waiters.is_empty()).await;
    assert_eq!(second.answer(&claim, "ack?next=true").await.text(), "more");
}

#[tokio::test]
async fn a_stalled_waiter_for_a_permit_is_passed_over_and_queues_again() {
    let (rig, _server) = rig(&["sessionTimeout: 10m", BY_HAND, "semaphore: {permits: 1}"]).await;
    let [holder, stalled, next] = [0, 1, 2].map(|index| rig.consumer(index));
    holder.call("POST /v1/items?lines=true", "a\nb\nc").await;
    let first = holder.claim().await;
    let overtake = async {
        rig.until("a wait for the permit", |job| job.permits.as_ref().unwrap().waiters.len() == 1).await;
        stalled.proxy.blackhole();
        holder.answer(&first, "ack").await;
        let second = next.claim().await;
        stalled.proxy.heal();
        rig.until("it to queue again", |job| job.permits.as_ref().unwrap().waiters == [stalled.name.clone()]).await;
        next.answer(&second, "ack").await;
    };
    assert_eq!(tokio::join!(stalled.claim(), overtake).0.text(), "c");
}

#[tokio::test]
async fn permits_and_capacity_change_under_load() {
    let (rig, _server) =
        rig(&[STEADY, &seq(40), &gated("replicas: 2, workers: 5"), "semaphore: {permits: 4}\nbuffer: {capacity: 20}"])
            .await;
    let _pods = [rig.producer(0), rig.consumer(0), rig.consumer(1)];
    let settled = async |consumed, in_flight| {
        let job = rig
            .until("the limit to hold", |job| (job.counts.consumed, job.counts.in_flight) == (consumed, in_flight))
            .await;
        assert_eq!(rig.until_lines("began", (consumed + in_flight) as usize).await.len() as u64, consumed + in_flight);
        job
    };
    settled(0, 4).await;
    rig.until("a full buffer", |job| job.counts.produced == 20).await;
    rig.change(|settings| (settings.permits, settings.capacity) = (Some(1), 12)).await;
    (1..=4).for_each(|item| rig.touch(&format!("go-{item}")));
    settled(4, 1).await;
    rig.change(|settings| settings.permits = Some(0)).await;
    rig.touch("go-5");
    assert_eq!(settled(5, 0).await.counts.produced, 20);
    rig.change(|settings| settings.permits = Some(8)).await;
    settled(5, 8).await;
    rig.touch("go");
    assert_succeeded(&rig.ended().await, 40);
    assert_eq!(sorted(rig.lines("done")), sorted(1..=40));
}

#[tokio::test]
async fn jobs_that_share_a_semaphore_keep_the_lowest_limit_of_those_that_run() {
    let spec = |permits| {
        [STEADY.into(), seq(6), gated("workers: 6"), format!("semaphore: {{name: shared-by-two, permits: {permits}}}")]
            .join("\n")
    };
    let ((strict, _server), (lenient, _)) = (rig(&[&spec(2)]).await, rig(&[&spec(5)]).await);
    let _lenient_pods = [lenient.producer(0), lenient.consumer(0)];
    lenient.until_lines("began", 2).await;
    let _strict_pods = [strict.producer(0), strict.consumer(0)];
    let job = strict.until("a wait for a permit", |job| job.permits.as_ref().unwrap().waiters.len() == 2).await;
    assert_eq!((job.counts.in_flight, lenient.look().await.counts.in_flight), (0, 2));
    strict.change(|settings| settings.suspended = true).await;
    lenient.until_lines("began", 5).await;
}

#[tokio::test]
async fn every_pod_gets_its_turn_at_one_permit() {
    let consumer = "consumers: {command: [sh, -c, 'echo $PRODCON_INDEX >>turns'], replicas: 3, workers: 2}";
    let (rig, _server) = rig(&[STEADY, "producers: {command: ['yes']}", consumer, "semaphore: {permits: 1}"]).await;
    let _pods = [rig.producer(0), rig.consumer(0), rig.consumer(1), rig.consumer(2)];
    let turns_of = |pod: &str| rig.lines("turns").chunk_by(String::eq).filter(|turn| turn[0] == pod).count();
    eventually("two turns for each pod", async || ["0", "1", "2"].iter().all(|pod| turns_of(pod) >= 2)).await;
}

#[tokio::test]
async fn a_broken_pod_kills_no_item_and_is_named() {
    let script = "[ $PRODCON_INDEX != 0 ] && until [ -e go ]; do sleep 0.02; done";
    let consumer = format!("consumers: {{command: [sh, -c, '{script}'], replicas: 3}}");
    let (rig, _server) = rig(&[STEADY, &consumer, "retry: {backoff: 100ms}"]).await;
    let sound = [rig.consumer(1), rig.consumer(2)];
    let broken = rig.consumer(0);
    sound[0].call("POST /v1/items?lines=true", "x\n".repeat(60)).await;
    rig.until("the pod to be slowed", |job| job.members.iter().any(|it| it.slowed && it.pod == broken.name)).await;
    let status = crate::Ran::of(&mut rig.prodcon("status")).await.ok().stdout;
    assert!(status.contains(&format!("{} keeps failing where other pods succeed", broken.name)), "{status}");
    rig.touch("go");
    sound[0].call("POST /v1/close", "").await;
    assert_succeeded(&rig.ended().await, 60);
}

#[tokio::test]
async fn the_items_behind_a_long_one_go_to_other_pods_also_if_its_pod_is_frozen() {
    for frozen in [false, true] {
        let script = "[ $1 != 100 ] || { echo $PRODCON_INDEX >long; until [ -e go ]; do sleep 0.02; done; }";
        let consumer = format!("consumers: {{command: [sh, -c, '{script}', _, '{{}}'], replicas: 2}}");
        let (rig, _server) = rig(&["sessionTimeout: 10m", &seq(300), &consumer]).await;
        let (_producer, consumers) = (rig.producer(0), [rig.consumer(0), rig.consumer(1)]);
        let holder = &consumers[rig.until_lines("long", 1).await[0].parse::<usize>().unwrap()];
        if frozen {
            holder.signal(Part::Sidecar, Signal::SIGSTOP);
        }
        rig.until("all other items to be done", |job| job.counts.consumed == 299).await;
        holder.signal(Part::Sidecar, Signal::SIGCONT);
        rig.touch("go");
        let job = rig.ended().await;
        assert_succeeded(&job, 300);
        assert_eq!(job.counts.redelivered, 0);
    }
}

#[tokio::test]
async fn one_permit_keeps_the_order_across_pods() {
    let consumer = "consumers: {command: [sh, -c, 'echo $1 $PRODCON_INDEX >>began', _, '{}'], replicas: 3, workers: 2}";
    let producer = "producers: {command: [seq, inf]}";
    let (rig, _server) = rig(&[STEADY, producer, consumer, "semaphore: {permits: 1}"]).await;
    let _pods = [rig.producer(0), rig.consumer(0), rig.consumer(1), rig.consumer(2)];
    let turns = || rig.lines("began").chunk_by(|a, b| a.chars().last() == b.chars().last()).count();
    eventually("several hand-overs", async || turns() > 4).await;
    let began = rig.lines("began");
    assert!(began.iter().zip(1..).all(|(line, id)| line.starts_with(&format!("{id} "))), "{began:?}");
}

#[tokio::test]
async fn leavers_finish_and_acknowledge_their_items() {
    let (rig, _server) = rig(&[STEADY, &seq(8), &gated("replicas: 5"), "retry: {maxAttempts: 1}"]).await;
    let (_producer, consumers) = (rig.producer(0), [0, 1, 2, 3, 4].map(|index| rig.consumer(index)));
    rig.until_lines("began", 5).await;
    consumers[1..].iter().for_each(|leaver| leaver.signal(Part::Worker, Signal::SIGTERM));
    rig.touch("go");
    futures::future::join_all(consumers[1..].iter().map(|leaver| leaver.delete())).await;
    let job = rig.ended().await;
    assert_succeeded(&job, 8);
    assert_eq!((job.counts.redelivered, sorted(rig.lines("began"))), (0, sorted(1..=8)));
}

#[tokio::test]
async fn what_a_leaver_cannot_finish_goes_back_and_uses_up_no_retry() {
    let (rig, _server) = rig(&[STEADY, &seq(1), &gated(""), "retry: {maxAttempts: 1, maxCrashes: 1}"]).await;
    let mut leaver = rig.pod(Role::Consumer, 0, &rig.spec);
    leaver.worker_args.insert(0, "--grace=1s".into());
    let (_producer, leaver) = (rig.producer(0), leaver.started());
    rig.until_lines("began", 1).await;
    leaver.delete().await;
    rig.touch("go");
    let _successor = rig.consumer(0);
    assert_succeeded(&rig.ended().await, 1);
    assert_eq!((rig.lines("began").len(), rig.lines("done").len()), (2, 1));
}

#[tokio::test]
async fn an_item_that_kills_its_whole_pod_ends_dead_and_the_others_complete() {
    let script = "if [ $1 = 37 ]; then touch poisoned-$PRODCON_POD; sleep 1000; fi; [ $1 -lt 37 ] || [ $1 -gt 39 ] || sleep 1; echo $1 >>done";
    let consumer = format!("consumers: {{command: [sh, -c, '{script}', _, '{{}}'], workers: 4}}");
    let (rig, _server) = rig(&[BRIEF, &seq(100), &consumer, "retry: {maxCrashes: 3}"]).await;
    let (_producer, mut pod) = (rig.producer(0), rig.consumer(0));
    loop {
        let poisoned = rig.path(&format!("poisoned-{}", pod.name));
        if rig.until("the poison or the end", |job| poisoned.exists() || job.outcome.is_some()).await.outcome.is_some()
        {
            break;
        }
        pod.kill(Part::Sidecar);
        pod = rig.consumer(0);
    }
    let job = rig.ended().await;
    std::assert_matches!(job.outcome, Some(Outcome::Failed { reason: FailureReason::DeadItems, .. }));
    assert_eq!((job.counts.consumed, job.counts.dead), (99, 1));
    let dead = crate::Ran::of(rig.prodcon("dead").arg("list")).await.ok().stdout;
    assert!(dead.starts_with("item 37: 37\n  its worker died 3 times"), "{dead}");
}

#[tokio::test]
async fn an_outage_of_any_length_uses_up_no_retry_and_the_log_tells_of_it() {
    let server = Ensemble::new(1).await;
    let rig = Rig::new(
        &server.hosts(),
        &[BRIEF, &seq(4), &gated("workers: 2"), "semaphore: {permits: 2}\nretry: {maxAttempts: 1, maxCrashes: 1}"]
            .join("\n"),
    )
    .await;
    let (_producer, pod) = (rig.producer(0), rig.consumer(0));
    rig.until_lines("began", 2).await;
    server.stop_all();
    eventually("the commands to be stopped", async || pod.pids(Part::Commands).is_empty()).await;
    eventually("the session to be given up", async || pod.log().contains("lost")).await;
    rig.touch("go");
    server.start_all().await;
    let job = rig.ended().await;
    assert_succeeded(&job, 4);
    assert!(job.notices.iter().all(|notice| notice.kind != NoticeKind::AttemptFailed));
    assert!(["suspended", "lost", "back"].iter().all(|word| pod.log().contains(word)), "{}", pod.log());
}

#[tokio::test]
async fn a_short_outage_stops_no_command() {
    let server = Ensemble::new(1).await;
    let rig = Rig::new(&server.hosts(), &[STEADY, &seq(1), &gated("")].join("\n")).await;
    let _pods = [rig.producer(0), rig.consumer(0)];
    rig.until_lines("began", 1).await;
    server.stop_all();
    rig.touch("go");
    rig.until_lines("done", 1).await;
    server.start_all().await;
    assert_succeeded(&rig.ended().await, 1);
    assert_eq!(rig.lines("began"), ["1"]);
}

#[tokio::test]
async fn a_wiped_store_is_never_taken_for_a_new_job() {
    let server = Ensemble::new(1).await;
    let rig = Rig::new(&server.hosts(), &[BRIEF, &seq(3), &gated("")].join("\n")).await;
    let (_producer, pod) = (rig.producer(0), rig.consumer(0));
    rig.until_lines("began", 1).await;
    server.stop_all();
    server.wipe(0);
    server.start_all().await;
    eventually("the job to be found missing", async || matches!(rig.try_look().await, Err(Error::Missing))).await;
    eventually("the sidecar to say so", async || pod.log().contains("holds no data for this job")).await;
    assert!(pod.pids(Part::Commands).is_empty() && matches!(rig.try_look().await, Err(Error::Missing)));
}

#[tokio::test]
async fn a_job_outlasts_the_sequence_numbers_of_its_mutex() {
    let server = Ensemble::new(1).await;
    let spec = "producers: {demo: {items: 300, interval: 0s}}\nconsumers: {demo: {duration: 0s}, replicas: 3}\nbuffer: {capacity: 10}";
    let rig = Rig::new(&server.hosts(), &[STEADY, spec].join("\n")).await;
    let mutex = format!("{}/jobs/{}/mutex", local::ROOT, rig.uid);
    let last_good = (0..i32::MAX)
        .rev()
        .step_by(1024)
        .find(|number| !prodcon::recipes::line::worn_out(&format!("lock-{number:010}")))
        .unwrap();
    let first_worn =
        (last_good..).find(|number| prodcon::recipes::line::worn_out(&format!("lock-{number:010}"))).unwrap();
    server.set_sequence(&[&mutex], first_worn - 100).await;
    let _pods = [rig.producer(0), rig.consumer(0), rig.consumer(1), rig.consumer(2)];
    assert_succeeded(&rig.ended().await, 300);
    let session = prodcon::recipes::Session::connect(&prodcon::recipes::Config::new(server.hosts())).await.unwrap();
    assert!((0..10_000).contains(&session.client().check_stat(&mutex).await.unwrap().unwrap().cversion));
}

#[tokio::test]
async fn an_idle_pod_writes_nothing() {
    let (rig, _server) =
        rig(&["sessionTimeout: 10s", "consumers: {command: [cat], workers: 3}\nsemaphore: {permits: 2}"]).await;
    let pod = rig.consumer(0);
    pod.call("POST /v1/items?lines=true", "a\nb\nc").await;
    rig.until("the work to be done", |job| {
        job.counts.consumed == 3 && job.permits.as_ref().unwrap().holders.is_empty()
    })
    .await;
    // Heartbeats would come every second.
    let quiet = async {
        loop {
            let writes = pod.proxy.writes();
            tokio::time::sleep(Duration::from_secs(3)).await;
            if pod.proxy.writes() == writes {
                return;
            }
        }
    };
    soon("three seconds with no write", quiet).await;
}
