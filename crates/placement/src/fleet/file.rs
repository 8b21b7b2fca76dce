//! A fleet as a file, for planning with no server.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skerry_model::{
    AppId, ClusterName, Invalid,
    cluster::{Cluster, ClusterHealth, ClusterSpec},
    distances::Distances,
    documents, invalid,
    inventory::{InventoryKind, InventoryKinds, InventoryObject},
    limits,
    selector::{Labels, validate_labels},
    workload::Reservation,
};

use super::{ClusterSnapshot, Fleet, Inventory, InventoryState};

const API_VERSION: &str = "skerry.dev/v1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Document {
    api_version: String,
    kind: String,
    metadata: Metadata,
    #[serde(default)]
    spec: ClusterSpec,
    #[serde(default)]
    snapshot: Snapshot,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Metadata {
    name: ClusterName,
    #[serde(default)]
    labels: Labels,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Snapshot {
    ready: Option<bool>,
    /// Unless it is given, room is counted if there are nodes.
    room: Option<Room>,
    /// The topics that could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread: Vec<String>,
    /// Those in `reservations` are counted too.
    applications: u32,
    reservations: BTreeMap<AppId, Reservation>,
    objects: Vec<Value>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Room {
    Counted,
    Uncounted,
    Unknown,
}

impl Fleet {
    /// Adds one document of a fleet file.
    pub fn read(&mut self, mut document: Value) -> Result<(), Invalid> {
        documents::strip_nulls(&mut document);
        match document["kind"].as_str() {
            Some(Distances::KIND | "ConfigMap") => {
                return Distances::parse(&document).map(|table| self.distances.0.extend(table.0));
            }
            Some("Cluster") if document["apiVersion"] == API_VERSION => {}
            Some("Cluster") => {
                return Err(Invalid::at("apiVersion", format!("expected {API_VERSION}")));
            }
            _ => return Err(Invalid::at("kind", "expected Cluster or RegionDistances")),
        }
        let Document {
            metadata: Metadata { name, labels },
            spec,
            snapshot,
            ..
        } = invalid::typed(&document)?;
        validate_labels(&labels).map_err(|invalid| invalid.under("metadata.labels"))?;
        spec.validate().map_err(|invalid| invalid.under("spec"))?;
        if self.snapshots.contains_key(&name) {
            return Err(Invalid::at("metadata.name", "it is given twice"));
        }
        if self.snapshots.len() == limits::CLUSTERS {
            return Err(Invalid::at("", "more than the limit of 10,000 clusters"));
        }
        let health = ClusterHealth {
            ready: snapshot.ready.unwrap_or(true),
            ..ClusterHealth::default()
        };
        let (server, generation, create_time, update_time) = Default::default();
        let mut site = ClusterSnapshot::new(Cluster {
            unreadable: None,
            name: name.clone(),
            labels: labels.into(),
            updated_by: String::new(),
            drained_by: String::new(),
            spec,
            health,
            server,
            generation,
            create_time,
            update_time,
            manager: String::new(),
        });
        for (i, object) in snapshot.objects.into_iter().enumerate() {
            add(&mut site.inventory, object)
                .map_err(|invalid| invalid.under(&format!("snapshot.objects[{i}]")))?;
        }
        let has_nodes = site.inventory.hosts().next().is_some();
        site.inventory_state = match snapshot.room.unwrap_or(if has_nodes {
            Room::Counted
        } else {
            Room::Uncounted
        }) {
            Room::Counted => {
                InventoryState::Of(InventoryKinds::all() - InventoryKind::named(&snapshot.unread))
            }
            Room::Uncounted => InventoryState::Uncounted,
            Room::Unknown => InventoryState::Of(InventoryKinds::new()),
        };
        site.unnamed = snapshot
            .applications
            .saturating_sub(snapshot.reservations.len() as u32);
        site.reservations = snapshot.reservations;
        self.snapshots.insert(name, site.into());
        Ok(())
    }

    /// The documents that `read` takes.
    pub fn write(self) -> impl Iterator<Item = Value> {
        self.snapshots
            .into_values()
            .map(|site| site.write())
            .chain([self.distances.document()])
    }
}

fn add(inventory: &mut Inventory, mut object: Value) -> Result<(), Invalid> {
    if let Some(items) = object.get_mut("items").and_then(Value::as_array_mut) {
        let mut items = std::mem::take(items).into_iter().enumerate();
        return items.try_for_each(|(i, item)| {
            add(inventory, item).map_err(|bad| bad.under(&format!("items[{i}]")))
        });
    }
    let kind = object["kind"].as_str().unwrap_or_default();
    if let Some(meant) = InventoryKind::all()
        .map(|topic| topic.kind().kind)
        .find(|it| it.eq_ignore_ascii_case(kind) && it != kind)
    {
        return Err(Invalid::at(
            "kind",
            format!("unknown kind; did you mean {meant}?"),
        ));
    }
    let namespaced = [
        "Pod",
        "ResourceQuota",
        "LimitRange",
        "Service",
        "PersistentVolumeClaim",
    ]
    .contains(&kind)
        || kind.starts_with("Replica");
    if let Some(metadata) = object
        .get_mut("metadata")
        .and_then(Value::as_object_mut)
        .filter(|_| namespaced)
    {
        metadata.entry("namespace").or_insert("default".into());
    }
    let Some(fact) = InventoryObject::read(object)? else {
        return Ok(());
    };
    match fact.identity() {
        (_, _, "") => return Err(Invalid::at("metadata.name", "required")),
        (topic, namespace, name)
            if inventory
                .get(topic, namespace, name)
                .is_some_and(|known| *known != fact) =>
        {
            return Err(Invalid::at(
                "metadata.name",
                format!("{name} is given twice, with different contents"),
            ));
        }
        _ => inventory.insert(fact),
    }
    Ok(())
}

impl ClusterSnapshot {
    fn write(&self) -> Value {
        let room = match self.inventory_state {
            InventoryState::Uncounted => Room::Uncounted,
            InventoryState::Of(_) if self.has_synced(InventoryKind::ALWAYS.into()) => Room::Counted,
            InventoryState::Of(_) => Room::Unknown,
        };
        json!(Document {
            api_version: API_VERSION.into(),
            kind: "Cluster".into(),
            metadata: Metadata {
                name: self.cluster.name.clone(),
                labels: self.cluster.labels.to_map()
            },
            spec: self.cluster.spec.clone(),
            snapshot: Snapshot {
                ready: Some(self.cluster.health.ready),
                room: Some(room),
                unread: self.unread().map(InventoryKind::name).collect(),
                applications: self.unnamed + self.reservations.len() as u32,
                reservations: self.reservations.clone(),
                objects: self.inventory.facts().map(InventoryObject::write).collect(),
            },
        })
    }
}
