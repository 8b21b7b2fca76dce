//! Names the cause of a decision that no edit accounts for.

use skerry_model::{
    ClusterName,
    decision::{Cause, CauseKind, Target},
    text,
};

use super::Scheduler;

impl Scheduler {
    pub(super) fn fleet_cause(&self, previous: &Target, target: &Target) -> Cause {
        let stuck = target.workloads.iter().flat_map(|(key, share)| {
            let was_known = |(name, ceiling): &(_, _)| {
                previous.workloads.get(key).is_some_and(|it| it.ceilings.get(*name) == Some(*ceiling))
            };
            let fresh = Vec::from_iter(share.ceilings.iter().filter(|entry| !was_known(entry)));
            fresh.into_iter().map(|(name, it)| format!("pods of {} stayed {} in {name}", key.label(), it.symptom()))
        });
        let is_lost = |name: &&ClusterName| self.cache.fleet.sites.get(*name).is_some_and(|it| it.absence.is_some());
        let lost = text::some_of(previous.clusters.difference(&target.clusters).filter(is_lost), 3);
        let cause = |kind, message| Cause { kind, message, actor: "skerry".into() };
        if !lost.is_empty() {
            return cause(CauseKind::FailedOver, format!("failed over from {lost}, which stayed unreachable"));
        }
        if let Some(origin) = previous.origin.as_ref().filter(|_| target.origin.is_none()) {
            return cause(CauseKind::FleetChanged, format!("failed back to {}", text::some_of(&origin.lost, 3)));
        }
        let joined_or_left = previous.clusters.symmetric_difference(&target.clusters);
        let news = joined_or_left.filter_map(|name| Some(format!("cluster {name} {}", self.cache.news(name)?)));

        let otherwise = if target.unplaced() < previous.unplaced() { "room was found" } else { "the fleet changed" };
        let message =
            Some(text::some_of(stuck.chain(news), 3)).filter(|news| !news.is_empty()).unwrap_or(otherwise.into());
        cause(CauseKind::FleetChanged, message)
    }
}
