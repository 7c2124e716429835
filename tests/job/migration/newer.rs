//! Jobs that hold what only a later release knows.

use std::process::Stdio;

use prodcon::job::ledger::{Ledger, WRITER, encode};
use prodcon::job::local;
use prodcon::recipes::{Config, Session};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::support::rig::PRODCON;
use crate::support::zookeeper::Port;
use crate::support::{http, soon};
use crate::{BY_HAND, Ran, STEADY, rig};

const TOO_OLD: &str = "a newer prodcon has stored";

#[tokio::test]
async fn a_command_and_a_gateway_that_are_too_old_say_so_and_change_nothing() {
    let (rig, _server) = rig(&[BY_HAND, STEADY]).await;
    rig.job().await.unwrap().set_name(&rig.name).await.unwrap();
    let session = Session::connect(&Config::new(&rig.hosts)).await.unwrap();
    let (client, path) = (session.client(), format!("{}/jobs/{}/ledger", local::ROOT, rig.uid));
    let ledger = Ledger::decode(&client.get_data(&path).await.unwrap().0).unwrap();
    let newer = encode(&Ledger { oldest_writer: WRITER + 1, ..ledger });
    client.set_data(&path, &newer, None).await.unwrap();

    let mut close = Command::new(PRODCON);
    Ran::of(close.args(["close", &rig.uid, "--zookeeper", &rig.hosts])).await.fails_saying(TOO_OLD);

    for (key, value) in [("hosts", rig.hosts.as_str()), ("auth", "user:password"), ("root", local::ROOT)] {
        std::fs::write(rig.path(key), value).unwrap();
    }
    let port = Port::reserve();
    let (address, mut gateway) = (format!("127.0.0.1:{}", port.number), Command::new(PRODCON));
    gateway.args(["gateway", &rig.name, "--listen", &address, "--secret"]).arg(rig.folder.path());
    let mut gateway = gateway.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut log = BufReader::new(gateway.stderr.take().unwrap()).lines();
    while !soon("the gateway's log", log.next_line()).await.unwrap().unwrap().contains(TOO_OLD) {}
    let reply = http::call(&address, "POST /v1/items", &[], "item").await.unwrap();
    assert!(reply.status == 503 && reply.text().contains(TOO_OLD), "{reply:?}");

    assert_eq!(client.get_data(&path).await.unwrap().0, newer);
}
