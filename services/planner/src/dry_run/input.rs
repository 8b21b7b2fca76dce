//! Builds the input of a dry run: an application as it is stored, or as an edit would leave it.
//!
//! A dry run works out which clusters an application would go to, and stores nothing. A *target* is
//! a replica count for each workload in each cluster, and a *member* is one of those clusters.

use jiff::Timestamp;
use skerry_kinds::{
    accept::replicas::{self, ApplyInput},
    contents,
    manifest::Manifest,
    render::overrides,
};
use skerry_model::{
    AppId,
    plan::{
        decision::Target,
        placement::{Assignments, Placement},
    },
    spec::{
        application::{Application, Paused},
        kind_rule::KindRule,
        policy::PolicySpec,
        profile::Profile,
        revision::Revision,
    },
};
use skerry_placement::baseline;
use skerry_runtime::ServiceError;
use skerry_store::planner::planning_inputs::PlanningInput;

use super::{DryRunner, adoption};
use crate::{applications::Edit, not_found, planning_input, warnings};

/// Everything that a dry run needs to know of one application.
pub(super) struct DryRunInput {
    pub id: AppId,
    /// The revision to place. It need not be a stored one.
    pub revision: Revision,
    /// The revision's manifests.
    pub manifests: Vec<Manifest>,
    /// Kind rules that take the place of the stored ones.
    pub kind_rules: Vec<KindRule>,
    pub policy: Option<PolicySpec>,
    /// How clusters are scored.
    pub profile: Profile,
    /// The target that placement starts from: where the replicas are now.
    pub previous: Target,
    /// What each cluster is assigned at present.
    pub assignments: Assignments,
    /// A member may get only the kinds that its `edit` role covers.
    pub restricted_to_edit_role: bool,
    /// Where writes to members are paused.
    pub paused: Paused,
}

/// An application as an edit would leave it.
pub(super) struct EditedInput {
    pub input: DryRunInput,
    /// What the caller should be told about the edit.
    pub warnings: Vec<String>,
}

impl DryRunInput {
    /// The application as it is stored. `manifests` are those of its latest revision.
    pub fn from_stored(stored: PlanningInput, manifests: Vec<Manifest>) -> Self {
        let previous = previous_target(&stored.application, stored.placement.as_ref());
        Self {
            profile: stored.profile().clone(),
            id: stored.application.id,
            revision: stored.revision,
            manifests,
            kind_rules: Vec::new(),
            policy: stored.policy.map(|policy| policy.spec),
            previous,
            assignments: assignments_of(stored.placement),
            restricted_to_edit_role: stored.application.restricted_to_edit_role,
            paused: stored.application.paused,
        }
    }
}

/// Gives a stored revision the overrides of another policy. Call this before loading the revision's
/// manifests, because only those that an override changes are loaded in full.
pub(super) fn replace_overrides(revision: &mut Revision, policy: Option<&PolicySpec>) {
    let all_overrides = policy.map_or(&[][..], |policy| &policy.overrides);
    let keys = revision.objects.iter().map(|entry| &entry.object.key);
    revision.overrides = overrides::relevant(all_overrides, keys);
}

impl DryRunner {
    /// The application as the edit would leave it. A `profile` takes the place of the one that its
    /// policy names.
    pub(super) async fn input_after(
        &self,
        edit: &Edit,
        profile: Option<Profile>,
    ) -> Result<EditedInput, ServiceError> {
        let mut stored = planning_input::read(&self.store, &edit.id).await?;
        let policy = edit.resulting_policy(&self.store).await?;
        if let Some(stored) = &mut stored {
            replace_overrides(&mut stored.revision, policy.as_ref());
        }
        let manifests = match (&edit.manifests, &stored) {
            (Some(submitted), _) => submitted.manifests.clone(),
            (None, Some(stored)) => self.loader().stored_manifests(stored).await?,
            (None, None) => return Err(not_found::application(&edit.id)),
        };
        let profile = match profile {
            Some(profile) => profile,
            None => {
                let name = policy
                    .as_ref()
                    .map_or(Profile::DEFAULT, PolicySpec::profile);
                self.settings.profile(name).await?.profile
            }
        };
        apply_in_memory(edit, Rows::of(&edit.id, stored), manifests, policy, profile)
    }
}

/// What the database has of an application, or empty values if the application is new.
struct Rows {
    application: Application,
    /// The application's latest revision.
    revision: Revision,
    placement: Option<Placement>,
}

impl Rows {
    fn of(id: &AppId, stored: Option<PlanningInput>) -> Self {
        match stored {
            Some(stored) => Self {
                application: stored.application,
                revision: stored.revision,
                placement: stored.placement,
            },
            None => Self {
                application: Application::new(id.clone(), String::new(), Timestamp::now()),
                revision: Revision::default(),
                placement: None,
            },
        }
    }
}

/// Does to `rows` what storing the edit would, as far as placement can tell. `manifests`, `policy`
/// and `profile` are those that the application has after the edit.
fn apply_in_memory(
    edit: &Edit,
    rows: Rows,
    mut manifests: Vec<Manifest>,
    policy: Option<PolicySpec>,
    profile: Profile,
) -> Result<EditedInput, ServiceError> {
    let Rows {
        mut application,
        mut revision,
        placement,
    } = rows;
    let contents = contents::gather(&manifests)?;
    let effective_policy = policy.clone().unwrap_or_else(|| contents.implied_policy());
    let adopted = edit.adopted.as_ref();
    application.adoption = adopted.map(|running| (application.generation.next(), running.clone()));
    let previous = previous_target(&application, placement.as_ref());

    let mut warnings = Vec::new();
    let mut restricted_to_edit_role = application.restricted_to_edit_role;
    if let Some(submitted) = &edit.manifests {
        restricted_to_edit_role = !edit.caller.is_admin();
        if submitted.objects != revision.objects {
            revision = Revision {
                objects: submitted.objects.clone(),
                ..Revision::default()
            };
        }
        let apply = ApplyInput {
            manifests: &manifests,
            contents: &contents,
            policy: &effective_policy,
            target: &previous,
            adopted,
        };
        warnings.extend_from_slice(&submitted.warnings);
        warnings.extend(replicas::resolve_replicas(&mut application, &apply).warnings);
        for manifest in &mut manifests {
            manifest.replicas = application.replicas.get(&manifest.object.key).copied();
        }
    }

    let keys: Vec<_> = manifests
        .iter()
        .map(|manifest| &manifest.object.key)
        .collect();
    revision.overrides = overrides::relevant(&effective_policy.overrides, keys.iter().copied());
    overrides::check(&manifests, &revision.overrides)
        .map_err(|invalid| invalid.under("policy.spec"))?;

    warnings.extend(effective_policy.warnings(&contents.workloads));
    warnings.extend(effective_policy.missed_targets(&keys));
    if let Some(running) = adopted {
        warnings.push(adoption::describe(running, &edit.id));
    }
    if application.paused.anywhere() {
        warnings.push(warnings::APPLICATION_PAUSED.into());
    }
    let input = DryRunInput {
        id: edit.id.clone(),
        revision,
        manifests,
        kind_rules: edit.kind_rules.clone(),
        policy,
        profile,
        previous,
        assignments: assignments_of(placement),
        restricted_to_edit_role,
        paused: application.paused,
    };
    Ok(EditedInput { input, warnings })
}

/// The target that the scheduler would start from, if the members reported no progress.
fn previous_target(application: &Application, placement: Option<&Placement>) -> Target {
    let no_progress = Default::default();
    baseline(application, placement, &no_progress, Timestamp::now())
}

fn assignments_of(placement: Option<Placement>) -> Assignments {
    placement
        .map(|placement| placement.assignments)
        .unwrap_or_default()
}
