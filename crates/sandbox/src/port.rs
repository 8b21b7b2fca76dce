//! Free ports for programs that cannot be handed a socket.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};

/// A free loopback address. It is below the range that outgoing connections use, so that none of them takes it
/// before its program starts, or while that restarts.
pub fn free() -> Result<SocketAddr> {
    static GIVEN: Mutex<BTreeSet<SocketAddr>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut tries = (0..1000).map(|_| SocketAddr::from((Ipv4Addr::LOCALHOST, rand::random_range(20_000..32_000))));
    tries.find(|address| TcpListener::bind(address).is_ok() && given.insert(*address)).context("no free port")
}
