//! Carries gRPC and HTTP to a replica: its listeners, their certificates, and clients' deadlines.

pub(crate) mod deadline;
pub(crate) mod listener;
pub(crate) mod tls;
