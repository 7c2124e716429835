//! Copies commands' output to this process's own, whole lines at a time.

use std::io::Write;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Mutex;

use crate::job::ledger::Failure;

/// A longer line is written in pieces.
const LONGEST_LINE: usize = 1024 * 1024;

/// Writers take turns, so that one blocking thread serves them all.
static TURN: Mutex<()> = Mutex::const_new(());

#[derive(Clone, Copy)]
pub enum Sink {
    Stdout,
    Stderr,
}

/// Copies until the end, and returns the last of it as text.
pub async fn forward(source: Option<impl AsyncRead + Unpin>, sink: Sink) -> String {
    let Some(mut source) = source else { return String::new() };
    let (mut buffer, mut tail) = (BytesMut::new(), Vec::new());
    loop {
        buffer.reserve(4096);
        let searched = buffer.len();
        let Ok(1..) = source.read_buf(&mut buffer).await else { break };
        tail.extend_from_slice(&buffer[searched.max(buffer.len().saturating_sub(Failure::MAX_STDERR))..]);
        tail.drain(..tail.len().saturating_sub(Failure::MAX_STDERR));
        match buffer[searched..].iter().rposition(|byte| *byte == b'\n') {
            Some(at) => write(sink, buffer.split_to(searched + at + 1).freeze()).await,
            None if buffer.len() > LONGEST_LINE => write(sink, buffer.split().freeze()).await,
            None => {}
        }
    }
    if tail.last().is_some_and(|last| *last != b'\n') {
        buffer.extend_from_slice(b"\n");
        write(sink, buffer.freeze()).await;
    }
    String::from_utf8_lossy(&tail).into_owned()
}

/// Writes on another thread: a log that blocks must not keep the worker from stopping its commands in time.
async fn write(sink: Sink, data: Bytes) {
    let _turn = TURN.lock().await;
    // A closed log is no reason to fail the work.
    let _ = tokio::task::spawn_blocking(move || match sink {
        Sink::Stdout => std::io::stdout().lock().write_all(&data),
        Sink::Stderr => std::io::stderr().lock().write_all(&data),
    })
    .await;
}

/// Waits for output to drain, and gives up after `limit`, unless it is the log that holds it up.
pub async fn unless_stalled<T>(limit: Duration, drain: impl Future<Output = T>) -> Option<T> {
    let mut drain = std::pin::pin!(drain);
    loop {
        if let Ok(drained) = tokio::time::timeout(limit, &mut drain).await {
            return Some(drained);
        }
        if TURN.try_lock().is_ok() {
            return None;
        }
    }
}
