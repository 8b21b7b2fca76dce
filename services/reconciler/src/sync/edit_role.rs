//! Limits what Skerry writes for a user who has only its editor role. The kind must be one that the
//! member cluster's own `edit` ClusterRole covers, or one that an admin has marked as editable in a
//! kind rule, which is Skerry's settings for a custom kind.

use skerry_kinds::manifest::privilege::{UNREADABLE_ROLE, is_in_stock_edit_role, not_editable};
use skerry_member::Error;
use skerry_model::{
    ClusterName,
    spec::{kind_rule::KindRule, revision::RevisionObject},
};

use super::writer::Writer;
use crate::dispatcher::Failure;

impl Writer<'_> {
    /// Fails if the application is restricted to the `edit` role, and may not have this object.
    pub async fn check_editable(
        &self,
        entry: &RevisionObject,
        cluster: &ClusterName,
    ) -> Result<(), Failure> {
        if !self.assignment.sync_options.restricted_to_edit_role {
            return Ok(());
        }
        let key = &entry.object.key;
        let rule = self.desired.rules.get(&KindRule::name_for(key));
        if rule.is_some_and(|rule| rule.editable) {
            return Ok(());
        }
        let resource = self.member.resolve(&entry.object.api_kind()).await?;
        if !resource.namespaced {
            return Err(Failure::ClusterScoped);
        }
        match self.member.edit_role_covers(&resource).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Failure::NotEditable(not_editable(key, cluster))),
            // Where Skerry may not read the member's role, Kubernetes' stock role stands in for it.
            Err(Error::Forbidden(_)) if is_in_stock_edit_role(key) => Ok(()),
            Err(Error::Forbidden(_)) => Err(Failure::NotEditable(UNREADABLE_ROLE.into())),
            Err(error) => Err(error.into()),
        }
    }
}
