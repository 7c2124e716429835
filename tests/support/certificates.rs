//! Certificates from openssl, as a user would make them.

use std::path::Path;
use std::process::Command;

/// Writes `NAME.key` and `NAME.crt` of an authority.
pub fn authority(dir: &Path, name: &str) {
    request(dir, name, "");
}

/// Writes `NAME.key` and `NAME.crt` that an authority vouches for. `hosts` are as in `IP:127.0.0.1,DNS:example`.
pub fn certify(dir: &Path, name: &str, authority: &str, hosts: &str) {
    let extensions = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName={hosts}");
    request(dir, name, &format!("-CA {authority}.crt -CAkey {authority}.key {extensions}"));
}

fn request(dir: &Path, name: &str, more: &str) {
    let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key");
    let words = format!("req -x509 {key} -days 2 -subj /CN={name} -out {name}.crt {more}");
    let output = Command::new("openssl").args(words.split_whitespace()).current_dir(dir).output();
    let output = output.expect("openssl is missing: install it");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
