//! Reads one application's `PlanningInput` for a call: the application together with its latest
//! revision, its policy and its placement, which is the scheduler's stored result for it.

use std::time::Duration;

use skerry_model::AppId;
use skerry_runtime::ServiceError;
use skerry_store::{Store, planner::planning_inputs::PlanningInput};
use tokio::time::{Instant, sleep};

use crate::not_found;

/// How long a call waits for the scheduler to plan an application's last change.
const PLANNING_TIMEOUT: Duration = Duration::from_secs(15);
/// How often the database is read during that wait.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Returns `None` if the application does not exist, or is being deleted.
pub(crate) async fn read(store: &Store, id: &AppId) -> Result<Option<PlanningInput>, ServiceError> {
    let input = store.planning_input(id).await?;
    Ok(input.filter(|input| input.application.delete_time.is_none()))
}

/// Waits until the application's latest change has been planned, and then returns the input.
pub(crate) async fn read_once_planned(
    store: &Store,
    id: &AppId,
) -> Result<PlanningInput, ServiceError> {
    let deadline = Instant::now() + PLANNING_TIMEOUT;
    while Instant::now() < deadline {
        let Some(input) = read(store, id).await? else {
            return Err(not_found::application(id));
        };
        if let Some(placement) = &input.placement
            && placement.generation == input.application.generation
        {
            return Ok(input);
        }
        sleep(POLL_INTERVAL).await;
    }
    Err(ServiceError::Unavailable(format!(
        "the last change to {id} has not been planned yet; try again"
    )))
}
