//! A thread for writes that may block. Tokio's own are started on demand, which panics at the limit on processes.

use std::io;
use std::sync::{Arc, mpsc};

use tokio::sync::{Mutex, MutexGuard, oneshot};

type Job = Box<dyn FnOnce() + Send>;

pub struct Writer {
    jobs: mpsc::Sender<Job>,
    /// Held until a job has ended, so that at most one is queued.
    turn: Arc<Mutex<()>>,
}

impl Writer {
    pub fn start() -> Self {
        let (jobs, queued) = mpsc::channel::<Job>();
        // With no thread, each job runs where it is given.
        let _ = std::thread::Builder::new().spawn(move || queued.into_iter().for_each(|job| job()));
        Self { jobs, turn: Arc::default() }
    }

    /// Once begun, the job goes on even if the future is dropped.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        let (turn, (done, result)) = (Arc::clone(&self.turn).lock_owned().await, oneshot::channel());
        let job = move || {
            let _turn = turn;
            let _ = done.send(job());
        };
        if let Err(mpsc::SendError(job)) = self.jobs.send(Box::new(job)) {
            job();
        }
        result.await.map_err(io::Error::other)?
    }

    /// No job runs while the guard is held.
    pub async fn pause(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().await
    }
}
