//! Decides whether an editor, a user with fewer rights than an admin, may write one kind of object.
//! Each member cluster's `edit` ClusterRole covers the kind or not, and this file combines those
//! answers into one for the whole fleet.

use std::collections::BTreeMap;

use skerry_model::ClusterName;

/// The clusters that an application is in at present.
#[derive(Default)]
pub(super) struct CurrentClusters<'a> {
    pub names: Vec<&'a ClusterName>,
    /// An admin applied the application, and no editor has changed it since. These clusters may
    /// therefore hold objects that their `edit` role does not cover.
    pub applied_by_admin: bool,
}

/// Whether the members' `edit` role lets an editor write a kind.
#[derive(Debug, PartialEq)]
pub(super) enum Coverage<'a> {
    Covered,
    /// The role in this cluster does not cover the kind.
    NotCovered(&'a ClusterName),
    /// The roles that would decide it cannot be read at present.
    Unknown,
}

/// A kind is covered if some cluster's role covers it, and no cluster that the application is in
/// refuses it. `is_editable` has `None` for each cluster whose role is not known.
pub(super) fn coverage<'a>(
    is_editable: &BTreeMap<&'a ClusterName, Option<bool>>,
    current: &CurrentClusters<'a>,
) -> Coverage<'a> {
    let mut is_unknown_in_current_cluster = false;
    for &name in &current.names {
        match is_editable.get(name).copied().flatten() {
            Some(true) => {}
            Some(false) => return Coverage::NotCovered(name),
            None => is_unknown_in_current_cluster = true,
        }
    }
    // An editor's own application holds only what the role covered when it was written, so an
    // unreachable cluster blocks only changes to an admin's application.
    if current.applied_by_admin && is_unknown_in_current_cluster {
        return Coverage::Unknown;
    }

    if is_editable.values().any(|answer| *answer == Some(true)) {
        return Coverage::Covered;
    }
    match is_editable.iter().find(|(_, answer)| answer.is_some()) {
        Some((name, _)) => Coverage::NotCovered(name),
        None => Coverage::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_must_be_covered_somewhere_and_wherever_the_application_is() {
        let yes: ClusterName = "yes".parse().unwrap();
        let no: ClusterName = "no".parse().unwrap();
        let away: ClusterName = "away".parse().unwrap();
        let fleet = BTreeMap::from([(&yes, Some(true)), (&no, Some(false)), (&away, None)]);
        let nowhere = CurrentClusters::default();
        let editors_in = |names| CurrentClusters {
            names,
            applied_by_admin: false,
        };
        let admins_in = |names| CurrentClusters {
            names,
            applied_by_admin: true,
        };

        assert_eq!(coverage(&fleet, &nowhere), Coverage::Covered);
        assert_eq!(
            coverage(&fleet, &editors_in(vec![&yes, &no])),
            Coverage::NotCovered(&no)
        );
        assert_eq!(
            coverage(&fleet, &editors_in(vec![&yes, &away])),
            Coverage::Covered
        );
        assert_eq!(
            coverage(&fleet, &admins_in(vec![&yes, &away])),
            Coverage::Unknown
        );
        assert_eq!(
            coverage(&[(&no, Some(false)), (&away, None)].into(), &nowhere),
            Coverage::NotCovered(&no)
        );
        assert_eq!(
            coverage(&[(&away, None)].into(), &nowhere),
            Coverage::Unknown
        );
    }
}
