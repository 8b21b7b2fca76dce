//! One object of the input, and the notes on them all.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::Value;
use skerry_kinds::table;
use skerry_model::{Invalid, Namespace, input::invalid, kubernetes::selector::Labels};

use crate::{ImportError, Note};

pub(crate) struct Source<'a> {
    pub index: usize,
    pub value: &'a Value,
    pub group: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    /// Its own, or else the one for objects that name none.
    pub namespace: Namespace,
    pub labels: Labels,
}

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
        let text = |value: &'a Value, field: &str| {
            value
                .as_str()
                .ok_or_else(|| (index, Invalid::at(field, "required")))
        };
        let namespace: Option<Namespace> = invalid::typed(&metadata["namespace"])
            .map_err(|it| (index, it.under("metadata.namespace")))?;
        let labels: Option<Labels> = invalid::typed(&metadata["labels"])
            .map_err(|it| (index, it.under("metadata.labels")))?;
        Ok(Self {
            index,
            value,
            group: text(&value["apiVersion"], "apiVersion")?
                .split_once('/')
                .unwrap_or_default()
                .0,
            kind: text(&value["kind"], "kind")?,
            name: text(&metadata["name"], "metadata.name")?,
            namespace: namespace.unwrap_or_else(|| fallback.clone()),
            labels: labels.unwrap_or_default(),
        })
    }

    pub fn is_cluster_scoped(&self) -> bool {
        table::lookup(self.group, self.kind).cluster_scoped
    }

    pub fn fault(&self, invalid: Invalid) -> ImportError {
        (self.index, invalid)
    }

    /// Reads its `spec`, and notes each field that `T` has no place for.
    pub fn spec<T: DeserializeOwned>(&self, notes: &mut Notes) -> Result<T, ImportError> {
        let mut spec = self.value["spec"]
            .as_object()
            .cloned()
            .unwrap_or_default()
            .into();
        skerry_model::input::documents::strip_nulls(&mut spec);
        let typed = invalid::typed(&spec).map_err(|invalid| self.fault(invalid.under("spec")))?;
        let ignored = |path: serde_ignored::Path| notes.add(self, field(&path), "not carried over");
        _ = serde_ignored::deserialize::<_, _, T>(&spec, ignored);
        Ok(typed)
    }
}

fn field(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => "spec".into(),
        Path::Seq { parent, index } => format!("{}[{index}]", field(parent)),
        Path::Map { parent, key } => format!("{}.{key}", field(parent)),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => field(parent),
    }
}
