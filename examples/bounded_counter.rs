//! Producers raise a counter and consumers lower it, under a mutex, keeping it between 0 and 10.
//!
//! ```sh
//! cargo run --example bounded_counter -- HOSTS OWNER [both|produce|consume] [TASKS] [STEPS]
//! ```
//!
//! Start as many processes as you like, and restart ZooKeeper meanwhile: each task takes exactly STEPS steps.

use prodcon::recipes::{Config, Connection, Error, Mutex, Result, Session, SharedCount, Transaction};

const CAPACITY: i32 = 10;
const LOCK: &str = "/bounded-counter/lock";
const VALUE: &str = "/bounded-counter/value";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let usage = "usage: bounded_counter HOSTS OWNER [both|produce|consume] [TASKS] [STEPS]";
    let mut args = std::env::args().skip(1);
    let (hosts, owner) = args.next().zip(args.next()).ok_or(usage)?;
    let roles: &[_] = match args.next().as_deref() {
        None | Some("both") => &[("producer", 1), ("consumer", -1)],
        Some("produce") => &[("producer", 1)],
        Some("consume") => &[("consumer", -1)],
        Some(_) => return Err(usage.into()),
    };
    let tasks_per_role = args.next().map_or(Ok(4), |tasks| tasks.parse())?;
    let steps = args.next().map_or(Ok(25), |steps| steps.parse())?;

    let connection = Connection::new(Config::new(hosts).owner(&owner));
    let run = connection.session().await?.client().session_id();
    let mut tasks = tokio::task::JoinSet::new();
    for &(role, change) in roles {
        for index in 0..tasks_per_role {
            let progress = format!("/bounded-counter/progress/{run}-{role}-{index}");
            tasks.spawn(
                Task { name: format!("{owner}: {role} {index}"), change, steps, progress }.run(connection.clone()),
            );
        }
    }
    let finished: Result<()> = tasks.join_all().await.into_iter().collect();
    connection.close().await;
    finished?;
    println!("{owner}: done");
    Ok(())
}

struct Task {
    name: String,
    change: i32,
    steps: i32,
    /// Counts this task's steps in the same commits, so that a new session knows whether the last one landed.
    progress: String,
}

impl Task {
    async fn run(self, connection: Connection) -> Result<()> {
        loop {
            match async { self.take_steps(&connection.session().await?).await }.await {
                Err(error @ (Error::SessionLost | Error::OutcomeUnknown | Error::Unreachable { .. })) => {
                    println!("{} waits for ZooKeeper: {error}", self.name);
                }
                finished => return finished,
            }
        }
    }

    async fn take_steps(&self, session: &Session) -> Result<()> {
        let mutex = Mutex::new(session, LOCK)?;
        let (counter, progress) = (SharedCount::new(session, VALUE)?, SharedCount::new(session, &self.progress)?);
        counter.create_if_missing(0).await?;
        progress.create_if_missing(0).await?;
        let mut taken = progress.get().await?.value;
        while taken < self.steps {
            let guard = mutex.acquire().await?;
            let (current, changed) = counter.watch().await?;
            let next = current.map_or(0, |current| current.value) + self.change;
            if (0..=CAPACITY).contains(&next) {
                taken += 1;
                let step = Transaction::new().set(VALUE, next.to_be_bytes()).set(&self.progress, taken.to_be_bytes());
                guard.commit_and_release(step).await?;
                println!("{} made it {next}", self.name);
            } else {
                guard.release().await?;
                changed.await;
            }
        }
        // Only tidiness depends on this.
        let _ = session.client().delete(&self.progress, None).await;
        Ok(())
    }
}
