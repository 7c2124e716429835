//! Whether a command waits for its next item, and whether it could print anything before it gets one.

use std::time::Duration;

use nix::unistd::Pid;
use tokio::time::sleep;

use crate::supervisor::{Pipe, Thread, Threads};

/// A command is mostly back at its input within microseconds of its answer, once it gets the processor.
const QUICK_LOOKS: u32 = 16;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// The pause between two looks is this part of the time waited so far, which bounds the delay that it adds.
const PAUSE_DIVISOR: u32 = 16;
/// Most items are answered before this, and so cost no look.
const FIRST_STUCK_CHECK: Duration = Duration::from_millis(50);
const LONGEST_STUCK_CHECK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It does not wait for input, or a later stage of its pipeline does not.
    Busy,
    /// It waits for input, but a timer, a socket, a thread or a child may make it print.
    Reading,
    /// It waits for input, and nothing else can wake it.
    Idle,
    /// The system does not tell.
    Unknown,
}

/// A command's standard streams.
#[derive(Clone, Copy)]
pub struct Streams {
    pub stdin: Pipe,
    pub stdout: Pipe,
    pub stderr: Pipe,
}

impl Activity {
    fn of(threads: &[Thread], streams: Streams, stdout_of: impl Fn(Pid) -> Option<Pipe>) -> Self {
        let reader_of =
            |pipe| threads.iter().find(|thread| thread.wait.as_ref().is_some_and(|wait| wait.pipes.contains(&pipe)));
        let is_passive = |thread: &Thread| thread.wait.as_ref().is_some_and(|wait| wait.is_passive);
        if reader_of(streams.stdin).is_some() && threads.iter().all(is_passive) {
            return Self::Idle;
        }
        let mut pipes = vec![streams.stdin];
        while let Some(stage) = pipes.last().copied().and_then(reader_of) {
            match stdout_of(stage.process) {
                Some(next) if next != streams.stdout && next != streams.stderr && !pipes.contains(&next) => {
                    pipes.push(next);
                }
                _ => return Self::Reading,
            }
        }
        if threads.iter().any(|thread| thread.wait.is_none()) { Self::Unknown } else { Self::Busy }
    }
}

pub struct Observer {
    /// `None` for a command whose way to wait cannot be seen.
    threads: Option<Threads>,
    streams: Streams,
}

impl Observer {
    pub fn new(threads: Threads, streams: Streams) -> Self {
        Self { threads: Some(threads), streams }
    }

    /// From now on, its activity is unknown.
    pub fn give_up(&mut self) {
        self.threads = None;
    }

    pub fn look(&mut self) -> Activity {
        self.look_at_threads().0
    }

    fn look_at_threads(&mut self) -> (Activity, Vec<Thread>) {
        let Some(threads) = self.threads.as_mut().and_then(Threads::list) else {
            return (Activity::Unknown, Vec::new());
        };
        (Activity::of(&threads, self.streams, Pipe::on_stdout_of), threads)
    }

    /// Nothing signals that a process has begun to wait, so this looks again and again.
    pub async fn until_not_busy(&mut self) -> Activity {
        let (mut looks, mut waited) = (0, Duration::ZERO);
        loop {
            match self.look() {
                Activity::Busy if looks < QUICK_LOOKS => {
                    looks += 1;
                    tokio::task::yield_now().await;
                    std::thread::yield_now();
                }
                Activity::Busy => {
                    let pause = (waited / PAUSE_DIVISOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                    sleep(pause).await;
                    waited += pause;
                }
                activity => return activity,
            }
        }
    }

    /// Resolves once it is certain that the command will do nothing more without input.
    pub async fn until_stuck(&mut self) {
        let mut pause = FIRST_STUCK_CHECK;
        loop {
            sleep(pause).await;
            // A look takes the threads one by one, and could miss work that passes from one to another.
            if self.idle_threads().is_some_and(|before| self.idle_threads() == Some(before)) {
                return;
            }
            pause = LONGEST_STUCK_CHECK.min(pause * 2);
        }
    }

    fn idle_threads(&mut self) -> Option<Vec<(Pid, String)>> {
        let (Activity::Idle, threads) = self.look_at_threads() else { return None };
        Some(threads.iter().map(|thread| (thread.id, thread.context_switches())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::supervisor::Wait;

    const STREAMS: Streams = Streams { stdin: Pipe(0), stdout: Pipe(1), stderr: Pipe(2) };
    const BETWEEN: Pipe = Pipe(3);

    /// Each process has one thread, and comes with its standard output.
    fn activity<const N: usize>(processes: [(Option<Wait>, Pipe); N]) -> Activity {
        let thread = |(pid, (wait, _)): (i32, &(Option<Wait>, Pipe))| Thread {
            process: Pid::from_raw(pid),
            id: Pid::from_raw(pid),
            wait: wait.clone(),
        };
        let threads: Vec<Thread> = (0..).zip(&processes).map(thread).collect();
        Activity::of(&threads, STREAMS, |pid| Some(processes[pid.as_raw() as usize].1))
    }

    fn reads(pipe: Pipe) -> Option<Wait> {
        Some(Wait { pipes: vec![pipe], is_passive: true })
    }

    #[test]
    fn a_command_is_idle_only_if_nothing_but_input_can_wake_it() {
        let Streams { stdin, stdout, stderr } = STREAMS;
        assert_eq!(activity([(Some(Wait::PASSIVE), stdout), (reads(stdin), stdout)]), Activity::Idle);
        assert_eq!(activity([(Some(Wait::ACTIVE), stdout), (reads(stdin), stdout)]), Activity::Reading);
        assert_eq!(activity([(None, stdout), (reads(stdin), stderr)]), Activity::Reading);
        assert_eq!(activity([(Some(Wait::PASSIVE), stdout)]), Activity::Busy);
        assert_eq!(activity([(Some(Wait::ACTIVE), stdout), (None, stdout)]), Activity::Unknown);
        assert_eq!(activity([]), Activity::Busy);
    }

    #[test]
    fn a_pipeline_reads_only_when_each_stage_does() {
        let (head, worker) = ((reads(STREAMS.stdin), BETWEEN), (Some(Wait::ACTIVE), STREAMS.stdout));
        assert_eq!(activity([head.clone(), worker.clone()]), Activity::Busy);
        assert_eq!(activity([head.clone(), (reads(BETWEEN), STREAMS.stdout), worker.clone()]), Activity::Reading);
        assert_eq!(activity([head, (reads(BETWEEN), BETWEEN), worker]), Activity::Reading);
    }
}
