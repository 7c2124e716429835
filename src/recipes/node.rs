use super::error::found;
use super::{Error, Result, Session};

/// An ephemeral node that is deleted on drop, if it exists.
///
/// Made before the create is sent, it covers cancellation and lost replies, since a session's requests run in order.
/// Its name must be unique to it.
#[derive(Debug)]
pub(crate) struct OwnedNode {
    pub session: Session,
    pub path: String,
    gone: bool,
}

impl OwnedNode {
    pub fn new(session: &Session, path: String) -> Self {
        Self { session: session.clone(), path, gone: false }
    }

    /// A node whose only purpose is to show that the transaction that created it has landed.
    pub fn receipt(session: &Session, dir: &str) -> Self {
        Self::new(session, format!("{dir}/_c_{}-receipt", session.new_id()))
    }

    /// Records that there is nothing left to delete.
    pub fn mark_gone(&mut self) {
        self.gone = true;
    }

    pub async fn delete(mut self) -> Result<()> {
        found(self.session.retry(|| self.session.backend().delete(&self.path)).await)?;
        self.mark_gone();
        Ok(())
    }

    pub fn not_held(&self) -> Error {
        Error::NotHeld { path: self.path.clone() }
    }
}

impl Drop for OwnedNode {
    fn drop(&mut self) {
        if !self.gone {
            self.session.delete_soon(std::mem::take(&mut self.path));
        }
    }
}
