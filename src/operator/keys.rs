//! The installation's one secret, and the ZooKeeper identities that follow from it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use sha1::Sha1;
use sha2::{Digest, Sha256};
use zookeeper_client::{Acl, AuthId, Permission};

use super::{Error, credentials};
use crate::recipes::Config;

pub struct Keys {
    key: Vec<u8>,
}

/// A `user:password` of ZooKeeper's digest scheme.
#[derive(Clone)]
pub struct Identity(String);

impl Keys {
    /// Reads the Secret, or makes it at the first start. It also holds what the bundled servers need.
    pub async fn obtain(secrets: &Api<Secret>, name: &str) -> Result<Self, Error> {
        if let Some(secret) = secrets.get_opt(name).await? {
            let key = secret.data.and_then(|mut data| data.remove("key")).filter(|key| key.0.len() >= 16);
            return key.map(|key| Self { key: key.0 }).ok_or_else(|| Error::BadKeys(name.to_owned()));
        }
        let keys = Self { key: rand::random::<[u8; 32]>().to_vec() };
        let data = BTreeMap::from([
            ("key", keys.key.clone()),
            ("quorum", keys.derive("quorum").into_bytes()),
            ("superDigest", keys.operator().digest().into()),
        ]);
        // Immutable, so that if two operators ever race here, the second fails and reads the first one's.
        credentials::apply(secrets, name, Secret { immutable: Some(true), ..credentials::secret(name, data) }).await?;
        Ok(keys)
    }

    pub fn operator(&self) -> Identity {
        Identity(format!("operator:{}", self.derive("operator")))
    }

    /// The UID gives a namespace that is created again under the same name no access to the old one's data.
    pub fn namespace(&self, name: &str, uid: &str) -> Identity {
        Identity(format!("namespace-{name}:{}", self.derive(&format!("namespace/{name}/{uid}"))))
    }

    fn derive(&self, purpose: &str) -> String {
        let hash = Sha256::new().chain_update(&self.key).chain_update(purpose).finalize();
        // Cut short, so that one password cannot be extended into another.
        BASE64_URL_SAFE_NO_PAD.encode(&hash[..18])
    }
}

impl Identity {
    pub fn new(login: impl Into<String>) -> Self {
        Self(login.into())
    }

    /// Logs in as this identity, and opens new nodes to it alone. ZooKeeper's "creator" would be every identity of
    /// the session, also a certificate or SASL user that other namespaces share.
    pub fn assume(&self, config: Config) -> Config {
        config.digest(self.login()).acl(vec![self.may(Permission::ALL)])
    }

    pub(super) fn login(&self) -> &str {
        &self.0
    }

    pub(super) fn may(&self, permission: Permission) -> Acl {
        Acl::new(permission, AuthId::new("digest", &self.digest()))
    }

    fn digest(&self) -> String {
        let user = self.0.split(':').next().unwrap_or_default();
        format!("{user}:{}", BASE64_STANDARD.encode(Sha1::digest(&self.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If the derivation changes, an upgrade locks every namespace out of its data.
    #[test]
    fn passwords_are_stable_and_differ_by_key_name_and_uid() {
        let password = |key: &str, name, uid| Keys { key: key.into() }.namespace(name, uid).0;
        assert_eq!(password("key", "team", "1"), "namespace-team:ymzKUoOReQIlDxLpFOc6xhcQ");
        for other in [password("other", "team", "1"), password("key", "other", "1"), password("key", "team", "2")] {
            assert_ne!(password("key", "team", "1"), other);
        }
    }
}
