//! Reads the files that hold tokens, encryption keys and certificates.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use skerry_model::input::documents;

/// The fewest characters that a key or a bootstrap token may have.
const MIN_SECRET_LENGTH: usize = 32;

/// Reads and decodes a text file. The error names the file.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || anyhow::Ok(documents::decode(&fs::read(path)?)?.into_owned());
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads a file that holds one or more secrets, one on each line.
pub fn read_secrets(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path)?;
    let secrets: Vec<String> = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .map(String::from)
        .collect();
    ensure!(
        !secrets.is_empty() && secrets.iter().all(|secret| is_valid_secret(secret)),
        "{}: expected a line of 32 or more ASCII characters; `openssl rand -hex 32` makes one",
        path.display()
    );
    Ok(secrets)
}

/// Reads a file that holds exactly one secret.
pub fn read_token(path: &Path) -> Result<String> {
    let [token] = read_secrets(path)?
        .try_into()
        .ok()
        .with_context(|| format!("{}: expected one line", path.display()))?;
    Ok(token)
}

fn is_valid_secret(secret: &str) -> bool {
    secret.len() >= MIN_SECRET_LENGTH && secret.chars().all(|c| c.is_ascii_graphic())
}
