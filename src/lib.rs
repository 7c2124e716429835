//! Bounded, crash-safe producer/consumer jobs on Kubernetes, and the ZooKeeper [`recipes`] that they stand on.
//!
//! With default features off, the crate is the recipes alone. They are the library's stable interface. The other
//! modules are the parts of the `prodcon` command.

pub mod recipes;

#[cfg(feature = "job")]
#[doc(hidden)]
pub mod job;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod api;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod sidecar;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod supervisor;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod worker;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod view;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod local;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod crd;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod operator;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod advice;

#[cfg(feature = "cli")]
mod kubernetes;

#[cfg(feature = "cli")]
mod line;

#[cfg(feature = "cli")]
mod long_wait;

#[cfg(feature = "job")]
mod retry;

#[cfg(feature = "job")]
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod words;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod remote;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod chaos;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod dashboard;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
