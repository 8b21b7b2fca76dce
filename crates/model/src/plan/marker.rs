//! The marker that Skerry leaves on every object that it writes to a member cluster: one label and
//! three annotations. Skerry never changes or deletes an object that lacks the marker, unless told
//! to adopt the object.
//!
//! The annotations name the application, the assignment that wrote the object, and what was
//! written. An assignment is what one cluster must hold of one application, and its serial is its
//! version number.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{AppId, Digest, Serial};

/// Says which installation of Skerry wrote the object. It is a label so that a watch can select it.
pub const INSTALLATION_LABEL: &str = "skerry.dev/installation";
/// Holds [`Marker::application`].
pub const APPLICATION_ANNOTATION: &str = "skerry.dev/application";
/// Holds [`Marker::serial`].
pub const ASSIGNMENT_ANNOTATION: &str = "skerry.dev/assignment";
/// Holds [`Marker::content`].
pub const CONTENT_ANNOTATION: &str = "skerry.dev/content";
pub const ANNOTATIONS: [&str; 3] = [
    APPLICATION_ANNOTATION,
    ASSIGNMENT_ANNOTATION,
    CONTENT_ANNOTATION,
];

/// Keeps a Job with a `ttlSecondsAfterFinished` in the member until its outcome is stored.
pub const OUTCOME_FINALIZER: &str = "skerry.dev/outcome";

/// The field manager under which Skerry applies objects.
pub const MANAGER: &str = "skerry";

/// Identifies exactly what was written, as `DIGEST[xREPLICAS][@STAMP]`: the hash of the manifest,
/// the replica count that Skerry set, and a stamp. For a hook, the stamp is the serial at which its
/// step began. For an object with fleet-wide numbers, such as an autoscaler's bounds, it is the
/// serial at which the cluster's part of those last changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContentMarker(pub String);

impl ContentMarker {
    pub fn new(digest: &Digest, replicas: Option<u32>, stamp: Option<Serial>) -> Self {
        let mut text = digest.0.to_string();
        if let Some(replicas) = replicas {
            text += &format!("x{replicas}");
        }
        if let Some(stamp) = stamp {
            text += &format!("@{stamp}");
        }
        Self(text)
    }

    /// The digest and the replica count, without the stamp.
    pub fn unstamped(&self) -> &str {
        self.0.split('@').next().unwrap_or_default()
    }

    /// The manifest's digest alone.
    pub fn digest(&self) -> &str {
        let unstamped = self.unstamped();
        unstamped
            .rsplit_once('x')
            .map_or(unstamped, |(digest, _)| digest)
    }

    pub fn replicas(&self) -> Option<u32> {
        self.unstamped().rsplit_once('x')?.1.parse().ok()
    }
}

/// What the annotations on one of an application's objects say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    pub application: AppId,
    /// The serial of the assignment that last changed the object. An older assignment must not
    /// overwrite the object.
    pub serial: Serial,
    pub content: ContentMarker,
}

impl Marker {
    /// Reads the annotations. It is `None` if any of the three is missing or malformed.
    fn read(annotations: &BTreeMap<String, String>) -> Option<Self> {
        Some(Self {
            application: annotations.get(APPLICATION_ANNOTATION)?.parse().ok()?,
            serial: Serial(annotations.get(ASSIGNMENT_ANNOTATION)?.parse().ok()?),
            content: ContentMarker(annotations.get(CONTENT_ANNOTATION)?.clone()),
        })
    }

    /// The annotations to write, each as a key and a value.
    pub fn annotations(&self) -> [(&'static str, String); 3] {
        [
            (APPLICATION_ANNOTATION, self.application.to_string()),
            (ASSIGNMENT_ANNOTATION, self.serial.to_string()),
            (CONTENT_ANNOTATION, self.content.0.clone()),
        ]
    }
}

/// Who an object in a member belongs to.
#[derive(Debug, PartialEq, Eq)]
pub enum Owner {
    Application(Marker),
    /// This installation wrote it, but it belongs to no application. It is a namespace that was
    /// created as needed, or an object that was left behind.
    Unclaimed,
    /// It lacks this installation's label.
    Foreign,
}

impl Owner {
    /// Reads an object's owner from its labels and annotations.
    pub fn read(
        installation: &str,
        labels: &BTreeMap<String, String>,
        annotations: &BTreeMap<String, String>,
    ) -> Self {
        if labels
            .get(INSTALLATION_LABEL)
            .is_none_or(|label| label != installation)
        {
            return Self::Foreign;
        }
        match Marker::read(annotations) {
            Some(marker) => Self::Application(marker),
            None => Self::Unclaimed,
        }
    }
}
