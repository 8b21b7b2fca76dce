//! The comments in the protos, by what they describe.

use prost_reflect::FileDescriptor;

/// As one line.
pub(crate) fn on(file: &FileDescriptor, path: &[i32]) -> String {
    let mut places = file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let comment = places.find(|place| place.path == path).map(|place| place.leading_comments());
    Vec::from_iter(comment.unwrap_or_default().split_whitespace()).join(" ")
}

/// Descriptors share these methods, but no trait.
macro_rules! comment {
    ($described:expr) => {
        $crate::comments::on(&$described.parent_file(), $described.path())
    };
}
pub(crate) use comment;
