//! A pipeline that release 0.2.0 left unfinished. To write format-2.txt, given a build of commit da24940:
//!
//! ```sh
//! PRODCON_RELEASED=path/to/prodcon cargo test --test job -- --ignored migration::pipeline::record
//! ```

use prodcon::job::{Counts, Job, Snapshot, local};
use prodcon::recipes::{Config, Session};
use tempfile::TempDir;
use tokio::process::Command;

use super::record::{cut_off, released_program, save};
use super::{load, restore};
use crate::support::eventually;
use crate::support::rig::{PRODCON, resource};
use crate::support::zookeeper::Ensemble;
use crate::{Ran, STEADY, sorted};

const FIXTURE: &str = "format-2.txt";
const ITEMS_BEFORE: u64 = 40;
const ITEMS: u64 = 50;

/// Until it is resumed, each job's first item hangs, its second is dead and its third waits for a retry. The second
/// job then fills up behind a hanging item, so results wait in both. The resumed producer prints in another order.
fn file(session_timeout: &str) -> String {
    let consumers = |workers: u32, hanging: &str| {
        format!(
            "consumers: {{workers: {workers}, command: [sh, -c, '[ -e resumed ] || case $PRODCON_ITEM_ID in \
             {hanging}) sleep infinity;; 2) exit 65;; 3) exit 1;; esac; \
             echo $1 $PRODCON_ATTEMPT >>$PRODCON_JOB; echo $1 | sed s/^/+/', _, '{{}}']}}
             retry: {{backoff: 20s, fatalExitCodes: [65]}}
             results: {{}}
             {session_timeout}"
        )
    };
    let producers = format!(
        "producers: {{command: [sh, -c, '[ -e resumed ] && exec seq {ITEMS} -1 1; seq {ITEMS_BEFORE}; seq 5; sleep infinity']}}
         buffer: {{deduplicate: Always}}"
    );
    let first = resource("first", &format!("{producers}\n{}", consumers(2, "1")));
    let relay = "producers: {fromJob: first}\nbuffer: {capacity: 12, deduplicate: WhilePending}";
    format!("{first}---\n{}", resource("second", &format!("{relay}\n{}", consumers(2, "1|9"))))
}

/// The UIDs of both jobs, in the pipeline's order, with their snapshots.
async fn jobs(session: &Session) -> Vec<(String, Snapshot)> {
    let mut jobs = Vec::new();
    for uid in sorted(Job::list(session, local::ROOT).await.unwrap()) {
        jobs.extend(Job::new(session.clone(), local::ROOT, &uid).snapshot().await.ok().map(|job| (uid, job)));
    }
    jobs
}

fn is_as_recorded(jobs: &[(String, Snapshot)]) -> bool {
    let first =
        Counts { produced: 40, consumed: 37, buffered: 1, in_flight: 1, dead: 1, duplicates: 5, ..Counts::default() };
    let second = Counts { produced: 18, consumed: 5, buffered: 10, in_flight: 2, dead: 1, ..Counts::default() };
    let has_every_kind =
        |job: &Snapshot| job.in_backoff == 1 && job.keys > 0 && job.results.as_ref().unwrap().count > 0;
    jobs.iter().map(|(_, job)| job.counts).eq([first, second]) && jobs.iter().all(|(_, job)| has_every_kind(job))
}

#[tokio::test]
#[ignore = "rewrites the fixture, and needs the released binary"]
async fn record() {
    let (server, folder) = (Ensemble::new(1).await, TempDir::new().unwrap());
    std::fs::write(folder.path().join("job.yaml"), file("sessionTimeout: 4s")).unwrap();
    let mut command = Command::new(released_program());
    command.args(["run", "job.yaml", "--zookeeper", &server.hosts()]).current_dir(&folder).kill_on_drop(true);
    let _runner = command.stdin(std::process::Stdio::null()).spawn().unwrap();
    let session = Session::connect(&Config::new(server.hosts())).await.unwrap();
    eventually("both jobs to be stuck", async || is_as_recorded(&jobs(&session).await)).await;
    cut_off(folder.path());
    save(&server, FIXTURE).await;
}

#[tokio::test]
async fn it_opens_whole_and_ends_exactly() {
    let (server, folder) = (Ensemble::shared().await, TempDir::new().unwrap());
    let (root, session) = restore(&server, &load(FIXTURE)).await;
    let before = jobs(&session).await;
    assert!(is_as_recorded(&before), "{before:#?}");

    std::fs::write(folder.path().join("job.yaml"), file(STEADY)).unwrap();
    std::fs::write(folder.path().join("resumed"), "").unwrap();
    let prodcon = async |args: &[&str]| {
        let mut command = Command::new(PRODCON);
        command.args(args).args(["--zookeeper", &format!("{}{root}", server.hosts())]).current_dir(&folder);
        Ran::of(command.env("XDG_STATE_HOME", folder.path()).kill_on_drop(true)).await.ok()
    };
    for (uid, _) in &before {
        assert_eq!(prodcon(&["dead", uid, "retry"]).await.stdout, "1 dead item retried\n");
    }
    let printed = prodcon(&["run", "job.yaml", "--resume", &before[0].0]).await.stdout;
    assert_eq!(sorted(printed.lines()), sorted((1..=ITEMS).map(|item| format!("++{item}"))));

    let ran = |job: &str| sorted(std::fs::read_to_string(folder.path().join(job)).unwrap().lines());
    let new = (ITEMS_BEFORE + 1..=ITEMS).map(|item| format!("{item} 1"));
    assert_eq!(ran("first"), sorted(["1 1", "2 1", "3 2"].map(String::from).into_iter().chain(new)));
    // The second job got the results of 4, 5, 6, ... as its items 1, 2, 3, ..., and had done its items 4 to 8.
    let left = (1..=ITEMS).filter(|item| !(7..=11).contains(item));
    assert_eq!(ran("second"), sorted(left.map(|item| format!("+{item} {}", if item == 6 { 2 } else { 1 }))));
    assert!(jobs(&session).await.is_empty());
}
