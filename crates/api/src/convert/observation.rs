//! Converts the stream of observations, on which the cluster-watcher reports Skerry's own objects
//! as it sees them in each member cluster.
//!
//! Each message is about one cluster, and has a frame: the envelope that names the cluster and the
//! objects that are gone. Each object comes with its marker, the annotations that say which
//! application owns it, the serial (version number) of the assignment that wrote it, and what was
//! written. On the wire, `fields` is the hash of the object's managed fields, and `trouble` says
//! why one of its pods is not running.

use skerry_model::{
    Invalid, Json, ObjectKey, Serial,
    feed::ClusterDelta,
    observed::observation::{ObservedObject, WatchSync},
    plan::marker::{ContentMarker, Marker},
};

use super::{
    cluster_delta::{join_delta, split_delta},
    parse, time, to_strings, to_timestamp,
};
use crate::internal;

/// The changes to one cluster's observed objects, and which kinds are fully listed there.
pub type ObservationDelta = ClusterDelta<ObjectKey, ObservedObject, WatchSync>;

impl internal::WatchObservationsResponse {
    /// Builds the message for a delta. With `markers_only`, each object's JSON is left out.
    pub fn new(delta: &ObservationDelta, markers_only: bool) -> Self {
        let (frame, objects) =
            split_delta(delta, |observed| object_to_wire(observed, markers_only));
        Self {
            frame: Some(frame),
            seen_time: to_timestamp(delta.header.time),
            kinds: to_strings(&delta.header.kinds),
            objects,
        }
    }
}

impl TryFrom<internal::WatchObservationsResponse> for ObservationDelta {
    type Error = Invalid;

    fn try_from(wire: internal::WatchObservationsResponse) -> Result<Self, Invalid> {
        let sync = WatchSync {
            time: time(wire.seen_time),
            kinds: wire.kinds.into_iter().collect(),
        };
        join_delta(
            wire.frame,
            wire.seen_time,
            sync,
            wire.objects,
            object_from_wire,
        )
    }
}

fn object_to_wire(observed: &ObservedObject, markers_only: bool) -> internal::Observed {
    let ObservedObject {
        marker,
        object,
        managed_fields_hash,
        pod_problem,
        unreadable,
    } = observed;
    let json = if markers_only {
        Vec::new()
    } else {
        object.text().into()
    };
    internal::Observed {
        application: marker.application.to_string(),
        serial: marker.serial.0,
        content: marker.content.0.clone(),
        json,
        fields: *managed_fields_hash,
        trouble: pod_problem.clone(),
        unreadable: unreadable.clone(),
    }
}

fn object_from_wire(wire: internal::Observed) -> Result<ObservedObject, Invalid> {
    let marker = Marker {
        application: parse("application", &wire.application)?,
        serial: Serial(wire.serial),
        content: ContentMarker(wire.content),
    };
    Ok(ObservedObject {
        marker,
        object: Json::from_bytes(&wire.json),
        managed_fields_hash: wire.fields,
        pod_problem: wire.trouble,
        unreadable: wire.unreadable,
    })
}
