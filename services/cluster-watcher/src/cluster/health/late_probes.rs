//! Tells when this process is too short of CPU to judge a member by a timeout.
//!
//! Such a process may not read an answer in time, and must not have healthy clusters failed over
//! for that. Some of its tasks then wait for seconds while others run at once, so a probe that
//! began on time proves little. The evidence of all its clusters' probes is therefore shared.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use skerry_model::ClusterName;
use tokio::time::Instant;

/// A probe is late if it begins this long after it was due.
const MAX_DELAY: Duration = Duration::from_secs(1);
/// How long a late probe counts as evidence. It is longer than a probe can take.
const EVIDENCE_LIFETIME: Duration = Duration::from_secs(15);
/// A huge cluster may delay its own probes, so it takes this many to excuse the others.
const MIN_LATE_CLUSTERS: usize = 10;

/// When each cluster last had a late probe. Clones share the record.
#[derive(Clone, Default)]
pub(crate) struct LateProbes(Arc<Mutex<HashMap<ClusterName, Instant>>>);

impl LateProbes {
    /// Notes that a probe begins now.
    pub fn record(&self, cluster: &ClusterName, due: Instant, now: Instant) {
        if now > due + MAX_DELAY {
            self.0.lock().insert(cluster.clone(), now);
        }
    }

    /// Whether a timeout of this cluster's probe may be this process's own fault.
    pub fn excuses(&self, cluster: &ClusterName, now: Instant) -> bool {
        let mut late = self.0.lock();
        late.retain(|_, time| now < *time + EVIDENCE_LIFETIME);
        late.contains_key(cluster) || late.len() >= MIN_LATE_CLUSTERS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(number: usize) -> ClusterName {
        format!("c{number}").parse().unwrap()
    }

    #[test]
    fn one_late_probe_excuses_its_own_cluster_and_many_excuse_all_for_a_while() {
        let probes = LateProbes::default();
        let due = Instant::now();
        let now = due + Duration::from_secs(2);
        let punctual = cluster(100);
        probes.record(&punctual, now, now);
        for number in 0..MIN_LATE_CLUSTERS {
            assert!(!probes.excuses(&punctual, now));
            probes.record(&cluster(number), due, now);
            assert!(probes.excuses(&cluster(number), now));
        }
        assert!(probes.excuses(&punctual, now));
        assert!(!probes.excuses(&cluster(0), now + EVIDENCE_LIFETIME));
    }
}
