//! A certificate authority made on the spot, and what it signs.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::scratch::Scratch;

/// The PEM files `ca.crt`, `server.crt`, `server.key`, `client.crt` and `client.key`, and `server.pem`
/// with both key and certificate.
pub struct Certificates(Scratch);

impl Certificates {
    /// The server's is for `hosts`, which are names or addresses. The client's is for the user `client`.
    pub fn issue(hosts: &[&str]) -> Self {
        let dir = Scratch::new("certificates");
        let write = || {
            let mut authority = CertificateParams::default();
            authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            authority.distinguished_name.push(DnType::CommonName, "sendoff test authority");
            let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
            fs::write(dir.join("ca.crt"), authority.pem())?;
            for (name, hosts) in [("server", hosts), ("client", &[])] {
                let mut subject =
                    CertificateParams::new(Vec::from_iter(hosts.iter().map(|host| host.to_string())))?;
                subject.distinguished_name.push(DnType::CommonName, name);
                let key = KeyPair::generate()?;
                let (certificate, key) = (subject.signed_by(&key, &authority)?.pem(), key.serialize_pem());
                for (kind, pem) in
                    [("pem", format!("{key}{certificate}")), ("crt", certificate), ("key", key)]
                {
                    fs::write(dir.join(format!("{name}.{kind}")), pem)?;
                }
            }
            anyhow::Ok(())
        };
        write().expect("make certificates");
        Self(dir)
    }

    pub fn loopback() -> Self {
        Self::issue(&["127.0.0.1"])
    }

    pub fn path(&self, file: &str) -> String {
        self.0.join(file).display().to_string()
    }

    /// A sink's option that trusts the authority.
    pub fn trusting(&self) -> String {
        format!("ca_file={}", self.path("ca.crt"))
    }

    /// A sink's options that also show the client's certificate.
    pub fn mutual(&self) -> String {
        format!(
            "{}&cert_file={}&key_file={}",
            self.trusting(),
            self.path("client.crt"),
            self.path("client.key")
        )
    }
}
