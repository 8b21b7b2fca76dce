//! Parses a request for one page of an application's copies, which are its objects in each cluster,
//! and builds that page.

use prost::Message;
use skerry_api::{
    convert::{parse, parse_optional},
    resource, v1,
};
use skerry_kinds::status::rollup::{self, ClusterObservation};
use skerry_model::{
    AppId, ClusterName, Invalid, ObjectKey, observed::status::Status, plan::placement::DesiredState,
};
use skerry_runtime::request;
use skerry_store::db::page::PAGE_BYTES;

/// A validated `ListCopiesRequest`.
pub(crate) struct CopiesQuery {
    pub application: AppId,
    /// Only the copies in this cluster are listed, if it is set.
    cluster: Option<ClusterName>,
    /// The page starts after this copy.
    after: Option<CopyPosition>,
    page_size: usize,
}

/// A place in the list of copies, which is ordered by cluster and then by object.
struct CopyPosition {
    cluster: ClusterName,
    key: ObjectKey,
}

impl CopiesQuery {
    pub fn parse(request: &v1::ListCopiesRequest) -> Result<Self, Invalid> {
        let page = request::page(request.page_size, &request.page_token)?;
        let cluster = parse_optional::<ClusterName>("cluster", &request.cluster)?;
        let application = resource::parse_application("parent", &request.parent)?;
        let after = match page.after.split_once(' ') {
            Some((last_cluster, last_key)) => Some(CopyPosition {
                cluster: parse("page_token", last_cluster)?,
                key: parse("page_token", last_key)?,
            }),
            // The empty key sorts before every object, so the page starts with the cluster's first.
            None => cluster.clone().map(|cluster| CopyPosition {
                cluster,
                key: ObjectKey::new("", "", "", ""),
            }),
        };
        Ok(Self {
            application,
            cluster,
            after,
            page_size: page.size.into(),
        })
    }

    /// Builds the page. `observe` gives what is known of the application in one cluster.
    pub fn answer<'a>(
        &'a self,
        desired: &'a DesiredState,
        observe: impl Fn(&ClusterName) -> ClusterObservation<'a>,
        stored: Option<&'a Status>,
    ) -> v1::ListCopiesResponse {
        let after = self.after.as_ref().map(|last| (&last.cluster, &last.key));
        let mut page = v1::ListCopiesResponse::default();
        let mut page_bytes = 0;
        let mut last_position = None;
        for (key, copy) in rollup::copies(desired, observe, stored, after) {
            if let Some(only) = &self.cluster
                && copy.cluster != *only
            {
                break;
            }
            if page.copies.len() == self.page_size || page_bytes > PAGE_BYTES {
                page.next_page_token = request::page_token(last_position);
                break;
            }
            let message = v1::ObjectCopy {
                object: Some(key.into()),
                copy: Some((&copy).into()),
            };
            page_bytes += message.encoded_len();
            last_position = Some(format!("{} {key}", copy.cluster));
            page.copies.push(message);
        }
        page
    }
}
