//! The error that stops an import.

use skerry_model::Invalid;

/// An object of the input that cannot be imported, and why.
#[derive(Debug)]
pub struct ImportError {
    /// The index of the object in the input.
    pub source: usize,
    /// What is wrong with the object, field by field.
    pub invalid: Invalid,
}
