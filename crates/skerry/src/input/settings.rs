//! Reads a scheduler profile, a table of region distances or an exported fleet from a file.

use std::path::Path;

use anyhow::{Result, ensure};
use skerry_model::{
    limits,
    spec::{distances::Distances, profile::Profile},
};
use skerry_placement::fleet::Fleet;

use super::files::{read_file, read_one};

/// The size limit of a fleet file.
const MAX_FLEET_BYTES: usize = 1 << 30;
/// The most values in a fleet file. Once parsed, this many take about another gibibyte.
const MAX_FLEET_VALUES: usize = 16_000_000;

pub fn profile(path: &Path) -> Result<Profile> {
    let object = read_one(path, 4 * limits::SETTINGS_BYTES)?;
    Profile::try_from(object.value.clone()).map_err(|invalid| object.error_at(invalid))
}

pub fn distances(path: &Path) -> Result<Distances> {
    let object = read_one(path, 4 * limits::SETTINGS_BYTES)?;
    Distances::parse(&object.value).map_err(|invalid| object.error_at(invalid))
}

pub fn fleet(path: &Path) -> Result<Fleet> {
    let objects = read_file(path, MAX_FLEET_BYTES, MAX_FLEET_VALUES)?;
    ensure!(!objects.is_empty(), "{}: it is empty", path.display());
    let mut fleet = Fleet::default();
    for object in objects {
        fleet
            .read(object.value.clone())
            .map_err(|invalid| object.error_at(invalid))?;
    }
    Ok(fleet)
}
