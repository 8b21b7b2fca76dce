//! The planner's gRPC services. Any replica answers any call, from the database.

mod applications;
mod assignments;
mod controls;
mod placements;
mod planning;
mod policies;
