//! The recipes, on real ZooKeeper servers.

#[path = "../support/mod.rs"]
mod support;

mod fixture;
mod session;
