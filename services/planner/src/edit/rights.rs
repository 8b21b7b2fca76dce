//! Refuses an editor the kinds that the members' own `edit` role does not cover.
//!
//! This answers at once, from the fleet as it is last known. What holds for a cluster that joins later, or whose role
//! changes, is the same check in placement, and in the reconciler before each write.

use std::{collections::BTreeMap, time::Duration};

use skerry_kinds::{reach, table};
use skerry_model::{
    AppId, ClusterName, ObjectRef, access::Caller, kind_rule::KindRule, restore::Difference,
};
use skerry_placement::fleet::Fleet;
use skerry_runtime::ServiceError;
use skerry_store::Tx;

use crate::Planner;

/// A change to common kinds does not depend on the planning loop, so it does not wait long for it.
const PATIENCE: Duration = Duration::from_secs(3);

/// What one caller may write.
pub(crate) struct Rights {
    pub(super) caller: Caller,
    fleet: Fleet,
}

/// Where an application is at present.
#[derive(Default)]
pub(super) struct Holders<'a> {
    pub clusters: Vec<&'a ClusterName>,
    /// An admin applied it, and no editor has changed it since.
    pub is_admins: bool,
}

#[derive(Debug, PartialEq)]
enum Verdict<'a> {
    Covered,
    NotCovered(&'a ClusterName),
    Unknown,
}

impl Planner {
    /// Call this before taking any lock, since the planning loop may be waiting for the same one.
    pub(crate) async fn rights(&self, caller: &Caller) -> Rights {
        let mut fleet = Fleet::default();
        if !caller.is_admin() {
            fleet = self
                .snapshots
                .fleet(Default::default(), PATIENCE)
                .await
                .unwrap_or_default();
        }
        Rights {
            caller: caller.clone(),
            fleet,
        }
    }

    /// For manifests that are only being looked at. An adoption's preview reads their objects in the members.
    pub(super) async fn check_custom_kinds(
        &self,
        caller: &Caller,
        id: &AppId,
        objects: Vec<&ObjectRef>,
    ) -> Result<(), ServiceError> {
        if caller.is_admin()
            || !objects
                .iter()
                .any(|object| table::of(&object.key).is_custom())
        {
            return Ok(());
        }
        let rights = self.rights(caller).await;
        rights
            .check(
                &mut self.store.begin().await?,
                id,
                objects,
                &Holders::default(),
            )
            .await
    }
}

impl Rights {
    /// The database does not know who wrote the objects of lost work, so an editor may decide only on those that an
    /// editor could have written.
    pub(super) async fn check_differences(
        &self,
        tx: &mut Tx,
        id: &AppId,
        differences: &[Difference],
    ) -> Result<(), ServiceError> {
        if self.caller.is_admin() {
            return Ok(());
        }
        for difference in differences {
            if let Some(why) = reach::admin_required_by_key(&id.namespace, &difference.object.key) {
                return Err(ServiceError::Forbidden(format!(
                    "{id} takes an admin, since {why}"
                )));
            }
        }
        let clusters = differences
            .iter()
            .filter_map(|difference| difference.cluster.as_ref())
            .collect();
        let objects = differences
            .iter()
            .map(|difference| &difference.object)
            .collect();
        self.check(
            tx,
            id,
            objects,
            &Holders {
                clusters,
                is_admins: true,
            },
        )
        .await
    }

    pub(super) async fn check(
        &self,
        tx: &mut Tx,
        id: &AppId,
        objects: Vec<&ObjectRef>,
        holders: &Holders<'_>,
    ) -> Result<(), ServiceError> {
        let kinds = BTreeMap::from_iter(
            objects
                .into_iter()
                .map(|object| (object.api_kind(), object)),
        );
        for (kind, object) in kinds {
            let answers = self
                .fleet
                .snapshots
                .iter()
                .map(|(name, site)| (name, site.inventory().is_editable(&kind)));
            let verdict = judge(&answers.collect(), holders);
            if verdict == Verdict::Covered
                || verdict == Verdict::Unknown && reach::is_in_stock_edit_role(&object.key)
            {
                continue;
            }
            let name = KindRule::name_for(&object.key);
            if tx.kind_rule(&name).await?.is_some_and(|rule| rule.editable) {
                continue;
            }
            return Err(match verdict {
                Verdict::NotCovered(cluster) => ServiceError::Forbidden(format!(
                    "{id} takes an admin, since {}",
                    reach::not_editable(&object.key, cluster)
                )),
                _ => ServiceError::Unavailable(format!(
                    "cannot tell at present whether the members' `edit` role covers {name}; try again, or {}",
                    reach::remedy(&object.key)
                )),
            });
        }
        Ok(())
    }
}

/// `answers` has, for each cluster, whether its role covers the kind.
fn judge<'a>(
    answers: &BTreeMap<&'a ClusterName, Option<bool>>,
    holders: &Holders<'a>,
) -> Verdict<'a> {
    let answer_of = |name: &ClusterName| answers.get(name).copied().flatten();
    if let Some(name) = holders
        .clusters
        .iter()
        .find(|name| answer_of(name) == Some(false))
    {
        return Verdict::NotCovered(name);
    }
    // An editor's own application has only what the role covered, so a cluster that is away does not hold it up.
    if holders.is_admins
        && holders
            .clusters
            .iter()
            .any(|name| answer_of(name).is_none())
    {
        return Verdict::Unknown;
    }
    if answers.values().any(|answer| *answer == Some(true)) {
        return Verdict::Covered;
    }
    match answers.iter().find(|(_, answer)| answer.is_some()) {
        Some((name, _)) => Verdict::NotCovered(name),
        None => Verdict::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_must_be_covered_somewhere_and_wherever_the_application_is() {
        let [yes, no, away] =
            ["yes", "no", "away"].map(|name| name.parse::<ClusterName>().unwrap());
        let fleet = BTreeMap::from([(&yes, Some(true)), (&no, Some(false)), (&away, None)]);
        let held = |clusters, is_admins| Holders {
            clusters,
            is_admins,
        };

        assert_eq!(judge(&fleet, &Holders::default()), Verdict::Covered);
        assert_eq!(
            judge(&fleet, &held(vec![&yes, &no], false)),
            Verdict::NotCovered(&no)
        );
        assert_eq!(
            judge(&fleet, &held(vec![&yes, &away], false)),
            Verdict::Covered
        );
        assert_eq!(
            judge(&fleet, &held(vec![&yes, &away], true)),
            Verdict::Unknown
        );
        assert_eq!(
            judge(
                &[(&no, Some(false)), (&away, None)].into(),
                &Holders::default()
            ),
            Verdict::NotCovered(&no)
        );
        assert_eq!(
            judge(&[(&away, None)].into(), &Holders::default()),
            Verdict::Unknown
        );
    }
}
