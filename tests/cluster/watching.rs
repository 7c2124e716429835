//! `prodcon status` and `prodcon chaos`, with rights in one namespace alone.

use serde_json::Value;

use crate::harness::*;
use crate::sandbox::Sandbox;

const ENDLESS: &str =
    "{producers: {demo: {items: 0, interval: 50ms}}, consumers: {demo: {duration: 200ms}, replicas: 2},
    buffer: {capacity: 10}, semaphore: {permits: 2}, sessionTimeout: 5s}";

#[test]
fn chaos_harms_only_its_job_and_finds_the_promises_kept() {
    let sandbox = Sandbox::new("chaos");
    let (job, bystander) =
        (sandbox.start("job", ENDLESS), sandbox.start("job-2", "{consumers: {demo: {}}, sessionTimeout: 2m}"));
    let untouched = restarts(&bystander.ready_pods("consumer", 1));
    job.progresses();

    for (fault, promise) in [("scale", "3."), ("delete", "6."), ("crash", "7."), ("freeze", "7.")] {
        let told = sandbox.prodcon(&format!("chaos job --faults {fault} --duration 1s"), "").ok();
        let verdict = |number: &str| told.lines().find(|line| line.starts_with(number)).unwrap();
        assert!(
            told.contains("recovered in") && verdict(promise).contains("held") && verdict("5.").contains("not judged"),
            "{told}"
        );
    }
    assert_eq!(job.resource()["spec"]["consumers"]["replicas"], 2);
    assert_eq!(restarts(&bystander.pods("consumer")), untouched);

    let look = || serde_json::from_str::<Value>(&sandbox.prodcon("status job -o json", "").ok()).unwrap();
    let view =
        until("a live status", look, |view| view["live"].is_object() && view["pods"].as_array().unwrap().len() == 3);
    assert_eq!((&view["phase"], &view["live"]["permits"]["limit"]), (&"Running".into(), &2.into()));
    assert!(sandbox.prodcon("status jbo", "").refused().contains("there is no job \"jbo\" in the namespace"));
}
