//! End-to-end tests on the cluster of `make cluster`. Run them with `make test-cluster`.
//!
//! Each test works in a namespace of its own, under the `restricted` Pod Security Standard, beside the others. Those
//! that disturb ZooKeeper or the operator have the cluster to themselves, and their modules' names sort last.

#[path = "../support/certificates.rs"]
mod certificates;
#[allow(unused_imports, reason = "no pipeline is judged here")]
#[path = "../robustness/checker/mod.rs"]
mod checker;
#[path = "../robustness/history.rs"]
mod history;
#[allow(dead_code, reason = "Java runs only in pods here")]
#[path = "../support/java.rs"]
mod java;
#[path = "../../benches/bench/specs.rs"]
mod specs;

mod bench;
mod commands;
mod controller;
mod curator;
mod dashboard;
mod examples;
mod fields;
mod harness;
mod lifecycle;
mod nodes;
mod pipelines;
mod queues;
mod recorder;
mod sandbox;
mod tenancy;
mod watches;
mod watching;
mod whole_backfill;
mod whole_ensemble;
mod whole_installation;
mod whole_operator;
mod whole_robustness;
mod whole_tls;
mod whole_upgrade;
