//! Tests of the public gRPC API, called as a program would call it.

use serde_json::json;
use skerry_api::{
    client::{Bearer, Client, violations},
    internal, v1,
};
use tonic::{Code, Streaming};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::harness::{manifests::*, *};

#[test]
fn every_port_wants_the_token_except_for_health() {
    let skerry = Skerry::start("token", &[]);
    let unauthenticated = Client {
        bearer: Bearer::new("wrong").unwrap(),
        ..skerry.client()
    };
    let refusal = call(
        unauthenticated
            .policies()
            .list_policies(v1::ListPoliciesRequest::default()),
    )
    .unwrap_err();
    assert_eq!(refusal.code(), Code::Unauthenticated);
    let mut anonymous =
        v1::cluster_service_client::ClusterServiceClient::new(unauthenticated.channel.clone());
    let refusal = call(anonymous.list_clusters(v1::ListClustersRequest::default())).unwrap_err();
    assert_eq!(refusal.code(), Code::Unauthenticated);
    assert!(
        call(HealthClient::new(unauthenticated.channel).check(HealthCheckRequest::default()))
            .is_ok()
    );

    let credential = internal::GetCredentialRequest {
        cluster: "a".into(),
    };
    assert_eq!(
        call(skerry.client().fleet().get_credential(credential))
            .unwrap_err()
            .code(),
        Code::Unimplemented
    );
}

#[test]
fn writes_are_validated_repeatable_and_guarded_by_etags() {
    let skerry = Skerry::start("writes", &[]);
    let mut applications = skerry.client().applications();
    let of = |object: serde_json::Value| v1::Application {
        manifests: vec![object.to_string().into()],
        ..Default::default()
    };
    let create = |object, validate_only| v1::CreateApplicationRequest {
        parent: "namespaces/writes".into(),
        application_id: "web".into(),
        application: Some(of(object)),
        validate_only,
        ..Default::default()
    };
    let refusal = call(applications.create_application(create(
        with(deployment("web", 1), "spec.replicas", -1),
        false,
    )));
    assert_eq!(
        violations(&refusal.unwrap_err())[0].field,
        "application.manifests[0].spec.replicas"
    );
    call(applications.create_application(create(deployment("web", 7), true))).unwrap();

    let created =
        call(applications.create_application(create(deployment("web", 1), false))).unwrap();
    assert_eq!(
        call(applications.create_application(create(deployment("web", 1), false))).unwrap(),
        created
    );
    let other = call(applications.create_application(create(deployment("web", 2), false)));
    assert_eq!(other.unwrap_err().code(), Code::AlreadyExists);

    let application = Some(v1::Application {
        name: created.name,
        etag: created.etag,
        ..of(deployment("web", 2))
    });
    let update = v1::UpdateApplicationRequest {
        application,
        ..Default::default()
    };
    let updated = call(applications.update_application(update.clone())).unwrap();
    assert_eq!(
        (updated.generation, updated.revision),
        (2, 1),
        "a count is no revision"
    );
    assert_eq!(
        call(applications.update_application(update))
            .unwrap_err()
            .code(),
        Code::Aborted
    );
    skerry.await_status("web", "DEGRADED", "");
}

#[test]
fn listings_page_and_filter() {
    let skerry = Skerry::start("paging", &["a", "b"]);
    skerry.apply("first", &[config_map("first", "1"), only(&["a"])]);
    for name in ["x", "y", "z"] {
        skerry.apply(name, &[config_map(name, "1")]);
    }
    let mut pages = Vec::new();
    let mut page_token = String::new();
    while pages.is_empty() || !page_token.is_empty() {
        let request = v1::ListPlacementsRequest {
            cluster: "b".into(),
            page_size: 2,
            page_token,
            ..Default::default()
        };
        let page = call(skerry.client().placements().list_placements(request)).unwrap();
        pages.push(
            page.placements
                .iter()
                .map(|p| p.name.split('/').nth(3).unwrap().to_owned())
                .collect::<Vec<_>>(),
        );
        page_token = page.next_page_token;
    }
    assert_eq!(json!(pages), json!([["x", "y"], ["z"]]));
    let summary = skerry.json("status");
    assert_eq!(
        summary["states"],
        json!([{"state": "STATE_READY", "applications": 4}])
    );
    assert_eq!(
        summary["clusters"],
        json!({"total": 2, "ready": 2, "cordoned": 0})
    );
}

#[test]
fn a_watch_resumes_across_a_restart_with_only_what_changed() {
    let skerry = Skerry::up("watching", &["a"]);
    for name in ["same", "scaled", "deleted"] {
        skerry.apply(name, &[deployment(name, 1)]);
    }
    let watch = |cursor: &str| {
        let request = v1::WatchPlacementsRequest {
            cursor: cursor.into(),
            ..Default::default()
        };
        call(skerry.client().placements().watch_placements(request)).unwrap()
    };
    let next = |stream: &mut Streaming<v1::WatchPlacementsResponse>| {
        RUNTIME.block_on(stream.message()).unwrap().unwrap()
    };
    let listing = next(&mut watch(""));
    let position = listing.position.unwrap();
    assert!(position.reset && position.synced && listing.placements.len() == 3);

    skerry.kill("planner");
    skerry.ok("scale scaled --replicas 2 --wait");
    skerry.ok("delete deleted --wait");
    let mut stream = watch(&position.cursor);
    let missed = next(&mut stream);
    assert!(!missed.position.unwrap().reset);
    assert_eq!(
        missed
            .placements
            .iter()
            .map(|p| p.workloads[0].target["a"])
            .collect::<Vec<_>>(),
        [2]
    );
    assert_eq!(
        missed.removed,
        ["namespaces/watching/applications/deleted/placement"]
    );

    skerry.ok("scale same --replicas 3");
    assert_eq!(next(&mut stream).placements[0].workloads[0].target["a"], 3);
}
