//! What `consumers.tagLogs` puts before each line of a log.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::job::ledger::Claimed;

/// Its clones share the text, since a long-lived command goes from item to item. The default tags nothing.
#[derive(Clone, Default)]
pub struct Tag(Option<Arc<Mutex<String>>>);

impl Tag {
    pub fn new(is_on: bool) -> Self {
        Self(is_on.then(Arc::default))
    }

    /// Names one item, or a batch by its first and last.
    pub fn set(&self, items: &[Claimed]) {
        let (Some(text), [first, others @ ..]) = (&self.0, items) else { return };
        let last = others.last().map(|last| format!("-{}", last.id)).unwrap_or_default();
        *text.lock() = format!("item={}{last} attempt={} ", first.id, first.attempt);
    }

    /// A writer with the present text.
    pub fn before_lines<W: Write>(&self, log: W) -> Tagged<W> {
        Tagged { log, text: self.0.as_ref().map(|text| text.lock().clone()).unwrap_or_default(), is_mid_line: false }
    }
}

pub struct Tagged<W> {
    log: W,
    text: String,
    is_mid_line: bool,
}

impl<W: Write> Write for Tagged<W> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if self.text.is_empty() {
            return self.log.write_all(data).map(|()| data.len());
        }
        // In one write, so that no other process's line comes between a tag and its own.
        let mut tagged = Vec::new();
        for line in data.split_inclusive(|byte| *byte == b'\n') {
            if !std::mem::replace(&mut self.is_mid_line, !line.ends_with(b"\n")) {
                tagged.extend_from_slice(self.text.as_bytes());
            }
            tagged.extend_from_slice(line);
        }
        self.log.write_all(&tagged).map(|()| data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.log.flush()
    }
}
