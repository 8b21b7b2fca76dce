use skerry_model::{
    Invalid, ObjectRef, Serial,
    marker::ContentMarker,
    restore::{Difference, DifferenceKind, ListedObject, MemberListing},
};

use super::{parse, parse_all, texts};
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
    fn from(survey: MemberListing) -> Self {
        let mut objects = Vec::new();
        for (application, found) in survey.applications {
            for ListedObject {
                object,
                serial,
                content,
            } in found
            {
                objects.push(internal::ListedObject {
                    key: object.key.to_string(),
                    version: object.version,
                    application: application.to_string(),
                    serial: serial.0,
                    content: content.0,
                });
            }
        }
        Self {
            objects,
            provided: texts(&survey.provided),
            unlisted_groups: texts(&survey.unlisted_groups),
            ..Self::default()
        }
    }
}

impl TryFrom<internal::SurveyMemberResponse> for MemberListing {
    type Error = Invalid;

    fn try_from(wire: internal::SurveyMemberResponse) -> Result<Self, Invalid> {
        let mut survey = Self {
            provided: parse_all("provided", &wire.provided)?,
            unlisted_groups: wire.unlisted_groups.into_iter().collect(),
            ..Self::default()
        };
        for found in wire.objects {
            let object = ObjectRef {
                key: parse("key", &found.key)?,
                version: found.version,
            };
            let surveyed = ListedObject {
                object,
                serial: Serial(found.serial),
                content: ContentMarker(found.content),
            };
            survey
                .applications
                .entry(parse("application", &found.application)?)
                .or_default()
                .push(surveyed);
        }
        Ok(survey)
    }
}
