//! Pages through an application's objects in every cluster. A stored status holds only so many, so these come from the
//! memory of the replica that holds the application.

use std::sync::Arc;

use prost::Message;
use skerry_api::{
    convert::{parse, parse_optional},
    resource, v1,
};
use skerry_kinds::rollup::{self, ClusterObservation};
use skerry_model::{
    AppId, ClusterName, Invalid, ObjectKey, assignment::DesiredState, status::Status,
};
use skerry_runtime::{ServiceError, request};
use skerry_store::page::PAGE_BYTES;
use tokio::sync::{Mutex, mpsc, oneshot};

pub(crate) struct Query {
    pub application: AppId,
    cluster: Option<ClusterName>,
    after: Option<(ClusterName, ObjectKey)>,
    size: usize,
}

type Asked = (
    Query,
    oneshot::Sender<Result<v1::ListCopiesResponse, ServiceError>>,
);

/// Brings queries to the work loop.
#[derive(Clone)]
pub(crate) struct Queries {
    sender: mpsc::Sender<Asked>,
    /// Each term's loop takes it in turn.
    pub receiver: Arc<Mutex<mpsc::Receiver<Asked>>>,
}

impl Default for Queries {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(16);
        Self {
            sender,
            receiver: Arc::new(receiver.into()),
        }
    }
}

pub(crate) fn changing_hands() -> ServiceError {
    ServiceError::Unavailable(
        "the application is passing to another status-aggregator; try again".into(),
    )
}

impl Queries {
    pub async fn ask(&self, query: Query) -> Result<v1::ListCopiesResponse, ServiceError> {
        let (reply, answer) = oneshot::channel();
        _ = self.sender.send((query, reply)).await;
        answer.await.map_err(|_| changing_hands())?
    }
}

impl Query {
    pub fn read(request: &v1::ListCopiesRequest) -> Result<Self, Invalid> {
        let page = request::page(request.page_size, &request.page_token)?;
        let after = page.after.split_once(' ').map(|(cluster, key)| {
            Ok::<_, Invalid>((parse("page_token", cluster)?, parse("page_token", key)?))
        });
        let cluster = parse_optional::<ClusterName>("cluster", &request.cluster)?;
        // No object has a key as low as this one.
        let start = || Some((cluster.clone()?, ObjectKey::new("", "", "", "")));
        let application = resource::parse_application("parent", &request.parent)?;
        Ok(Self {
            application,
            after: after.transpose()?.or_else(start),
            cluster,
            size: page.size.into(),
        })
    }

    pub fn answer<'a>(
        &'a self,
        orders: &'a DesiredState,
        evidence: impl Fn(&ClusterName) -> ClusterObservation<'a>,
        stored: Option<&'a Status>,
    ) -> v1::ListCopiesResponse {
        let after = self.after.as_ref().map(|(cluster, key)| (cluster, key));
        let all = rollup::copies(orders, evidence, stored, after);
        let (mut page, mut bytes, mut last) = (v1::ListCopiesResponse::default(), 0, None);
        for (key, copy) in all.take_while(|(_, copy)| {
            self.cluster
                .as_ref()
                .is_none_or(|only| copy.cluster == *only)
        }) {
            if page.copies.len() == self.size || bytes > PAGE_BYTES {
                page.next_page_token = request::page_token(last);
                break;
            }
            let wire = v1::ObjectCopy {
                object: Some(key.into()),
                copy: Some((&copy).into()),
            };
            (bytes, last) = (
                bytes + wire.encoded_len(),
                Some(format!("{} {key}", copy.cluster)),
            );
            page.copies.push(wire);
        }
        page
    }
}
