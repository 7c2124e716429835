//! The Secret through which a namespace's sidecars reach ZooKeeper.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Api;
use kube::api::{Patch, PatchParams};

use crate::sidecar::Variable;

pub const SECRET: &str = "prodcon-zookeeper";

pub const HOSTS: &str = "hosts";
pub const AUTH: &str = "auth";
pub const ROOT: &str = "root";
pub const SASL: &str = "sasl";
pub const AUTHORITY: &str = "ca.crt";
pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";

/// Keys of the Secret, each with the sidecar's variable that holds its value.
pub const VARIABLES: [(&str, &str); 3] =
    [(HOSTS, Variable::ZooKeeper.name()), (AUTH, Variable::Auth.name()), (ROOT, Variable::Root.name())];
pub const OPTIONAL_VARIABLES: [(&str, &str); 1] = [(SASL, Variable::Sasl.name())];
/// Keys of the Secret, each with the sidecar's variable that holds its path.
pub const OPTIONAL_FILES: [(&str, &str); 3] =
    [(AUTHORITY, Variable::TlsCa.name()), (CERTIFICATE, Variable::TlsCert.name()), (KEY, Variable::TlsKey.name())];

pub type Data = BTreeMap<&'static str, Vec<u8>>;

pub fn secret(name: &str, data: Data) -> Secret {
    Secret {
        metadata: ObjectMeta {
            name: Some(name.into()),
            labels: Some([("app.kubernetes.io/managed-by".into(), "prodcon".into())].into()),
            ..ObjectMeta::default()
        },
        data: Some(data.into_iter().map(|(key, value)| (key.into(), ByteString(value))).collect()),
        ..Secret::default()
    }
}

/// Writes a namespace's Secret, unless it is right already.
pub async fn ensure(secrets: &Api<Secret>, data: Data) -> kube::Result<()> {
    let wanted = secret(SECRET, data);
    match secrets.get_opt(SECRET).await? {
        Some(found) if found.data == wanted.data => Ok(()),
        _ => apply(secrets, SECRET, wanted).await,
    }
}

/// Unlike a plain create, an apply can be granted for one name alone.
pub async fn apply(secrets: &Api<Secret>, name: &str, secret: Secret) -> kube::Result<()> {
    secrets.patch(name, &PatchParams::apply("prodcon").force(), &Patch::Apply(secret)).await.map(drop)
}
