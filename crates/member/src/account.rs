//! Asks a member cluster what Skerry's own ServiceAccount may do, and requests new tokens for it.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, api::PostParams};

use crate::{Error, Member};

const TOKEN_TIMEOUT_SECONDS: u64 = 10;
const REVIEW_TIMEOUT_SECONDS: u64 = 5;

impl Member {
    /// Returns a new token, and when it expires. A member may grant less than `lifetime`.
    pub async fn request_token(
        &self,
        namespace: &str,
        account: &str,
        lifetime: SignedDuration,
    ) -> Result<(String, Timestamp), Error> {
        let request = TokenRequest {
            spec: TokenRequestSpec {
                expiration_seconds: Some(lifetime.as_secs()),
                ..Default::default()
            },
            ..Default::default()
        };
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), namespace);
        let parameters = PostParams::default();
        let call = accounts.create_token_request(account, &parameters, &request);
        let Some(status) = self.with_timeout(TOKEN_TIMEOUT_SECONDS, call).await?.status else {
            return Err(Error::Unreachable("the cluster returned no token".into()));
        };
        Ok((status.token, status.expiration_timestamp.0))
    }

    /// Whether the credential allows this verb on this resource in every namespace.
    pub async fn may(&self, verb: &str, group: &str, resource: &str) -> Result<bool, Error> {
        let attributes = ResourceAttributes {
            verb: Some(verb.to_owned()),
            group: Some(group.to_owned()),
            resource: Some(resource.to_owned()),
            ..Default::default()
        };
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(attributes),
                ..Default::default()
            },
            ..Default::default()
        };
        let reviews = Api::all(self.client.clone());
        let parameters = PostParams::default();
        let call = reviews.create(&parameters, &review);
        let answer = self.with_timeout(REVIEW_TIMEOUT_SECONDS, call).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
