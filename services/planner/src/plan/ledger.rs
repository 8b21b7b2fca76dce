//! Keeps the reservations in the planner's copy of the fleet in step with the stored ones.

use std::{collections::BTreeSet, sync::Arc};

use skerry_model::{
    ClusterName,
    assignment::Placement,
    setting::{Setting, Value},
    workload::Contents,
};
use skerry_runtime::Fault;
use skerry_store::{
    Store,
    reservations::{Claims, Ledger},
};

use super::outlook::Outlook;

impl Outlook {
    /// Reads what other replicas have written.
    pub async fn refresh(&mut self, store: &Store) -> Result<(), Fault> {
        self.fleet.sites.keys().for_each(|name| _ = self.versions.entry(name.clone()).or_insert(-1));
        let key = Value::DISTANCES_KEY.to_owned();
        let (ledgers, distances, controls) =
            tokio::try_join!(store.ledgers(&self.versions), store.get::<Setting>(&key), store.controls())?;
        self.controls = controls;
        self.fleet.distances = distances.map(Setting::into_distances).unwrap_or_default();
        for (name, Ledger { version, reservations }) in ledgers {
            let Some(site) = self.fleet.sites.get_mut(&name).map(Arc::make_mut) else { continue };
            let all = reservations.into_iter().filter_map(|(id, changed)| {
                changed.or_else(|| site.reservations().get(&id).cloned()).map(|reservation| (id, reservation))
            });
            site.set_reservations(all.collect());
            self.versions.insert(name, version);
        }
        self.keep_vigil();
        Ok(())
    }

    /// Takes a placement's room at once, so that the next application in the batch finds it taken. With no
    /// `contents` the decision is the one before, and a Job that has started is all that can change.
    pub fn claim(
        &mut self,
        claims: &mut Claims,
        before: Option<&Placement>,
        next: &Placement,
        contents: Option<&Contents>,
    ) {
        let (id, nothing) = (&next.application, Default::default());
        let targets = [before.map_or(&nothing, |before| &before.decision.target), &next.decision.target];
        let changed = self.fleet.claim(id, targets, contents.map(|it| &it.workloads[..]), &next.assignments);
        claims.extend(changed.into_iter().map(|(name, reservation)| ((name, id.clone()), reservation)));
    }

    /// If the claims were not stored, their clusters' ledgers are read again in full.
    pub fn conclude(&mut self, claims: &Claims, stored: bool) {
        for name in BTreeSet::<&ClusterName>::from_iter(claims.keys().map(|(name, _)| name)) {
            self.versions.entry(name.clone()).and_modify(|version| *version = if stored { *version + 1 } else { -1 });
        }
    }
}
