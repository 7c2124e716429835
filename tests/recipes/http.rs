//! The sidecar's calls for the recipes, made with curl.

use prodcon::recipes::zookeeper_client::CreateMode;
use prodcon::recipes::{AtomicLong, Config, Connection, Mutex, SharedCount};
use tokio::process::Command;

use crate::fixture::{BRIEF, Fixture, config};
use crate::program::{Program, run};
use crate::support::soon;

struct Sidecar(String);

impl Sidecar {
    async fn start(config: Config) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let sidecar = Self(format!("http://{}/v1", listener.local_addr().unwrap()));
        let routes = prodcon::sidecar::recipes::router(Connection::new(config), "/ns".into());
        tokio::spawn(axum::serve(listener, routes).into_future());
        sidecar
    }

    fn curl(&self, call: &str) -> Command {
        let (method, path) = call.split_once(' ').unwrap();
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--no-buffer", "--noproxy", "*", "--request", method]).arg(format!("{}{path}", self.0));
        curl
    }

    /// The body, followed by the status, which the OpenAPI description must list.
    async fn call(&self, call: &str) -> String {
        let reply = run(self.curl(call).args(["--write-out", "%{http_code}"])).await.1;
        let description = serde_json::json!(prodcon::sidecar::openapi::describe().await.0);
        let words: Vec<_> = call.split([' ', '/']).collect();
        let operation = &description["paths"][format!("/v1/{}/{{name}}", words[2])][words[0].to_lowercase()];
        assert!(operation["responses"][&reply[reply.len() - 3..]].is_object(), "{call} gave {reply}");
        reply
    }

    async fn hold(&self, call: &str) -> (Program, i64) {
        let mut holder = Program::start(&mut self.curl(call));
        let token = holder.line().await.parse().unwrap();
        (holder, token)
    }
}

#[tokio::test]
async fn a_lock_is_held_while_its_connection_is_open() {
    let fixture = Fixture::new().await;
    let sidecar = Sidecar::start(config(&fixture.hosts())).await;
    let (holder, token) = sidecar.hold("POST /locks/a").await;
    assert!(sidecar.call("POST /locks/a?wait=0s").await.ends_with("409"));

    let waiter = Program::start(&mut sidecar.curl("GET /locks/a"));
    fixture.await_children("/ns/locks/a", 2).await;
    drop(waiter);
    fixture.await_children("/ns/locks/a", 1).await;
    drop(holder);
    let next = soon("the lock", Mutex::new(&fixture.observer, "/ns/locks/a").unwrap().acquire()).await.unwrap();
    assert!(next.token() > token);
}

#[tokio::test]
async fn a_hold_that_may_be_lost_is_cut_off() {
    let fixture = Fixture::new().await;
    let proxy = fixture.proxy();
    let sidecar = Sidecar::start(fixture.config_via(&proxy.hosts()).session_timeout(BRIEF)).await;
    let (holder, _) = sidecar.hold("POST /locks/a").await;
    proxy.blackhole();
    assert_ne!(holder.finish().await.0, Some(0));
}

#[tokio::test]
async fn a_caller_sets_the_limit_only_where_no_job_does() {
    let fixture = Fixture::new().await;
    let sidecar = Sidecar::start(config(&fixture.hosts())).await;
    assert!(sidecar.call("POST /semaphores/s").await.ends_with("give ?permits=N\"}400"));
    let _first = sidecar.hold("POST /semaphores/s?permits=1").await;
    assert!(sidecar.call("POST /semaphores/s?wait=0s").await.ends_with("409"));
    let _second = sidecar.hold("POST /semaphores/s?permits=2").await;

    let persistent = CreateMode::Persistent.with_acls(fixture.observer.acls());
    fixture.observer.client().mkdir("/ns/semaphores/s/jobs/uid_2", &persistent).await.unwrap();
    assert!(sidecar.call("POST /semaphores/s?permits=9&wait=0s").await.ends_with("409"));
    assert_eq!(SharedCount::new(&fixture.observer, "/ns/semaphores/s/limit").unwrap().get().await.unwrap().value, 2);
}

#[tokio::test]
async fn barriers_counters_and_bad_calls() {
    let fixture = Fixture::new().await;
    let sidecar = Sidecar::start(config(&fixture.hosts())).await;
    for (call, ending) in [
        ("PUT /barriers/b", "204"),
        ("GET /barriers/b?wait=50ms", "409"),
        ("DELETE /barriers/b", "204"),
        ("GET /barriers/b", "204"),
        ("GET /counters/n", "0\n200"),
        ("POST /counters/n", "1\n200"),
        ("POST /counters/n?add=-3", "-2\n200"),
        ("POST /counters/n?add=-9223372036854775808", "overflow\"}409"),
        ("POST /counters/n?add=many", "400"),
        ("POST /counters/n?ad=2", "400"),
        ("POST /counters/a%2Fb", "no /\"}400"),
        ("POST /counters/a%00", "400"),
        ("POST /semaphores/s?permits=0", "400"),
        ("POST /locks/a?wait=5", "400"),
    ] {
        let reply = sidecar.call(call).await;
        assert!(reply.ends_with(ending), "{call}: {reply}");
    }
    assert_eq!(AtomicLong::new(&fixture.observer, "/ns/counters/n").unwrap().get().await, Ok(-2));
}

#[tokio::test]
async fn an_unreachable_server_is_a_503() {
    let port = crate::support::zookeeper::Port::reserve();
    let config = Config::new(format!("127.0.0.1:{}", port.number)).connect_timeout(BRIEF / 10);
    assert!(Sidecar::start(config).await.call("GET /counters/n").await.ends_with("503"));
}
