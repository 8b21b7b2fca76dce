//! Tests of authentication with OpenID Connect ID tokens, issued by a mock provider.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, routing::get};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp, jwk::Jwk};
use serde_json::{Value, json};

use crate::harness::*;

/// A mock OpenID Connect provider, which publishes its signing key and issues ID tokens.
pub struct Provider {
    issuer: String,
    key: Arc<Mutex<(String, EncodingKey)>>,
}

/// Generates a P-256 signing key, and returns it with its key ID.
fn new_key(id: &str) -> (String, EncodingKey) {
    (
        id.into(),
        EncodingKey::from_ec_der(
            &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
                .unwrap()
                .serialize_der(),
        ),
    )
}

impl Provider {
    pub fn start() -> Self {
        let socket = RUNTIME
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let issuer = format!("http://{}", socket.local_addr().unwrap());
        let key = Arc::new(Mutex::new(new_key("first")));
        let described = json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")});
        let published = key.clone();
        let keys = async move || {
            let (id, key) = &*published.lock().unwrap();
            let jwk = manifests::with(
                json!(Jwk::from_encoding_key(key, Algorithm::ES256).unwrap()),
                "kid",
                id.as_str(),
            );
            Json(
                json!({"keys": [{"kty": "unheard-of"}, {"kty": "oct", "kid": "shared", "k": "c2VjcmV0"}, jwk]}),
            )
        };
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(Json(described)))
            .route("/keys", get(keys));
        RUNTIME.spawn(axum::serve(socket, router).into_future());
        Self { issuer, key }
    }

    pub fn flags(&self) -> String {
        format!("--oidc-issuer {} --oidc-audience skerry", self.issuer)
    }

    fn claims(&self, given: Value) -> Value {
        let mut claims =
            json!({"iss": self.issuer, "aud": "skerry", "exp": get_current_timestamp() + 3600});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(given.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }

    pub fn sign(&self, claims: Value) -> String {
        signed(
            &self.claims(claims),
            Algorithm::ES256,
            &self.key.lock().unwrap(),
        )
    }
}

/// A JWT with these claims, signed with the key.
fn signed(claims: &Value, algorithm: Algorithm, (id, key): &(String, EncodingKey)) -> String {
    jsonwebtoken::encode(
        &Header {
            kid: Some(id.clone()),
            ..Header::new(algorithm)
        },
        claims,
        key,
    )
    .unwrap()
}

#[test]
fn an_id_token_has_the_roles_of_its_user_and_groups_and_a_flawed_one_has_none() {
    let skerry = Skerry::bare("oidc", database());
    let provider = Provider::start();
    let _served = skerry.serve_all(&format!("{} --oidc-user-claim email", provider.flags()));
    skerry.ok("binding set group:shop/devs --role editor:shop");
    skerry.ok("binding set user:dev@example.com --role viewer:*");
    let whoami = |token: &str| skerry.as_bearer(token).run("whoami", "");
    let dev = json!({"email": "dev@example.com", "groups": ["shop/devs", "other"]});
    let token = provider.sign(dev.clone());
    assert_eq!(
        whoami(&token).unwrap(),
        "user:dev@example.com has viewer:*, editor:shop\n"
    );

    for (claim, value, refusal) in [
        ("aud", json!("other"), "not for the audience skerry"),
        ("aud", json!(null), "aud"),
        ("iss", json!("https://example.com"), "it is not from"),
        (
            "exp",
            json!(get_current_timestamp() - 600),
            "it has expired",
        ),
        ("exp", json!(null), "exp"),
        ("nbf", json!(get_current_timestamp() + 600), "not valid"),
        ("email", json!(null), "it has no claim email"),
        ("email_verified", json!(false), "not verified"),
    ] {
        assert_says(
            whoami(&provider.sign(manifests::with(dev.clone(), claim, value))).unwrap_err(),
            refusal,
        );
    }
    let claims = provider.claims(dev.clone());
    let secret = EncodingKey::from_secret(b"secret").unwrap();
    for (algorithm, key) in [
        (Algorithm::ES256, new_key("first")),
        (Algorithm::HS256, ("first".into(), secret.clone())),
        (Algorithm::HS256, ("shared".into(), secret)),
    ] {
        assert_says(
            whoami(&signed(&claims, algorithm, &key)).unwrap_err(),
            "the token is not valid",
        );
    }

    skerry.ok("binding delete group:shop/devs");
    eventually(Ok("user:dev@example.com has viewer:*\n".to_owned()), || {
        whoami(&token)
    });

    *provider.key.lock().unwrap() = new_key("second");
    eventually(true, || whoami(&provider.sign(dev.clone())).is_ok());
    eventually(true, || whoami(&token).is_err());
}
