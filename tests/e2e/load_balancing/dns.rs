//! Tests the DNSEndpoints that the hub writes, against a CRD of external-dns's shape.

use serde_json::{Value, json};

use super::moving_after;
use crate::harness::{hub::Hub, manifests::*, *};

/// It keeps only the fields that external-dns reads, and checks their types.
fn dns_endpoint_crd() -> Value {
    let text = json!({"type": "string"});
    let list_of = |items: Value| json!({"type": "array", "items": items});
    let record_of = |properties: Value| json!({"type": "object", "properties": properties});
    let endpoint = record_of(json!({
        "dnsName": text, "recordType": text, "setIdentifier": text,
        "recordTTL": {"type": "integer"}, "targets": list_of(text.clone()),
        "providerSpecific": list_of(record_of(json!({"name": text, "value": text}))),
    }));
    let schema = record_of(json!({"spec": record_of(json!({"endpoints": list_of(endpoint)}))}));
    let crd = definition(
        "externaldns.k8s.io",
        "DNSEndpoint",
        "dnsendpoints",
        json!({}),
    );
    let crd = with(crd, "spec.versions.0.name", "v1alpha1");
    let crd = with(crd, "spec.versions.0.schema.openAPIV3Schema", schema);
    annotated(
        crd,
        json!({"api-approved.kubernetes.io": "unapproved, for a test"}),
    )
}

#[test]
fn only_a_granted_host_is_published_and_its_weights_fall_before_replicas_go() {
    let skerry = Skerry::start("dns", &["a", "b"]);
    let home = skerry.member("c").within("hub-home");
    home.run("apply -f -", &dns_endpoint_crd().to_string());
    let _hub = Hub::start(&skerry, "--dns-provider route53");
    let hosts = json!([{"route": "web", "host": "web.example.com"}, {"route": "web", "host": "taken.example.com"}]);
    let policy = with(moving_after("0s"), "spec.traffic.dns", hosts);
    let service = with(load_balancer("web", 80), "spec.loadBalancerIP", "192.0.2.1");
    skerry
        .try_apply("web", &[deployment("web", 3), service, policy])
        .unwrap();
    skerry.await_status("web", "DEGRADED", "skerry dns grant");
    assert!(!home.has("dnsendpoint/web.example.com"));

    let taken = object(
        "externaldns.k8s.io/v1alpha1",
        "DNSEndpoint",
        "taken.example.com",
        json!({"endpoints": []}),
    );
    home.create(&[taken]);
    let editor = skerry.as_bearer(&skerry.create_token("editor", "--role editor:dns"));
    assert_says(
        editor.run("dns grant *.example.com", "").unwrap_err(),
        "admin",
    );
    skerry.ok("dns grant *.example.com");
    assert_says(
        skerry
            .run("dns grant web.example.com -n other", "")
            .unwrap_err(),
        "dns",
    );

    let record = |cluster: &str, weight: &str| {
        json!({
            "dnsName": "web.example.com", "recordType": "A", "recordTTL": 30, "targets": ["192.0.2.1"],
            "setIdentifier": cluster, "providerSpecific": [{"name": "aws/weight", "value": weight}],
        })
    };
    let published = || home.field("dnsendpoint/web.example.com", "/spec/endpoints");
    eventually(json!([record("a", "2"), record("b", "1")]), published);
    eventually(true, || {
        skerry.failed_doctor().contains("taken.example.com")
    });
    assert_eq!(
        home.field("dnsendpoint/taken.example.com", "/spec/endpoints"),
        json!([])
    );

    skerry.ok("cluster drain b");
    eventually(json!([record("a", "3"), record("b", "0")]), published);
    assert_eq!(
        skerry.member("b").field("deployment/web", "/spec/replicas"),
        1
    );

    skerry.ok("dns revoke *.example.com");
    eventually(Value::Null, published);
    assert!(home.has("dnsendpoint/taken.example.com"));
}
