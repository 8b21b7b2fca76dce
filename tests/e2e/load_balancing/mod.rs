//! Tests of traffic weights: their API, their DNS records, and real clients under load.

mod api;
mod backends;
mod dns;
mod load;
mod under_load;

use serde_json::{Value, json};

use crate::harness::{Skerry, manifests::*};

/// Two replicas in `a` for each one in `b`, which go `move_delay` after their traffic has.
fn moving_after(move_delay: &str) -> Value {
    with(two_to_one(), "spec.moveDelay", move_delay)
}

/// The weight of each cluster on the first route of the application `web`.
fn weights(skerry: &Skerry) -> Value {
    let traffic = skerry.json("traffic web");
    let mut weights = json!({});
    for entry in traffic["routes"][0]["clusters"]
        .as_array()
        .into_iter()
        .flatten()
    {
        weights[entry["cluster"].as_str().unwrap()] = entry["weight"].clone();
    }
    weights
}
