//! Tests of access control: tokens, the roles that each call requires, and the audit log.

use prost::Message;
use prost_reflect::{
    DescriptorPool, DynamicMessage, Kind, MessageDescriptor, MethodDescriptor, Value,
};
use serde_json::json;
use skerry_api::v1;
use tonic::Code;

use crate::harness::{manifests::*, served::*, *};

/// The calls that concern the whole fleet. All others that write take an editor, and the rest a
/// viewer.
const ADMINS: &str = "CreateCluster UpdateCluster DeleteCluster DiagnoseCluster UpdateProfile DeleteProfile \
    UpdateRegionDistances UpdateKindRule DeleteKindRule ExportFleet UpdateControls ProceedFailover RotateKey GetKeyStatus \
    CreateToken ListTokens DeleteToken UpdateBinding ListBindings DeleteBinding ListAuditEvents Diagnose \
    DivertCluster UpdateHostGrants CreateJoinToken UpdateGrant DeleteGrant UpdateQuota DeleteQuota SetProtection \
    UpdateMetricSource ListMetricSources DeleteMetricSource";
/// The calls that read what belongs to no namespace, which any role may make.
const SHARED: &str = "GetCluster ListClusters ListRegions WatchClusters GetProfile ListProfiles GetRegionDistances GetKindRule \
    ListKindRules GetControls ListHostGrants ForecastDiversion";

/// A request about the namespace `shop`, wherever it has a place for a name.
fn about_shop(descriptor: &MessageDescriptor) -> DynamicMessage {
    let mut message = DynamicMessage::new(descriptor.clone());
    for field in descriptor.fields() {
        match (field.name(), field.kind()) {
            ("name" | "application", Kind::String) => message.set_field(
                &field,
                Value::String("namespaces/shop/applications/web".into()),
            ),
            ("parent", Kind::String) => {
                message.set_field(&field, Value::String("namespaces/shop".into()));
            }
            ("application" | "change" | "apply" | "policy", Kind::Message(inner)) => {
                message.set_field(&field, Value::Message(about_shop(&inner)));
            }
            _ => {}
        }
    }
    message
}

/// Calls `method` on the server at `address`, and returns the gRPC status code of the answer.
fn call_for_code(address: &str, method: &MethodDescriptor, token: Option<&str>) -> Code {
    let body = about_shop(&method.input()).encode_to_vec();
    let framed = [&[0][..], &(body.len() as u32).to_be_bytes(), &body].concat();
    let mut request = http::Request::post(format!(
        "/{}/{}",
        method.parent_service().full_name(),
        method.name()
    ));
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    // Only the internal listener may trust this header.
    let claim = base64::Engine::encode(
        &base64::prelude::BASE64_STANDARD,
        json!({"name": "x", "grants": ["admin"]}).to_string(),
    );
    let request = request
        .header("content-type", "application/grpc")
        .header("skerry-caller", claim);
    let request = request
        .body(tonic::body::Body::new(axum::body::Body::from(framed)))
        .unwrap();
    let response = RUNTIME
        .block_on(tower::ServiceExt::oneshot(
            client(address, "").channel,
            request,
        ))
        .unwrap();
    tonic::Status::from_header_map(response.headers()).map_or(Code::Ok, |status| status.code())
}

#[test]
fn every_call_is_refused_with_no_token_and_with_too_weak_a_role() {
    let skerry = Skerry::bare("walk", database());
    let provider = crate::oidc::Provider::start();
    let served = skerry.serve_all(&provider.flags());
    let nobody = provider.sign(json!({"sub": "nobody"}));
    let viewer = skerry.create_token("a", "--role viewer:shop");
    let debugger = skerry.create_token("e", "--role debugger:shop");
    let editor = skerry.create_token("b", "--role editor:shop");
    let elsewhere = skerry.create_token("c", "--role editor:bank");
    let everywhere = skerry.create_token("d", "--role editor:*");

    let pool = DescriptorPool::decode(skerry_api::INTERNAL_DESCRIPTORS).unwrap();
    let methods: Vec<_> = pool
        .services()
        .flat_map(|service| service.methods().collect::<Vec<_>>())
        .collect();
    assert!(methods.len() > 70);
    for method in &methods {
        let name = method.name();
        let answer = |token: &str| call_for_code(&served.public, method, Some(token));
        for token in [None, Some(&*skerry.token()), Some(&everywhere)] {
            assert_eq!(
                call_for_code(&served.internal, method, token),
                Code::Unauthenticated,
                "{name} on the internal port"
            );
        }
        if method.parent_service().package_name() != "skerry.v1" {
            assert_eq!(answer(&skerry.token()), Code::Unimplemented, "{name}");
            continue;
        }
        if method.parent_service().name() == "SignInService" {
            let code = call_for_code(&served.public, method, None);
            assert_ne!(code, Code::Unauthenticated, "{name}");
            continue;
        }
        // An agent sends no token, and even an admin's does not make one.
        if name == "OpenLink" {
            assert_eq!(answer(&skerry.token()), Code::InvalidArgument);
            continue;
        }
        assert_eq!(
            [
                call_for_code(&served.public, method, None),
                answer("skerry_wrong")
            ],
            [Code::Unauthenticated; 2],
            "{name}"
        );

        let is_in = |list: &str| list.split(' ').any(|listed| listed == name);
        let only_reads = [
            "Get", "List", "Watch", "Explain", "Plan", "Render", "Simulate", "Follow",
        ]
        .iter()
        .any(|verb| name.starts_with(verb));
        let (too_weak, enough) = match () {
            () if name == "GetCaller" => (vec![], nobody.clone()),
            () if name == "ListHeadroom" => (vec![&nobody, &viewer], everywhere.clone()),
            () if is_in(ADMINS) => (vec![&nobody, &viewer, &everywhere], skerry.token()),
            () if is_in(SHARED) => (vec![&nobody], elsewhere.clone()),
            () if only_reads => (vec![&nobody, &elsewhere], viewer.clone()),
            () if name.starts_with("Stream") => {
                (vec![&nobody, &viewer, &elsewhere], debugger.clone())
            }
            () => (
                vec![&nobody, &viewer, &debugger, &elsewhere],
                editor.clone(),
            ),
        };
        for token in too_weak {
            assert_eq!(answer(token), Code::PermissionDenied, "{name}");
        }
        let refusals = [
            Code::PermissionDenied,
            Code::Unauthenticated,
            Code::Unimplemented,
        ];
        assert!(!refusals.contains(&answer(&enough)), "{name}");
    }
}

/// Checks that `viewer` sees the namespaces `east` and `west` in every listing, and never `mid`.
fn assert_lists_hide_other_namespaces(viewer: &Skerry) {
    for words in [
        "applications",
        "policies",
        "placements",
        "placements --at 0s",
    ] {
        let listed = viewer.ok(&format!("get {words} -A"));
        assert_eq!(
            ["east", "mid", "west"].map(|namespace| listed.contains(namespace)),
            [true, false, true],
            "{listed}"
        );
    }
    assert_eq!(viewer.json("status")["applications"], 2);
    assert_eq!(
        call(
            viewer
                .client()
                .statuses()
                .list_statuses(v1::ListStatusesRequest::default())
        )
        .unwrap()
        .statuses
        .len(),
        2
    );
    assert_says(
        viewer.run("status web -n mid", "").unwrap_err(),
        "takes the role viewer in the namespace mid",
    );
}

#[test]
fn lists_and_watches_show_only_the_callers_namespaces() {
    let skerry = Skerry::start("visible", &[]);
    // The hidden namespace sorts between the two that the viewer may see.
    for namespace in ["east", "mid", "west"] {
        skerry
            .try_apply(
                &format!("web -n {namespace}"),
                &[config_map("web", "1"), only(&["none"])],
            )
            .unwrap();
    }
    eventually(json!(3), || skerry.json("status")["applications"].clone());
    let viewer = skerry.as_bearer(&skerry.create_token("both", "--role viewer:east,editor:west"));
    assert_lists_hide_other_namespaces(&viewer);

    let watch = |who: &Skerry, cursor| {
        call(
            who.client()
                .placements()
                .watch_placements(v1::WatchPlacementsRequest {
                    cursor,
                    ..Default::default()
                }),
        )
        .unwrap()
    };
    let mut placements = watch(&viewer, String::new());
    let mut statuses = call(
        viewer
            .client()
            .statuses()
            .watch_statuses(v1::WatchStatusesRequest::default()),
    )
    .unwrap();
    assert_eq!(
        RUNTIME
            .block_on(statuses.message())
            .unwrap()
            .unwrap()
            .statuses
            .len(),
        2
    );
    let first = RUNTIME.block_on(placements.message()).unwrap().unwrap();
    assert_eq!(first.placements.len(), 2);
    skerry.ok("delete web --wait -n mid");
    viewer.ok("delete web --wait -n west");
    let mut removed = Vec::new();
    while removed.is_empty() {
        removed = RUNTIME
            .block_on(placements.message())
            .unwrap()
            .unwrap()
            .removed;
    }
    assert_eq!(removed, ["namespaces/west/applications/web/placement"]);

    let cursor = first.position.unwrap().cursor;
    let resets = |who| {
        RUNTIME
            .block_on(watch(who, cursor.clone()).message())
            .unwrap()
            .unwrap()
            .position
            .unwrap()
            .reset
    };
    assert_eq!(
        [resets(&viewer), resets(&skerry)],
        [false, true],
        "with other roles, a cursor would skip what is new to them"
    );

    skerry.ok("token revoke both");
    let end = std::iter::repeat_with(|| RUNTIME.block_on(placements.message()))
        .find_map(|next| next.map(Option::unwrap).err());
    assert_eq!(end.unwrap().code(), Code::Unauthenticated);
    assert_says(viewer.run("whoami", "").unwrap_err(), "was it revoked?");
}

#[test]
fn a_token_expires_and_what_it_did_is_in_history_and_the_audit_log() {
    let skerry = Skerry::start("audit", &[]);
    let brief = skerry.as_bearer(&skerry.create_token("brief", "--role viewer:* --ttl 1s"));
    let ci = skerry.as_bearer(&skerry.create_token("ci", "--role editor:audit"));
    assert_says(
        skerry.run("token create ci --role admin", "").unwrap_err(),
        "token ci exists",
    );
    assert_eq!(ci.ok("whoami"), "token:ci has editor:audit\n");

    ci.try_apply("web", &[deployment("web", 1)]).unwrap();
    eventually(json!("token:ci"), || {
        ci.json("history web")["decisions"][0]["cause"]["actor"].clone()
    });
    ci.run("scale other --replicas 2", "").unwrap_err();
    ci.run("scale web --replicas 2 -n bank", "").unwrap_err();
    ci.run("freeze", "").unwrap_err();

    let events = |flags: &str| {
        let events = skerry.json(&format!("audit {flags}"))["events"]
            .as_array()
            .unwrap()
            .clone();
        json!(
            events
                .iter()
                .map(|event| [&event["method"], &event["resource"], &event["outcome"]])
                .collect::<Vec<_>>()
        )
    };
    let expected = json!([
        ["ControlService/UpdateControls", "", "PERMISSION_DENIED"],
        [
            "ApplicationService/ScaleApplication",
            "namespaces/bank/applications/web",
            "PERMISSION_DENIED"
        ],
        [
            "ApplicationService/ScaleApplication",
            "namespaces/audit/applications/other",
            "NOT_FOUND"
        ],
        [
            "ApplicationService/ApplyApplication",
            "namespaces/audit/applications/web",
            "OK"
        ],
    ]);
    assert_eq!(events("--actor token:ci"), expected);
    assert_eq!(
        events("--resource namespaces/audit --limit 1"),
        json!([expected[2]])
    );
    assert_eq!(
        skerry.json("audit --resource tokens/brief")["events"][0]["detail"],
        "viewer:*"
    );
    for _ in 0..40 {
        call(
            ci.client()
                .access()
                .list_tokens(v1::ListTokensRequest::default()),
        )
        .unwrap_err();
    }
    assert!(skerry.count("SELECT count(*) FROM audit WHERE outcome = 'PERMISSION_DENIED'") >= 30);
    eventually(true, || {
        brief
            .run("whoami", "")
            .is_err_and(|error| error.contains("the token expired at"))
    });
}
