//! Chroots, ACLs, SASL and TLS.

use std::time::Duration;

use prodcon::recipes::zookeeper_client::{self as zk, Acl, AuthId, Permission, TlsOptions};
use prodcon::recipes::{AtomicLong, Config, Error, Mutex, Result, Session};

use crate::fixture::{Fixture, config, connect};
use crate::program::{prodcon, run};
use crate::support::zookeeper::{Ensemble, Options};
use crate::support::{certificates, eventually, soon};

const REFUSED: Result<i64> = Err(Error::ZooKeeper(zk::Error::NoAuth));

async fn add(config: Config, path: &str) -> Result<i64> {
    let session = Session::connect(&config).await?;
    AtomicLong::new(&session, path)?.add(1).await
}

#[tokio::test]
async fn credentials_close_new_nodes_to_others() {
    let fixture = Fixture::new().await;
    let (anonymous, user) = (|| config(&fixture.hosts()), |credentials| config(&fixture.hosts()).digest(credentials));
    assert_eq!(add(user("ann:secret"), "/ann/counter").await, Ok(1));
    assert_eq!(add(user("ann:wrong"), "/ann/counter").await, REFUSED);
    assert_eq!(add(anonymous(), "/ann/counter").await, REFUSED);
    let intruder = Mutex::new(&fixture.observer, "/ann/lock").unwrap();
    assert_eq!(intruder.acquire().await.unwrap_err(), Error::ZooKeeper(zk::Error::NoAuth));

    let open = vec![Acl::new(Permission::ALL, AuthId::anyone())];
    assert_eq!(add(user("ann:secret").acl(open), "/shared").await, Ok(1));
    assert_eq!(add(anonymous(), "/shared").await, Ok(2));

    let (_, printed, _) = run(&mut prodcon(&fixture.hosts(), "counter /ann/counter get --auth ann:secret")).await;
    assert_eq!(printed, "1\n");
}

#[tokio::test]
async fn a_chroot_is_created_and_confines() {
    let fixture = Fixture::new().await;
    assert_eq!(add(config(&format!("{}/a/b", fixture.hosts())), "/counter").await, Ok(1));
    assert_eq!(AtomicLong::new(&fixture.observer, "/a/b/counter").unwrap().get().await, Ok(1));
}

#[tokio::test]
async fn heartbeats_prove_a_session_that_may_not_read_the_root() {
    let fixture = Fixture::new().await;
    let chroot = format!("{}/closed", fixture.hosts());
    connect(config(&chroot).digest("ann:secret")).await.close().await;
    let session = connect(config(&chroot).session_timeout(Duration::from_secs(10))).await;
    let (mut trust, _heartbeat) = (session.trust(), session.keep_heartbeat());
    let first = *trust.borrow();
    soon("a heartbeat", trust.wait_for(|&until| until > first)).await.unwrap();
}

/// A server that knows ann, with the file that says so.
async fn sasl_server(demands_login: bool) -> (Ensemble, tempfile::NamedTempFile) {
    let jaas = tempfile::NamedTempFile::new().unwrap();
    let users = "Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_ann=\"secret\"; };";
    std::fs::write(&jaas, users).unwrap();
    let options = Options {
        settings: vec![
            "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider".into(),
            format!("sessionRequireClientSASLAuth={demands_login}"),
        ],
        jvm_flags: vec![format!("-Djava.security.auth.login.config={}", jaas.path().display())],
        ..Options::default()
    };
    (Ensemble::with(1, options).await, jaas)
}

#[tokio::test]
async fn holds_and_waits_outlast_restarts_of_a_server_that_demands_sasl_but_not_a_change_of_password() {
    let (ensemble, jaas) = sasl_server(true).await;
    let hosts = format!("{}/chroot", ensemble.hosts());
    assert_eq!(add(config(&hosts), "/counter").await, Err(Error::AuthFailed));
    let login = || connect(config(&hosts).sasl("ann", "secret"));
    let (holder, waiter) = (login().await, login().await);
    let guard = Mutex::new(&holder, "/lock").unwrap().acquire().await.unwrap();
    let lost = tokio::spawn(guard.lost());
    let mutex = Mutex::new(&waiter, "/lock").unwrap();
    let next = tokio::spawn(async move { mutex.acquire().await });
    let in_line = async || holder.retry(|| holder.client().list_children("/lock")).await.unwrap().len();
    eventually("the waiter to be in line", async || in_line().await == 2).await;

    let counter = AtomicLong::new(&holder, "/counter").unwrap();
    for round in 1..=2 {
        ensemble.stop_all();
        let (sum, ()) = tokio::join!(soon("a sum", counter.add(1)), ensemble.start_all());
        assert_eq!((sum, in_line().await), (Ok(round), 2));
    }
    assert!(!lost.is_finished() && !next.is_finished());
    drop(guard);
    let guard = soon("the waiter's turn", next).await.unwrap().unwrap();

    let lost = tokio::spawn(guard.lost());
    std::fs::write(&jaas, std::fs::read_to_string(&jaas).unwrap().replace("secret", "other")).unwrap();
    ensemble.stop_all();
    ensemble.start_all().await;
    soon("the hold's end", lost).await.unwrap();
    soon("the session's end", waiter.lost()).await;
}

#[tokio::test]
async fn sasl_checks_the_password() {
    let (ensemble, _jaas) = sasl_server(false).await;
    let hosts = ensemble.hosts();
    assert_eq!(add(config(&hosts).sasl("ann", "secret"), "/counter").await, Ok(1));
    assert_eq!(add(config(&hosts), "/counter").await, REFUSED);
    assert_eq!(add(config(&hosts).sasl("ann", "wrong"), "/counter").await, Err(Error::AuthFailed));
    assert_eq!(run(&mut prodcon(&hosts, "counter /counter get --sasl ann:secret")).await.1, "1\n");
}

#[tokio::test]
async fn tls_checks_both_certificates_and_the_host_name() {
    let settings = vec!["ssl.clientAuth=need".into()];
    let ensemble = Ensemble::with(1, Options { tls: true, settings, ..Options::default() }).await;
    let (dir, hosts) = (ensemble.folder(), ensemble.secure_hosts());
    certificates::authority(dir, "stranger");
    certificates::certify(dir, "client", "ca", "IP:127.0.0.1");
    let pem = |file| std::fs::read_to_string(dir.join(file)).unwrap();

    let trusting = |authority| TlsOptions::new().with_pem_ca(&pem(authority)).unwrap();
    let as_client = |tls: TlsOptions| tls.with_pem_identity(&pem("client.crt"), &pem("client.key")).unwrap();
    assert_eq!(add(config(&hosts).tls(as_client(trusting("ca.crt"))), "/counter").await, Ok(1));
    for (hosts, tls) in [
        (&hosts, as_client(trusting("stranger.crt"))),
        (&hosts, trusting("ca.crt")),
        (&hosts.replace("127.0.0.1", "localhost"), as_client(trusting("ca.crt"))),
    ] {
        let refused = add(config(hosts).connect_timeout(Duration::from_secs(1)).tls(tls), "/counter").await;
        assert!(refused.unwrap_err().to_string().contains("certificate"));
    }
    let words = "counter /counter get --tls-ca ca.crt --tls-cert client.crt --tls-key client.key";
    assert_eq!(run(prodcon(&hosts, words).current_dir(dir)).await.1, "1\n");
}

#[tokio::test]
async fn a_command_keeps_its_lock_through_a_change_of_authority() {
    let ensemble = Ensemble::with(1, Options { tls: true, ..Options::default() }).await;
    let (dir, log) = (ensemble.folder(), ensemble.folder().join("command.log"));
    let mut command = prodcon(&ensemble.secure_hosts(), "lock /lock --log info --session-timeout 2m --tls-ca ca.crt");
    command.args(["--", "sh", "-c", "echo held >&2; until [ -e end ]; do sleep 0.1; done"]).current_dir(dir);
    let mut holder = command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
    let says = async |words| eventually(words, async || std::fs::read_to_string(&log).unwrap().contains(words)).await;
    says("held\n").await;

    std::fs::write(dir.join("ca.crt"), "cut short").unwrap();
    says("keeping the earlier certificates: ca.crt is not a PEM file").await;
    ensemble.stop_all();
    ensemble.replace_certificates();
    ensemble.start_all().await;
    says("back, with the same session").await;
    std::fs::write(dir.join("end"), "").unwrap();
    assert!(soon("the command's end", holder.wait()).await.unwrap().success());
}
