//! Joins simulated members to an installation, and applies applications through the gRPC API, which
//! is quicker than the command line.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use serde_json::Value;
use skerry_api::{client::Client, v1};
use skerry_sandbox::simulated::{Fixtures, Simulated};

use super::{RUNTIME, Skerry};

/// Starts `count` simulated members, and adds each as a cluster.
pub fn join(skerry: &Skerry, count: usize, fixtures: Fixtures) -> Simulated {
    let simulated = RUNTIME.block_on(Simulated::start(count, fixtures)).unwrap();
    add_clusters(skerry, &urls(&simulated), |_| BTreeMap::new());
    simulated
}

/// The API server URL of each member.
pub fn urls(simulated: &Simulated) -> Vec<String> {
    (0..simulated.members.len())
        .map(|i| simulated.url(i))
        .collect()
}

/// Adds the members at these URLs as the clusters `sim-0`, `sim-1` and so on. `labels` gives each
/// cluster's labels from its number.
pub fn add_clusters(
    skerry: &Skerry,
    urls: &[String],
    labels: impl Fn(usize) -> BTreeMap<String, String>,
) {
    let client = skerry.client();
    let add = async |i: usize| {
        let credential = Some(v1::Credential {
            server: urls[i].clone(),
            ..Default::default()
        });
        let cluster = Some(v1::Cluster {
            credential,
            labels: labels(i),
            ..Default::default()
        });
        let request = v1::CreateClusterRequest {
            cluster_id: format!("sim-{i}"),
            cluster,
            validate_only: false,
        };
        client.clusters().create_cluster(request).await.unwrap();
    };
    RUNTIME.block_on(stream::iter(0..urls.len()).for_each_concurrent(4, add));
}

/// Applies an application that names no policy. `app` is `namespace/name`.
pub async fn apply(
    client: &Client,
    app: &str,
    objects: &[Value],
) -> Result<v1::Application, tonic::Status> {
    apply_under(client, app, String::new(), objects).await
}

/// Like [`apply`], under the stored policy that has this resource name.
pub async fn apply_under(
    client: &Client,
    app: &str,
    policy: String,
    objects: &[Value],
) -> Result<v1::Application, tonic::Status> {
    let name = skerry_api::resource::application(&app.parse().unwrap());
    let manifests = objects
        .iter()
        .map(|object| object.to_string().into())
        .collect();
    let application = Some(v1::Application {
        name,
        manifests,
        policy,
        ..Default::default()
    });
    let applied = client
        .applications()
        .apply_application(v1::ApplyApplicationRequest {
            application,
            ..Default::default()
        })
        .await;
    applied.map(|applied| applied.into_inner().application.unwrap())
}
