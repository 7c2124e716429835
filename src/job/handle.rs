//! The handle by which a job is managed. `admin`, `items` and `pipeline` have its methods.

use super::store::Store;

#[derive(Clone)]
pub struct Job {
    pub(super) store: Store,
}
