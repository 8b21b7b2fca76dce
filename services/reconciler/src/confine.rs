//! Writes for an editor only what the member's own `edit` role covers, or an admin has allowed.

use skerry_kinds::reach;
use skerry_member::Error;
use skerry_model::{application::RevisionObject, kind_rule::KindRule};

use crate::{execute::Execution, failure::Failure, write::Writer};

impl Execution {
    pub(crate) async fn check_editable(
        &self,
        writer: &Writer<'_>,
        entry: &RevisionObject,
    ) -> Result<(), Failure> {
        let key = &entry.object.key;
        if !writer.assignment.sync_options.confined {
            return Ok(());
        }
        if self
            .orders
            .rules
            .get(&KindRule::name_for(key))
            .is_some_and(|rule| rule.editable)
        {
            return Ok(());
        }
        let resource = writer.member.resolve(&entry.object.api_kind()).await?;
        if !resource.namespaced {
            return Err(Failure::Global);
        }
        match writer.member.edit_role_covers(&resource).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Failure::NotEditable(reach::not_editable(
                key,
                &self.cluster,
            ))),
            Err(Error::Forbidden(_)) if reach::is_in_stock_edit_role(key) => Ok(()),
            Err(Error::Forbidden(_)) => Err(Failure::NotEditable(reach::UNREADABLE_ROLE.into())),
            Err(error) => Err(error.into()),
        }
    }
}
