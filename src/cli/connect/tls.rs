//! Certificate files, which are followed as they are renewed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use tracing::{info, warn};
use zookeeper_client::{TlsCa, TlsCerts, TlsDynamicCerts, TlsIdentity, TlsOptions};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct Files {
    pub authorities: PathBuf,
    /// The client's certificate and its key.
    pub identity: Option<[PathBuf; 2]>,
}

#[derive(PartialEq)]
struct Contents {
    authorities: String,
    identity: Option<[String; 2]>,
}

impl Files {
    /// Each connection uses what the files then hold, or else the last contents that were usable.
    pub fn follow(self) -> anyhow::Result<TlsOptions> {
        let contents = self.read()?;
        let certs = TlsDynamicCerts::new(contents.parse()?);
        // A pipe can be read only once.
        if self.identity.iter().flatten().chain([&self.authorities]).all(|file| file.is_file()) {
            tokio::spawn(self.keep_current(certs.clone(), contents));
        }
        Ok(TlsOptions::new().with_certs(certs))
    }

    async fn keep_current(self, certs: TlsDynamicCerts, mut current: Contents) {
        let mut has_warned = false;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let renewal = self.read().and_then(|contents| {
                if contents != current {
                    certs.update(contents.parse()?);
                    current = contents;
                    info!("the TLS files have changed, and new connections use them");
                }
                Ok(())
            });
            if let (Err(error), false) = (&renewal, has_warned) {
                warn!("keeping the earlier certificates: {error:#}");
            }
            has_warned = renewal.is_err();
        }
    }

    fn read(&self) -> anyhow::Result<Contents> {
        let identity = self.identity.as_ref().map(|[cert, key]| anyhow::Ok([read_pem(cert)?, read_pem(key)?]));
        Ok(Contents { authorities: read_pem(&self.authorities)?, identity: identity.transpose()? })
    }
}

impl Contents {
    fn parse(&self) -> anyhow::Result<TlsCerts> {
        let authorities = TlsCa::from_pem(&self.authorities).context("--tls-ca has no usable certificate")?;
        let mut certs = TlsCerts::builder().with_ca(authorities);
        if let Some([cert, key]) = &self.identity {
            certs =
                certs.with_identity(TlsIdentity::from_pem(cert, key).context("--tls-cert or --tls-key is unusable")?);
        }
        Ok(certs.build()?)
    }
}

fn read_pem(file: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    anyhow::ensure!(text.contains("-----BEGIN "), "{} is not a PEM file", file.display());
    Ok(text)
}
