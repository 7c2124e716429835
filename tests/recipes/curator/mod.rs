//! Real Curator clients and ours on one path. Both append to a file, which is the outside observer.

use std::io::Write;
use std::time::Duration;

use futures::future::join_all;
use prodcon::recipes::{AtomicLong, Barrier, DoubleBarrier, Limit, Mutex, Queue, Semaphore, SharedCount};
use tempfile::NamedTempFile;
use tokio::time::sleep;

use crate::fixture::Fixture;
use crate::program::{Program, peak};
use crate::support::{eventually, java, soon};

async fn start() -> (Fixture, Program) {
    let fixture = Fixture::new().await;
    let command = || java::command("tests/recipes/curator", &java::curator_classpath());
    let mut java = tokio::process::Command::from(tokio::task::spawn_blocking(command).await.unwrap());
    let curator = Program::start(java.args(java::QUICK_START).arg("Peer").arg(fixture.hosts()));
    (fixture, curator)
}

struct Log(NamedTempFile);

impl Log {
    fn new() -> Self {
        Self(tempfile::Builder::new().append(true).tempfile().unwrap())
    }

    fn path(&self) -> String {
        self.0.path().display().to_string()
    }

    fn append(&self, line: &str) {
        self.0.as_file().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn lines(&self) -> Vec<String> {
        std::fs::read_to_string(&self.0).unwrap().lines().map(str::to_owned).collect()
    }

    async fn visit(&self, _guard: impl Sized) {
        self.append("+ rust");
        sleep(Duration::from_millis(3)).await;
        self.append("- rust");
    }

    fn assert_visits(&self, count: usize, limit: i32) {
        let lines = self.lines();
        assert_eq!(lines.len(), 2 * count);
        assert!(peak(lines.iter().map(String::as_str)) <= limit, "{lines:?}");
    }
}

/// Three tasks that each do it twenty times, as Curator's side does with `3 20`.
async fn sixty_times(action: impl AsyncFn()) {
    let task = async |_| {
        for _ in 0..20 {
            action().await;
        }
    };
    soon("our rounds", join_all((0..3).map(task))).await;
}

#[tokio::test]
async fn mutex() {
    let (fixture, mut curator) = start().await;
    let mutex = Mutex::new(&fixture.session("rust").await, "/lock").unwrap();
    curator.ask("acquire /lock mutex").await;
    assert!(mutex.try_acquire().await.unwrap().is_none());
    curator.ask("release /lock").await;

    let (gate, log) = (mutex.acquire().await.unwrap(), Log::new());
    curator.send(&format!("contend /lock mutex 3 20 {}", log.path())).await;
    let open = async {
        fixture.await_children("/lock", 7).await;
        assert!(log.lines().is_empty());
        drop(gate);
    };
    tokio::join!(open, sixty_times(async || log.visit(mutex.acquire().await.unwrap()).await), curator.line());
    log.assert_visits(120, 1);
}

#[tokio::test]
async fn semaphore_with_a_fixed_limit() {
    let (fixture, mut curator) = start().await;
    let semaphore = Semaphore::new(&fixture.session("rust").await, "/s", Limit::Fixed(2)).unwrap();
    curator.ask("acquire /s 2").await;
    let second = semaphore.acquire_up_to(2).await.unwrap();
    assert_eq!(second.len(), 1);
    curator.ask("release /s").await;

    let (gate, log) = ((second, semaphore.acquire().await.unwrap()), Log::new());
    curator.send(&format!("contend /s 2 3 20 {}", log.path())).await;
    fixture.await_children("/s/leases", 3).await;
    let open = async {
        fixture.await_children("/s/locks", 6).await;
        let seen = semaphore.inspect().await.unwrap();
        assert_eq!((seen.holders, seen.waiters[0].as_str()), (vec!["rust".to_owned(); 2], "curator"));
        assert!(log.lines().is_empty());
        drop(gate);
    };
    tokio::join!(open, sixty_times(async || log.visit(semaphore.acquire().await.unwrap()).await), curator.line());
    log.assert_visits(120, 2);
}

#[tokio::test]
async fn semaphore_with_a_shared_limit() {
    let (fixture, mut curator) = start().await;
    let session = fixture.session("rust").await;
    let semaphore = Semaphore::new(&session, "/s", Limit::Shared("/s/limit".into())).unwrap();
    let (first, _) = tokio::join!(semaphore.acquire(), async {
        fixture.await_children("/s/locks", 1).await;
        curator.ask("raise /s/limit 1 1").await
    });
    assert_eq!(first.as_ref().unwrap().limit(), 1);

    curator.send("acquire /s /s/limit").await;
    fixture.await_children("/s/leases", 2).await;
    assert_eq!(semaphore.inspect().await.unwrap().waiters, ["curator"]);
    SharedCount::new(&session, "/s/limit").unwrap().set(2).await.unwrap();
    curator.line().await;
    assert_eq!(semaphore.inspect().await.unwrap().holders, ["rust", "curator"]);
}

#[tokio::test]
async fn barrier() {
    let (fixture, mut curator) = start().await;
    let barrier = Barrier::new(&fixture.session("rust").await, "/gate").unwrap();
    for curator_sets in [true, false] {
        if curator_sets {
            curator.ask("set-barrier /gate").await;
        } else {
            barrier.set().await.unwrap();
        }
        let mut waiters = Box::pin(join_all((0..3).map(|_| barrier.wait())));
        tokio::select! {
            _ = &mut waiters => panic!("passed a barrier that is up"),
            passed = curator.ask("pass-barrier /gate 200") => assert_eq!(passed, "false"),
        }
        if curator_sets {
            curator.send("pass-barrier /gate 90000").await;
            barrier.remove().await.unwrap();
            assert_eq!(curator.line().await, "true");
        } else {
            curator.ask("remove-barrier /gate").await;
        }
        assert!(soon("the waiters", waiters).await.iter().all(Result::is_ok));
    }
}

#[tokio::test]
async fn double_barrier() {
    let (fixture, mut curator) = start().await;
    // Names decide who leaves last, and they are random on Curator's side, so this takes several rounds.
    for round in 0..8 {
        let (path, log, curator_is_first) = (format!("/round-{round}"), Log::new(), round % 2 == 0);
        let member = async |index: u64| {
            let barrier = DoubleBarrier::new(&fixture.session("rust").await, &path, 4).unwrap();
            if curator_is_first {
                eventually("Curator's members", async || fixture.children(&path).await.len() >= 2).await;
            }
            log.append("1 arrives");
            let membership = barrier.enter().await.unwrap();
            log.append("2 works");
            sleep(Duration::from_millis(60 * index)).await;
            log.append("2 has worked");
            membership.leave().await.unwrap();
            log.append("3 has left");
        };
        let theirs = async {
            if !curator_is_first {
                fixture.await_children(&path, 2).await;
            }
            curator.ask(&format!("meet {path} 4 2 {}", log.path())).await
        };
        soon("the round", async { tokio::join!(member(0), member(1), theirs) }).await;
        let lines = log.lines();
        assert!(lines.len() == 16 && lines.is_sorted_by_key(|line| line.as_bytes()[0]), "{lines:?}");
        fixture.await_children(&path, 0).await;
    }
}

#[tokio::test]
async fn counters() {
    let (fixture, mut curator) = start().await;
    let session = fixture.session("rust").await;
    let (long, count) = (AtomicLong::new(&session, "/long").unwrap(), SharedCount::new(&session, "/count").unwrap());
    long.set(1 << 40).await.unwrap();
    count.set(-7).await.unwrap();
    assert_eq!(curator.ask("get-count /count").await, "-7");

    tokio::join!(curator.ask("add /long 3 20"), sixty_times(async || assert!(long.add(1).await.unwrap() > 1 << 40)));
    assert_eq!(long.get().await.unwrap(), (1 << 40) + 120);
    assert_eq!(curator.ask("get /long").await, ((1_i64 << 40) + 120).to_string());

    let raise = async || {
        while let seen = count.get().await.unwrap()
            && !count.compare_and_set(&seen, seen.value + 1).await.unwrap()
        {}
    };
    tokio::join!(curator.ask("raise /count 3 20"), sixty_times(raise));
    assert_eq!(count.get().await.unwrap().value, 113);
}

#[tokio::test]
async fn queue() {
    let (fixture, mut curator) = start().await;
    let queue = Queue::new(&fixture.session("rust").await, "/q", "/q-locks").unwrap();
    curator.ask("put-together /q a b").await;
    let claim = queue.take().await.unwrap();
    assert_eq!(claim.items(), [b"a", b"b"]);

    // Curator passes over what we have claimed, and takes it up when we give it back.
    let log = Log::new();
    queue.put_together(&[b"c", b"d"]).await.unwrap();
    curator.ask(&format!("consume /q {}", log.path())).await;
    fixture.await_children("/q", 1).await;
    drop(claim);
    fixture.await_children("/q", 0).await;
    assert_eq!(log.lines(), ["curator c", "curator d", "curator a", "curator b"]);

    let mut items: Vec<_> = (0..120).map(|number| number.to_string()).collect();
    let consume = async {
        loop {
            let claim = queue.take().await.unwrap();
            log.append(&format!("rust {}", String::from_utf8_lossy(&claim.items()[0])));
            claim.ack().await.unwrap();
        }
    };
    let produce = async {
        let ours = join_all(items[..60].iter().map(async |item| queue.put(item).await.unwrap()));
        let theirs = format!("put /q {}", items[60..].join(" "));
        tokio::join!(ours, curator.ask(&theirs));
        fixture.await_children("/q", 0).await;
    };
    tokio::select! {
        () = consume => {}
        () = produce => {}
    }
    let mut consumed: Vec<_> = log.lines()[4..].iter().map(|line| line.split_once(' ').unwrap().1.to_owned()).collect();
    consumed.sort();
    items.sort();
    assert_eq!(consumed, items);
}
