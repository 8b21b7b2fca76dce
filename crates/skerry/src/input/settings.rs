//! Profiles, region distances and fleets, as files.

use std::path::Path;

use anyhow::{Result, ensure};
use skerry_model::{distances::Distances, limits, profile::Profile};
use skerry_placement::fleet::Fleet;

use super::files::{read_file, read_one};

const FLEET_BYTES: usize = 1 << 30;
/// Parsed, they take as much again.
const FLEET_VALUES: usize = 16_000_000;

pub fn profile(path: &Path) -> Result<Profile> {
    let object = read_one(path, 4 * limits::SETTINGS_BYTES)?;
    Profile::try_from(object.value.clone()).map_err(|invalid| object.refuse(invalid))
}

pub fn distances(path: &Path) -> Result<Distances> {
    let object = read_one(path, 4 * limits::SETTINGS_BYTES)?;
    Distances::parse(&object.value).map_err(|invalid| object.refuse(invalid))
}

pub fn fleet(path: &Path) -> Result<Fleet> {
    let (objects, mut fleet) = (
        read_file(path, FLEET_BYTES, FLEET_VALUES)?,
        Fleet::default(),
    );
    ensure!(!objects.is_empty(), "{}: it is empty", path.display());
    for object in objects {
        fleet
            .read(object.value.clone())
            .map_err(|invalid| object.refuse(invalid))?;
    }
    Ok(fleet)
}
