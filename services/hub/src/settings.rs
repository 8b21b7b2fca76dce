//! The settings with which the hub is started.
//!
//! The hub is the controller that drives Skerry from custom resources.

use std::net::SocketAddr;

use anyhow::Result;
use skerry_api::client::Client;
use skerry_model::{Name, Namespace};

/// The configuration of one hub.
pub struct Settings {
    /// The name that Skerry records as the manager of everything that this hub stores.
    pub name: Name,
    /// The hub's own namespace, which holds the Secrets that Clusters name.
    pub home: String,
    /// Resources in these namespaces act with all the roles of the hub's token. A resource in any
    /// other namespace acts as an editor of that namespace.
    pub admin_namespaces: Vec<Namespace>,
    /// If this is `None`, the hub does not watch ClusterProfiles.
    pub inventory: Option<Inventory>,
    /// If this is `None`, the hub writes no DNSEndpoints.
    pub dns_provider: Option<DnsProvider>,
    /// This replica's name in the Lease. If this is `None`, the hub holds no election, and must be
    /// the only replica.
    pub lease_identity: Option<String>,
    /// The address on which to serve metrics and probes.
    pub metrics_listen: Option<SocketAddr>,
}

/// What kind of DNS records external-dns can make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum DnsProvider {
    /// Amazon Route 53, whose records have weights.
    Route53,
    /// Any other. Every cluster that has a weight gets an equal part of the answers.
    Plain,
}

/// The SIG Multicluster cluster inventory from which the hub imports ClusterProfiles.
pub struct Inventory {
    /// The namespace that holds the ClusterProfiles.
    pub namespace: String,
    /// The access providers that may be used. Each is a plugin of the cluster-watcher, of the same
    /// name.
    pub providers: Vec<Name>,
    /// Whether to publish each application's clusters as PlacementDecisions.
    pub publishes_decisions: bool,
}

/// Gives a client for each of Skerry's addresses. It is called again after a failure, to pick up a
/// new token.
pub type Connect = Box<dyn Fn() -> Result<Vec<Client>> + Send + Sync>;
