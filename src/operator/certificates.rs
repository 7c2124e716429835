//! Keeps the bundled servers supplied with a certificate.
//!
//! The Secret `NAME-authority` is read by the operator alone. The servers mount `NAME-tls`, and reload it as it
//! changes. Clients get only the authority's certificate, in their namespace's Secret.

use std::time::{Duration, SystemTime};

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use tracing::{info, warn};

use super::authority::{Authority, Certified, Terms};
use super::{Error, credentials};

const CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub struct Certificates {
    pub authority: Authority,
    secrets: Api<Secret>,
    servers_secret: String,
    terms: Terms,
}

impl Certificates {
    /// Reads the authority, or makes it at the first start. `hosts` is a connection string.
    pub async fn obtain(secrets: Api<Secret>, name: &str, hosts: &str, lifetime: Duration) -> Result<Self, Error> {
        let (own_secret, servers_secret) = (format!("{name}-authority"), format!("{name}-tls"));
        let stored = match secrets.get_opt(&own_secret).await? {
            Some(secret) => certified(&secret),
            None => {
                let new = Authority::generate()?;
                // Immutable, so that if two operators ever race here, the second fails and reads the first one's.
                let secret = Secret { immutable: Some(true), ..credentials::secret(&own_secret, data(new.clone())) };
                credentials::apply(&secrets, &own_secret, secret).await?;
                info!(secret = own_secret, "made a certificate authority");
                new
            }
        };
        let authority = Authority::parse(stored).ok_or(Error::BadAuthority(own_secret))?;
        let hosts = hosts.split(',').map(|host| host.rsplit_once(':').map_or(host, |(name, _)| name).to_owned());
        Ok(Self { authority, secrets, servers_secret, terms: Terms { hosts: hosts.collect(), lifetime } })
    }

    pub async fn keep_fresh(&self) {
        loop {
            if let Err(error) = self.renew_if_due().await {
                warn!(secret = self.servers_secret, %error, "cannot renew ZooKeeper's certificate, and will try again");
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    async fn renew_if_due(&self) -> Result<(), Error> {
        let (authority, name) = (&self.authority, &self.servers_secret);
        let is_fresh = |secret: Secret| {
            text(&secret, credentials::AUTHORITY) == authority.certificate
                && authority.is_fresh(&certified(&secret), &self.terms, SystemTime::now())
        };
        if self.secrets.get_opt(name).await?.is_some_and(is_fresh) {
            return Ok(());
        }
        let mut data = data(authority.issue(&self.terms, SystemTime::now())?);
        data.insert(credentials::AUTHORITY, authority.certificate.clone().into());
        credentials::apply(&self.secrets, name, credentials::secret(name, data)).await?;
        let lifetime = humantime::format_duration(self.terms.lifetime);
        info!(secret = name, %lifetime, "issued ZooKeeper's certificate");
        Ok(())
    }
}

fn data(certified: Certified) -> credentials::Data {
    [(credentials::CERTIFICATE, certified.certificate.into()), (credentials::KEY, certified.key.into())].into()
}

fn certified(secret: &Secret) -> Certified {
    Certified { certificate: text(secret, credentials::CERTIFICATE), key: text(secret, credentials::KEY) }
}

/// Empty if the key is missing.
fn text(secret: &Secret, key: &str) -> String {
    let value = secret.data.as_ref().and_then(|data| data.get(key));
    value.map_or_default(|value| String::from_utf8_lossy(&value.0).into_owned())
}
