//! TLS for a server, under a certificate authority made on the spot.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::Postgres;
use crate::Certificates;
use crate::process::hand_over;

impl Postgres {
    /// Restarts offering TLS with a certificate for `hosts` (names or addresses), and gives the PEM file
    /// of the new authority that signed it. Plain connections still work.
    pub fn enable_tls(&mut self, hosts: &[&str]) -> PathBuf {
        let (certificates, data) = (Certificates::issue(hosts), self.data_dir());
        for name in ["ca.crt", "server.crt", "server.key"] {
            let path = data.join(name);
            fs::copy(certificates.path(name), &path).expect("copy a certificate");
            fs::set_permissions(&path, Permissions::from_mode(0o600)).expect("protect a certificate");
            hand_over(&path);
        }
        self.configure(&[("ssl", "on")]);
        self.restart();
        data.join("ca.crt")
    }
}
