//! Converts the messages of recovery from a database restore: the listing of Skerry's objects in a
//! member cluster, and the differences that the planner finds between that listing and the
//! database.
//!
//! Each listed object has what Skerry's annotations on it say: its application, the serial (version
//! number) of the assignment that wrote it, and what was written. The protos call the listing a
//! survey.

use skerry_model::{
    Invalid, ObjectRef, Serial,
    observed::member_listing::{ListedObject, MemberListing},
    plan::marker::ContentMarker,
    spec::restore::{Difference, DifferenceKind},
};

use super::{parse, parse_all, to_strings};
use crate::{
    internal,
    v1::{self, difference::Kind},
};

impl From<&Difference> for v1::Difference {
    fn from(difference: &Difference) -> Self {
        let kind = match difference.kind {
            DifferenceKind::WouldCreate => Kind::WouldCreate,
            DifferenceKind::WouldRun => Kind::WouldRun,
            DifferenceKind::WouldRemove => Kind::WouldRemove,
            DifferenceKind::Later => Kind::Later,
            DifferenceKind::Unknown => Kind::Unknown,
            DifferenceKind::Unseen => Kind::Unseen,
        };
        Self {
            cluster: difference
                .cluster
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default(),
            object: Some((&difference.object.key).into()),
            kind: kind.into(),
        }
    }
}

impl From<MemberListing> for internal::SurveyMemberResponse {
    fn from(listing: MemberListing) -> Self {
        let mut objects = Vec::new();
        for (application, found) in listing.applications {
            for listed in found {
                objects.push(internal::ListedObject {
                    key: listed.object.key.to_string(),
                    version: listed.object.version,
                    application: application.to_string(),
                    serial: listed.serial.0,
                    content: listed.content.0,
                });
            }
        }
        Self {
            objects,
            provided: to_strings(&listing.provided),
            unlisted_groups: to_strings(&listing.unlisted_groups),
            ..Self::default()
        }
    }
}

impl TryFrom<internal::SurveyMemberResponse> for MemberListing {
    type Error = Invalid;

    fn try_from(wire: internal::SurveyMemberResponse) -> Result<Self, Invalid> {
        let mut listing = Self {
            provided: parse_all("provided", &wire.provided)?,
            unlisted_groups: wire.unlisted_groups.into_iter().collect(),
            ..Self::default()
        };
        for found in wire.objects {
            let object = ObjectRef {
                key: parse("key", &found.key)?,
                version: found.version,
            };
            let listed = ListedObject {
                object,
                serial: Serial(found.serial),
                content: ContentMarker(found.content),
            };
            listing
                .applications
                .entry(parse("application", &found.application)?)
                .or_default()
                .push(listed);
        }
        Ok(listing)
    }
}
