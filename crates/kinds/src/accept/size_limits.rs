//! Holds submitted manifests to Skerry's limits on size. Both the bytes and the number of JSON
//! values are limited, since many small values take far more memory once they are parsed.

use serde_json::Value;
use skerry_model::{
    Invalid,
    input::size::{Size, TooLarge},
    limits,
};

use crate::untyped::{fields, string};

/// Checks the size of an application's manifests, each given as JSON, without parsing them.
pub fn within_limits<B: AsRef<[u8]>>(json: &[B]) -> Result<(), Invalid> {
    if json.is_empty() {
        return Err(Invalid::at(
            "",
            "no objects were given; to remove an application, delete it",
        ));
    }
    if json.len() > limits::APPLICATION_OBJECTS {
        return Err(Invalid::at(
            "",
            "more than the limit of 5,000 objects in one application",
        ));
    }
    let total_bytes: usize = json.iter().map(|bytes| bytes.as_ref().len()).sum();
    if total_bytes > limits::APPLICATION_BYTES {
        return Err(Invalid::at(
            "",
            "larger than the limit of 32 MiB for one application",
        ));
    }

    let mut total_values = 0;
    for (index, bytes) in json.iter().map(AsRef::as_ref).enumerate() {
        let size = Size::of_json(bytes, limits::OBJECT_VALUES);
        check_object_size(size, bytes.len())
            .map_err(|invalid| invalid.under(&format!("[{index}]")))?;
        total_values += size.values;
        if total_values > limits::APPLICATION_VALUES {
            let too_large = TooLarge::Values(limits::APPLICATION_VALUES);
            return Err(Invalid::at(
                "",
                format!("the application has {too_large}; split it in two"),
            ));
        }
    }
    Ok(())
}

/// Checks one object, given its measured `size` and its length as JSON.
pub(crate) fn check_object_size(size: Size, bytes: usize) -> Result<(), Invalid> {
    size.check(limits::OBJECT_VALUES)
        .map_err(|error| Invalid::at("", error))?;
    if bytes > limits::OBJECT_BYTES {
        return Err(Invalid::at(
            "",
            "larger than the limit of 3 MiB for one object, which is Kubernetes' own",
        ));
    }
    Ok(())
}

/// Checks the total size of an object's annotations. Some of them hold JSON that Skerry parses, and
/// that the count of the object's values does not include.
pub(super) fn check_annotation_bytes(body: &Value) -> Result<(), Invalid> {
    let bytes: usize = fields(&body["metadata"]["annotations"])
        .map(|(name, value)| name.len() + string(value).len())
        .sum();
    if bytes > limits::ANNOTATION_BYTES {
        return Err(Invalid::at(
            "metadata.annotations",
            "larger than the limit of 256 KiB, which is Kubernetes' own",
        ));
    }
    Ok(())
}
