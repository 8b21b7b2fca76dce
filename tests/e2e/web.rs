//! Tests of the API as JSON over HTTP and as gRPC-Web.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use prost::Message;
use prost_reflect::DescriptorPool;
use serde_json::{Value, json};
use skerry_api::v1;

use crate::harness::{authority::Authority, manifests::*, served::*, *};

const WEB: &str = "/v1/namespaces/json/applications/web";

/// The lines of a stream, as they come.
fn lines(address: &str, path: &str, token: &str) -> impl Iterator<Item = Value> + use<> {
    let mut response = RUNTIME
        .block_on(async { request(Method::GET, address, path, token).send().await })
        .unwrap();
    let mut rest = Vec::new();
    assert_eq!(response.headers()["content-type"], "application/x-ndjson");
    std::iter::from_fn(move || {
        while !rest.contains(&b'\n') {
            rest.extend(RUNTIME.block_on(response.chunk()).unwrap()?);
        }
        let line: Vec<_> = rest
            .drain(..=rest.iter().position(|byte| *byte == b'\n')?)
            .collect();
        Some(serde_json::from_slice(&line).unwrap())
    })
}

/// Checks that a refused call has the body that Google's JSON APIs give an error.
fn assert_errors_are_json(address: &str, token: &str) {
    let get = |path: &str| get_json(address, path, token);
    for (path, code, said) in [
        (
            "/v1/statuses?page_token=*",
            400,
            "this is not a token that a listing returned",
        ),
        ("/v1/statuses?query=%00", 400, "no control character"),
        ("/v1/clusters/%ff", 400, "UTF-8"),
        ("/v1/clusters/b", 404, "cluster b"),
        ("/v1/status", 404, "/openapi.json"),
    ] {
        let (status, body) = get(path);
        assert_eq!(
            (status, &body["error"]["code"]),
            (code, &json!(code)),
            "{path}: {body}"
        );
        assert_says(body["error"]["message"].as_str().unwrap(), said);
        assert_eq!(
            body["error"]["details"][0]["domain"], "skerry.dev",
            "{path}"
        );
    }
    let (_, missing) = get("/v1/clusters/b");
    assert_eq!(missing["error"]["details"][0]["reason"], "NOT_FOUND");
}

#[test]
fn every_call_that_stores_nothing_is_served_as_json_under_the_same_roles() {
    let skerry = Skerry::up("json", &["a"]);
    skerry.apply("web", &[deployment("web", 2), only(&["a"])]);
    let address = skerry.address("reconciler");
    let outsider = skerry.create_token("bank", "--role viewer:bank");
    let get = |path: &str| get_json(&address, path, &skerry.token());
    let (_, described) = get_json(&address, "/openapi.json", "");
    let paths = described["paths"].as_object().unwrap();

    let pool = DescriptorPool::decode(skerry_api::DESCRIPTORS).unwrap();
    let writes = "Create Update Delete Apply Scale Pause Resume Rebalance Rollback Steer Test Proceed Rotate Accept Divert Set Restart";
    for method in pool
        .services()
        .flat_map(|service| service.methods().collect::<Vec<_>>())
    {
        let route = paths
            .iter()
            .find(|(_, item)| item["get"]["operationId"] == method.name());
        let stores = writes
            .split(' ')
            .any(|verb| method.name().starts_with(verb));
        // A diff's manifests and a sign-in's secrets do not belong in a URL.
        let needs_body = stores
            || [
                "DiffApplication",
                "StartSignIn",
                "FinishSignIn",
                "RefreshSession",
            ]
            .contains(&method.name());
        let is_posted = paths
            .values()
            .any(|item| item["post"]["operationId"] == method.name());
        assert_eq!(is_posted, needs_body, "{}", method.name());
        let has_no_get = needs_body || method.is_client_streaming();
        assert_eq!(route.is_none(), has_no_get, "{}", method.name());
        let Some((template, _)) = route else { continue };
        let path: String = template
            .split(['{', '}'])
            .map(|piece| match piece {
                "namespace" => "json",
                "application" => "web",
                "cluster" => "a",
                "policy" => "rules",
                "revision" => "1",
                "profile" => "default",
                "kindRule" => "None.example.com",
                "/rendering" => "/rendering?cluster=a",
                "/v1/fleet:simulate" => "/v1/fleet:simulate?loss.clusters=a",
                "/v1/traffic:forecast" => "/v1/traffic:forecast?cluster=a",
                fixed => fixed,
            })
            .collect();
        let code = |token: &str| {
            RUNTIME
                .block_on(async { request(Method::GET, &address, &path, token).send().await })
                .unwrap()
                .status()
        };
        let is_public = method.name() == "GetIdentityProvider";
        assert!(is_public || code("skerry_wrong") == 401, "{path}");
        assert_eq!(
            code(&skerry.token()),
            if method.name() == "GetKindRule" {
                404
            } else {
                200
            },
            "{path}"
        );
        assert!(!path.contains("/json/") || code(&outsider) == 403, "{path}");
    }

    let printed = skerry
        .json("get placement web")
        .to_string()
        .replace("+00:00", "Z");
    assert_eq!(
        get(&format!("{WEB}/placement")),
        (200, serde_json::from_str(&printed).unwrap())
    );
    assert_eq!(
        get_json(&address, "/v1/statuses", &outsider),
        (
            200,
            json!({"statuses": [], "nextPageToken": "", "totalSize": 0})
        )
    );
    assert_errors_are_json(&address, &skerry.token());
    let deleted = RUNTIME.block_on(async {
        request(Method::DELETE, &address, WEB, &skerry.token())
            .send()
            .await
    });
    assert_eq!(deleted.unwrap().status(), 405);
}

#[test]
fn a_write_as_json_takes_the_same_role_is_audited_and_cannot_come_from_a_form() {
    let skerry = Skerry::start("posts", &["a"]);
    skerry.apply("web", &[deployment("web", 1)]);
    let address = skerry.config()["addresses"][0].take();
    let post = |path: &str, content_type: &str, token: &str| {
        let body = json!({"name": "namespaces/posts/applications/web", "replicas": 3});
        let post = request(Method::POST, address.as_str().unwrap(), path, token)
            .header("content-type", content_type)
            .body(body.to_string());
        RUNTIME
            .block_on(async { post.send().await })
            .unwrap()
            .status()
    };
    let editor = skerry.create_token("editor", "--role editor:posts");
    let viewer = skerry.create_token("viewer", "--role viewer:posts");
    let scale = "/v1/applications:scale";
    for form in [
        "text/plain",
        "application/x-www-form-urlencoded",
        "multipart/form-data",
    ] {
        assert_eq!(post(scale, form, &editor), 400);
    }
    assert_eq!(
        post(
            &format!("{scale}?validateOnly=true"),
            "application/json",
            &editor
        ),
        400
    );
    assert_eq!(post(scale, "application/json", "skerry_wrong"), 401);
    assert_eq!(post(scale, "application/json", &viewer), 403);
    for (token, padding, code) in [(&*editor, 100_000, 200), ("", 100_000, 401)] {
        let body = json!({"name": "namespaces/posts/applications/web", "validateOnly": true});
        let post = request(
            Method::POST,
            address.as_str().unwrap(),
            "/v1/applications:pause",
            token,
        )
        .header("content-type", "application/json")
        .body(body.to_string() + &" ".repeat(padding));
        assert_eq!(
            RUNTIME
                .block_on(async { post.send().await })
                .unwrap()
                .status(),
            code
        );
    }
    assert_says(skerry.ok("scale web --replicas 5 --dry-run"), "a=1  a=5");
    assert_eq!(
        skerry.json("get application web")["workloads"][0]["replicas"],
        1
    );

    assert_eq!(post(scale, "application/json", &editor), 200);
    eventually(json!({"a": 3}), || skerry.target("web"));
    assert_says(skerry.ok("audit --actor token:editor"), "ScaleApplication");
}

#[test]
fn a_watch_as_json_resumes_says_when_it_is_idle_and_ends_with_its_reason() {
    let skerry = Skerry::up("lines", &["a"]);
    skerry.apply("web", &[deployment("web", 1)]);
    let address = skerry.address("planner");
    let token = skerry.create_token("it", "--role viewer:lines");
    let first = lines(&address, "/v1/statuses:watch", &token)
        .next()
        .unwrap();
    assert_eq!(
        [
            &first["position"]["reset"],
            &first["statuses"][0]["replicas"]["ready"]
        ],
        [&json!(true), &json!(1)]
    );

    skerry.ok("scale web --replicas 2 --wait");
    let cursor = first["position"]["cursor"].as_str().unwrap();
    let missed = lines(
        &address,
        &format!("/v1/statuses:watch?cursor={cursor}"),
        &token,
    )
    .next()
    .unwrap();
    assert_eq!(
        [
            &missed["position"]["reset"],
            &missed["statuses"][0]["replicas"]["ready"]
        ],
        [&json!(false), &json!(2)]
    );

    let mut batches = lines(&address, "/v1/statuses:watch?changesOnly=true", &token);
    let start = batches.next().unwrap();
    assert_eq!(
        [&start["position"]["reset"], &start["statuses"]],
        [&json!(false), &json!([])]
    );
    assert_eq!(batches.next(), Some(start), "it repeats its position");
    skerry.ok("scale web --replicas 3");
    batches
        .find(|batch| batch["statuses"][0]["replicas"]["ready"] == 3)
        .unwrap();
    skerry.ok("token revoke it");
    assert_eq!(
        batches.last().unwrap()["error"]["status"],
        "UNAUTHENTICATED"
    );
}

/// The message in an uncompressed gRPC frame.
fn frame(message: impl Message) -> Vec<u8> {
    [
        &[0][..],
        &(message.encoded_len() as u32).to_be_bytes(),
        &message.encode_to_vec(),
    ]
    .concat()
}

/// Decodes the first gRPC frame, and returns its message with the bytes that follow it.
fn unframe<T: Message + Default>(body: &[u8]) -> (T, String) {
    let (message, rest) =
        body[5..].split_at(u32::from_be_bytes(body[1..5].try_into().unwrap()) as usize);
    (
        T::decode(message).unwrap(),
        String::from_utf8_lossy(rest).into(),
    )
}

#[test]
fn grpc_web_reads_writes_and_watches_through_any_replica() {
    let skerry = Skerry::up("grpc-web", &["a"]);
    skerry.apply("web", &[deployment("web", 1)]);
    let name = "namespaces/grpc-web/applications/web";
    let viewer = skerry.create_token("it", "--role viewer:*");
    for (service, replicas) in [("planner", 2), ("reconciler", 3)] {
        let post = |call: &str, form: &str, body: Vec<u8>, token: &str| {
            let request = request(
                Method::POST,
                &skerry.address(service),
                &format!("/skerry.v1.{call}"),
                token,
            );
            RUNTIME
                .block_on(async {
                    request
                        .header("content-type", format!("application/{form}"))
                        .body(body)
                        .send()
                        .await
                })
                .unwrap()
        };
        let scale = frame(v1::ScaleApplicationRequest {
            name: name.into(),
            replicas: Some(replicas),
            ..Default::default()
        });
        let refused = post(
            "ApplicationService/ScaleApplication",
            "grpc-web+proto",
            scale.clone(),
            &viewer,
        );
        assert_eq!(refused.headers()["grpc-status"], "7");

        let text = BASE64_STANDARD.encode(scale).into_bytes();
        let scaled = post(
            "ApplicationService/ScaleApplication",
            "grpc-web-text",
            text,
            &skerry.token(),
        );
        let (application, trailers): (v1::Application, _) =
            unframe(&RUNTIME.block_on(scaled.bytes()).unwrap());
        assert_eq!(application.workloads[0].replicas, replicas);
        assert_says(trailers, "grpc-status:0");

        let mut watch = post(
            "PlacementService/WatchPlacements",
            "grpc-web",
            frame(v1::WatchPlacementsRequest::default()),
            &viewer,
        );
        let (batch, _): (v1::WatchPlacementsResponse, _) =
            unframe(&RUNTIME.block_on(watch.chunk()).unwrap().unwrap());
        assert_eq!(batch.placements[0].name, format!("{name}/placement"));
    }
}

#[test]
fn other_sites_are_let_in_only_by_name_and_tls_serves_http_1_too() {
    let skerry = Skerry::bare("cors", database());
    let authority = Authority::new("cors");
    let closed = skerry.serve("planner");
    let open = skerry.serve("planner --cors-origin https://Grafana.example.com/");
    let allowed = |served: &Served, method: Method, origin: &str| {
        let request =
            request(method, &served.public, "/v1/caller", &skerry.token()).header("origin", origin);
        let request = request
            .header("access-control-request-method", "GET")
            .header("access-control-request-headers", "authorization");
        RUNTIME
            .block_on(async { request.send().await })
            .unwrap()
            .headers()
            .get("access-control-allow-origin")
            .cloned()
    };
    for method in [Method::OPTIONS, Method::GET] {
        assert_eq!(
            allowed(&closed, method.clone(), "https://grafana.example.com"),
            None
        );
        assert_eq!(
            allowed(&open, method.clone(), "https://other.example.com"),
            None
        );
        assert_eq!(
            allowed(&open, method, "https://grafana.example.com").unwrap(),
            "https://grafana.example.com"
        );
    }

    authority.issue_to("localhost", &skerry.home.join("public"));
    let secure = skerry.serve("planner --tls-cert public.crt --tls-key public.key");
    let root = reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .http1_only()
        .tls_certs_only([root])
        .build()
        .unwrap();
    let url = format!(
        "https://{}/",
        secure.public.replace("127.0.0.1", "localhost")
    );
    let page = RUNTIME
        .block_on(async { client.get(url).send().await?.text().await })
        .unwrap();
    assert_eq!(
        page,
        fs::read_to_string(repository("dashboard/dist/index.html")).unwrap()
    );
}
