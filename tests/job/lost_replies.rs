//! Each step of the protocol loses its request or its reply, with the session kept and with it lost.

use futures::future::join_all;
use prodcon::job::local;
use prodcon::recipes::{Config, Session};

use crate::support::proxy::{Fault, Harm, Request, opcode};
use crate::support::rig::{Pod, Rig};
use crate::support::{eventually, soon};
use crate::{BRIEF, BY_HAND, STEADY, assert_succeeded, rig};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Lock,
    Put,
    Permit,
    Ask,
    Grant,
    Start,
    Ack,
    Settle,
}

const STEPS: [Step; 8] =
    [Step::Lock, Step::Put, Step::Permit, Step::Ask, Step::Grant, Step::Start, Step::Ack, Step::Settle];

fn matcher(step: Step) -> impl FnMut(&Request) -> bool {
    let mut granted = false;
    move |request| {
        let is_commit = request.opcode == opcode::MULTI && request.mentions("/ledger");
        granted |= is_commit;
        match step {
            Step::Lock => request.is_write() && request.opcode != opcode::MULTI && request.mentions("/mutex/"),
            Step::Permit => request.is_write() && request.mentions("lease-"),
            Step::Put | Step::Grant | Step::Settle => is_commit,
            Step::Ask | Step::Ack => request.is_report(),
            Step::Start => granted && request.is_report(),
        }
    }
}

/// Does `work`, with the fault striking it if `now` is the step under test.
async fn strike<T>(
    rig: &Rig,
    pod: &Pod,
    (step, fault): (Step, Fault),
    now: &[Step],
    work: impl Future<Output = T>,
) -> T {
    if !now.contains(&step) {
        return work.await;
    }
    let trigger = pod.proxy.inject(fault, matcher(step));
    let heal = async {
        soon("the fault to strike", trigger.fired()).await;
        if matches!(fault, Fault::Request(Harm::DropAndRefuse) | Fault::Reply(Harm::DropAndRefuse)) {
            rig.until("the session's end", |job| job.members.is_empty()).await;
            pod.proxy.heal();
        }
    };
    tokio::join!(work, heal).0
}

async fn survives(step: Step, fault: Fault, timeout: &str) {
    let (rig, server) =
        rig(&[timeout, BY_HAND, "semaphore: {permits: 1}\nretry: {maxAttempts: 1, maxCrashes: 2}"]).await;
    let pod = rig.consumer(0);
    rig.until("the barrier to open", |job| job.barrier_open && job.mutex.is_empty()).await;
    let case = (step, fault);

    let put = strike(&rig, &pod, case, &[Step::Lock, Step::Put], pod.call("POST /v1/items", "only")).await;
    assert_eq!(put.status, 201, "{case:?}");
    let claim = strike(&rig, &pod, case, &[Step::Permit, Step::Ask, Step::Grant, Step::Start], pod.claim()).await;
    let mut ack = strike(&rig, &pod, case, &[Step::Ack, Step::Settle], pod.answer(&claim, "ack")).await;
    while ack.status != 204 {
        assert_eq!((ack.status, timeout), (409, BRIEF), "{case:?}");
        assert_eq!(rig.look().await.counts.consumed, 0, "{case:?}: an ack that counted was refused");
        ack = pod.answer(&pod.claim().await, "ack").await;
    }
    pod.call("POST /v1/close", "").await;
    let job = rig.ended().await;
    assert_succeeded(&job, 1);
    assert!(job.counts.redelivered == 0 || timeout == BRIEF, "{case:?}: {job:#?}");

    // The sidecar's session lives on, so only its own care can have removed its nodes.
    let observer = Session::connect(&Config::new(server.hosts())).await.unwrap();
    for folder in ["mutex", "items", "retry", "semaphore/locks", "semaphore/leases"] {
        let path = format!("{}/jobs/{}/{folder}", local::ROOT, rig.uid);
        eventually(&format!("{folder} to be empty after {case:?}"), async || {
            observer.client().list_children(&path).await.unwrap_or_default().is_empty()
        })
        .await;
    }
}

#[tokio::test]
async fn with_the_session_kept() {
    for fault in [Fault::Reply(Harm::Drop), Fault::Request(Harm::Drop), Fault::Reply(Harm::Cut)] {
        join_all(STEPS.map(|step| survives(step, fault, STEADY))).await;
    }
}

#[tokio::test]
async fn with_the_session_lost() {
    for fault in [Fault::Reply(Harm::DropAndRefuse), Fault::Request(Harm::DropAndRefuse)] {
        join_all(STEPS.map(|step| survives(step, fault, BRIEF))).await;
    }
}

#[tokio::test]
async fn a_commit_that_arrives_after_its_holder_was_thrown_out_changes_nothing() {
    let (rig, _server) = rig(&[STEADY, BY_HAND]).await;
    let (stalled, other) = (rig.consumer(0), rig.consumer(1));
    rig.until("both pods to join", |job| job.barrier_open && job.members.len() == 2).await;
    let trigger = stalled.proxy.inject(Fault::Request(Harm::Blackhole), |request| request.mentions("late item"));
    let overtake = async {
        soon("the commit to stall", trigger.fired()).await;
        assert_eq!(other.call("POST /v1/items", "prompt item").await.status, 201);
        stalled.proxy.heal();
    };
    assert_eq!(tokio::join!(stalled.call("POST /v1/items", "late item"), overtake).0.status, 201);
    assert_eq!([other.claim().await.text(), other.claim().await.text()], ["prompt item", "late item"]);
    assert_eq!(rig.look().await.counts.produced, 2);
}
