//! Finds a standing queue by its name, for those who cannot ask Kubernetes for its UID.

use futures::future::try_join_all;

use super::layout::Layout;
use super::{Job, Result, optional};
use crate::recipes::Session;

/// Below the job's node, so that it goes with the job.
const NAME: &str = "name";

impl Job {
    pub async fn set_name(&self, name: &str) -> Result<()> {
        self.store.create(&self.store.layout.child(NAME), name.as_bytes()).await
    }

    /// The UID of the newest job of that name. The data of an older one may not have been removed yet.
    pub async fn find_named(session: &Session, root: &str, name: &str) -> Result<Option<String>> {
        let uids = Self::list(session, root).await?;
        let paths: Vec<String> = uids.iter().map(|uid| Layout::new(root, uid).child(NAME)).collect();
        let nodes =
            try_join_all(paths.iter().map(async |path| optional(session.backend().get_data(path).await))).await?;
        let named = uids.into_iter().zip(nodes).filter_map(|(uid, node)| {
            node.filter(|(found, _)| found == name.as_bytes()).map(|(_, stat)| (stat.czxid, uid))
        });
        Ok(named.max().map(|(_, uid)| uid))
    }
}
