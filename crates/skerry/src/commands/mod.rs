//! One module for each command.

pub mod apply;
pub mod cluster;
pub mod controls;
pub mod delete;
pub mod demo;
pub mod distances;
mod drain;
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
pub mod rebalance;
pub mod render;
pub mod rollback;
pub mod rollout;
pub mod scale;
pub mod serve;
pub mod simulate;
pub mod status;
pub mod up;
