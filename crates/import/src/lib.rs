//! Turns Karmada's and KubeFed's objects into Skerry's applications and policies. It does no I/O.
//!
//! Each source format is read into types that have only the fields that are carried over, so every other field is
//! named in a note without anyone having listed it.

mod draft;
mod karmada;
mod kubefed;
mod source;

use std::collections::BTreeSet;

use serde_json::Value;
use skerry_model::{AppId, ClusterName, Invalid, Namespace, spec::policy::PolicySpec};

use crate::source::{Notes, Source};

pub struct Application {
    /// Its policy has the same name.
    pub id: AppId,
    pub manifests: Vec<Value>,
    pub policy: PolicySpec,
    /// The clusters to pause it in. `None` is all.
    pub pauses: Vec<Option<ClusterName>>,
    /// The objects that it was made from, by their place in the input.
    pub sources: BTreeSet<usize>,
}

/// Something that was not carried over, or not exactly.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub source: usize,
    pub field: String,
    pub message: String,
}

pub struct Imported {
    pub applications: Vec<Application>,
    pub notes: BTreeSet<Note>,
}

/// What is wrong, and with which object.
pub type ImportError = (usize, Invalid);

/// `namespace` is for the objects that name none.
pub fn import(objects: &[Value], namespace: &Namespace) -> Result<Imported, ImportError> {
    let sources = objects
        .iter()
        .enumerate()
        .map(|(i, object)| Source::new(i, object, namespace));
    let (mut sources, mut notes) = (sources.collect::<Result<Vec<_>, _>>()?, Notes::default());
    // Every export has it, and every cluster makes its own, with its own authority.
    sources.retain(|it| (it.kind, it.name) != ("ConfigMap", "kube-root-ca.crt"));
    let mut drafts = karmada::import(&sources, &mut notes)?;
    drafts.extend(kubefed::import(&sources, &mut notes)?);
    let mut taken = BTreeSet::new();
    let applications = drafts
        .into_iter()
        .map(|draft| draft.finish(&mut taken, &mut notes));
    let applications = applications.collect::<Result<Vec<_>, _>>()?;
    let used = BTreeSet::from_iter(
        applications
            .iter()
            .flat_map(|it| &it.sources)
            .copied()
            .chain(notes.0.iter().map(|it| it.source)),
    );
    for unused in sources.iter().filter(|it| !used.contains(&it.index)) {
        notes.add(
            unused,
            "",
            "left out, since it is part of no application here",
        );
    }
    Ok(Imported {
        applications,
        notes: notes.0,
    })
}
