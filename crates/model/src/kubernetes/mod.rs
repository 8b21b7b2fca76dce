//! Kubernetes' own basic types, with the meaning that Kubernetes gives them.

pub mod duration;
pub mod edit_role;
pub mod int_or_percent;
pub(crate) mod json;
pub(crate) mod label_set;
pub mod quantity;
pub mod selector;
pub mod taint;
pub mod toleration;
