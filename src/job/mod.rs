//! A job's state, and the commits that change it.

mod settings;
mod snapshot;

pub use settings::*;
pub use snapshot::*;
