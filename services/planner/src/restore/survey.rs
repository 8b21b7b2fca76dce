//! Asks the reconciler to read members.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use skerry_api::{
    convert::parse_optional,
    internal::{SurveyMemberRequest, SurveyMemberResponse},
};
use skerry_model::{ClusterName, restore::MemberListing};
use skerry_runtime::{Component, Peers, ServiceError};

use super::Marks;

const MARKS_AT_ONCE: usize = 128;
const SURVEYS_AT_ONCE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    Mark,
    Objects,
}

/// Of the members that answered.
#[derive(Default)]
pub(super) struct Answers {
    pub marks: Marks,
    /// Empty unless their objects were asked for.
    pub surveys: BTreeMap<ClusterName, MemberListing>,
}

/// Fails if Skerry's own services do. That must not pass for members that do not answer.
pub(super) async fn ask(
    peers: &Peers,
    clusters: &BTreeSet<ClusterName>,
    depth: Depth,
) -> Result<Answers, ServiceError> {
    let at_once = if depth == Depth::Mark {
        MARKS_AT_ONCE
    } else {
        SURVEYS_AT_ONCE
    };
    let calls = Vec::from_iter(
        clusters
            .iter()
            .map(|cluster| ask_one(peers, cluster, depth)),
    );
    let mut responses = stream::iter(calls).buffer_unordered(at_once);
    let mut answers = Answers::default();
    while let Some((cluster, response)) = responses.try_next().await? {
        if !response.failure.is_empty() {
            tracing::debug!(%cluster, failure = response.failure, "cannot check a member for lost work");
            continue;
        }
        answers
            .marks
            .insert(cluster.clone(), parse_optional("mark", &response.mark)?);
        if depth == Depth::Objects {
            answers.surveys.insert(cluster, response.try_into()?);
        }
    }
    Ok(answers)
}

async fn ask_one(
    peers: &Peers,
    cluster: &ClusterName,
    depth: Depth,
) -> Result<(ClusterName, SurveyMemberResponse), ServiceError> {
    let request = SurveyMemberRequest {
        cluster: cluster.to_string(),
        list_objects: depth == Depth::Objects,
    };
    let response = peers
        .any(Component::Reconciler)
        .await?
        .surveys()
        .survey_member(request)
        .await?;
    Ok((cluster.clone(), response.into_inner()))
}
