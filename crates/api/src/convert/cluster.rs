use skerry_model::{
    ClusterName, Generation, Invalid,
    cluster::{Cluster, ClusterHealth, ClusterSpec, Taint, Unreadable},
    credential::{Credential, Renewal},
    feed::Batch,
    invalid,
    inventory::{Amounts, Room},
};

use super::{parse, position, texts, time, to_timestamp};
use crate::{resource, v1};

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
        }
    }
}

impl From<Room> for v1::Room {
    fn from(
        Room {
            nodes,
            allocatable,
            requested,
        }: Room,
    ) -> Self {
        let wire = |Amounts {
                        cpu_millis,
                        memory_bytes,
                        pods,
                    }| {
            Some(v1::Amounts {
                cpu_millis,
                memory_bytes,
                pods,
            })
        };
        Self {
            nodes,
            allocatable: wire(allocatable),
            requested: wire(requested),
        }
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
        let taint = |Taint { key, value, effect }| v1::Taint {
            key,
            value,
            effect: format!("{effect:?}"),
        };
        let taints = taints.into_iter().map(taint).collect();
        Self {
            provider,
            region,
            zones,
            taints,
            networks: texts(networks),
            max_applications,
            elastic,
        }
    }
}

impl TryFrom<v1::ClusterSpec> for ClusterSpec {
    type Error = Invalid;
    fn try_from(wire: v1::ClusterSpec) -> Result<Self, Invalid> {
        invalid::typed(&serde_json::to_value(wire).map_err(|error| Invalid::at("", error))?)
    }
}

/// Without its renewal, which is the cluster-watcher's business.
impl From<Credential> for v1::Credential {
    fn from(credential: Credential) -> Self {
        Self {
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
        let renewal = wire.renewal.map(|renewal| match renewal {
            v1::credential::Renewal::Plugin(name) => {
                Ok::<_, Invalid>(Renewal::Plugin(parse("plugin", &name)?))
            }
            v1::credential::Renewal::ServiceAccount(account) => {
                let field = "service_account";
                let (namespace, name) = account
                    .split_once('/')
                    .ok_or_else(|| Invalid::at(field, "expected namespace/name"))?;
                Ok(Renewal::ServiceAccount {
                    namespace: parse(field, namespace)?,
                    name: parse(field, name)?,
                })
            }
        });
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
        })
    }
}

impl TryFrom<v1::WatchClustersResponse> for Batch<ClusterName, Cluster> {
    type Error = Invalid;
    fn try_from(wire: v1::WatchClustersResponse) -> Result<Self, Invalid> {
        let present = wire
            .clusters
            .into_iter()
            .map(|wire| Cluster::try_from(wire).map(|c| (c.name.clone(), Some(c))));
        let removed = wire
            .removed
            .iter()
            .map(|name| Ok((resource::parse_cluster("removed", name)?, None)));
        Ok(Self {
            position: position(wire.position)?,
            changes: present.chain(removed).collect::<Result<_, _>>()?,
        })
    }
}
