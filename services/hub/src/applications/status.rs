//! Turns Skerry's status of an application into the phase and status fields of its resource.
//!
//! Skerry's state `Applied` means that an object exists in the clusters, but gives no sign of
//! health that Skerry understands.

use std::cmp::Reverse;

use serde_json::{Value, json};
use skerry_api::v1::{self, State};

use crate::report::{Phase, Report};

/// A status lists at most this many clusters, the worst first.
const MAX_LISTED_CLUSTERS: usize = 20;

/// Reports on an application. A status from before the application's last change does not decide
/// the phase, because it could call something ready that is no longer asked for.
pub(super) fn report(application: &v1::Application, status: Option<&v1::Status>) -> Report {
    let current = status.filter(|status| {
        status.uid == application.uid && status.generation >= application.generation
    });
    let report = match current {
        None => Report::new(Phase::Reconciling, "Progressing", "being planned"),
        Some(status) => {
            let phase = match status.state() {
                State::Ready => Phase::Ready,
                State::Applied if !has_applied_workload(status) => Phase::Applied,
                State::Applied | State::Unknown | State::Unspecified => Phase::Unknown,
                State::Failed => Phase::Stalled,
                State::Progressing | State::Degraded | State::Deleting => Phase::Reconciling,
            };
            Report::new(phase, state_name(status.state()), &status.message)
        }
    };
    report.with_fields(fields(status))
}

/// Whether a workload is applied but not known to be ready. Such a workload runs pods, so a tool
/// that waits for the application must go on waiting.
fn has_applied_workload(status: &v1::Status) -> bool {
    status
        .objects
        .iter()
        .any(|object| object.state() == State::Applied && object.workload)
}

/// Ranks the states from best to worst, which is not the order of their numbers in the proto.
fn severity(state: State) -> u8 {
    match state {
        State::Ready => 0,
        State::Applied => 1,
        State::Progressing => 2,
        State::Unknown | State::Unspecified => 3,
        State::Degraded => 4,
        State::Failed => 5,
        State::Deleting => 6,
    }
}

fn state_name(state: State) -> &'static str {
    match state {
        State::Ready => "Ready",
        State::Applied => "Applied",
        State::Progressing => "Progressing",
        State::Unknown | State::Unspecified => "Unknown",
        State::Degraded => "Degraded",
        State::Failed => "Failed",
        State::Deleting => "Deleting",
    }
}

/// Returns the revision, the replica counts and the list of clusters for a resource's status.
pub(super) fn fields(status: Option<&v1::Status>) -> Value {
    let none = v1::Status::default();
    let status = status.unwrap_or(&none);
    let mut clusters: Vec<&v1::ClusterStatus> = status.clusters.iter().collect();
    clusters.sort_by_key(|cluster| Reverse(severity(cluster.state())));
    let mut listed = Vec::new();
    for cluster in clusters.iter().take(MAX_LISTED_CLUSTERS) {
        let replicas = cluster.replicas.unwrap_or_default();
        listed.push(json!({
            "name": cluster.cluster,
            "state": state_name(cluster.state()),
            "replicas": replicas.desired,
            "readyReplicas": replicas.ready,
            "revision": cluster.revision,
        }));
    }
    let v1::ReplicaCounts {
        desired,
        ready,
        unknown,
        unplaced,
    } = status.replicas.unwrap_or_default();
    json!({
        "revision": status.revision, "clusterCount": clusters.len(), "clusters": listed,
        "replicas": desired, "readyReplicas": ready,
        "unknownReplicas": unknown, "unplacedReplicas": unplaced,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_status_of_this_application_at_this_generation_is_ready() {
        let application = v1::Application {
            uid: "new".into(),
            generation: 5,
            ..Default::default()
        };
        let phase = |uid: &str, generation| {
            let status = v1::Status {
                uid: uid.into(),
                generation,
                state: State::Ready.into(),
                ..Default::default()
            };
            report(&application, Some(&status)).phase
        };
        assert_eq!([phase("new", 4), phase("old", 9)], [Phase::Reconciling; 2]);
        assert_eq!(phase("new", 5), Phase::Ready);
    }

    #[test]
    fn an_applied_object_is_waited_for_only_if_it_is_a_workload() {
        let phase = |workload| {
            let state = State::Applied.into();
            let objects = vec![v1::ObjectStatus {
                state,
                workload,
                ..Default::default()
            }];
            report(
                &v1::Application::default(),
                Some(&v1::Status {
                    state,
                    objects,
                    ..Default::default()
                }),
            )
            .phase
        };
        assert_eq!(phase(false), Phase::Applied);
        assert_eq!(phase(true), Phase::Unknown);
    }

    #[test]
    fn an_applied_cluster_is_listed_after_those_that_are_not_ready_and_before_the_ready() {
        let cluster = |state: State| v1::ClusterStatus {
            state: state.into(),
            ..Default::default()
        };
        let clusters = [State::Ready, State::Applied, State::Progressing]
            .map(cluster)
            .to_vec();
        let fields = fields(Some(&v1::Status {
            clusters,
            ..Default::default()
        }));
        assert_eq!(
            [0, 1, 2].map(|i| &fields["clusters"][i]["state"]),
            ["Progressing", "Applied", "Ready"]
        );
    }

    #[test]
    fn ten_thousand_clusters_make_a_small_status_that_lists_the_one_that_failed() {
        let cluster = |i| {
            let state = if i == 9_999 {
                State::Failed
            } else {
                State::Ready
            }
            .into();
            v1::ClusterStatus {
                cluster: format!("{i:063}"),
                state,
                message: "x".repeat(1000),
                ..Default::default()
            }
        };
        let fields = fields(Some(&v1::Status {
            clusters: (0..10_000).map(cluster).collect(),
            ..Default::default()
        }));
        assert_eq!(
            [&fields["clusterCount"], &fields["clusters"][0]["state"]],
            [&json!(10_000), &json!("Failed")]
        );
        assert!(fields.to_string().len() < 4096);
    }
}
