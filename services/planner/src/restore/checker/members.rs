//! Reads member clusters through the reconciler, to find out whether the database has lost work, as
//! it has after a restore from a backup.
//!
//! Each member has a *mark*, which records how far the database's history had got when Skerry last
//! changed that member. Where the mark is not enough, the objects that Skerry has written there are
//! listed too.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use skerry_api::{
    convert::parse_optional,
    internal::{SurveyMemberRequest, SurveyMemberResponse},
};
use skerry_model::{ClusterName, feed::timeline::Mark, observed::member_listing::MemberListing};
use skerry_runtime::{Component, Peers, ServiceError};

/// How many members' marks are read at the same time.
const MAX_CONCURRENT_MARK_READS: usize = 128;
/// How many members' objects are listed at the same time.
const MAX_CONCURRENT_LISTINGS: usize = 32;

/// The mark of each member that answered. It is `None` for a member that has no mark.
pub(super) type Marks = BTreeMap<ClusterName, Option<Mark>>;

/// How much of a member to read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ReadDepth {
    MarkOnly,
    MarkAndObjects,
}

/// What was read from the members that answered.
#[derive(Default)]
pub(super) struct MemberReads {
    pub marks: Marks,
    /// The objects in each member. This is empty if only marks were read.
    pub listings: BTreeMap<ClusterName, MemberListing>,
}

pub(super) async fn read_marks(
    peers: &Peers,
    clusters: &BTreeSet<ClusterName>,
) -> Result<Marks, ServiceError> {
    Ok(read(peers, clusters, ReadDepth::MarkOnly).await?.marks)
}

pub(super) async fn list_objects(
    peers: &Peers,
    clusters: &BTreeSet<ClusterName>,
) -> Result<MemberReads, ServiceError> {
    read(peers, clusters, ReadDepth::MarkAndObjects).await
}

/// Leaves out the members that do not answer. It fails if the reconciler itself does not, because
/// an outage of Skerry's own services must not be taken for an outage of the members.
async fn read(
    peers: &Peers,
    clusters: &BTreeSet<ClusterName>,
    depth: ReadDepth,
) -> Result<MemberReads, ServiceError> {
    let concurrency = match depth {
        ReadDepth::MarkOnly => MAX_CONCURRENT_MARK_READS,
        ReadDepth::MarkAndObjects => MAX_CONCURRENT_LISTINGS,
    };
    let calls: Vec<_> = clusters
        .iter()
        .map(|cluster| read_one(peers, cluster, depth))
        .collect();
    let mut responses = stream::iter(calls).buffer_unordered(concurrency);

    let mut reads = MemberReads::default();
    while let Some((cluster, response)) = responses.try_next().await? {
        if !response.failure.is_empty() {
            tracing::debug!(
                %cluster,
                failure = response.failure,
                "cannot check a member for lost work"
            );
            continue;
        }
        let mark = parse_optional("mark", &response.mark)?;
        reads.marks.insert(cluster.clone(), mark);
        if depth == ReadDepth::MarkAndObjects {
            reads.listings.insert(cluster, response.try_into()?);
        }
    }
    Ok(reads)
}

async fn read_one(
    peers: &Peers,
    cluster: &ClusterName,
    depth: ReadDepth,
) -> Result<(ClusterName, SurveyMemberResponse), ServiceError> {
    let request = SurveyMemberRequest {
        cluster: cluster.to_string(),
        list_objects: depth == ReadDepth::MarkAndObjects,
    };
    let mut reconciler = peers.any(Component::Reconciler).await?.surveys();
    let response = reconciler.survey_member(request).await?.into_inner();
    Ok((cluster.clone(), response))
}
