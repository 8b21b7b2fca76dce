//! Names the cause of a decision that no edit of the application accounts for, and who was behind it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use skerry_model::{
    ClusterName,
    cluster::Cluster,
    decision::{Cause, CauseKind, Target},
    policy::PolicySpec,
    text,
};
use skerry_placement::{fleet::Fleet, policy_allows};

/// What happened to a cluster longer ago than this is not taken for the cause of a decision, unless it must be.
const RECENTLY: SignedDuration = SignedDuration::from_secs(60);

/// A decision that the fleet has called for.
pub(super) struct Move<'a> {
    pub previous: &'a Target,
    pub target: &'a Target,
    pub policy: &'a PolicySpec,
    pub fleet: &'a Fleet,
    pub now: Timestamp,
}

/// What has happened to one cluster.
struct News<'a> {
    what: &'static str,
    /// Empty if nobody did it, or it is not known who did.
    author: &'a str,
}

impl Move<'_> {
    pub fn cause(&self) -> Cause {
        let Self {
            previous,
            target,
            fleet,
            ..
        } = *self;
        let by_skerry = |kind, message| Cause {
            kind,
            message,
            actor: "skerry".into(),
        };
        let is_lost = |name: &&ClusterName| {
            fleet
                .snapshots
                .get(*name)
                .is_some_and(|site| site.failover_state.is_some())
        };
        let is_ruled_out = |name: &&ClusterName| {
            fleet
                .snapshots
                .get(*name)
                .is_some_and(|site| self.rules_out(&site.cluster))
        };
        let left = previous.clusters.difference(&target.clusters);
        let lost = text::list_up_to(left.filter(|name| is_lost(name) && !is_ruled_out(name)), 3);
        if !lost.is_empty() {
            return by_skerry(
                CauseKind::FailedOver,
                format!("failed over from {lost}, which stayed unreachable"),
            );
        }
        if let Some(origin) = previous
            .failback
            .as_ref()
            .filter(|_| target.failback.is_none())
        {
            return by_skerry(
                CauseKind::FleetChanged,
                format!("failed back to {}", text::list_up_to(&origin.lost, 3)),
            );
        }

        let mut reasons = self.stuck_pods();
        let news = previous
            .clusters
            .symmetric_difference(&target.clusters)
            .filter_map(|it| Some((it, self.news(it)?)));
        let news = Vec::from_iter(news);
        let authors = BTreeSet::from_iter(
            news.iter()
                .map(|(_, it)| it.author)
                .filter(|author| !author.is_empty()),
        );
        for (name, News { what, author }) in &news {
            let by = if authors.len() > 1 && !author.is_empty() {
                format!(" (by {author})")
            } else {
                String::new()
            };
            reasons.push(format!("cluster {name} {what}{by}"));
        }
        if reasons.is_empty() {
            let found_room = target.unplaced() < previous.unplaced();
            reasons.push(
                if found_room {
                    "room was found"
                } else {
                    "the fleet changed"
                }
                .into(),
            );
        }
        let actor = authors.first().copied().unwrap_or("skerry").into();
        Cause {
            kind: CauseKind::FleetChanged,
            message: text::list_up_to(reasons, 3),
            actor,
        }
    }

    fn rules_out(&self, cluster: &Cluster) -> bool {
        !policy_allows(self.policy, cluster)
    }

    fn stuck_pods(&self) -> Vec<String> {
        let mut reasons = Vec::new();
        for (key, share) in &self.target.workloads {
            let before = self.previous.workloads.get(key);
            for (name, ceiling) in &share.replica_caps {
                if before.is_none_or(|before| before.replica_caps.get(name) != Some(ceiling)) {
                    reasons.push(format!(
                        "pods of {} stayed {} in {name}",
                        key.label(),
                        ceiling.symptom()
                    ));
                }
            }
        }
        reasons
    }

    fn news(&self, name: &ClusterName) -> Option<News<'_>> {
        let Some(site) = self.fleet.snapshots.get(name) else {
            return Some(News {
                what: "was removed",
                author: "",
            });
        };
        let cluster = &site.cluster;
        // The policy has not changed, so it was an edit of the cluster that ruled it out, however long ago.
        if self.rules_out(cluster) {
            let mut undrained = cluster.clone();
            undrained.spec.taints.clear();
            if self.rules_out(&undrained) {
                return Some(News {
                    what: "was changed",
                    author: &cluster.updated_by,
                });
            }
            let author = if cluster.drained_by.is_empty() {
                &cluster.updated_by
            } else {
                &cluster.drained_by
            };
            return Some(News {
                what: "was drained",
                author,
            });
        }
        let latest = cluster.update_time.max(cluster.health.since);
        if self.now.duration_since(latest) > RECENTLY {
            return None;
        }
        let is_unedited = cluster.update_time == cluster.create_time;
        let has_just_joined =
            is_unedited && self.now.duration_since(cluster.create_time) <= RECENTLY;
        Some(if !cluster.health.ready {
            News {
                what: "stopped answering",
                author: "",
            }
        } else if has_just_joined {
            News {
                what: "joined",
                author: &cluster.updated_by,
            }
        } else if latest == cluster.update_time {
            News {
                what: "was changed",
                author: &cluster.updated_by,
            }
        } else {
            News {
                what: "recovered",
                author: "",
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use skerry_model::cluster::{Taint, TaintEffect};

    use super::*;

    /// The cause of a move from `a` to `b`, a day after `edit` was made to `a`.
    fn cause_after(edit: impl FnOnce(&mut Cluster)) -> (String, String) {
        let mut fleet = Fleet::default();
        for name in ["a", "b"] {
            let metadata = json!({"name": name, "labels": {"env": "prod"}});
            fleet
                .read(
                    json!({"apiVersion": "skerry.dev/v1", "kind": "Cluster", "metadata": metadata}),
                )
                .unwrap();
        }
        let cluster = &mut Arc::make_mut(fleet.snapshots.values_mut().next().unwrap()).cluster;
        edit(cluster);
        let now = cluster.update_time.max(cluster.health.since) + SignedDuration::from_hours(24);
        let policy =
            PolicySpec::parse(json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}))
                .unwrap();
        let on = |name: &str| Target {
            clusters: [name.parse().unwrap()].into(),
            ..Target::default()
        };
        let cause = Move {
            previous: &on("a"),
            target: &on("b"),
            policy: &policy,
            fleet: &fleet,
            now,
        }
        .cause();
        (cause.message, cause.actor)
    }

    fn edit_as(cluster: &mut Cluster, author: &str, edit: impl FnOnce(&mut Cluster)) {
        let before = cluster.clone();
        edit(cluster);
        cluster.record_author(&before, author);
    }

    #[test]
    fn a_drain_is_credited_to_whoever_made_it_and_not_to_a_later_editor() {
        let drained = Taint {
            key: Taint::DRAINED.into(),
            value: String::new(),
            effect: TaintEffect::NoExecute,
        };
        let cause = cause_after(|cluster| {
            edit_as(cluster, "ann", |cluster| cluster.spec.taints.push(drained));
            edit_as(cluster, "bob", |cluster| cluster.spec.elastic = true);
        });
        assert_eq!(cause, ("cluster a was drained".into(), "ann".into()));
    }

    #[test]
    fn a_label_that_rules_a_cluster_out_is_credited_to_its_editor_and_an_old_harmless_edit_is_not()
    {
        let unlabelled = cause_after(|cluster| {
            edit_as(cluster, "ann", |cluster| {
                cluster.labels = Default::default()
            })
        });
        assert_eq!(unlabelled, ("cluster a was changed".into(), "ann".into()));

        let harmless =
            cause_after(|cluster| edit_as(cluster, "ann", |cluster| cluster.spec.elastic = true));
        assert_eq!(harmless, ("the fleet changed".into(), "skerry".into()));
    }
}
