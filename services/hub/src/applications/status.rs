//! What Skerry's status of an application means for its resource.

use serde_json::{Value, json};
use skerry_api::v1::{self, State};

use crate::report::{Phase, Report};

/// So many clusters are listed, those in trouble first.
const CLUSTERS: usize = 20;

/// A status from before the last change would call ready something that is no longer asked for.
pub(super) fn judge(application: &v1::Application, status: Option<&v1::Status>) -> Report {
    let current =
        status.filter(|it| it.uid == application.uid && it.generation >= application.generation);
    let report = match current {
        None => Report::new(Phase::Reconciling, "Progressing", "being planned"),
        Some(status) => {
            let standing = match status.state() {
                State::Ready => Phase::Ready,
                State::Applied if !has_applied_workload(status) => Phase::Applied,
                State::Applied | State::Unknown | State::Unspecified => Phase::Unknown,
                State::Failed => Phase::Stalled,
                State::Progressing | State::Degraded | State::Deleting => Phase::Reconciling,
            };
            Report::new(standing, word(status.state()), &status.message)
        }
    };
    report.with(fields(status))
}

/// Pods that are not known to be ready must hold up whatever waits for the application.
fn has_applied_workload(status: &v1::Status) -> bool {
    status
        .objects
        .iter()
        .any(|object| object.state() == State::Applied && object.workload)
}

/// From best to worst, which is not the order of the states' numbers.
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

fn word(state: State) -> &'static str {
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

pub(super) fn fields(status: Option<&v1::Status>) -> Value {
    let none = v1::Status::default();
    let status = status.unwrap_or(&none);
    let mut clusters = Vec::from_iter(&status.clusters);
    clusters.sort_by_key(|it| std::cmp::Reverse(severity(it.state())));
    let listed = clusters.iter().take(CLUSTERS).map(|it| {
        let v1::ReplicaCounts { desired, ready, .. } = it.replicas.unwrap_or_default();
        json!({"name": it.cluster, "state": word(it.state()), "replicas": desired, "readyReplicas": ready, "revision": it.revision})
    });
    let v1::ReplicaCounts {
        desired,
        ready,
        unknown,
        unplaced,
    } = status.replicas.unwrap_or_default();
    json!({
        "revision": status.revision, "clusterCount": clusters.len(), "clusters": Vec::from_iter(listed),
        "replicas": desired, "readyReplicas": ready, "unknownReplicas": unknown, "unplacedReplicas": unplaced,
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
        let standing = |uid: &str, generation| {
            let status = v1::Status {
                uid: uid.into(),
                generation,
                state: State::Ready.into(),
                ..Default::default()
            };
            judge(&application, Some(&status)).standing
        };
        assert_eq!(
            [standing("new", 4), standing("old", 9)],
            [Phase::Reconciling; 2]
        );
        assert_eq!(standing("new", 5), Phase::Ready);
    }

    #[test]
    fn an_applied_object_is_waited_for_only_if_it_is_a_workload() {
        let standing = |workload| {
            let state = State::Applied.into();
            let objects = vec![v1::ObjectStatus {
                state,
                workload,
                ..Default::default()
            }];
            judge(
                &v1::Application::default(),
                Some(&v1::Status {
                    state,
                    objects,
                    ..Default::default()
                }),
            )
            .standing
        };
        assert_eq!(standing(false), Phase::Applied);
        assert_eq!(standing(true), Phase::Unknown);
    }

    #[test]
    fn an_applied_cluster_is_listed_after_those_in_trouble_and_before_the_ready() {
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
    fn ten_thousand_clusters_make_a_small_status_that_lists_the_one_in_trouble() {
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
