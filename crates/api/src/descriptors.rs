//! The public API's description of itself, with the comments in the protos.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, FileDescriptor};

pub static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(crate::DESCRIPTORS).expect("the build made them"));

#[doc(hidden)]
pub fn comment_at(file: &FileDescriptor, path: &[i32]) -> String {
    let mut places = file
        .file_descriptor_proto()
        .source_code_info
        .iter()
        .flat_map(|info| &info.location);
    let comment = places
        .find(|place| place.path == path)
        .map(|place| place.leading_comments());
    Vec::from_iter(comment.unwrap_or_default().split_whitespace()).join(" ")
}

/// The comment on any descriptor, as one line. They share these methods, but no trait.
#[macro_export]
macro_rules! comment {
    ($described:expr) => {
        $crate::descriptors::comment_at(&$described.parent_file(), $described.path())
    };
}
