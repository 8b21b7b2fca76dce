//! Why an object was not written or removed, and what that means for the rest of its sync.
//!
//! A sync makes a member cluster match its assignment, which is what it must hold of one
//! application now.

use skerry_member::Error;
use skerry_model::{AppId, Serial, observed::sync_result::ProblemKind};

/// Why a sync could not write or remove one object. The message goes into the application's status,
/// where "it" is that object.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// A call to the member failed.
    #[error(transparent)]
    Member(#[from] Error),
    #[error(
        "it exists and is not Skerry's, so it is left alone; to take it over, apply with --adopt"
    )]
    NotManaged,
    #[error("it belongs to the application {0}, so it is left alone")]
    OwnedByOther(AppId),
    /// The object is annotated with this serial, or version number, of an assignment. Either the
    /// database was restored, or this sync's assignment is out of date.
    #[error(
        "an assignment that the database does not know wrote it, so it is left alone; was the database restored?"
    )]
    UnknownSerial(Serial),
    /// The application is paused, or the whole fleet is `frozen`.
    #[error("a change to it waits for `skerry {}`", if *frozen { "unfreeze" } else { "resume" })]
    Paused { frozen: bool },
    /// Taking over the object would change its pod template. The string is the path of a field that
    /// differs.
    #[error(
        "adopting it would restart its pods, since {0} differs; adopt it as it runs, and change it afterwards"
    )]
    WouldRestart(String),
    #[error("it still runs an earlier manifest; the new one starts when that ends")]
    StillRunning,
    #[error(
        "its kind is cluster-scoped here, and was not known to be; an admin must apply it again"
    )]
    ClusterScoped,
    /// A user with Skerry's editor role applied the object, and the member's `edit` role is not
    /// known to cover its kind.
    #[error("{0}")]
    NotEditable(String),
    #[error("its CRD serves no version, so it cannot be reached")]
    NoVersionServed,
    /// A removal could harm another application, and not all applications have been listed yet.
    #[error("what other applications hold here is not known yet")]
    NeighboursUnknown,
    /// The object is a Secret that has values for other clusters only.
    #[error("no values were chosen for this cluster, so it gets none")]
    NoValues,
    /// The member refused the object because of another that was due to be pruned, which has now
    /// been deleted.
    #[error("it takes the place of an object that is being deleted")]
    ReplacesDeletedObject,
}

impl Failure {
    /// The kind of problem that the sync's result reports for this failure.
    pub fn problem_kind(&self) -> ProblemKind {
        match self {
            Self::Member(
                Error::Rejected(_)
                | Error::Unserved {
                    served: Some(_), ..
                },
            )
            | Self::WouldRestart(_) => ProblemKind::Rejected,
            Self::Member(Error::Forbidden(_) | Error::Unserved { .. })
            | Self::NotManaged
            | Self::ClusterScoped
            | Self::NotEditable(_)
            | Self::NoVersionServed
            | Self::NoValues
            | Self::OwnedByOther(_)
            | Self::UnknownSerial(_)
            | Self::Paused { .. } => ProblemKind::Blocked,
            Self::Member(_)
            | Self::StillRunning
            | Self::NeighboursUnknown
            | Self::ReplacesDeletedObject => ProblemKind::Transient,
        }
    }

    /// Whether the cause lies with the cluster or the assignment, and not with the one object.
    pub fn concerns_every_object(&self) -> bool {
        matches!(
            self,
            Self::Member(
                Error::Throttled | Error::Unauthorized | Error::Frozen | Error::Withheld(_)
            ) | Self::UnknownSerial(_)
                | Self::Paused { .. }
        )
    }

    /// Whether the sync must stop, because the cluster takes no calls at present or because the
    /// whole assignment is out of date.
    pub fn ends_sync(&self) -> bool {
        matches!(
            self,
            Self::Member(
                Error::Deadline(_)
                    | Error::Unreachable(_)
                    | Error::Throttled
                    | Error::Unauthorized
                    | Error::Withheld(_)
            ) | Self::UnknownSerial(_)
        )
    }
}
