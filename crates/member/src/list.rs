//! Lists the objects of a few kinds in one namespace.

use kube::{Api, api::ListParams};

use crate::{Error, Live, Member};

impl Member {
    /// Each object comes with its group and kind. A kind that the member does not serve has none.
    pub async fn list<'k>(
        &self,
        kinds: &[(&'k str, &'k str)],
        namespace: &str,
    ) -> Result<Vec<((&'k str, &'k str), Live)>, Error> {
        let served = self.within(10, self.client.list_api_groups()).await?.groups;
        let mut objects = Vec::new();
        for &(group, kind) in kinds {
            if !group.is_empty() && !served.iter().any(|found| found.name == group) {
                continue;
            }
            let Some(resource) = self.resolve_any(group, kind).await? else { continue };
            let api = Api::<Live>::namespaced_with(self.client.clone(), namespace, &resource.api);
            match self.within(30, api.list(&ListParams::default())).await {
                Ok(list) => objects.extend(list.items.into_iter().map(|object| ((group, kind), object))),
                Err(Error::NotFound(_)) => self.forget(&resource),
                Err(error) => return Err(error),
            }
        }
        Ok(objects)
    }
}
