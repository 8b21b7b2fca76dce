//! Calls an API server directly. A comparison makes thousands of calls, which is too many for
//! kubectl.

use http::{Method, Request, header::CONTENT_TYPE};
use serde_json::Value;
use skerry_sandbox::Cluster;

use crate::harness::RUNTIME;

/// A blocking client for one cluster. Its methods find an object's path from its manifest.
pub struct Api<'a>(pub &'a Cluster);

/// The path at which objects of this one's kind and namespace are served.
fn collection(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let root = if version == "v1" { "/api" } else { "/apis" };
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    let plural = if kind.ends_with('s') {
        format!("{kind}es")
    } else {
        format!("{kind}s")
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("{root}/{version}/{plural}"),
    }
}

fn path(object: &Value) -> String {
    format!(
        "{}/{}",
        collection(object),
        object["metadata"]["name"].as_str().unwrap()
    )
}

impl Api<'_> {
    /// Returns the response, or the message with which admission or validation refused the request.
    /// Any other failure panics.
    fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, String> {
        let content = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = body.map(Value::to_string).unwrap_or_default();
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(CONTENT_TYPE, content)
            .body(body.into_bytes());
        match RUNTIME.block_on(self.0.client.request(request.unwrap())) {
            Ok(answer) => Ok(answer),
            Err(kube::Error::Api(status)) if [403, 422].contains(&status.code) => {
                Err(status.message.clone())
            }
            Err(error) => panic!("{path}: {error}"),
        }
    }

    pub fn try_create(&self, object: &Value) -> Result<Value, String> {
        self.call(
            Method::POST,
            &format!("{}?fieldValidation=Strict", collection(object)),
            Some(object),
        )
    }

    pub fn create(&self, object: &Value) {
        self.try_create(object)
            .unwrap_or_else(|refusal| panic!("{refusal}: {object}"));
    }

    pub fn dry_run(&self, object: &Value) -> Result<Value, String> {
        self.call(
            Method::POST,
            &format!("{}?dryRun=All", collection(object)),
            Some(object),
        )
    }

    pub fn get(&self, object: &Value) -> Value {
        self.call(Method::GET, &path(object), None).unwrap()
    }

    pub fn patch_status(&self, object: &Value, status: Value) {
        let patch = serde_json::json!({"status": status});
        self.call(
            Method::PATCH,
            &format!("{}/status", path(object)),
            Some(&patch),
        )
        .unwrap();
    }

    pub fn delete(&self, object: &Value) {
        self.call(Method::DELETE, &path(object), None).unwrap();
    }

    /// Lists the pods that match a label selector, which must be URL-encoded.
    pub fn pods(&self, namespace: &str, selector: &str) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}");
        self.call(Method::GET, &path, None).unwrap()["items"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    pub fn delete_pods(&self, namespace: &str) {
        self.call(
            Method::DELETE,
            &format!("/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0"),
            None,
        )
        .unwrap();
    }
}
