//! Turns Karmada's and KubeFed's objects into Skerry's applications and policies. It does no I/O.
//!
//! `karmada` and `kubefed` each read their format into drafts, which are applications that are not
//! yet validated or named, and `draft` finishes them. A note tells the user of something that was
//! not carried over exactly. Each format is read into types that have only the fields that are
//! carried over, and any other field that the input has gets a note automatically.

mod draft;
mod error;
mod karmada;
mod kubefed;
mod source;

use std::collections::BTreeSet;

use serde_json::Value;
use skerry_model::Namespace;

use crate::source::{Notes, Source};
pub use crate::{draft::Application, error::ImportError, source::Note};

/// The result of an import.
pub struct Imported {
    pub applications: Vec<Application>,
    pub notes: BTreeSet<Note>,
}

/// Imports a set of objects. Those that name no namespace are taken to be in `namespace`.
pub fn import(objects: &[Value], namespace: &Namespace) -> Result<Imported, ImportError> {
    let mut sources = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        sources.push(Source::new(index, object, namespace)?);
    }
    // Every export has this ConfigMap, but every cluster makes its own, with its own certificate
    // authority.
    sources.retain(|source| (source.kind, source.name) != ("ConfigMap", "kube-root-ca.crt"));

    let mut notes = Notes::default();
    let mut drafts = karmada::import(&sources, &mut notes)?;
    drafts.extend(kubefed::import(&sources, &mut notes)?);
    let mut taken_ids = BTreeSet::new();
    let mut applications = Vec::new();
    for draft in drafts {
        applications.push(draft.finish(&mut taken_ids, &mut notes)?);
    }

    // An object that is in no application and has no note would otherwise be dropped in silence.
    let mut accounted_for: BTreeSet<usize> = notes.0.iter().map(|note| note.source).collect();
    for application in &applications {
        accounted_for.extend(&application.sources);
    }
    for source in &sources {
        if !accounted_for.contains(&source.index) {
            notes.add(
                source,
                "",
                "left out, since it is part of no application here",
            );
        }
    }
    Ok(Imported {
        applications,
        notes: notes.0,
    })
}
