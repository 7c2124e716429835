//! An office approves at most DESKS applications at once, in the order of their arrival.
//!
//! ```sh
//! cargo run --example approval_desk -- HOSTS [DESKS] [APPLICANTS]
//! ```

use std::time::Duration;

use prodcon::recipes::{Config, Limit, Result, Semaphore, Session};
use tokio::time::sleep;

const OFFICE: &str = "/approval-desk";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let config = Config::new(args.next().ok_or("usage: approval_desk HOSTS [DESKS] [APPLICANTS]")?);
    let desks = args.next().map_or(Ok(2), |desks| desks.parse())?;
    let applicants = args.next().map_or(Ok(6), |applicants| applicants.parse())?;

    let porter = Session::connect(&config).await?;
    let office = Semaphore::new(&porter, OFFICE, Limit::Fixed(desks))?;
    let mut visits = Vec::new();
    for number in 1..=applicants {
        let name = format!("applicant {number}");
        println!("{name} arrives");
        let visit = tokio::spawn(visit(Session::connect(&config.clone().owner(&name)).await?, desks));
        // The porter lets the next one in once this one has a place.
        loop {
            let inside = office.inspect().await?;
            if inside.holders.contains(&name) || inside.waiters.contains(&name) || visit.is_finished() {
                break;
            }
            sleep(Duration::from_millis(10)).await;
        }
        visits.push(visit);
    }
    for visit in visits {
        visit.await??;
    }
    porter.close().await;
    Ok(())
}

async fn visit(session: Session, desks: u32) -> Result<()> {
    let permit = Semaphore::new(&session, OFFICE, Limit::Fixed(desks))?.acquire().await?;
    println!("{} is at a desk", session.owner());
    tokio::select! {
        () = sleep(Duration::from_millis(300)) => println!("{} is approved", session.owner()),
        () = permit.lost() => println!("{} is sent home, since the desk may be given to another", session.owner()),
    }
    permit.release().await?;
    session.close().await;
    Ok(())
}
