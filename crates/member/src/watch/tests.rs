//! Tests the reflector and the pager against a scripted API server, on virtual time.

use std::{convert::Infallible, sync::Arc};

use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use kube::{Client, api::ApiResource, client::Body};
use parking_lot::Mutex;
use serde_json::json;

use tokio::time::sleep;

use super::*;

/// How the scripted API server answers one request.
#[derive(Clone)]
enum Answer {
    /// It fails with this HTTP status.
    Refusal(u16),
    /// The body ends.
    Whole(String),
    /// The body stays open.
    Open(String),
}

fn object(name: &str) -> String {
    json!({"metadata": {"name": name, "resourceVersion": format!("v-{name}")}}).to_string()
}

fn page(items: &[String], next: &str) -> Answer {
    let metadata = json!({"resourceVersion": "v-list", "continue": next});
    Answer::Whole(format!(
        r#"{{"items":[{}],"metadata":{metadata}}}"#,
        items.join(",")
    ))
}

fn event(kind: &str, object: &str) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

fn status(code: u16) -> String {
    json!({"kind": "Status", "status": "Failure", "code": code, "message": "no"}).to_string()
}

/// What happened during a watch.
struct WatchLog {
    /// The debug form of each event that the watch reported.
    events: Vec<String>,
    /// The query of each request, without the parameters that never change.
    requests: Vec<String>,
}

/// Watches for five minutes. The last answer of each script is repeated.
async fn watch(mut lists: Vec<Answer>, mut watches: Vec<Answer>) -> WatchLog {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = requests.clone();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let query = request.uri().query().unwrap_or_default();
        let script = if query.contains("watch=true") {
            &mut watches
        } else {
            &mut lists
        };
        let varying = ["limit", "continue", "resourceVersion"];
        let parts: Vec<_> = query
            .split('&')
            .filter(|part| varying.iter().any(|name| part.starts_with(name)))
            .collect();
        log.lock().push(parts.join("&"));
        let answer = if script.len() > 1 {
            script.remove(0)
        } else {
            script[0].clone()
        };
        let (code, text, rest) = match answer {
            Answer::Refusal(code) => (code, status(code), futures::stream::empty().boxed()),
            Answer::Whole(text) => (200, text, futures::stream::empty().boxed()),
            Answer::Open(text) => (200, text, futures::stream::pending().boxed()),
        };
        let frames = futures::stream::iter([Ok::<_, Infallible>(Frame::data(Bytes::from(text)))])
            .chain(rest);
        std::future::ready(
            http::Response::builder()
                .status(code)
                .body(StreamBody::new(frames)),
        )
    });
    let credential = skerry_model::spec::credential::Credential {
        server: "http://localhost".into(),
        ..Default::default()
    };
    let mut member = Member::new(&credential).unwrap();
    member.client = Client::new(server, "default");
    let pods = Resource {
        api: ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&()),
        namespaced: true,
    };
    let events = member
        .watch(&pods, &WatchScope::default(), describe)
        .take_until(sleep(Duration::from_secs(300)));
    let events = events
        .map(|event| format!("{event:?}").replace('"', ""))
        .collect()
        .await;
    WatchLog {
        events,
        requests: requests.lock().clone(),
    }
}

/// An object's name, and the problem with decoding it if there was one.
fn describe(decoded: Decoded) -> String {
    let name = decoded.object.metadata.name.unwrap();
    match decoded.problem {
        Some(problem) => format!("{name} {problem:?}"),
        None => name,
    }
}

/// A watch that stays open and sends nothing.
fn quiet() -> Answer {
    Answer::Open(String::new())
}

#[tokio::test(start_paused = true)]
async fn a_brief_error_is_not_reported_and_the_watch_goes_on_where_it_was() {
    let broken = Answer::Whole(event("ADDED", &object("b")) + &event("ERROR", &status(500)));
    let resumed = Answer::Open(event("DELETED", &object("a")));
    let watched = watch(
        vec![page(&[object("a")], "")],
        vec![broken, Answer::Refusal(503), resumed],
    )
    .await;
    assert_eq!(
        watched.events,
        ["Listed([a])", "Current", "Changed(b)", "Gone(a)"]
    );
    assert_eq!(
        watched.requests,
        [
            "limit=250",
            "resourceVersion=v-list",
            "resourceVersion=v-b",
            "resourceVersion=v-b"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_expired_version_is_listed_again_with_no_gap() {
    let lists = vec![page(&[object("a")], ""), page(&[object("b")], "")];
    let watched = watch(
        lists,
        vec![Answer::Whole(event("ERROR", &status(410))), quiet()],
    )
    .await;
    assert_eq!(watched.events, ["Listed([a])", "Current", "Listed([b])"]);
}

#[tokio::test(start_paused = true)]
async fn a_member_that_refuses_watches_is_listed_once_and_is_current_only_when_it_relents() {
    let mut watches = vec![Answer::Refusal(403); 15];
    watches[0] = Answer::Refusal(503);
    watches.push(quiet());
    let watched = watch(vec![page(&[], "")], watches).await;
    assert_eq!(
        watched.events,
        ["Listed([])", "Lost(Forbidden(no))", "Current"]
    );
    assert_eq!(
        watched
            .requests
            .iter()
            .filter(|query| query.contains("limit"))
            .count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_always_breaks_at_once_is_lost_once() {
    let mut watched = watch(
        vec![page(&[], "")],
        vec![Answer::Whole(event("ERROR", &status(500)))],
    )
    .await;
    watched.events.retain(|event| event != "Listed([])");
    assert_eq!(
        watched.events,
        ["Current", "Lost(Unreachable(no (HTTP 500)))"]
    );
    assert!(
        watched.requests.len() < 40,
        "{} requests",
        watched.requests.len()
    );
}

#[tokio::test(start_paused = true)]
async fn a_page_that_is_throttled_or_cut_short_is_asked_for_again() {
    let cut_short = Answer::Whole(format!(r#"{{"items":[{},"#, object("b")));
    let lists = vec![
        page(&[object("a")], "2"),
        Answer::Refusal(429),
        cut_short,
        page(&[object("b")], ""),
    ];
    let watched = watch(lists, vec![quiet()]).await;
    assert_eq!(watched.events, ["Listed([a, b])", "Current"]);
    assert_eq!(watched.requests[1..4], ["limit=250&continue=2"; 3]);
}

#[tokio::test(start_paused = true)]
async fn an_expired_continue_token_falls_back_to_one_whole_list() {
    let lists = vec![
        page(&[object("a")], "2"),
        Answer::Refusal(410),
        page(&[object("b"), object("c")], ""),
    ];
    let watched = watch(lists, vec![quiet()]).await;
    assert_eq!(watched.events, ["Listed([b, c])", "Current"]);
    assert_eq!(
        watched.requests[..3],
        ["limit=250", "limit=250&continue=2", ""]
    );
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_object_costs_only_itself_in_a_page_and_in_an_event() {
    let deep = format!(
        r#"{{"metadata":{{"name":"deep"}},"spec":{}{}}}"#,
        "[".repeat(5000),
        "]".repeat(5000)
    );
    let odd = r#"{"metadata":{"name":"odd","generation":"one"}}"#;
    let events = event("MODIFIED", &deep) + &event("DELETED", odd) + &event("ADDED", &object("b"));
    let watched = watch(
        vec![page(&[deep, odd.into(), object("a")], "")],
        vec![Answer::Open(events)],
    )
    .await;
    let listed = "Listed([deep TooDeep, odd Malformed, a])";
    assert_eq!(
        watched.events,
        [
            listed,
            "Current",
            "Changed(deep TooDeep)",
            "Gone(odd Malformed)",
            "Changed(b)"
        ]
    );
}
