//! The gRPC services through which the other services read sync results, and list Skerry's objects
//! in a member cluster.

mod results;
mod survey;

pub(crate) use results::ResultsApi;
pub(crate) use survey::SurveyApi;
