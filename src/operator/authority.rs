//! The installation's certificate authority, and when a certificate from it is due. Nothing here talks to a server.

use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    date_time_ymd,
};
use rustls::RootCertStore;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;

/// A certificate is valid this long before it was issued, for nodes whose clocks are behind.
const BACKDATING: Duration = Duration::from_secs(3600);

/// A certificate and its key, as PEM.
#[derive(Clone)]
pub struct Certified {
    pub certificate: String,
    pub key: String,
}

/// What the servers' certificate must be.
pub struct Terms {
    pub hosts: Vec<String>,
    pub lifetime: Duration,
}

pub struct Authority {
    pub certificate: String,
    roots: RootCertStore,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// It never expires, so a renewal changes nothing that a client holds.
    pub fn generate() -> Result<Certified, rcgen::Error> {
        let key = KeyPair::generate()?;
        Ok(Certified { certificate: authority_params(&key).self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// `None` unless it is from [`generate`](Self::generate).
    pub fn parse(stored: Certified) -> Option<Self> {
        let (key, mut roots) = (KeyPair::from_pem(&stored.key).ok()?, RootCertStore::empty());
        roots.add(CertificateDer::from_pem_slice(stored.certificate.as_bytes()).ok()?).ok()?;
        let authority =
            Self { certificate: stored.certificate, roots, issuer: Issuer::new(authority_params(&key), key) };
        let (terms, now) = (Terms { hosts: vec!["localhost".into()], lifetime: BACKDATING }, SystemTime::now());
        authority.is_fresh(&authority.issue(&terms, now).ok()?, &terms, now).then_some(authority)
    }

    pub fn issue(&self, terms: &Terms, now: SystemTime) -> Result<Certified, rcgen::Error> {
        let mut params = CertificateParams::new(terms.hosts.clone())?;
        params.distinguished_name.push(DnType::CommonName, "prodcon ZooKeeper");
        (params.not_before, params.not_after) = ((now - BACKDATING).into(), (now + terms.lifetime).into());
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Certified { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }

    /// Whether a client would accept it for every host, and it has from two thirds to all of a lifetime left.
    pub fn is_fresh(&self, servers: &Certified, terms: &Terms, now: SystemTime) -> bool {
        let Ok(certificate) = CertificateDer::from_pem_slice(servers.certificate.as_bytes()) else { return false };
        let Ok(key) = PrivateKeyDer::from_pem_slice(servers.key.as_bytes()) else { return false };
        let Ok(parsed) = ParsedCertificate::try_from(&certificate) else { return false };
        let provider = default_provider();
        let is_valid_after = |time: Duration| {
            let then =
                UnixTime::since_unix_epoch(now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default() + time);
            let algorithms = provider.signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, &[], then, algorithms).is_ok()
        };
        let names = |host: &String| {
            ServerName::try_from(host.as_str()).is_ok_and(|it| verify_server_name(&parsed, &it).is_ok())
        };
        CertifiedKey::from_der(vec![certificate.clone()], key, &provider).is_ok()
            && terms.hosts.iter().all(names)
            && is_valid_after(Duration::ZERO)
            && is_valid_after(terms.lifetime * 2 / 3)
            && !is_valid_after(terms.lifetime + Duration::from_secs(1))
    }
}

/// The name follows from the key, since Java's trust store keeps one authority per name.
fn authority_params(key: &KeyPair) -> CertificateParams {
    let mut params = CertificateParams::default();
    let id = xxhash_rust::xxh3::xxh3_64(key.public_key_raw());
    params.distinguished_name.push(DnType::CommonName, format!("prodcon authority {id:016x}"));
    (params.not_before, params.not_after) = (date_time_ymd(2000, 1, 1), date_time_ymd(9999, 1, 1));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);

    fn authority() -> Authority {
        Authority::parse(Authority::generate().unwrap()).unwrap()
    }

    fn terms(hosts: &[&str], days: u32) -> Terms {
        Terms { hosts: hosts.iter().map(ToString::to_string).collect(), lifetime: days * DAY }
    }

    #[test]
    fn a_certificate_is_due_after_a_third_of_its_life() {
        let (authority, terms, now) = (authority(), terms(&["a.svc", "b.svc"], 90), SystemTime::now());
        let issued = authority.issue(&terms, now).unwrap();
        let is_fresh = |time| authority.is_fresh(&issued, &terms, time);
        assert_eq!([0, 29, 31, 91].map(|days| is_fresh(now + days * DAY)), [true, true, false, false]);
        assert!(!is_fresh(now - DAY));
    }

    #[test]
    fn a_certificate_that_does_not_fit_is_due_at_once() {
        let (ours, wanted, now) = (authority(), terms(&["a.svc", "b.svc"], 90), SystemTime::now());
        let issue = |authority: &Authority, terms: &Terms| authority.issue(terms, now).unwrap();
        for unfit in [
            issue(&authority(), &wanted),
            issue(&ours, &terms(&["a.svc"], 90)),
            issue(&ours, &terms(&["a.svc", "b.svc"], 365)),
            Certified { key: issue(&ours, &wanted).key, ..issue(&ours, &wanted) },
            Certified { certificate: "damaged".into(), ..issue(&ours, &wanted) },
        ] {
            assert!(!ours.is_fresh(&unfit, &wanted, now));
        }
    }

    #[test]
    fn an_authority_with_another_key_is_refused() {
        let [one, other] = [(); 2].map(|()| Authority::generate().unwrap());
        assert!(Authority::parse(Certified { key: other.key, ..one }).is_none());
    }
}
