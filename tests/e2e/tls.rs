//! Tests of TLS for clients, mutual TLS between services, and loading new certificates with no
//! restart.

use std::fs;

use serde_json::json;
use skerry_api::{
    client::{Bearer, Client, endpoint},
    v1,
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::harness::{authority::Authority, manifests::*, served::SERVICES, *};

const FLAGS: &str = "--tls-cert public.crt --tls-key public.key \
    --internal-cert internal.crt --internal-key internal.key --internal-ca internal-ca.crt";

#[test]
fn services_talk_mutual_tls_and_take_new_certificates_while_they_run() {
    let (skerry, [old, new]) = (
        Skerry::bare("tls", database()),
        ["old", "new"].map(Authority::new),
    );
    let at = |name: &str| skerry.home.join(name);
    fs::write(at("internal-ca.crt"), old.pem()).unwrap();
    old.issue_to("skerry.example.com", &at("public"));
    old.issue_to("planner.example.com", &at("internal"));
    let mut misnamed = skerry.launch(&format!("planner {FLAGS}"));
    assert!(!misnamed.daemon.0.wait().unwrap().success());
    assert_says(misnamed.log(), "not valid for name \"skerry.internal\"");

    old.issue_to("skerry.internal", &at("internal"));
    let mut served = SERVICES.map(|service| skerry.serve(&format!("{service} {FLAGS}")));
    let address = served[2].public.clone();
    let trusting = |authority: Option<&Authority>| {
        fs::write(
            at("ca.crt"),
            authority.map(Authority::pem).unwrap_or_default(),
        )
        .unwrap();
        let tls =
            authority.map(|_| json!({"caFile": "ca.crt", "serverName": "skerry.example.com"}));
        fs::write(
            at("config.yaml"),
            json!({"addresses": [address], "tokenFile": "token", "tls": tls}).to_string(),
        )
        .unwrap();
        skerry.run("whoami", "")
    };
    assert_says(
        trusting(None).unwrap_err(),
        "does `tls` in the config file suit the server?",
    );
    assert_says(
        trusting(Some(&new)).unwrap_err(),
        "invalid peer certificate",
    );
    trusting(Some(&old)).unwrap();
    skerry.join("a", "");
    skerry.apply("web", &[deployment("web", 1)]);

    // A good certificate gets as far as the check of the token. Any other gets no connection.
    let internal = served[1].internal.clone();
    let connects = |trusted: &Authority, issuer: Option<&Authority>| {
        let mut tls = ClientTlsConfig::new()
            .domain_name("skerry.internal")
            .ca_certificate(Certificate::from_pem(trusted.pem()));
        if let Some((certificate, key)) = issuer.map(|issuer| issuer.issue("skerry.internal")) {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        let answer = call(async {
            let client = Client {
                channel: endpoint(&internal, Some(tls)).unwrap().connect_lazy(),
                bearer: Bearer::new("x").unwrap(),
            };
            client.access().get_caller(v1::GetCallerRequest {}).await
        });
        answer.unwrap_err().code() == tonic::Code::Unauthenticated
    };
    assert_eq!(
        [Some(&old), Some(&new), None].map(|issuer| connects(&old, issuer)),
        [true, false, false]
    );

    fs::write(at("public.key"), "half a key").unwrap();
    eventually(true, || {
        served[2].metric("skerry_certificate_reload_failures_total") > 0
    });
    trusting(Some(&old)).unwrap();

    fs::write(
        at("internal-ca.crt"),
        format!("\u{feff}{}", new.pem().replace('\n', "\r\n")),
    )
    .unwrap();
    new.issue_to("skerry.internal", &at("internal"));
    new.issue_to("skerry.example.com", &at("public"));
    eventually(true, || {
        trusting(Some(&new)).is_ok() && connects(&new, Some(&new))
    });
    assert!(!connects(&new, Some(&old)));
    // The others can reach a planner that has never known the old authority only with their new
    // certificates.
    served[1] = skerry.serve(&format!("planner {FLAGS}"));
    skerry.apply("web", &[deployment("web", 2)]);
}
