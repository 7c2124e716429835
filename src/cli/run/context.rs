//! What the parts of one run share.

use tokio_util::sync::CancellationToken;

use super::store::Store;
use crate::job::local::Origin;

/// What the jobs of one run have in common.
pub struct RunContext {
    /// The UID of one of its jobs. Any of them names the run.
    pub uid: String,
    pub store: Store,
    pub origin: Origin,
    pub resumes: bool,
    /// Asks all replicas to finish what they hold and leave.
    pub stop: CancellationToken,
}

pub fn list_jobs(names: &[impl AsRef<str>]) -> String {
    let quoted: Vec<String> = names.iter().map(|name| format!("{:?}", name.as_ref())).collect();
    format!("the job{} {}", if names.len() == 1 { "" } else { "s" }, quoted.join(", "))
}
