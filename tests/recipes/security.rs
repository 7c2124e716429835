//! Chroots, ACLs, SASL and TLS.

use std::path::Path;
use std::time::Duration;

use prodcon::recipes::zookeeper_client::{self as zk, Acl, AuthId, Permission, TlsOptions};
use prodcon::recipes::{AtomicLong, Config, Error, Mutex, Result, Session};
use tokio::process::Command;

use crate::fixture::{Fixture, config, connect};
use crate::program::{prodcon, run};
use crate::support::zookeeper::{Ensemble, Options, Port};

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
    crate::support::soon("a heartbeat", trust.wait_for(|&until| until > first)).await.unwrap();
}

#[tokio::test]
async fn sasl_checks_the_password() {
    let jaas = tempfile::NamedTempFile::new().unwrap();
    let users = "Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_ann=\"secret\"; };";
    std::fs::write(&jaas, users).unwrap();
    let options = Options {
        settings: vec!["authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider".into()],
        jvm_flags: vec![format!("-Djava.security.auth.login.config={}", jaas.path().display())],
        ..Options::default()
    };
    let ensemble = Ensemble::with(1, options).await;
    let hosts = ensemble.hosts();
    assert_eq!(add(config(&hosts).sasl("ann", "secret"), "/counter").await, Ok(1));
    assert_eq!(add(config(&hosts), "/counter").await, REFUSED);
    assert_eq!(add(config(&hosts).sasl("ann", "wrong"), "/counter").await, Err(Error::AuthFailed));
    assert_eq!(run(&mut prodcon(&hosts, "counter /counter get --sasl ann:secret")).await.1, "1\n");
}

/// Writes `NAME.key` and `NAME.crt`: an authority's, or those of a loopback host that an authority vouches for.
async fn certify(dir: &Path, name: &str, authority: Option<&str>) {
    let mut words =
        format!("req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.crt");
    if let Some(authority) = authority {
        words += &format!(" -CA {authority}.crt -CAkey {authority}.key -addext basicConstraints=CA:FALSE");
        words += " -addext subjectAltName=IP:127.0.0.1";
    }
    let (code, _, errors) = run(Command::new("openssl").args(words.split(' ')).current_dir(dir)).await;
    assert_eq!(code, 0, "{errors}");
}

#[tokio::test]
async fn tls_checks_both_certificates() {
    let files = tempfile::tempdir().unwrap();
    let (dir, port) = (files.path(), Port::reserve());
    for (name, authority) in [("ca", None), ("stranger", None), ("server", Some("ca")), ("client", Some("ca"))] {
        certify(dir, name, authority).await;
    }
    let pem = |file| std::fs::read_to_string(dir.join(file)).unwrap();
    std::fs::write(dir.join("server.pem"), pem("server.key") + &pem("server.crt")).unwrap();
    let settings = vec![
        format!("secureClientPortAddress=127.0.0.1\nsecureClientPort={}", port.number),
        format!("ssl.keyStore.location={0}/server.pem\nssl.trustStore.location={0}/ca.crt", dir.display()),
        "ssl.keyStore.type=PEM\nssl.trustStore.type=PEM".into(),
        "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory".into(),
    ];
    let _ensemble = Ensemble::with(1, Options { settings, ..Options::default() }).await;
    let hosts = format!("127.0.0.1:{}", port.number);

    let trusting = |authority| TlsOptions::new().with_pem_ca(&pem(authority)).unwrap();
    let as_client = |tls: TlsOptions| tls.with_pem_identity(&pem("client.crt"), &pem("client.key")).unwrap();
    assert_eq!(add(config(&hosts).tls(as_client(trusting("ca.crt"))), "/counter").await, Ok(1));
    for unproven in [as_client(trusting("stranger.crt")), trusting("ca.crt")] {
        let refused = add(config(&hosts).connect_timeout(Duration::from_secs(1)).tls(unproven), "/counter").await;
        assert!(refused.unwrap_err().to_string().contains("certificate"));
    }
    let words = "counter /counter get --tls-ca ca.crt --tls-cert client.crt --tls-key client.key";
    assert_eq!(run(prodcon(&hosts, words).current_dir(dir)).await.1, "1\n");
}
