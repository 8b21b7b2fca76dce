//! Why an object was not written, and what that means for the rest of its assignment.

use skerry_member::Error;
use skerry_model::{AppId, Serial, outcome::ProblemKind};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Member(#[from] Error),
    #[error(
        "it exists and is not Skerry's, so it is left alone; to take it over, apply with --adopt"
    )]
    Foreign,
    #[error("it belongs to the application {0}, so it is left alone")]
    Taken(AppId),
    #[error(
        "an assignment that the database does not know wrote it, so it is left alone; was the database restored?"
    )]
    Stranger(Serial),
    #[error("a change to it waits for `skerry {}`", if *frozen { "unfreeze" } else { "resume" })]
    Paused { frozen: bool },
    #[error(
        "adopting it would restart its pods, since {0} differs; adopt it as it runs, and change it afterwards"
    )]
    WouldRestart(String),
    #[error("it still runs an earlier manifest; the new one starts when that ends")]
    Running,
    #[error(
        "its kind is cluster-scoped here, and was not known to be; an admin must apply it again"
    )]
    Global,
    #[error("{0}")]
    NotEditable(String),
    #[error("its CRD serves no version, so it cannot be reached")]
    NoVersionServed,
    #[error("what other applications hold here is not known yet")]
    NeighboursUnknown,
    #[error("no values were chosen for this cluster, so it gets none")]
    NoValues,
    #[error("it takes the place of an object that is being deleted")]
    MakingWay,
}

impl Failure {
    /// `defines_kinds` says that the assignment has a CRD, which takes a moment to be served.
    pub fn kind(&self, defines_kinds: bool) -> ProblemKind {
        match self {
            Self::Member(Error::Unserved { .. }) if defines_kinds => ProblemKind::Transient,
            Self::Member(
                Error::Rejected(_)
                | Error::Unserved {
                    served: Some(_), ..
                },
            )
            | Self::WouldRestart(_) => ProblemKind::Rejected,
            Self::Member(Error::Forbidden(_) | Error::Unserved { .. })
            | Self::Foreign
            | Self::Global
            | Self::NotEditable(_)
            | Self::NoVersionServed
            | Self::NoValues
            | Self::Taken(_)
            | Self::Stranger(_)
            | Self::Paused { .. } => ProblemKind::Blocked,
            Self::Member(_) | Self::Running | Self::NeighboursUnknown | Self::MakingWay => {
                ProblemKind::Transient
            }
        }
    }

    /// It says nothing about the one object that met it.
    pub fn concerns_every_object(&self) -> bool {
        matches!(
            self,
            Self::Member(
                Error::Throttled | Error::Unauthorized | Error::Frozen | Error::Withheld(_)
            ) | Self::Stranger(_)
                | Self::Paused { .. }
        )
    }

    /// The cluster takes no calls at present, or this whole assignment is out of date.
    pub fn stops_everything(&self) -> bool {
        matches!(
            self,
            Self::Member(
                Error::Deadline(_) | Error::Unreachable(_) | Error::Throttled | Error::Unauthorized
            ) | Self::Member(Error::Withheld(_))
                | Self::Stranger(_)
        )
    }
}
