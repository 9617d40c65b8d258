use std::path::PathBuf;
use std::process::Command;

use crate::{TempDir, postgres::succeed, tempdir};

/// A self-signed certificate for `localhost`, as plain `openssl req -x509` makes it: marked as an
/// authority, and with no subject alternative name.
pub struct Certificate(TempDir);

impl Certificate {
    pub fn self_signed() -> Self {
        let made = Self(tempdir().expect("a folder"));
        let mut openssl = Command::new("openssl");
        openssl.args(["req", "-x509", "-nodes", "-subj", "/CN=localhost"]);
        openssl.args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]);
        succeed(openssl.arg("-out").arg(made.file()).arg("-keyout").arg(made.key_file()));
        made
    }

    pub fn file(&self) -> PathBuf {
        self.0.path().join("certificate.pem")
    }

    pub fn key_file(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }
}
