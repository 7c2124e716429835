//! A scheduler hands tasks to workers through one queue, and collects their results from another.
//!
//! ```sh
//! cargo run --example scheduler -- HOSTS work NAME       # as many as you like; kill one in mid-task
//! cargo run --example scheduler -- HOSTS schedule COUNT
//! ```

use std::collections::BTreeSet;
use std::time::Duration;

use prodcon::recipes::{Config, Queue, Session};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let usage = "usage: scheduler HOSTS work NAME | scheduler HOSTS schedule COUNT";
    let [hosts, role, argument] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else { return Err(usage.into()) };
    let session = Session::connect(&Config::new(hosts)).await?;
    let tasks = Queue::new(&session, "/scheduler/tasks", "/scheduler/task-claims")?.bounded(8);
    let results = Queue::new(&session, "/scheduler/results", "/scheduler/result-claims")?;
    let outcome = match role.as_str() {
        "schedule" => schedule(&tasks, &results, argument.parse()?).await,
        "work" => work(&tasks, &results, argument).await,
        _ => Err(usage.into()),
    };
    session.close().await;
    outcome
}

async fn schedule(tasks: &Queue, results: &Queue, count: u32) -> Outcome {
    let hand_out = async {
        for task in 1..=count {
            tasks.put(task.to_string()).await?;
        }
        Outcome::Ok(())
    };
    let collect = async {
        let mut open: BTreeSet<_> = (1..=count).collect();
        while !open.is_empty() {
            let claim = results.take().await?;
            for result in claim.items() {
                let result = str::from_utf8(result)?;
                // A worker that dies after its put and before its ack causes a second result.
                if open.remove(&result.split(' ').next().unwrap_or_default().parse()?) {
                    println!("{result}");
                }
            }
            claim.ack().await?;
        }
        Ok(())
    };
    tokio::try_join!(hand_out, collect)?;
    println!("all {count} tasks are done");
    Ok(())
}

async fn work(tasks: &Queue, results: &Queue, name: &str) -> Outcome {
    loop {
        let claim = tasks.take().await?;
        for task in claim.items() {
            let number: u32 = str::from_utf8(task)?.parse()?;
            println!("{name} works on {number}");
            tokio::time::sleep(Duration::from_millis(50)).await;
            results.put(format!("{number} squared is {}, says {name}", u64::from(number).pow(2))).await?;
        }
        claim.ack().await?;
    }
}
