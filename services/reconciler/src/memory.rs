//! What earlier executions learned of one application's objects in one cluster. Losing it costs only reads.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use skerry_model::{
    ObjectKey, SmallMap,
    marker::{ContentMarker, Marker},
    outcome::Drift,
};
use tokio::time::Instant;

use crate::write::Findings;

/// Another controller may want a field as much as Skerry does, so repairs that follow each other slow down to this.
const SLOWEST_REPAIR: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub(crate) struct AppliedCache {
    pub standings: SmallMap<ObjectKey, ObjectState>,
    pub drifts: BTreeMap<ObjectKey, Drifted>,
    /// See [`Findings::lowest_count`].
    pub lowest_counts: BTreeMap<ObjectKey, u32>,
}

#[derive(Clone)]
pub(crate) enum ObjectState {
    /// It was left with this marker, and with this fingerprint of its fields unless only the watcher has seen it.
    Held(Marker, Option<u64>),
    /// It may exist, in any state. It has had this content.
    Doubted(Option<ContentMarker>),
    /// The member refused this content, and is not asked again until the lane says so.
    Rejected(ContentMarker, String),
}

impl ObjectState {
    pub fn content(&self) -> Option<&ContentMarker> {
        match self {
            Self::Held(marker, _) => Some(&marker.content),
            Self::Doubted(content) => content.as_ref(),
            Self::Rejected(..) => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Drifted {
    pub drift: Drift,
    /// What it drifted from.
    pub content: ContentMarker,
    /// The last repair, and how long the next one waits after it.
    repair: Option<(Instant, Duration)>,
}

impl AppliedCache {
    pub fn doubt(&mut self, key: &ObjectKey) {
        let content = self
            .standings
            .get(key)
            .and_then(ObjectState::content)
            .cloned();
        self.standings
            .insert(key.clone(), ObjectState::Doubted(content));
    }

    pub fn has_doubts(&self) -> bool {
        self.standings
            .values()
            .any(|standing| matches!(standing, ObjectState::Doubted(Some(_))))
    }

    pub fn may_repair(&self, key: &ObjectKey) -> bool {
        self.drifts
            .get(key)
            .and_then(|drifted| drifted.repair)
            .is_none_or(|(time, pause)| time.elapsed() >= pause)
    }

    /// Records what a look at an object found. Returns the drift if it is news.
    pub fn note(
        &mut self,
        key: &ObjectKey,
        content: ContentMarker,
        findings: Findings,
        repaired: bool,
    ) -> Option<&Drift> {
        match findings.lowest_count {
            Some(count) => self.lowest_counts.insert(key.clone(), count),
            None => self.lowest_counts.remove(key),
        };
        let Some(fields) = findings.change else {
            self.drifts
                .entry(key.clone())
                .and_modify(|drifted| drifted.drift.repaired = true);
            return None;
        };
        let before = self.drifts.remove(key);
        let same = before
            .as_ref()
            .map(|it| &it.drift)
            .filter(|it| !it.repaired && it.fields == fields);
        let (time, is_news) = (
            same.map_or_else(Timestamp::now, |it| it.time),
            same.is_none(),
        );
        let mut repair = before
            .and_then(|it| it.repair)
            .filter(|(time, _)| time.elapsed() < 2 * SLOWEST_REPAIR);
        if repaired {
            let pause = repair.map_or(Duration::from_secs(1), |(_, pause)| {
                SLOWEST_REPAIR.min(pause * 2)
            });
            repair = Some((Instant::now(), pause));
        }
        let drifted = Drifted {
            drift: Drift {
                fields,
                time,
                repaired,
            },
            content,
            repair,
        };
        Some(&self.drifts.entry(key.clone()).or_insert(drifted).drift).filter(|_| is_news)
    }
}
