//! Converts sync results to and from the messages of the internal stream `WatchOutcomes`.
//!
//! An assignment says what one cluster must hold of one application, and its serial is its version
//! number. The reconciler tries to carry out each assignment, and reports a sync result, which says
//! what was written and what problems remain. The protos call a sync result an `Outcome`.
//!
//! Each message of the stream is about one cluster. It has the new and changed results, and a
//! frame, which is the envelope that names the cluster and the applications whose results are gone.

use std::collections::BTreeMap;

use skerry_model::{
    AppId, Invalid, Serial,
    feed::ClusterDelta,
    observed::sync_result::{Problem, ProblemKind, SyncResult},
};

use super::{
    cluster_delta::{join_delta, split_delta},
    convert_all, parse, parse_all, parse_map, parse_small_map, to_string_map, to_strings,
};
use crate::internal::{self, problem::Kind};

/// The changes to one cluster's sync results, by application. The last parameter is the type of the
/// delta's header, for facts about the cluster as a whole. This stream has none, so it is `()`.
pub type SyncResultDelta = ClusterDelta<AppId, SyncResult, ()>;

impl From<SyncResultDelta> for internal::WatchOutcomesResponse {
    fn from(delta: SyncResultDelta) -> Self {
        let (frame, outcomes) = split_delta(&delta, result_to_wire);
        Self {
            frame: Some(frame),
            outcomes,
        }
    }
}

impl TryFrom<internal::WatchOutcomesResponse> for SyncResultDelta {
    type Error = Invalid;

    fn try_from(wire: internal::WatchOutcomesResponse) -> Result<Self, Invalid> {
        // This stream has no time at which the cluster was last seen (`None`), and no header
        // (`()`).
        join_delta(wire.frame, None, (), wire.outcomes, result_from_wire)
    }
}

fn result_to_wire(result: &SyncResult) -> internal::Outcome {
    let mut written = Vec::new();
    let mut written_earlier = BTreeMap::new();
    for (key, serial) in result.written.iter() {
        if *serial == result.serial {
            written.push(key.to_string());
        } else {
            written_earlier.insert(key.to_string(), serial.0);
        }
    }
    internal::Outcome {
        serial: result.serial.0,
        problems: result.problems.iter().map(problem_to_wire).collect(),
        written,
        written_earlier,
        borrowed: to_strings(&result.borrowed),
        // `stranger` is the protos' name for a serial that was found on an object in the cluster
        // and that the database has no record of, which means that the database has lost work.
        stranger: result.unknown_serial.map(|serial| serial.0),
        runs: result.runs.iter().map(Into::into).collect(),
        lowest_counts: to_string_map(&result.lowest_counts, |count| *count),
        drift: to_string_map(&result.drift, |drift| drift.into()),
    }
}

fn result_from_wire(wire: internal::Outcome) -> Result<SyncResult, Invalid> {
    let problems = wire.problems.into_iter().map(problem_from_wire);
    let mut written = wire.written_earlier;
    for key in wire.written {
        written.insert(key, wire.serial);
    }
    Ok(SyncResult {
        serial: Serial(wire.serial),
        problems: problems.collect::<Result<_, Invalid>>()?,
        written: parse_small_map("written", written, |serial| Ok(Serial(serial)))?,
        borrowed: parse_all("borrowed", &wire.borrowed)?,
        unknown_serial: wire.stranger.map(Serial),
        runs: convert_all(wire.runs)?,
        lowest_counts: parse_map("lowest_counts", wire.lowest_counts, Ok)?,
        drift: parse_map("drift", wire.drift, |drift| Ok(drift.into()))?,
    })
}

fn problem_to_wire(problem: &Problem) -> internal::Problem {
    let kind = match problem.kind {
        ProblemKind::InUse => Kind::InUse,
        ProblemKind::Terminating => Kind::Terminating,
        ProblemKind::Transient => Kind::Transient,
        ProblemKind::Blocked => Kind::Blocked,
        ProblemKind::Rejected => Kind::Rejected,
    };
    internal::Problem {
        object: problem.object.to_string(),
        kind: kind.into(),
        message: problem.message.clone(),
    }
}

fn problem_from_wire(wire: internal::Problem) -> Result<Problem, Invalid> {
    let kind = match wire.kind() {
        // A kind that only a newer release knows is read as `Unspecified`. Taking it as `Transient`
        // keeps the problem, without failing the message or claiming that someone must act.
        Kind::Unspecified | Kind::Transient => ProblemKind::Transient,
        Kind::InUse => ProblemKind::InUse,
        Kind::Terminating => ProblemKind::Terminating,
        Kind::Blocked => ProblemKind::Blocked,
        Kind::Rejected => ProblemKind::Rejected,
    };
    Ok(Problem {
        object: parse("object", &wire.object)?,
        kind,
        message: wire.message,
    })
}

#[cfg(test)]
mod tests {
    use skerry_model::ObjectKey;

    use super::*;

    #[test]
    fn each_object_keeps_the_serial_of_its_last_write() {
        let mut result = SyncResult {
            serial: Serial(5),
            ..SyncResult::default()
        };
        for (name, serial) in [("new", 5), ("old", 3)] {
            let key = ObjectKey::new("", "ConfigMap", "shop", name);
            result.written.insert(key, Serial(serial));
        }
        let wire = result_to_wire(&result);
        assert_eq!(wire.written, ["/ConfigMap/shop/new"]);
        assert_eq!(result_from_wire(wire).unwrap(), result);
    }
}
