//! The streams whose contents live only in a replica's memory.

use std::{collections::BTreeMap, fmt::Display, str::FromStr, sync::Arc, time::Duration};

use jiff::Timestamp;
use skerry_model::{
    AppId, Invalid, Json, ObjectKey, Serial,
    feed::ClusterDelta,
    inventory::{InventoryKind, InventoryObject, InventorySync, LivePod, PackedObject, Pod},
    marker::{ContentMarker, Marker},
    observation::{ObservedObject, WatchSync},
    outcome::{Problem, ProblemKind, SyncResult},
};

use super::{convert_all, parse, parse_all, parse_map, text_map, texts, time, to_timestamp};
use crate::internal::{self, problem::Kind};

pub type ObservationDelta = ClusterDelta<ObjectKey, ObservedObject, WatchSync>;
pub type InventoryDelta = ClusterDelta<String, InventoryObject, InventorySync>;
pub type SyncResultDelta = ClusterDelta<AppId, SyncResult, ()>;

fn frame<K: Display, V, H, W>(
    bulletin: &ClusterDelta<K, V, H>,
    value: impl Fn(&V) -> W,
) -> (Option<internal::Frame>, BTreeMap<String, W>) {
    let ClusterDelta {
        cluster,
        epoch,
        reset,
        more,
        changes,
        ..
    } = bulletin;
    let removed = texts(
        changes
            .iter()
            .filter(|(_, present)| present.is_none())
            .map(|(key, _)| key),
    );
    let frame = internal::Frame {
        cluster: cluster.to_string(),
        epoch: *epoch,
        reset: *reset,
        more: *more,
        removed,
        age_millis: Some(bulletin.age.as_millis() as u64),
        stream_millis: bulletin.stream_time.map(|time| time.as_millis() as u64),
    };
    (
        Some(frame),
        changes
            .iter()
            .filter_map(|(key, present)| Some((key.to_string(), value(present.as_ref()?))))
            .collect(),
    )
}

fn unframe<K: FromStr<Err: Display>, V, H, W>(
    frame: Option<internal::Frame>,
    seen_time: Option<crate::Timestamp>,
    header: H,
    present: BTreeMap<String, W>,
    value: impl Fn(W) -> Result<V, Invalid>,
) -> Result<ClusterDelta<K, V, H>, Invalid> {
    let internal::Frame {
        cluster,
        epoch,
        reset,
        more,
        removed,
        age_millis,
        stream_millis,
    } = frame.unwrap_or_default();
    let age = match (age_millis, seen_time) {
        (Some(millis), _) => Duration::from_millis(millis),
        // During an upgrade, a replica of release 0.1.0 sends only a time.
        (None, Some(_)) => Timestamp::now()
            .duration_since(time(seen_time))
            .try_into()
            .unwrap_or_default(),
        (None, None) => Duration::ZERO,
    };
    let present = present
        .into_iter()
        .map(|(key, wire)| Ok((parse("key", &key)?, Some(Arc::new(value(wire)?)))));
    let changes = present.chain(removed.iter().map(|key| Ok((parse("removed", key)?, None))));
    Ok(ClusterDelta {
        cluster: parse("cluster", &cluster)?,
        epoch,
        reset,
        more,
        age,
        stream_time: stream_millis.map(Duration::from_millis),
        header,
        changes: changes.collect::<Result<_, Invalid>>()?,
    })
}

impl internal::WatchObservationsResponse {
    pub fn new(bulletin: &ObservationDelta, markers_only: bool) -> Self {
        let (frame, objects) = frame(
            bulletin,
            |ObservedObject {
                 marker,
                 object,
                 managed_fields_hash: fields,
                 pod_problem: trouble,
                 unreadable,
             }| internal::Observed {
                fields: *fields,
                trouble: trouble.clone(),
                unreadable: unreadable.clone(),
                application: marker.application.to_string(),
                serial: marker.serial.0,
                content: marker.content.0.clone(),
                json: if markers_only {
                    Vec::new()
                } else {
                    object.text().into()
                },
            },
        );
        Self {
            frame,
            seen_time: to_timestamp(bulletin.header.time),
            kinds: texts(&bulletin.header.kinds),
            objects,
        }
    }
}

impl TryFrom<internal::WatchObservationsResponse> for ObservationDelta {
    type Error = Invalid;
    fn try_from(wire: internal::WatchObservationsResponse) -> Result<Self, Invalid> {
        let sight = WatchSync {
            time: time(wire.seen_time),
            kinds: wire.kinds.into_iter().collect(),
        };
        unframe(wire.frame, wire.seen_time, sight, wire.objects, |wire| {
            let application = parse("application", &wire.application)?;
            let marker = Marker {
                application,
                serial: Serial(wire.serial),
                content: ContentMarker(wire.content),
            };
            let object = Json::from_bytes(&wire.json);
            Ok(ObservedObject {
                marker,
                object,
                managed_fields_hash: wire.fields,
                pod_problem: wire.trouble,
                unreadable: wire.unreadable,
            })
        })
    }
}

impl From<ClusterDelta<String, PackedObject, InventorySync>> for internal::WatchInventoryResponse {
    fn from(mut bulletin: ClusterDelta<String, PackedObject, InventorySync>) -> Self {
        let pods = bulletin.changes.extract_if(.., |(_, fact)| {
            fact.as_ref()
                .is_some_and(|it| it.content.topic == InventoryKind::Pods)
        });
        let pods = Vec::from_iter(pods.filter_map(|(key, fact)| Some((key, fact?))));
        // They come in order of name, so a pod follows another of its workload.
        let pod_groups = pods
            .chunk_by(|(_, a), (_, b)| a.content == b.content)
            .map(|alike| internal::PodGroup {
                form: alike[0].1.content.json.to_vec(),
                pods: Vec::from_iter(alike.iter().map(|(key, fact)| internal::GroupedPod {
                    name: key.rsplit('/').next().unwrap_or_default().into(),
                    node: fact.node.to_string(),
                    create_time: fact.created().and_then(to_timestamp),
                })),
            });
        let (frame, objects) = frame(&bulletin, |fact| fact.content.json.to_vec());
        let topics = bulletin
            .header
            .synced_kinds
            .into_iter()
            .map(InventoryKind::name)
            .collect();
        let seen_time = Timestamp::now()
            .checked_sub(bulletin.age)
            .ok()
            .and_then(to_timestamp);
        Self {
            frame,
            seen_time,
            topics,
            objects,
            pod_groups: pod_groups.collect(),
        }
    }
}

impl TryFrom<internal::WatchInventoryResponse> for InventoryDelta {
    type Error = Invalid;
    fn try_from(wire: internal::WatchInventoryResponse) -> Result<Self, Invalid> {
        let coverage = InventorySync {
            synced_kinds: InventoryKind::named(&wire.topics),
        };
        let mut bulletin = unframe(
            wire.frame,
            wire.seen_time,
            coverage,
            BTreeMap::<String, InventoryObject>::new(),
            Ok,
        )?;
        // An error here would end the stream for all of a replica's clusters, and again after each reconnection. So a
        // fact that this release cannot read is left out, like an object that the cluster-watcher could not.
        for (key, json) in wire.objects {
            if let Ok(Ok(Some(fact))) = serde_json::from_slice(&json).map(InventoryObject::read) {
                bulletin.changes.push((key, Some(fact.into())));
            }
        }
        for internal::PodGroup { form, pods } in wire.pod_groups {
            let Ok(form) = serde_json::from_slice::<Arc<Pod>>(&form) else {
                continue;
            };
            bulletin.changes.extend(pods.into_iter().map(
                |internal::GroupedPod {
                     name,
                     node,
                     create_time,
                 }| {
                    let created = create_time.map(|it| time(Some(it)));
                    let fact = InventoryObject::Pod(
                        LivePod {
                            name: name.into(),
                            node: node.into(),
                            created,
                            template: form.clone(),
                        }
                        .into(),
                    );
                    (fact.key(), Some(fact.into()))
                },
            ));
        }
        Ok(bulletin)
    }
}

impl From<SyncResultDelta> for internal::WatchOutcomesResponse {
    fn from(bulletin: SyncResultDelta) -> Self {
        let problem = |Problem {
                           object,
                           kind,
                           message,
                       }: &Problem| {
            let kind = match kind {
                ProblemKind::InUse => Kind::InUse,
                ProblemKind::Terminating => Kind::Terminating,
                ProblemKind::Transient => Kind::Transient,
                ProblemKind::Blocked => Kind::Blocked,
                ProblemKind::Rejected => Kind::Rejected,
            };
            internal::Problem {
                object: object.to_string(),
                kind: kind.into(),
                message: message.clone(),
            }
        };
        let (frame, outcomes) = frame(&bulletin, |outcome| internal::Outcome {
            serial: outcome.serial.0,
            problems: outcome.problems.iter().map(problem).collect(),
            written: texts(&outcome.written),
            borrowed: texts(&outcome.borrowed),
            stranger: outcome.unknown_serial.map(|serial| serial.0),
            runs: outcome.runs.iter().map(Into::into).collect(),
            lowest_counts: text_map(&outcome.lowest_counts, |count| *count),
            drift: text_map(&outcome.drift, |drift| drift.into()),
        });
        Self { frame, outcomes }
    }
}

impl TryFrom<internal::WatchOutcomesResponse> for SyncResultDelta {
    type Error = Invalid;
    fn try_from(wire: internal::WatchOutcomesResponse) -> Result<Self, Invalid> {
        let problem = |wire: internal::Problem| {
            let kind = match wire.kind() {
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
        };
        unframe(wire.frame, None, (), wire.outcomes, |wire| {
            Ok(SyncResult {
                serial: Serial(wire.serial),
                problems: wire
                    .problems
                    .into_iter()
                    .map(problem)
                    .collect::<Result<_, Invalid>>()?,
                written: parse_all("written", &wire.written)?,
                borrowed: parse_all("borrowed", &wire.borrowed)?,
                unknown_serial: wire.stranger.map(Serial),
                runs: convert_all(wire.runs)?,
                lowest_counts: parse_map("lowest_counts", wire.lowest_counts, Ok)?,
                drift: parse_map("drift", wire.drift, |drift| Ok(drift.into()))?,
            })
        })
    }
}
