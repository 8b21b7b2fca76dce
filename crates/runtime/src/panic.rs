//! Reads the message of a panic that has been caught.

use std::any::Any;

/// What was given to `panic!`, if that was text.
pub fn panic_text(panic: &(dyn Any + Send)) -> &str {
    if let Some(text) = panic.downcast_ref::<String>() {
        text
    } else if let Some(text) = panic.downcast_ref::<&str>() {
        text
    } else {
        "a panic"
    }
}
