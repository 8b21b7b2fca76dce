//! Which decisions the news of the fleet could alter.

use std::collections::BTreeSet;

use skerry_model::{AppId, cluster::Cluster, inventory::Fact};
use skerry_placement::fleet::Site;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Stirred {
    pub all: bool,
    /// Those that lack room.
    pub waiting: bool,
    /// Those that rebalance, and so remember which clusters were on offer.
    pub rebalancing: bool,
    pub these: BTreeSet<AppId>,
    /// A drain has begun, gone on or ended. That alters no decision, but may alter who holds a budget.
    pub drains: bool,
}

impl Stirred {
    /// `site` is the cluster as it was.
    pub fn notice_cluster(&mut self, site: Option<&Site>, present: Option<&Cluster>) {
        let is_only_away = |(site, present): &(&Site, &Cluster)| {
            !present.health.ready && Cluster { health: present.health.clone(), ..site.cluster.clone() } == **present
        };
        match site.zip(present).filter(is_only_away) {
            Some((site, _)) => self.miss(site),
            None => self.all = true,
        }
    }

    /// A cluster that is away offers nothing, so it cannot move an application that is content elsewhere.
    pub fn miss(&mut self, site: &Site) {
        (self.waiting, self.rebalancing) = (true, true);
        self.these.extend(site.reservations().keys().cloned());
    }

    pub fn notice(&mut self, site: &Site, former: Option<&Fact>, present: Option<&Fact>) {
        for fact in former.into_iter().chain(present) {
            self.drains |= match fact {
                Fact::Node(node) => node.spec.unschedulable,
                Fact::Pod(pod) => site.inventory().is_cordoned(&pod.node),
                _ => false,
            };
            match fact {
                Fact::Served(_) => self.all = true,
                Fact::Pod(pod) if pod.unschedulable_since().is_some() => {
                    let owners =
                        site.reservations().iter().filter(|(_, workloads)| workloads.iter().any(|it| it.owns(pod)));
                    self.these.extend(owners.map(|(id, _)| id.clone()));
                }
                // A pod that has not found a node changes nobody's room.
                Fact::Pod(pod) if present.is_some() && !pod.is_running() => {}
                _ => self.waiting = true,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lost_cluster_stirs_its_own_applications_and_any_other_change_stirs_all() {
        let time = "2026-01-01T00:00:00Z";
        let cluster = |ready: bool, env: &str| -> Cluster {
            let health = json!({"ready": ready, "message": "", "since": time, "kubernetesVersion": ""});
            let stored = json!({
                "name": "a", "labels": {"env": env}, "spec": {}, "server": "", "generation": 1,
                "createTime": time, "updateTime": time, "health": health,
            });
            serde_json::from_value(stored).unwrap()
        };
        let web: AppId = "shop/web".parse().unwrap();
        let stirred = |former: Cluster, present: Option<Cluster>| {
            let (mut site, mut stirred) = (Site::new(former), Stirred::default());
            site.reserve(&web, Some(Vec::new()));
            stirred.notice_cluster(Some(&site), present.as_ref());
            stirred
        };
        let own = Stirred { waiting: true, rebalancing: true, these: [web.clone()].into(), ..Stirred::default() };
        assert_eq!(stirred(cluster(true, "prod"), Some(cluster(false, "prod"))), own);
        for present in [Some(cluster(true, "prod")), Some(cluster(false, "test")), None] {
            assert!(stirred(cluster(false, "prod"), present).all);
        }
    }
}
