//! A certificate authority of a test's own.

use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use skerry_sandbox::secret;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate and its key.
    pub fn issue(&self, host: &str) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        (
            CertificateParams::new([host.to_owned()])
                .unwrap()
                .signed_by(&key, &self.0)
                .unwrap()
                .pem(),
            key.serialize_pem(),
        )
    }

    /// Writes `stem.crt` and `stem.key`.
    pub fn issue_to(&self, host: &str, stem: &Path) {
        let (certificate, key) = self.issue(host);
        secret::write(&stem.with_extension("crt"), &certificate).unwrap();
        secret::write(&stem.with_extension("key"), &key).unwrap();
    }
}
