//! An object of the input, and the notes that tell the user what was not carried over from it.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::Value;
use skerry_kinds::table;
use skerry_model::{Invalid, Namespace, input::invalid, kubernetes::selector::Labels};

use crate::error::ImportError;

/// One Kubernetes object of the input, with its identity read out.
pub(crate) struct Source<'a> {
    /// The index of the object in the input.
    pub index: usize,
    /// The whole object.
    pub value: &'a Value,
    /// The API group, which is empty for the core group.
    pub group: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    /// The object's own namespace, or else the one given for objects that name none.
    pub namespace: Namespace,
    pub labels: Labels,
}

/// A remark about something that was not carried over, or not exactly.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    /// The index in the input of the object that the note is about.
    pub source: usize,
    /// The path of the field, or empty if the note is about the whole object.
    pub field: String,
    pub message: String,
}

/// The notes of one import so far, in order and without repeats.
#[derive(Default)]
pub(crate) struct Notes(pub BTreeSet<Note>);

impl Notes {
    pub fn add(&mut self, source: &Source, field: impl Into<String>, message: impl Into<String>) {
        self.0.insert(Note {
            source: source.index,
            field: field.into(),
            message: message.into(),
        });
    }
}

impl<'a> Source<'a> {
    pub fn new(index: usize, value: &'a Value, fallback: &Namespace) -> Result<Self, ImportError> {
        let metadata = &value["metadata"];
        let error = |invalid| ImportError {
            source: index,
            invalid,
        };
        let text = |value: &'a Value, field: &str| {
            value
                .as_str()
                .ok_or_else(|| error(Invalid::at(field, "required")))
        };
        let namespace: Option<Namespace> = invalid::typed(&metadata["namespace"])
            .map_err(|invalid| error(invalid.under("metadata.namespace")))?;
        let labels: Option<Labels> = invalid::typed(&metadata["labels"])
            .map_err(|invalid| error(invalid.under("metadata.labels")))?;
        let api_version = text(&value["apiVersion"], "apiVersion")?;
        Ok(Self {
            index,
            value,
            group: api_version.split_once('/').map_or("", |(group, _)| group),
            kind: text(&value["kind"], "kind")?,
            name: text(&metadata["name"], "metadata.name")?,
            namespace: namespace.unwrap_or_else(|| fallback.clone()),
            labels: labels.unwrap_or_default(),
        })
    }

    pub fn is_cluster_scoped(&self) -> bool {
        table::lookup(self.group, self.kind).cluster_scoped
    }

    /// Returns an error about this object.
    pub fn error(&self, invalid: Invalid) -> ImportError {
        ImportError {
            source: self.index,
            invalid,
        }
    }

    /// Reads the object's `spec`, and adds a note for each field that `T` has no place for.
    pub fn spec<T: DeserializeOwned>(&self, notes: &mut Notes) -> Result<T, ImportError> {
        let mut spec = self.value["spec"]
            .as_object()
            .cloned()
            .unwrap_or_default()
            .into();
        skerry_model::input::documents::strip_nulls(&mut spec);
        let typed = invalid::typed(&spec).map_err(|invalid| self.error(invalid.under("spec")))?;
        let ignored =
            |path: serde_ignored::Path| notes.add(self, field_path(&path), "not carried over");
        _ = serde_ignored::deserialize::<_, _, T>(&spec, ignored);
        Ok(typed)
    }
}

/// Writes a path within a spec as users know it, such as `spec.rules[0].name`.
fn field_path(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => "spec".into(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_path(parent)),
        Path::Map { parent, key } => format!("{}.{key}", field_path(parent)),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => field_path(parent),
    }
}
