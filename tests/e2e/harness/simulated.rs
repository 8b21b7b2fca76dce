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
    join_labelled(skerry, count, fixtures, |_| BTreeMap::new())
}

/// Like [`join`]. `labels` gives each cluster's labels from its index.
pub fn join_labelled(
    skerry: &Skerry,
    count: usize,
    fixtures: Fixtures,
    labels: impl Fn(usize) -> BTreeMap<String, String>,
) -> Simulated {
    let client = skerry.client();
    let simulated = RUNTIME.block_on(Simulated::start(count, fixtures)).unwrap();
    let add = async |i: usize| {
        let credential = Some(v1::Credential {
            server: simulated.url(i),
            ..Default::default()
        });
        let cluster = Some(v1::Cluster {
            credential,
            labels: labels(i),
            ..Default::default()
        });
        let request = v1::CreateClusterRequest {
            cluster_id: simulated.members[i].name.clone(),
            cluster,
            validate_only: false,
        };
        client.clusters().create_cluster(request).await.unwrap();
    };
    RUNTIME.block_on(stream::iter(0..count).for_each_concurrent(4, add));
    simulated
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
