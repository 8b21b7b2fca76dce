//! Issues TLS certificates from a certificate authority of a test's own.

use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use skerry_sandbox::secret;

/// A self-signed certificate authority, with its key.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    /// The authority's own certificate, for a client to trust.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Returns a certificate for a host name and its key, both as PEM.
    pub fn issue(&self, host: &str) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let parameters = CertificateParams::new([host.to_owned()]).unwrap();
        let certificate = parameters.signed_by(&key, &self.0).unwrap();
        (certificate.pem(), key.serialize_pem())
    }

    /// Issues a certificate, and writes it to `stem.crt` and its key to `stem.key`.
    pub fn issue_to(&self, host: &str, stem: &Path) {
        let (certificate, key) = self.issue(host);
        secret::write(&stem.with_extension("crt"), &certificate).unwrap();
        secret::write(&stem.with_extension("key"), &key).unwrap();
    }
}
