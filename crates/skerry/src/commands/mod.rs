//! One module for each command.

pub mod apply;
pub mod cluster;
pub mod delete;
pub mod demo;
pub mod distances;
pub mod explain;
pub mod fleet;
mod follow;
pub mod get;
pub mod history;
pub mod kind_rule;
pub mod pause;
pub mod plan;
pub mod policy;
pub mod profile;
pub mod render;
pub mod scale;
pub mod serve;
pub mod status;
pub mod up;
