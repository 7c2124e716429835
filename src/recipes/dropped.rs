//! The node that a session dropped last, whose delete is not sent yet.
//!
//! It is sent when the session's client is next asked for, or as soon as the runtime gets to it. But if the session
//! first joins the same line again, as in a loop of acquire and drop, the delete and the join go as one write.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::path;

#[derive(Default)]
pub(super) struct Dropped(Mutex<Option<String>>);

impl Dropped {
    /// Has `queue_delete` deal with the node that is here. Other threads wait for that, so that none of their requests
    /// can overtake the delete.
    pub fn replace(&self, next: Option<String>, queue_delete: impl FnOnce(String)) {
        let mut node = self.lock();
        if let Some(path) = std::mem::replace(&mut *node, next) {
            queue_delete(path);
        }
    }

    /// Leaves the delete to the caller, if the node is a child of `dir`. Another task may then still see the node, but
    /// only while the caller competes for the same lock.
    pub fn take_child_of(&self, dir: &str) -> Option<String> {
        self.lock().take_if(|node| path::parent(node) == Some(dir))
    }

    fn lock(&self) -> MutexGuard<'_, Option<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
