//! How far a cluster is from where an application wants to be, by Gardener's rules.

use std::fmt;

use skerry_model::{cluster::ClusterSpec, distances::Distances, policy::Near};

/// Any region that the operator's table lists is nearer than any that it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Distance {
    Table(u32),
    Spelling(u32),
}

impl Distance {
    pub fn of(near: &Near, cluster: &ClusterSpec, table: &Distances) -> Self {
        let spelling = || {
            let foreign = !near.provider.is_empty() && near.provider != cluster.provider;
            let regions = if near.region.is_empty() {
                0
            } else {
                by_name(&near.region, &cluster.region)
            };
            Self::Spelling(regions + 2 * u32::from(foreign))
        };
        table
            .between(&near.region, &cluster.region)
            .map_or_else(spelling, Self::Table)
    }
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(distance) => write!(f, "distance {distance} in the table"),
            Self::Spelling(distance) => write!(
                f,
                "distance {distance} by the spelling of the region's name"
            ),
        }
    }
}

fn by_name(from: &str, to: &str) -> u32 {
    let [(from, one), (to, other)] = [from, to].map(|name| {
        let direction = ["north", "south", "east", "west", "central"]
            .into_iter()
            .find(|word| name.contains(word));
        (
            direction.map_or(name.to_owned(), |word| name.replacen(word, ":", 1)),
            direction,
        )
    });
    let turn = if one == other {
        0
    } else {
        1 + u32::from(one.is_some() && other.is_some())
    };
    2 * strsim::levenshtein(&from, &to) as u32 + turn
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_as_far_apart_as_in_gardener() {
        let samples = [
            ("europe", "asia", 12),
            ("europe-west", "asia-east", 14),
            ("europe-west", "europe-east", 2),
            ("europe-west", "europe-west", 0),
            ("eu-west-1", "eu-central-1", 2),
            ("eu-central-1", "us-east-1", 6),
            ("eu-central-1", "eu-west-2", 4),
            ("ap-southeast-1", "ap-south-1", 8),
            ("westeurope", "westus", 10),
            ("westeurope", "germanywestcentral", 26),
            ("europe-west1", "europe-west3", 2),
            ("asia-south1", "europe-west3", 16),
            ("", "eu-west-1", 13),
            ("us-east-1", "us-west-2", 4),
        ];
        for (from, to, distance) in samples {
            assert_eq!(
                [super::by_name(from, to), super::by_name(to, from)],
                [distance; 2],
                "{from} to {to}"
            );
        }
    }
}
