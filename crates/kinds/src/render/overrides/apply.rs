//! Applies a list of overrides to one manifest, and checks that the result is still valid and
//! within the limits on size.
//!
//! An override is a change to the manifests for some clusters, and is part of an application's
//! policy.

use json_patch::{PatchErrorKind, PatchOperation};
use serde_json::{Map, Value};
use skerry_model::{
    Invalid, ObjectKey, Violation,
    input::{documents, size::Size},
    limits,
    plan::workload::WorkloadClass,
    spec::policy::{ObjectMatch, Override},
};

use super::{IndexedOverride, merge_patch, protected_fields, registry};
use crate::{
    accept::{
        size_limits::check_object_size,
        validation::{UnknownFields, validate},
    },
    contents::workload,
    manifest::{Manifest, secret},
};

/// How large overrides may make one manifest.
#[derive(Clone, Copy)]
pub(super) struct SizeLimit {
    /// The most bytes that the result may have as JSON.
    max_bytes: usize,
    /// The result must also be within the limits on a manifest that a user submits.
    enforces_input_limits: bool,
}

impl SizeLimit {
    /// The limit for overrides that are already stored. An earlier release may have accepted them
    /// under wider limits, so the limits on input do not apply.
    pub fn for_stored_overrides(manifest: &Manifest) -> Self {
        Self {
            max_bytes: manifest.body.bytes() + limits::SETTINGS_BYTES,
            enforces_input_limits: false,
        }
    }

    /// The limit for overrides that a user submits. The limits on input apply, unless the manifest
    /// already exceeded them when it was stored. Such a manifest could otherwise never be given
    /// overrides.
    pub fn for_new_overrides(manifest: &Manifest) -> Self {
        let size = Size::of(&manifest.body);
        Self {
            enforces_input_limits: check_object_size(size, manifest.body.bytes()).is_ok(),
            ..Self::for_stored_overrides(manifest)
        }
    }

    fn check(self, body: &Value) -> Result<(), Invalid> {
        let json = body.to_string();
        if json.len() > self.max_bytes {
            return Err(Invalid::at(
                "",
                "overrides add more than the limit of 1 MiB to it",
            ));
        }
        let size = Size::of_json(json.as_bytes(), usize::MAX);
        if self.enforces_input_limits {
            return check_object_size(size, json.len());
        }
        documents::check_nesting(size).map_err(|error| Invalid::at("", error))
    }
}

/// The manifest with these overrides applied in order. Their variables must already be expanded.
pub(super) fn apply(
    manifest: &Manifest,
    overrides: &[&IndexedOverride],
    limit: SizeLimit,
) -> Result<Manifest, Invalid> {
    let key = &manifest.object.key;
    let mut changed = manifest.clone();
    for (index, entry) in overrides {
        apply_one(entry, key, &mut changed.body, limit)
            .and_then(|()| protected_fields::check(manifest, &changed.body))
            .map_err(|invalid| at_override(*index, key, &invalid))?;
    }
    let Err(mut invalid) = validate_result(manifest, &changed) else {
        return Ok(changed);
    };

    // Only the final result has to be valid, so the error is reported at the last override.
    let Some((last_index, last)) = overrides.last() else {
        return Err(at_override(0, key, &invalid));
    };
    if last.target == ObjectMatch::default() {
        invalid.0.push(Violation {
            field: "target".into(),
            message: "with none, it patches every object".into(),
        });
    }
    Err(at_override(*last_index, key, &invalid))
}

/// Reports what is wrong with an object at the override that caused it.
fn at_override(index: usize, key: &ObjectKey, invalid: &Invalid) -> Invalid {
    Invalid::at(
        format!("overrides[{index}]"),
        format!("{}: {invalid}", key.label()),
    )
}

fn validate_result(original: &Manifest, changed: &Manifest) -> Result<(), Invalid> {
    // If the stored manifest itself has unknown fields, the user allowed them when submitting it.
    let unknown_fields = match validate(&original.object, &original.body, UnknownFields::Refuse) {
        Ok(()) => UnknownFields::Refuse,
        Err(_) => UnknownFields::Allow,
    };
    validate(&changed.object, &changed.body, unknown_fields)?;

    // Whether a workload may be divided must not depend on which clusters there are.
    let class_before = workload::describe(original)?.map(|workload| workload.class);
    let class_after = workload::describe(changed)?.map(|workload| workload.class);
    if class_before == Some(WorkloadClass::Stateless)
        && class_after == Some(WorkloadClass::Stateful)
    {
        return Err(Invalid::at(
            "",
            "an override cannot add the first claim, which makes it run whole; put that in the \
             manifest",
        ));
    }
    Ok(())
}

/// Applies an override's merge patch, then its JSON patch, and then its registry.
fn apply_one(
    entry: &Override,
    key: &ObjectKey,
    body: &mut Value,
    limit: SizeLimit,
) -> Result<(), Invalid> {
    if secret::is_secret(key) && entry.json_patch.iter().any(reads_a_value) {
        return Err(Invalid::at(
            "jsonPatch",
            "copy, move and test could give away a Secret's values",
        ));
    }
    if let Some(patch) = &entry.patch {
        merge_patch::merge_fields(body, patch)?;
    }
    for (index, operation) in entry.operations()?.iter().enumerate() {
        apply_operation(index, operation, body)?;
        // Each copy can double the manifest, so the size is checked before the next operation.
        if limit.enforces_input_limits && matches!(operation, PatchOperation::Copy(_)) {
            Size::of(body)
                .check(limits::OBJECT_VALUES)
                .map_err(|error| Invalid::at("jsonPatch", error))?;
        }
    }
    if let Some(rule) = &entry.registry {
        registry::rewrite_images(body, rule);
    }
    documents::strip_nulls(body);
    limit.check(body)
}

/// Whether an operation of a JSON patch is a `copy`, a `move` or a `test`.
fn reads_a_value(operation: &Map<String, Value>) -> bool {
    operation.contains_key("from") || operation.get("op").is_some_and(|op| op == "test")
}

/// Applies the operation that is at `index` in a JSON patch.
fn apply_operation(
    index: usize,
    operation: &PatchOperation,
    body: &mut Value,
) -> Result<(), Invalid> {
    let Err(mut error) = json_patch::patch(body, std::slice::from_ref(operation)) else {
        return Ok(());
    };
    error.operation = index;
    let hint = match error.kind {
        PatchErrorKind::InvalidPointer => "; the manifest has no such field",
        _ => "",
    };
    Err(Invalid::at("jsonPatch", format!("{error}{hint}")))
}
