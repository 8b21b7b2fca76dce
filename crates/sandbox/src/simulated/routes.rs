//! Answers the HTTP requests to simulated members. Each path starts with the member's index.

use std::{convert::Infallible, sync::Arc, time::Duration};

use async_stream::stream;
use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, Path, Query, State},
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
    routing::any,
};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Behavior, Member, discovery, objects::Key};

/// The query parameters of a list or a watch.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListOptions {
    watch: bool,
    resource_version: usize,
    timeout_seconds: u64,
    limit: Option<usize>,
    /// A [`Continue`] as JSON. It is empty for the first page.
    r#continue: String,
}

/// Where the next page of a list begins, and the state of the member when the list began.
#[derive(Clone, Copy, Deserialize, Serialize)]
struct Continue {
    /// The index of the first fixture on the page.
    first: usize,
    replaced_pods: usize,
    version: usize,
}

pub(super) fn router(members: Arc<[Member]>) -> Router {
    Router::new()
        .route("/{member}/{*path}", any(answer))
        .layer(DefaultBodyLimit::disable())
        .with_state(members)
}

/// A Kubernetes Status object for a failure.
fn status(code: StatusCode, message: &str) -> Value {
    json!({
        "kind": "Status", "apiVersion": "v1", "status": "Failure",
        "code": code.as_u16(), "message": message,
    })
}

fn error_response(code: StatusCode, message: &str) -> Response {
    (code, Json(status(code, message))).into_response()
}

fn not_found() -> Response {
    error_response(StatusCode::NOT_FOUND, "not found")
}

/// Counts a request until it is answered, or its client gives up.
struct PendingRequest<'a>(&'a Member);

impl<'a> PendingRequest<'a> {
    fn start(member: &'a Member) -> Self {
        let traffic = &mut *member.traffic.lock();
        traffic.requests += 1;
        traffic.waiting += 1;
        traffic.most_waiting = traffic.most_waiting.max(traffic.waiting);
        Self(member)
    }
}

impl Drop for PendingRequest<'_> {
    fn drop(&mut self) {
        self.0.traffic.lock().waiting -= 1;
    }
}

async fn answer(
    State(members): State<Arc<[Member]>>,
    Path((index, path)): Path<(usize, String)>,
    Query(options): Query<ListOptions>,
    method: Method,
    body: Bytes,
) -> Response {
    let Some(member) = members.get(index) else {
        return not_found();
    };
    let _pending = PendingRequest::start(member);
    let is_mark = path.starts_with("apis/coordination.k8s.io/");
    if let Some(refusal) = apply_behavior(member, &method, is_mark).await {
        return refusal;
    }
    let parts: Vec<&str> = path.split('/').collect();
    let (group, rest) = match parts.as_slice() {
        ["version"] => return version(),
        ["api"] => return Json(discovery::groups(&[""])).into_response(),
        ["apis"] => return Json(discovery::groups(&discovery::NAMED_GROUPS)).into_response(),
        ["api", "v1", rest @ ..] => ("", rest),
        ["apis", group, "v1", rest @ ..] => (*group, rest),
        _ => return not_found(),
    };
    let key = match *rest {
        [] => return Json(discovery::resources(group)).into_response(),
        ["namespaces", "kube-system"] => {
            return Json(json!({"metadata": {"uid": member.name}})).into_response();
        }
        ["clusterroles", "edit"] => return super::fixtures::EDIT_ROLE.into_response(),
        [plural] if options.watch => return watch(members.clone(), index, plural.into(), options),
        [plural] => return list(member, plural, &options),
        // A simulated member starts no pods for what it is given.
        ["namespaces", _, "pods"] => {
            return Json(json!({"metadata": {}, "items": []})).into_response();
        }
        [plural, name] => Key::new(plural, "", name),
        ["namespaces", namespace, plural, name] => Key::new(plural, namespace, name),
        _ => return not_found(),
    };
    if method == Method::GET {
        return get(member, &key);
    }
    let response = if method == Method::DELETE {
        delete(member, &key)
    } else {
        apply(member, key, &body)
    };
    count_write(member, is_mark);
    member.changed.send_replace(());
    response
}

/// Waits for as long as the member is hung. Then returns the error with which its behavior answers
/// this request, if there is one.
async fn apply_behavior(member: &Member, method: &Method, is_mark: bool) -> Option<Response> {
    let mut behaviors = member.behavior.subscribe();
    let behavior = behaviors
        .wait_for(|behavior| *behavior != Behavior::Hung)
        .await
        .ok()?;
    match &*behavior {
        Behavior::Throttling(seconds) => {
            let headers = [("retry-after", seconds.to_string())];
            let error = error_response(StatusCode::TOO_MANY_REQUESTS, "too many");
            Some((headers, error).into_response())
        }
        Behavior::Refusing(message) if method != Method::GET && !is_mark => {
            Some(error_response(StatusCode::UNPROCESSABLE_ENTITY, message))
        }
        Behavior::ForbiddingLeases if is_mark => Some(error_response(
            StatusCode::FORBIDDEN,
            "leases are forbidden",
        )),
        _ => None,
    }
}

fn version() -> Response {
    let version = json!({
        "buildDate": "", "compiler": "", "gitCommit": "", "gitTreeState": "", "goVersion": "",
        "major": "", "minor": "", "platform": "", "gitVersion": "v1.34.0-simulated",
    });
    Json(version).into_response()
}

fn get(member: &Member, key: &Key) -> Response {
    let Some(object) = member.objects.lock().get(key) else {
        return not_found();
    };
    member.traffic.lock().reads += 1;
    Json(object).into_response()
}

fn delete(member: &Member, key: &Key) -> Response {
    let Some(object) = member.objects.lock().delete(key) else {
        return not_found();
    };
    Json(object).into_response()
}

fn apply(member: &Member, key: Key, body: &[u8]) -> Response {
    let applied = serde_json::from_slice(body)
        .ok()
        .and_then(|body| member.objects.lock().apply(key, body));
    match applied {
        Some(object) => Json(object).into_response(),
        None => error_response(StatusCode::CONFLICT, "the object has been modified"),
    }
}

fn count_write(member: &Member, is_mark: bool) {
    let mut traffic = member.traffic.lock();
    traffic.writes += 1;
    if is_mark {
        traffic.mark_writes += 1;
    }
}

/// Lists a resource. Only the fixtures are paged, and the last page also has every stored object.
fn list(member: &Member, plural: &str, options: &ListOptions) -> Response {
    let token: Option<Continue> = serde_json::from_str(&options.r#continue).ok();
    let first = token.map_or(0, |token| token.first);
    let size = options.limit.unwrap_or(usize::MAX);
    if plural == "pods" && first == 0 {
        member.traffic.lock().listings += 1;
    }
    // Every page has the pods and the resource version of the first, so that the watch that
    // follows misses nothing.
    let snapshot = token.unwrap_or_else(|| {
        let objects = member.objects.lock();
        Continue {
            first,
            replaced_pods: objects.replaced_pods,
            version: objects.version(),
        }
    });
    let mut items: Vec<String> = (first..)
        .map_while(|i| {
            member
                .fixtures
                .get(&member.name, plural, i, snapshot.replaced_pods)
        })
        .take(size)
        .collect();
    let next = (items.len() == size).then(|| {
        let token = Continue {
            first: first + size,
            ..snapshot
        };
        json!(token).to_string()
    });
    let objects = member.objects.lock();
    if next.is_none() {
        items.extend(objects.all(plural).iter().flat_map(serde_json::to_string));
    }
    let metadata = json!({"resourceVersion": snapshot.version.to_string(), "continue": next});
    format!(
        r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{}]}}"#,
        items.join(",")
    )
    .into_response()
}

/// Streams a resource's events until the timeout, or until the resource version is too old.
fn watch(members: Arc<[Member]>, index: usize, plural: String, options: ListOptions) -> Response {
    let lines = stream! {
        let member = &members[index];
        let mut changed = member.changed.subscribe();
        let mut version = options.resource_version;
        loop {
            let lines = {
                let objects = member.objects.lock();
                objects.since(&plural, std::mem::replace(&mut version, objects.version()))
            };
            match lines {
                None => {
                    let gone = status(StatusCode::GONE, "too old");
                    yield format!("{}\n", json!({"type": "ERROR", "object": gone}));
                    break;
                }
                Some(lines) if !lines.is_empty() => yield lines,
                Some(_) => {}
            }
            _ = changed.changed().await;
        }
    };
    let end = tokio::time::sleep(Duration::from_secs(options.timeout_seconds));
    Body::from_stream(lines.take_until(end).map(Ok::<_, Infallible>)).into_response()
}
