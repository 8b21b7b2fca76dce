//! Converts member clusters, with their specs, health, room and credentials, to and from the public
//! API's messages.
//!
//! *Room* here is two totals: what a cluster's nodes can allocate, and what its pods request. An
//! *agent* runs in a cluster that accepts no connection, and dials out to Skerry.

use skerry_model::{
    ClusterName, Generation, Invalid,
    feed::Batch,
    input::invalid,
    inventory::{Amounts, Room},
    kubernetes::taint::Taint,
    spec::{
        cluster::{Cluster, ClusterHealth, ClusterSpec, Unreadable},
        credential::{Credential, Renewal},
    },
};

use super::{parse, parse_position, time, to_strings, to_timestamp};
use crate::{resource, v1};

/// Returns the tag that a client sends back to make its write conditional. It changes with every
/// edit, and if the cluster is removed and registered again.
pub fn etag(cluster: &Cluster) -> String {
    format!(
        "{:x}-{}",
        cluster.create_time.as_microsecond(),
        cluster.generation
    )
}

impl From<&Cluster> for v1::Cluster {
    fn from(cluster: &Cluster) -> Self {
        let ClusterHealth {
            ready,
            message,
            since,
            kubernetes_version,
            failed_watches,
        } = cluster.health.clone();
        Self {
            name: resource::cluster(&cluster.name),
            labels: cluster.labels.to_map(),
            spec: Some((&cluster.spec).into()),
            // A credential is accepted, and is never shown again.
            credential: None,
            server: cluster.server.clone(),
            health: Some(v1::ClusterHealth {
                ready,
                message,
                change_time: to_timestamp(since),
                kubernetes_version,
                failed_watches,
            }),
            generation: cluster.generation.0,
            etag: etag(cluster),
            create_time: to_timestamp(cluster.create_time),
            update_time: to_timestamp(cluster.update_time),
            // The room is stored apart from the cluster, so the call that shows it adds it.
            room: None,
            manager: cluster.manager.clone(),
            unreadable: cluster
                .unreadable
                .as_ref()
                .map(|unreadable| v1::UnreadableCluster {
                    reason: unreadable.reason.clone(),
                    in_part: unreadable.in_part,
                }),
            updated_by: cluster.updated_by.clone(),
            drained_by: cluster.drained_by.clone(),
            rebuild_time: cluster.rebuild_time.and_then(to_timestamp),
            diverted: cluster.diverted,
        }
    }
}

impl From<Room> for v1::Room {
    fn from(room: Room) -> Self {
        Self {
            nodes: room.nodes,
            allocatable: Some(amounts_to_wire(room.allocatable)),
            requested: Some(amounts_to_wire(room.requested)),
        }
    }
}

fn amounts_to_wire(amounts: Amounts) -> v1::Amounts {
    v1::Amounts {
        cpu_millis: amounts.cpu_millis,
        memory_bytes: amounts.memory_bytes,
        pods: amounts.pods,
    }
}

fn taint_to_wire(taint: Taint) -> v1::Taint {
    v1::Taint {
        key: taint.key,
        value: taint.value,
        effect: taint.effect.name().into(),
    }
}

impl TryFrom<v1::Cluster> for Cluster {
    type Error = Invalid;

    fn try_from(wire: v1::Cluster) -> Result<Self, Invalid> {
        let v1::ClusterHealth {
            ready,
            message,
            change_time,
            kubernetes_version,
            failed_watches,
        } = wire.health.unwrap_or_default();
        Ok(Self {
            name: resource::parse_cluster("name", &wire.name)?,
            labels: wire.labels.into(),
            spec: ClusterSpec::try_from(wire.spec.unwrap_or_default())
                .map_err(|invalid| invalid.under("spec"))?,
            server: wire.server,
            manager: wire.manager,
            unreadable: wire.unreadable.map(|wire| {
                Box::new(Unreadable {
                    reason: wire.reason,
                    in_part: wire.in_part,
                })
            }),
            updated_by: wire.updated_by,
            drained_by: wire.drained_by,
            rebuild_time: wire.rebuild_time.map(|wire_time| time(Some(wire_time))),
            diverted: wire.diverted,
            generation: Generation(wire.generation),
            create_time: time(wire.create_time),
            update_time: time(wire.update_time),
            health: ClusterHealth {
                ready,
                message,
                since: time(change_time),
                kubernetes_version,
                failed_watches,
            },
        })
    }
}

impl From<&ClusterSpec> for v1::ClusterSpec {
    fn from(spec: &ClusterSpec) -> Self {
        let ClusterSpec {
            provider,
            region,
            zones,
            taints,
            networks,
            max_applications,
            elastic,
        } = spec.clone();
        let taints = taints.into_iter().map(taint_to_wire).collect();
        Self {
            provider,
            region,
            zones,
            taints,
            networks: to_strings(networks),
            max_applications,
            elastic,
        }
    }
}

impl TryFrom<v1::ClusterSpec> for ClusterSpec {
    type Error = Invalid;

    fn try_from(wire: v1::ClusterSpec) -> Result<Self, Invalid> {
        // The message and the domain type have the same JSON form.
        invalid::typed(&serde_json::to_value(wire).map_err(|error| Invalid::at("", error))?)
    }
}

/// This has the secrets, for a process that is to call the cluster. How the credential is renewed is
/// left out, since only the cluster-watcher does that.
impl From<Credential> for v1::Credential {
    fn from(credential: Credential) -> Self {
        Self {
            agent: credential.uses_agent(),
            proxy_url: credential.proxy_url,
            server: credential.server,
            certificate_authority: credential.certificate_authority.into(),
            tls_server_name: credential.tls_server_name,
            insecure_skip_tls_verify: credential.insecure_skip_tls_verify,
            token: credential.token,
            client_certificate: credential.client_certificate.into(),
            client_key: credential.client_key.into(),
            renewal: None,
        }
    }
}

impl TryFrom<v1::Credential> for Credential {
    type Error = Invalid;

    fn try_from(wire: v1::Credential) -> Result<Self, Invalid> {
        let pem = |field, bytes| {
            String::from_utf8(bytes).map_err(|_| Invalid::at(field, "expected PEM text"))
        };
        let renewal = wire.renewal.map(parse_renewal);
        Ok(Self {
            server: wire.server,
            certificate_authority: pem("certificate_authority", wire.certificate_authority)?,
            tls_server_name: wire.tls_server_name,
            insecure_skip_tls_verify: wire.insecure_skip_tls_verify,
            token: wire.token,
            client_certificate: pem("client_certificate", wire.client_certificate)?,
            client_key: pem("client_key", wire.client_key)?,
            renewal: renewal.transpose()?,
            validity: None,
            proxy_url: wire.proxy_url,
            agent: wire.agent.then(Default::default),
        })
    }
}

fn parse_renewal(wire: v1::credential::Renewal) -> Result<Renewal, Invalid> {
    match wire {
        v1::credential::Renewal::Plugin(name) => Ok(Renewal::Plugin(parse("plugin", &name)?)),
        v1::credential::Renewal::ServiceAccount(account) => {
            let field = "service_account";
            let Some((namespace, name)) = account.split_once('/') else {
                return Err(Invalid::at(field, "expected namespace/name"));
            };
            Ok(Renewal::ServiceAccount {
                namespace: parse(field, namespace)?,
                name: parse(field, name)?,
            })
        }
    }
}

impl TryFrom<v1::WatchClustersResponse> for Batch<ClusterName, Cluster> {
    type Error = Invalid;

    fn try_from(wire: v1::WatchClustersResponse) -> Result<Self, Invalid> {
        let position = parse_position(wire.position)?;
        let mut changes = Vec::with_capacity(wire.clusters.len() + wire.removed.len());
        for cluster in wire.clusters {
            let cluster = Cluster::try_from(cluster)?;
            changes.push((cluster.name.clone(), Some(cluster)));
        }
        for name in &wire.removed {
            changes.push((resource::parse_cluster("removed", name)?, None));
        }
        Ok(Self { position, changes })
    }
}
