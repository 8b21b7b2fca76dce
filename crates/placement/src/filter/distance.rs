//! Measures how far a cluster is from the region that a policy asks for, by the rules of Gardener's
//! scheduler.

use std::fmt;

use skerry_model::spec::{cluster::ClusterSpec, distances::Distances, policy::Near};

/// The amount added to a [`Distance::Spelling`] if the cluster has another provider than the policy
/// asks for.
const OTHER_PROVIDER_PENALTY: u32 = 2;
const DIRECTIONS: [&str; 5] = ["north", "south", "east", "west", "central"];

/// A distance between regions. Any region that the operator's table lists is nearer than any that
/// it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Distance {
    /// The operator's table of distances gave it.
    Table(u32),
    /// It was guessed from how alike the regions' names are.
    Spelling(u32),
}

impl Distance {
    pub fn of(near: &Near, cluster: &ClusterSpec, table: &Distances) -> Self {
        if let Some(distance) = table.between(&near.region, &cluster.region) {
            return Self::Table(distance);
        }
        let mut distance = 0;
        if !near.region.is_empty() {
            distance += spelling_distance(&near.region, &cluster.region);
        }
        if !near.provider.is_empty() && near.provider != cluster.provider {
            distance += OTHER_PROVIDER_PENALTY;
        }
        Self::Spelling(distance)
    }
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(distance) => write!(f, "distance {distance} in the table"),
            Self::Spelling(distance) => {
                write!(
                    f,
                    "distance {distance} by the spelling of the region's name"
                )
            }
        }
    }
}

/// A region's name, split into its compass direction and the rest.
struct RegionName {
    /// The name with a colon in place of the direction.
    base: String,
    direction: Option<&'static str>,
}

impl RegionName {
    fn parse(name: &str) -> Self {
        let direction = DIRECTIONS.into_iter().find(|word| name.contains(word));
        let base = match direction {
            Some(word) => name.replacen(word, ":", 1),
            None => name.to_owned(),
        };
        Self { base, direction }
    }
}

/// Twice the edit distance of two names without their directions, plus up to 2 for the directions.
fn spelling_distance(from: &str, to: &str) -> u32 {
    let from = RegionName::parse(from);
    let to = RegionName::parse(to);
    let direction_distance = if from.direction == to.direction {
        0
    } else if from.direction.is_none() || to.direction.is_none() {
        1
    } else {
        2
    };
    2 * strsim::levenshtein(&from.base, &to.base) as u32 + direction_distance
}

#[cfg(test)]
mod tests {
    use super::spelling_distance;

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
            assert_eq!(spelling_distance(from, to), distance, "{from} to {to}");
            assert_eq!(spelling_distance(to, from), distance, "{to} to {from}");
        }
    }
}
