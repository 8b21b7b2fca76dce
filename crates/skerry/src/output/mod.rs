//! Printing: tables for people, JSON and YAML for programs.

pub mod diff;
pub mod explanation;
pub mod forecast;
pub mod placement;
pub mod policy;
pub mod status;

use std::{fmt::Display, io::Write};

use anyhow::Result;
use comfy_table::{Table, presets};
use jiff::Timestamp;
use serde::Serialize;
use skerry_api::{convert, v1};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, value: &impl Serialize, for_people: impl FnOnce() -> String) -> Result<()> {
        say(match self {
            Self::Table => for_people(),
            Self::Json => serde_json::to_string_pretty(value)?,
            Self::Yaml => format!("---\n{}", serde_saphyr::to_string(value)?),
        })
    }
}

/// Unlike `println!`, this does not panic when the reader has gone.
pub fn say(text: impl AsRef<str>) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", text.as_ref().trim_end())?)
}

pub fn warn(warnings: &[String]) {
    warnings
        .iter()
        .for_each(|warning| eprintln!("warning: {warning}"));
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

/// The namespace and the name in `namespaces/{namespace}/{collection}/{name}`.
pub fn namespaced(resource: &str) -> [String; 2] {
    [1, 3].map(|i| resource.split('/').nth(i).unwrap_or_default().into())
}

pub fn label(object: &Option<v1::ObjectKey>) -> String {
    object
        .as_ref()
        .map(|key| format!("{}/{}", key.kind, key.name))
        .unwrap_or_default()
}

pub fn age(time: Option<skerry_api::Timestamp>) -> String {
    match Timestamp::now()
        .duration_since(convert::time(time))
        .as_secs()
        .max(0)
    {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
