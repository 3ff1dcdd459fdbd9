//! TLS for a server, under a certificate authority made on the spot.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::Postgres;
use crate::process::hand_over;

impl Postgres {
    /// Restarts offering TLS with a certificate for `hosts` (names or addresses), and gives the PEM file
    /// of the new authority that signed it. Plain connections still work.
    pub fn enable_tls(&mut self, hosts: &[&str]) -> PathBuf {
        let [authority, certificate, key] = issue(hosts).expect("make a certificate");
        let data = self.data_dir();
        for (name, pem) in [("ca.crt", authority), ("server.crt", certificate), ("server.key", key)] {
            let path = data.join(name);
            fs::write(&path, pem).expect("write a certificate");
            fs::set_permissions(&path, Permissions::from_mode(0o600)).expect("protect a certificate");
            hand_over(&path);
        }
        self.configure(&[("ssl", "on")]);
        self.restart();
        data.join("ca.crt")
    }
}

fn issue(hosts: &[&str]) -> Result<[String; 3], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "sendoff test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let key = KeyPair::generate()?;
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let certificate = CertificateParams::new(hosts)?.signed_by(&key, &authority)?;
    Ok([authority.pem(), certificate.pem(), key.serialize_pem()])
}
