//! `prodcon gateway`

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use super::{connect, listen, replica};
use crate::api;
use crate::operator::credentials;
use crate::recipes::Connection;
use crate::sidecar::Gateway;

const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The standing queue's name
    name: String,
    /// Where the namespace's Secret prodcon-zookeeper is mounted
    #[arg(long, default_value = "/prodcon-zookeeper", value_name = "FOLDER")]
    secret: PathBuf,
    /// The loopback address of POST /v1/items
    #[arg(long, default_value_t = (Ipv4Addr::LOCALHOST, api::PORT).into(), value_name = "ADDRESS")]
    listen: SocketAddr,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let listener = listen::bind_api(self.listen).await?;
        let shutdown = replica::asked_to_stop()?;
        let pod = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let (connection, root) =
            (Connection::new(self.connect()?.config()?.owner(&pod)), self.read(credentials::ROOT)?);
        Gateway::new(connection, root, self.name, pod).run(listener, shutdown).await;
        Ok(ExitCode::SUCCESS)
    }

    fn connect(&self) -> anyhow::Result<connect::Args> {
        let file = |key| Some(self.secret.join(key)).filter(|path| path.exists());
        Ok(connect::Args {
            zookeeper: Some(self.read(credentials::HOSTS)?),
            auth: Some(self.read(credentials::AUTH)?),
            sasl: file(credentials::SASL).map(|_| self.read(credentials::SASL)).transpose()?,
            tls_ca: file(credentials::AUTHORITY),
            tls_cert: file(credentials::CERTIFICATE),
            tls_key: file(credentials::KEY),
            session_timeout: SESSION_TIMEOUT,
        })
    }

    fn read(&self, key: &str) -> anyhow::Result<String> {
        let path = self.secret.join(key);
        std::fs::read_to_string(&path).with_context(|| {
            format!(
                "cannot read {}; mount the Secret prodcon-zookeeper at that folder, or give --secret",
                path.display()
            )
        })
    }
}
