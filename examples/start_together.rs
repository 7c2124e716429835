//! One configuration node and two application nodes start together at a barrier, in whatever order they come up.
//!
//! ```sh
//! cargo run --example start_together -- HOSTS application NAME    # twice
//! cargo run --example start_together -- HOSTS configuration THREADS
//! ```

use prodcon::recipes::{Config, DoubleBarrier, Session, SharedCount};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let (hosts, name, setting) = match &args[..] {
        [hosts, role, name] if role == "application" => (hosts, name, None),
        [hosts, role, threads] if role == "configuration" => (hosts, role, Some(threads.parse()?)),
        _ => return Err("usage: start_together HOSTS application NAME | HOSTS configuration THREADS".into()),
    };
    let session = Session::connect(&Config::new(hosts).owner(name)).await?;
    let threads = SharedCount::new(&session, "/start-together/threads")?;
    if let Some(setting) = setting {
        // Written before this node enters, so that nobody can start without it.
        threads.set(setting).await?;
    }

    println!("{name} waits at the barrier");
    let membership = DoubleBarrier::new(&session, "/start-together/barrier", 3)?.enter().await?;
    println!("{name} starts with {} threads", threads.get().await?.value);
    membership.leave().await?;
    println!("{name} ends with the others");
    session.close().await;
    Ok(())
}
