//! Gives access to the public API's protobuf descriptors, which include the comments in the protos.
//! The JSON routes, the OpenAPI description and the API reference are made from them.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, FileDescriptor};

/// The descriptors of every service, message and enum in the public API.
pub static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(crate::DESCRIPTORS).expect("the build made them"));

/// Returns, as one line, the comment on the element at `path` in a proto file. Use [`comment!`].
#[doc(hidden)]
pub fn comment_at(file: &FileDescriptor, path: &[i32]) -> String {
    let Some(source) = &file.file_descriptor_proto().source_code_info else {
        return String::new();
    };
    let Some(location) = source
        .location
        .iter()
        .find(|location| location.path == path)
    else {
        return String::new();
    };
    let words: Vec<&str> = location.leading_comments().split_whitespace().collect();
    words.join(" ")
}

/// Returns the comment on any descriptor, as one line. It is a macro because the descriptor types
/// share these methods but no trait.
#[macro_export]
macro_rules! comment {
    ($described:expr) => {
        $crate::descriptors::comment_at(&$described.parent_file(), $described.path())
    };
}
