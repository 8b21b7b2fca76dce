//! Generates secrets, and writes files that only their owner can read.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Context, Result};

/// Returns 32 random bytes, in hex.
pub fn random() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// Replaces a file in one step, so that a reader never sees half of it.
pub fn write(path: &Path, contents: &str) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let write = || {
        let mut file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&partial)?;
        file.write_all(contents.as_bytes())?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Reads the secret in a file. If there is no such file, it first writes a random secret there.
pub fn read_or_create(path: &Path) -> Result<String> {
    if !path.exists() {
        write(path, &random())?;
    }
    Ok(fs::read_to_string(path)
        .with_context(|| format!("cannot read {}", path.display()))?
        .trim()
        .into())
}
