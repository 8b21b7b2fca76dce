//! The heart of Skerry: two pure functions, with no I/O, no clock and no randomness.
//!
//! [`place`] decides where an application should run: it filters clusters, fits pods to their nodes, scores them,
//! selects some and divides the replicas. [`advance`] takes one safe step from what the clusters hold now toward that
//! decision, and lends each disruption budget to the clusters that need it.

pub mod add_ons;
mod advance;
mod affects;
mod baseline;
mod divide;
mod filter;
mod fit;
pub mod fleet;
pub mod forecast;
mod next_placement;
mod place;
mod recorded_state;
pub mod restore_diff;
mod score;
mod select;

pub use advance::{AdvanceInput, Requests, advance, awaits_progress, next_advance_time};
pub use affects::{ClusterChange, LabelKeys, may_move_to_another_cluster};
pub use baseline::baseline;
pub use filter::policy_allows;
pub use fit::required_inventory_kinds;
pub use next_placement::PlacementInput;
pub use place::{PlaceInput, Plan, failover::failover_order, place};
pub use recorded_state::add_recorded_state;
