//! NATS servers on loopback that flush every write.

use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use crate::support::PATIENCE;
use crate::support::zookeeper::Port;

/// Killed on drop.
pub struct Cluster {
    _servers: Vec<Child>,
    /// Of each server: for clients, and for the other servers.
    ports: Vec<(Port, Port)>,
    _files: TempDir,
}

impl Cluster {
    /// `sync_interval` came with 2.10.
    pub async fn can_run() -> bool {
        let Ok(output) = Command::new("nats-server").arg("--version").output().await else { return false };
        let text = String::from_utf8_lossy(&output.stdout);
        let numbers = text.split(|it: char| !it.is_ascii_digit()).filter_map(|number| number.parse().ok());
        numbers.collect::<Vec<u32>>() >= vec![2, 10]
    }

    pub fn start(size: usize) -> Self {
        // On the disk that ZooKeeper uses.
        let files = tempfile::Builder::new().prefix("nats-").tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let ports: Vec<_> = (0..size).map(|_| (Port::reserve(), Port::reserve())).collect();
        let address = |port: &Port| format!("127.0.0.1:{}", port.number);
        let routes: Vec<_> = ports.iter().map(|(_, route)| format!("nats://{}", address(route))).collect();
        let server = |(index, (client, route)): (usize, &(Port, Port))| {
            let store = files.path().join(index.to_string());
            let mut config = json!({
                "server_name": format!("server-{index}"),
                "listen": address(client),
                "jetstream": {"store_dir": store, "sync_interval": "always"},
            });
            if size > 1 {
                config["cluster"] = json!({"name": "bench", "listen": address(route), "routes": routes});
            }
            let file = store.with_extension("conf");
            std::fs::write(&file, format!("{config:#}")).unwrap();
            let mut command = Command::new("nats-server");
            command.arg("--config").arg(file).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap()
        };
        Self { _servers: ports.iter().enumerate().map(server).collect(), ports, _files: files }
    }

    /// Clients are spread over the servers, as ZooKeeper's are.
    pub async fn connect(&self, client: usize) -> std::io::Result<Connection> {
        Connection::open(self.ports[client % self.ports.len()].0.number).await
    }

    /// Asks until it succeeds, since a request fails or is dropped while a leader is elected.
    pub async fn manage(&self, action: &str, request: &Value) {
        let attempt = async || {
            let mut connection = self.connect(0).await.map_err(|error| error.to_string())?;
            connection.request(&format!("$JS.API.{action}"), request.to_string().as_bytes()).await;
            timeout(Duration::from_secs(1), connection.outcome()).await.map_err(|error| error.to_string())?
        };
        let began = Instant::now();
        while let Err(error) = attempt().await {
            assert!(began.elapsed() < PATIENCE, "NATS cannot do {action}: {error}");
            sleep(Duration::from_millis(100)).await;
        }
    }
}
