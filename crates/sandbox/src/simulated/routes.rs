//! Answers one request to a simulated member, whose number starts the path.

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
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Behavior, Member, discovery};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    watch: bool,
    resource_version: usize,
    timeout_seconds: u64,
    limit: Option<usize>,
    r#continue: usize,
}

pub(super) fn router(members: Arc<[Member]>) -> Router {
    Router::new()
        .route("/{member}/{*path}", any(answer))
        .layer(DefaultBodyLimit::disable())
        .with_state(members)
}

fn status(code: StatusCode, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code.as_u16(), "message": message})
}

fn refuse(code: StatusCode, message: &str) -> Response {
    (code, Json(status(code, message))).into_response()
}

/// Counts a request until it is answered, or its client gives up.
struct Waiting<'a>(&'a Member);

impl<'a> Waiting<'a> {
    fn on(member: &'a Member) -> Self {
        let traffic = &mut *member.traffic.lock();
        (traffic.requests, traffic.waiting) = (traffic.requests + 1, traffic.waiting + 1);
        traffic.most_waiting = traffic.most_waiting.max(traffic.waiting);
        Self(member)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.traffic.lock().waiting -= 1;
    }
}

async fn answer(
    State(members): State<Arc<[Member]>>,
    Path((number, path)): Path<(usize, String)>,
    Query(options): Query<Options>,
    method: Method,
    body: Bytes,
) -> Response {
    let absent = || refuse(StatusCode::NOT_FOUND, "not found");
    let Some(member) = members.get(number) else {
        return absent();
    };
    let _waiting = Waiting::on(member);
    let is_mark = path.starts_with("apis/coordination.k8s.io/");
    match member
        .mood
        .subscribe()
        .wait_for(|mood| *mood != Behavior::Hung)
        .await
        .map(|mood| mood.clone())
    {
        Ok(Behavior::Throttling(seconds)) => {
            return (
                [("retry-after", seconds.to_string())],
                refuse(StatusCode::TOO_MANY_REQUESTS, "too many"),
            )
                .into_response();
        }
        Ok(Behavior::Refusing(why)) if method != Method::GET && !is_mark => {
            return refuse(StatusCode::UNPROCESSABLE_ENTITY, &why);
        }
        Ok(Behavior::ForbiddingLeases) if is_mark => {
            return refuse(StatusCode::FORBIDDEN, "leases are forbidden");
        }
        _ => {}
    }
    let parts = Vec::from_iter(path.split('/'));
    let (group, rest) = match parts.as_slice() {
        ["version"] => {
            let blank = [
                "buildDate",
                "compiler",
                "gitCommit",
                "gitTreeState",
                "goVersion",
                "major",
                "minor",
                "platform",
            ];
            let version = blank
                .map(|field| (field, ""))
                .into_iter()
                .chain([("gitVersion", "v1.34.0-simulated")]);
            return Json(Value::from_iter(version)).into_response();
        }
        ["api"] => return Json(discovery::groups(&[""])).into_response(),
        ["apis"] => return Json(discovery::groups(&discovery::NAMED_GROUPS)).into_response(),
        ["api", "v1", rest @ ..] => ("", rest),
        ["apis", group, "v1", rest @ ..] => (*group, rest),
        _ => return absent(),
    };
    let key = match *rest {
        [] => return Json(discovery::resources(group)).into_response(),
        ["namespaces", "kube-system"] => {
            return Json(json!({"metadata": {"uid": member.name}})).into_response();
        }
        ["clusterroles", "edit"] => return super::fixtures::EDIT_ROLE.into_response(),
        [plural] if options.watch => return watch(members.clone(), number, plural.into(), options),
        [plural] => return list(member, plural, &options),
        // A simulated member starts no pods for what it is given.
        ["namespaces", _, "pods"] => {
            return Json(json!({"metadata": {}, "items": []})).into_response();
        }
        [plural, name] => [plural, "", name].map(String::from),
        ["namespaces", namespace, plural, name] => [plural, namespace, name].map(String::from),
        _ => return absent(),
    };
    let object = match method {
        Method::GET => {
            let found = member
                .objects
                .lock()
                .get(&key)
                .inspect(|_| member.traffic.lock().reads += 1);
            return found.map_or_else(absent, |it| Json(it).into_response());
        }
        Method::DELETE => member.objects.lock().delete(&key).ok_or_else(absent),
        _ => {
            let applied = serde_json::from_slice(&body)
                .ok()
                .and_then(|body| member.objects.lock().apply(key, body));
            applied.ok_or_else(|| refuse(StatusCode::CONFLICT, "the object has been modified"))
        }
    };
    member.traffic.lock().writes += 1;
    member.changed.send_replace(());
    object.map(Json).into_response()
}

/// Only fixtures are paged.
fn list(member: &Member, plural: &str, options: &Options) -> Response {
    let (first, size) = (options.r#continue, options.limit.unwrap_or(usize::MAX));
    member.traffic.lock().listings += usize::from(plural == "pods" && first == 0);
    let mut items = Vec::from_iter(
        (first..)
            .map_while(|i| member.fixtures.get(&member.name, plural, i))
            .take(size),
    );
    let next = (items.len() == size).then(|| (first + size).to_string());
    let objects = member.objects.lock();
    items.extend(
        objects
            .all(plural)
            .iter()
            .filter(|_| next.is_none())
            .flat_map(serde_json::to_string),
    );
    let metadata = json!({"resourceVersion": objects.version().to_string(), "continue": next});
    format!(
        r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{}]}}"#,
        items.join(",")
    )
    .into_response()
}

fn watch(members: Arc<[Member]>, number: usize, plural: String, options: Options) -> Response {
    let lines = stream! {
        let member = &members[number];
        let (mut changed, mut version) = (member.changed.subscribe(), options.resource_version);
        loop {
            let lines = {
                let objects = member.objects.lock();
                objects.since(&plural, std::mem::replace(&mut version, objects.version()))
            };
            match lines {
                None => break yield format!("{}\n", json!({"type": "ERROR", "object": status(StatusCode::GONE, "too old")})),
                Some(lines) if !lines.is_empty() => yield lines,
                Some(_) => {}
            }
            _ = changed.changed().await;
        }
    };
    let end = tokio::time::sleep(Duration::from_secs(options.timeout_seconds));
    Body::from_stream(lines.take_until(end).map(Ok::<_, Infallible>)).into_response()
}
