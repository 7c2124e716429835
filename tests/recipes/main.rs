//! The recipes, on real ZooKeeper servers.

#[path = "../support/mod.rs"]
mod support;

mod barriers;
mod commands;
mod counters;
mod curator;
mod examples;
mod faults;
mod fixture;
mod http;
mod locks;
mod program;
mod queue;
mod security;
mod session;
mod shared_paths;
mod supervision;
