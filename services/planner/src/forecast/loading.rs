//! Loads some of a forecast's applications, and says which of them cannot be read.

use std::{collections::BTreeMap, sync::Arc};

use skerry_model::AppId;
use skerry_runtime::ServiceError;
use skerry_store::cases::PlanningInputs;

use super::Concerned;
use crate::{
    Planner, contents,
    question::{DryRunInput, suppose_policy},
};

#[derive(Default)]
pub(super) struct Loaded {
    /// In the order of the names that were asked for.
    pub questions: Vec<Arc<DryRunInput>>,
    /// Each with the reason.
    pub unreadable: BTreeMap<AppId, String>,
}

fn is_unreadable(fault: &ServiceError) -> bool {
    matches!(
        fault,
        ServiceError::Store(skerry_store::Error::Unreadable(_) | skerry_store::Error::WrongKey)
    )
}

impl Planner {
    /// Leaves out those that are being deleted, and those that a change to a cluster cannot move.
    pub(super) async fn load(
        &self,
        ids: &[AppId],
        concerned: &Concerned,
    ) -> Result<Loaded, ServiceError> {
        match self.load_together(ids, concerned).await {
            Err(fault) if is_unreadable(&fault) => {}
            loaded => return loaded,
        }
        let mut all = Loaded::default();
        for id in ids {
            match self
                .load_together(std::slice::from_ref(id), concerned)
                .await
            {
                Ok(loaded) => {
                    all.questions.extend(loaded.questions);
                    all.unreadable.extend(loaded.unreadable);
                }
                Err(fault) if is_unreadable(&fault) => {
                    all.unreadable.insert(id.clone(), fault.to_string());
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(all)
    }

    async fn load_together(
        &self,
        ids: &[AppId],
        concerned: &Concerned,
    ) -> Result<Loaded, ServiceError> {
        let mut loaded = Loaded::default();
        let PlanningInputs {
            readable: mut cases,
            unreadable,
        } = self.store.planning_inputs(ids).await?;
        for case in unreadable {
            loaded.unreadable.insert(case.id, case.error.to_string());
        }
        cases.retain(|case| {
            case.application.delete_time.is_none()
                && concerned
                    .given
                    .as_ref()
                    .is_none_or(|given| given.id != case.application.id)
                && concerned
                    .cluster
                    .as_ref()
                    .is_none_or(|edit| edit.may_move(case))
        });
        if let Some(policy) = &concerned.policy {
            for case in &mut cases {
                suppose_policy(case, Some(&policy.spec));
            }
        }
        let mut manifests = self.loader().manifests(&Vec::from_iter(&cases)).await?;
        let rules = self
            .loader()
            .stored_rules_for(&Vec::from_iter(
                cases.iter().flat_map(contents::object_keys),
            ))
            .await?;

        let mut questions = BTreeMap::from_iter(
            concerned
                .given
                .iter()
                .map(|given| (given.id.clone(), given.clone())),
        );
        for case in cases {
            let id = case.application.id.clone();
            if let Err(error) = rules.check(contents::object_keys(&case)) {
                loaded.unreadable.insert(id, error.to_string());
                continue;
            }
            match manifests.remove(&id).unwrap_or(Ok(Vec::new())) {
                Ok(manifests) => {
                    let mut question = DryRunInput::of(case, manifests);
                    if let Some(policy) = &concerned.policy {
                        question.policy = Some(policy.spec.clone());
                        question.profile = policy.profile.clone();
                    }
                    questions.insert(id, question.into());
                }
                Err(fault) => {
                    loaded.unreadable.insert(id, fault.to_string());
                }
            }
        }
        loaded.questions = ids.iter().filter_map(|id| questions.remove(id)).collect();
        Ok(loaded)
    }
}
