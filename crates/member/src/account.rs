//! What Skerry's own account in a member may do, and new tokens for it.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, api::PostParams};

use crate::{Error, Member};

impl Member {
    /// A token, and when it expires. A member may give less time than is asked for.
    pub async fn request_token(
        &self,
        namespace: &str,
        account: &str,
        lasting: SignedDuration,
    ) -> Result<(String, Timestamp), Error> {
        let spec = TokenRequestSpec {
            expiration_seconds: Some(lasting.as_secs()),
            ..Default::default()
        };
        let (request, accounts) = (
            TokenRequest {
                spec,
                ..Default::default()
            },
            Api::<ServiceAccount>::namespaced(self.client.clone(), namespace),
        );
        let status = self
            .within(
                10,
                accounts.create_token_request(account, &PostParams::default(), &request),
            )
            .await?
            .status;
        let status =
            status.ok_or_else(|| Error::Unreachable("the cluster returned no token".into()))?;
        Ok((status.token, status.expiration_timestamp.0))
    }

    /// Whether the credential allows this in every namespace.
    pub async fn may(&self, verb: &str, group: &str, resource: &str) -> Result<bool, Error> {
        let [verb, group, resource] = [verb, group, resource].map(|text| Some(text.to_owned()));
        let resource_attributes = Some(ResourceAttributes {
            verb,
            group,
            resource,
            ..Default::default()
        });
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes,
            ..Default::default()
        };
        let (review, reviews) = (
            SelfSubjectAccessReview {
                spec,
                ..Default::default()
            },
            Api::all(self.client.clone()),
        );
        Ok(self
            .within(5, reviews.create(&PostParams::default(), &review))
            .await?
            .status
            .is_some_and(|it| it.allowed))
    }
}
