//! Each namespace's own subtree of ZooKeeper, and its own identity there.
//!
//! The root belongs to the operator alone. `ROOT/NAMESPACE` holds the namespace's UID and is open to the namespace's
//! identity. All below is made by that identity and open to no other, so the operator acts on jobs as that identity.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::info;
use zookeeper_client::{self as zk, Acl, Acls, CreateMode, Permission, TlsOptions};

use super::keys::{Identity, Keys};
use super::{Error, credentials};
use crate::job::{Job, delete_tree, optional};
use crate::recipes::{self, Connection};

/// How to reach ZooKeeper.
pub struct Ensemble {
    pub config: recipes::Config,
    pub hosts: String,
    pub root: String,
    /// The chart's own ensemble, which is prodcon's alone and takes the operator for its super user.
    pub bundled: bool,
    /// Of the servers' certificates, if the operator issues them.
    pub certificate_lifetime: Option<Duration>,
    /// Their authority's certificate, from [`trust`](Self::trust) on.
    pub authority: Option<String>,
    /// Who may create the root of an external ensemble, if not everyone may.
    pub admin: Option<Identity>,
    /// What sidecars need too.
    pub sasl: Option<String>,
    pub tls_ca: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

impl Ensemble {
    /// The keys of a namespace's Secret that not every installation has.
    pub fn extra_keys(&self) -> Vec<String> {
        let sasl = self.sasl.as_ref().map(|_| credentials::SASL);
        let authority = self.certificate_lifetime.map(|_| credentials::AUTHORITY);
        sasl.into_iter().chain(authority).chain(self.files().map(|(key, _)| key)).map(Into::into).collect()
    }

    /// Has the operator and the sidecars connect over TLS, to servers with a certificate from this authority.
    pub(super) fn trust(&mut self, authority: &str) -> Result<(), Error> {
        self.config = self.config.clone().tls(TlsOptions::new().with_pem_ca(authority)?);
        self.authority = Some(authority.to_owned());
        Ok(())
    }

    fn files(&self) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let paths = [&self.tls_ca, &self.tls_cert, &self.tls_key];
        credentials::OPTIONAL_FILES.into_iter().zip(paths).filter_map(|((key, _), path)| Some((key, path.as_ref()?)))
    }

    fn connect(&self, identity: &Identity) -> Connection {
        Connection::new(identity.assume(self.config.clone()))
    }
}

pub struct Tenancy {
    ensemble: Ensemble,
    keys: Keys,
    admin: Identity,
    connection: Connection,
    tenants: Mutex<HashMap<String, Arc<Tenant>>>,
}

/// One namespace, for as long as it has one UID.
pub struct Tenant {
    pub root: String,
    pub connection: Connection,
    namespace: String,
    uid: String,
    identity: Identity,
}

impl Tenancy {
    pub fn new(ensemble: Ensemble, keys: Keys) -> Self {
        let admin = ensemble.admin.clone().unwrap_or_else(|| keys.operator());
        Self { connection: ensemble.connect(&admin), ensemble, keys, admin, tenants: Mutex::default() }
    }

    /// The tenant, whose jobs all share one session.
    pub fn tenant(&self, namespace: &str, uid: &str) -> Arc<Tenant> {
        let mut tenants = self.tenants.lock();
        if let Some(tenant) = tenants.get(namespace).filter(|tenant| tenant.uid == uid) {
            return tenant.clone();
        }
        let tenant = Arc::new(self.stranger(namespace, uid));
        tenants.insert(namespace.to_owned(), tenant.clone());
        tenant
    }

    /// Closes the sessions that no job uses.
    pub fn release_idle(&self) {
        self.tenants.lock().retain(|_, tenant| Arc::strong_count(tenant) > 1);
    }

    /// The contents of a tenant's Secret. Files are read anew, so that renewed certificates are passed on.
    pub fn credentials(&self, tenant: &Tenant) -> Result<credentials::Data, Error> {
        let ensemble = &self.ensemble;
        let values = [ensemble.hosts.clone().into(), tenant.identity.login().into(), tenant.root.clone().into()];
        let mut data: credentials::Data = credentials::VARIABLES.into_iter().map(|(key, _)| key).zip(values).collect();
        data.extend(ensemble.sasl.clone().map(|login| (credentials::SASL, login.into())));
        data.extend(ensemble.authority.clone().map(|pem| (credentials::AUTHORITY, pem.into())));
        for (key, path) in ensemble.files() {
            data.insert(key, std::fs::read(path).map_err(|error| Error::File(path.clone(), error))?);
        }
        Ok(data)
    }

    /// Makes the root, shuts everyone else out of it, and lists the namespaces that have a subtree.
    pub async fn secure_root(&self) -> Result<Vec<String>, Error> {
        let session = self.connection.session().await?;
        let mine = [self.admin.may(Permission::ALL)];
        let shared_nodes: &[&str] = if self.ensemble.bundled { &["/", "/zookeeper", "/zookeeper/quota"] } else { &[] };
        for path in shared_nodes.iter().copied().chain([self.ensemble.root.as_str()]) {
            ensure_node(session.client(), path, b"", &mine).await?;
        }
        Ok(session.client().list_children(&self.ensemble.root).await?)
    }

    /// Makes the tenant's subtree, after removing that of an earlier namespace of the same name.
    pub async fn admit(&self, tenant: &Tenant) -> Result<(), Error> {
        self.secure_root().await?;
        if let Some(earlier) = self.occupant(&tenant.namespace).await?.filter(|uid| *uid != tenant.uid) {
            self.evict(&tenant.namespace, &earlier).await?;
        }
        let use_of_it = Permission::READ | Permission::CREATE | Permission::DELETE;
        let acl = [self.admin.may(Permission::ALL), tenant.identity.may(use_of_it)];
        ensure_node(self.connection.session().await?.client(), &tenant.root, tenant.uid.as_bytes(), &acl).await
    }

    /// The UID of the namespace whose subtree has this name.
    pub async fn occupant(&self, namespace: &str) -> Result<Option<String>, Error> {
        let node = optional(self.connection.session().await?.client().get_data(&self.root_of(namespace)).await)?;
        Ok(node.map(|(uid, _)| String::from_utf8_lossy_owned(uid)))
    }

    /// Deletes the subtree of a namespace that is gone. It can be cut short and run again.
    pub async fn evict(&self, namespace: &str, uid: &str) -> Result<(), Error> {
        let tenant = self.stranger(namespace, uid);
        let session = tenant.connection.session().await?;
        for job in Job::list(&session, &tenant.root).await? {
            Job::new(session.clone(), &tenant.root, &job).remove().await?;
        }
        for child in session.client().list_children(&tenant.root).await? {
            delete_tree(session.client(), &format!("{}/{child}", tenant.root)).await?;
        }
        // Not as a tree: by now the node may be that of a new namespace of the same name.
        optional(self.connection.session().await?.client().delete(&tenant.root, None).await)?;
        info!(namespace, "removed the data of a deleted namespace");
        Ok(())
    }

    fn stranger(&self, namespace: &str, uid: &str) -> Tenant {
        let identity = self.keys.namespace(namespace, uid);
        let connection = self.ensemble.connect(&identity);
        Tenant { root: self.root_of(namespace), connection, namespace: namespace.into(), uid: uid.into(), identity }
    }

    fn root_of(&self, namespace: &str) -> String {
        format!("{}/{namespace}", self.ensemble.root)
    }
}

/// Writes only if the node is missing or its ACL is wrong.
async fn ensure_node(client: &zk::Client, path: &str, data: &[u8], acl: &[Acl]) -> Result<(), Error> {
    match client.get_acl(path).await {
        Ok((found, _)) if found == acl => return Ok(()),
        Ok(_) => {}
        Err(zk::Error::NoNode) => {
            match client.create(path, data, &CreateMode::Persistent.with_acls(Acls::new(acl))).await {
                Ok(_) => return Ok(()),
                Err(zk::Error::NodeExists) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(error) => return Err(error.into()),
    }
    client.set_acl(path, acl, None).await?;
    Ok(())
}
