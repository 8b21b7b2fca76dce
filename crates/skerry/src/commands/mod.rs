//! One module for each command.

pub mod apply;
pub mod cluster;
pub mod delete;
pub mod demo;
mod follow;
pub mod get;
pub mod history;
pub mod policy;
pub mod scale;
pub mod serve;
pub mod status;
pub mod up;
