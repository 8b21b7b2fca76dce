//! What earlier syncs have learned of one application's objects in one cluster. It lets a sync skip
//! the objects that are as assigned. Losing it costs only reads.
//!
//! An object's marker is the annotations that say which application owns it and what content Skerry
//! wrote. The content is named by the manifest's digest and the numbers that Skerry set in it.
//! Drift is someone else's change to a field that Skerry wrote.

use std::{collections::BTreeMap, time::Duration};

use skerry_model::{
    ObjectKey, SmallMap,
    observed::sync_result::{Drift, DriftedField},
    plan::marker::{ContentMarker, Marker},
};
use skerry_runtime::Now;
use tokio::time::Instant;

/// How long after a repair of drift the same object may be repaired again.
const FIRST_REPAIR_DELAY: Duration = Duration::from_secs(1);
/// Another controller may keep setting a field that Skerry sets too. So the delay doubles with each
/// repair that follows another, up to this.
const MAX_REPAIR_DELAY: Duration = Duration::from_secs(300);

/// The last known state of each of an application's objects in one cluster.
#[derive(Clone, Default)]
pub struct AppliedCache {
    pub objects: SmallMap<ObjectKey, ObjectState>,
    /// The last change that someone else made to each object.
    pub(in crate::dispatcher) drifts: BTreeMap<ObjectKey, DriftRecord>,
    /// The workloads whose replica count is left to another writer in the member cluster, such as
    /// an autoscaler, each with the lowest count that this writer may set.
    pub lowest_counts: BTreeMap<ObjectKey, u32>,
}

/// What is known of one object in the member.
#[derive(Clone)]
pub enum ObjectState {
    /// The object has been applied, and bears this marker.
    Applied {
        marker: Marker,
        /// The hash of its managed fields. `None` if only the cluster-watcher has seen the object.
        managed_fields_hash: Option<u64>,
    },
    /// The object may exist, in any state, so the next sync must read it.
    Dirty {
        /// The content that it is known to have had.
        last_content: Option<ContentMarker>,
    },
    /// The member rejected this content. It is not sent again until a sync request says so.
    Rejected {
        content: ContentMarker,
        reason: String,
    },
}

impl ObjectState {
    /// The content that the object is known to have had.
    pub fn last_content(&self) -> Option<&ContentMarker> {
        match self {
            Self::Applied { marker, .. } => Some(&marker.content),
            Self::Dirty { last_content } => last_content.as_ref(),
            Self::Rejected { .. } => None,
        }
    }
}

/// An object's latest drift, and how soon the object may be repaired again.
#[derive(Clone)]
pub(in crate::dispatcher) struct DriftRecord {
    pub drift: Drift,
    /// The content that the object drifted from.
    pub content: ContentMarker,
    last_repair: Option<Repair>,
}

/// One repair of drift.
#[derive(Clone, Copy)]
struct Repair {
    time: Instant,
    /// How long after `time` the next repair may follow.
    delay: Duration,
}

impl AppliedCache {
    /// Makes the next sync read the object.
    pub(in crate::dispatcher) fn mark_dirty(&mut self, key: &ObjectKey) {
        let last_content = self
            .objects
            .get(key)
            .and_then(ObjectState::last_content)
            .cloned();
        self.objects
            .insert(key.clone(), ObjectState::Dirty { last_content });
    }

    /// Whether an object that was once applied is no longer known to be so.
    pub(super) fn has_unverified_objects(&self) -> bool {
        self.objects.values().any(|state| {
            matches!(
                state,
                ObjectState::Dirty {
                    last_content: Some(_)
                }
            )
        })
    }

    /// Whether the object's last repair is long enough ago for another.
    pub(in crate::dispatcher) fn may_repair(&self, key: &ObjectKey, now: Now) -> bool {
        let last_repair = self.drifts.get(key).and_then(|record| record.last_repair);
        last_repair.is_none_or(|repair| now.instant - repair.time >= repair.delay)
    }

    /// Records that an object shows no drift, so that any earlier drift counts as repaired.
    pub(in crate::dispatcher) fn record_no_drift(&mut self, key: &ObjectKey) {
        if let Some(record) = self.drifts.get_mut(key) {
            record.drift.repaired = true;
        }
    }

    /// Records that an object has drifted from `content` in these fields. Returns the drift, unless
    /// it is the same unrepaired drift as before.
    pub(in crate::dispatcher) fn record_drift(
        &mut self,
        key: &ObjectKey,
        content: ContentMarker,
        fields: Vec<DriftedField>,
        repaired: bool,
        now: Now,
    ) -> Option<&Drift> {
        let mut known_since = None;
        let mut last_repair = None;
        if let Some(former) = self.drifts.remove(key) {
            if !former.drift.repaired && former.drift.fields == fields {
                known_since = Some(former.drift.time);
            }
            // After a long time with no repair, the delays start over.
            last_repair = former
                .last_repair
                .filter(|repair| now.instant - repair.time < 2 * MAX_REPAIR_DELAY);
        }
        if repaired {
            let delay = match last_repair {
                Some(repair) => MAX_REPAIR_DELAY.min(repair.delay * 2),
                None => FIRST_REPAIR_DELAY,
            };
            last_repair = Some(Repair {
                time: now.instant,
                delay,
            });
        }
        let drift = Drift {
            fields,
            time: known_since.unwrap_or(now.timestamp),
            repaired,
        };
        let record = self.drifts.entry(key.clone()).or_insert(DriftRecord {
            drift,
            content,
            last_repair,
        });
        match known_since {
            Some(_) => None,
            None => Some(&record.drift),
        }
    }
}
