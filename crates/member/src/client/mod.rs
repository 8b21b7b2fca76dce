//! Builds a client from an inline credential, and from nothing else.

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{
    HeaderValue, Request, Uri,
    header::{AUTHORIZATION, CONNECTION},
};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, Config, client::Body};
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use skerry_model::{Invalid, credential::Credential, object::ApiKind};

use tower::ServiceBuilder;

use crate::{Error, Resource, WriteGuard, edit_role::LastEditRole, pace::Pace, transport};

/// Requests that wait for a member's answer at once. A watch counts only until it has begun.
const REQUESTS_AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct Member {
    pub(crate) client: Client,
    pub(crate) resources: Arc<Mutex<HashMap<ApiKind, Resource>>>,
    pub(crate) pace: Arc<Pace>,
    pub(crate) edit_role: Arc<LastEditRole>,
    pub(crate) guard: Option<Arc<dyn WriteGuard>>,
    authorization: Arc<Mutex<Option<HeaderValue>>>,
    /// What it was made from, without the token.
    origin: Arc<Credential>,
}

fn server(text: &str) -> Result<Uri, Invalid> {
    let refuse = |why| Invalid::at("server", why);
    let url: Uri = text
        .parse()
        .map_err(|_| refuse("expected a URL, such as https://203.0.113.7:6443"))?;
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    match url.scheme_str() {
        _ if text.contains('@') || url.query().is_some() => {
            Err(refuse("the URL must hold no user, password or query"))
        }
        Some("https") => Ok(url),
        Some("http") if local => Ok(url),
        _ => Err(refuse("expected an https URL")),
    }
}

fn without_token(credential: &Credential) -> Credential {
    Credential {
        token: String::new(),
        validity: None,
        ..credential.clone()
    }
}

impl Member {
    pub fn new(credential: &Credential) -> Result<Self, Invalid> {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let encoded = |pem: &String| given(pem).map(|pem| BASE64_STANDARD.encode(pem));
        let mut config = Config::new(server(&credential.server)?);
        if let Some(pem) = given(&credential.certificate_authority) {
            let roots: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes())
                .map(|der| der.map(|der| der.to_vec()))
                .collect();
            let roots = roots.ok().filter(|roots| !roots.is_empty());
            config.root_cert = Some(roots.ok_or_else(|| {
                Invalid::at("certificate_authority", "expected PEM certificates")
            })?);
        }
        // Loading the system's authorities is slow, and of no use where no certificate is checked.
        if credential.insecure_skip_tls_verify || config.cluster_url.scheme_str() == Some("http") {
            config.root_cert.get_or_insert_default();
        }
        if credential.client_certificate.is_empty() != credential.client_key.is_empty() {
            return Err(Invalid::at(
                "client_key",
                "a client certificate and its key go together",
            ));
        }
        config.tls_server_name = given(&credential.tls_server_name);
        config.accept_invalid_certs = credential.insecure_skip_tls_verify;

        config.auth_info.client_certificate_data = encoded(&credential.client_certificate);
        config.auth_info.client_key_data = encoded(&credential.client_key).map(Into::into);

        config.connect_timeout = Some(Duration::from_secs(5));
        config.read_timeout = Some(Duration::from_secs(crate::watch::WATCH_SECONDS + 15));
        let (pace, authorization) = (
            Arc::<Pace>::default(),
            Arc::<Mutex<Option<HeaderValue>>>::default(),
        );
        let (listener, header) = (pace.clone(), authorization.clone());
        let layers = ServiceBuilder::new()
            .concurrency_limit(REQUESTS_AT_ONCE)
            .map_request(move |mut request: Request<Body>| {
                request
                    .headers_mut()
                    .extend(header.lock().clone().map(|value| (AUTHORIZATION, value)));
                // A connection keeps the buffer that a listing has grown, and a watch would then hold it for good.
                if request
                    .uri()
                    .query()
                    .is_some_and(|query| query.contains("limit="))
                {
                    request
                        .headers_mut()
                        .insert(CONNECTION, HeaderValue::from_static("close"));
                }
                request
            })
            .map_result(move |result: Result<_, tower::BoxError>| {
                listener.note(result.as_ref().ok());
                result
            });
        let transport = transport(&config).map_err(|error| Invalid::at("", error))?;
        let client = Client::new(layers.service(transport), config.default_namespace);
        let member = Self {
            client,
            resources: Arc::default(),
            pace,
            edit_role: Arc::default(),
            guard: None,
            authorization,
            origin: without_token(credential).into(),
        };
        member.set_token(&credential.token)?;
        Ok(member)
    }

    /// Goes on with this credential, if it differs in no more than its token. Says whether it does.
    pub fn try_update_credential(&self, credential: &Credential) -> bool {
        *self.origin == without_token(credential) && self.set_token(&credential.token).is_ok()
    }

    /// Later requests of this client and its clones carry this token. Watches that have begun go on.
    pub fn set_token(&self, token: &str) -> Result<(), Invalid> {
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Invalid::at("token", "it has characters that cannot be sent"))?;
        value.set_sensitive(true);
        *self.authorization.lock() = Some(value).filter(|_| !token.is_empty());
        Ok(())
    }

    /// A pause that the member has asked for does not count toward the deadline.
    pub(crate) async fn within<T, E: Into<Error>>(
        &self,
        seconds: u64,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        self.pace.wait().await;
        let answer = tokio::time::timeout(Duration::from_secs(seconds), call).await;
        answer
            .map_err(|_| Error::Deadline(seconds))
            .inspect_err(|_| self.pace.note::<()>(None))?
            .map_err(Into::into)
    }

    /// The uid of the kube-system namespace, which names a cluster for life. Reading it also proves the credential.
    pub async fn identity(&self) -> Result<String, Error> {
        let namespace = self
            .within(
                5,
                Api::<Namespace>::all(self.client.clone()).get_metadata("kube-system"),
            )
            .await?;
        Ok(namespace.metadata.uid.unwrap_or_default())
    }

    pub async fn version(&self) -> Result<String, Error> {
        Ok(skerry_model::text::sanitize(
            &self
                .within(5, self.client.apiserver_version())
                .await?
                .git_version,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::server;

    #[test]
    fn a_token_never_travels_in_the_clear_or_in_a_url() {
        for url in [
            "https://example.com/k8s/a",
            "http://127.0.0.1:8001",
            "http://[::1]:8001",
        ] {
            assert!(server(url).is_ok(), "{url}");
        }
        for url in [
            "http://example.com",
            "https://me:secret@example.com",
            "file:///etc/passwd",
            "example.com",
            "",
        ] {
            assert!(server(url).is_err(), "{url}");
        }
    }
}
