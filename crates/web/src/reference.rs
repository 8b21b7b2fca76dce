//! A test that generates the API reference and the OpenAPI description from the protos, and checks
//! that the copies in `docs/` are the same.
//!
//! `SKERRY_REWRITE=1 cargo test --workspace --lib reference` brings the files up to date.

use std::{env, fs, path::Path};

use prost_reflect::{FieldDescriptor, Kind, ServiceDescriptor};

use skerry_api::{comment, descriptors::POOL};

use crate::{
    openapi,
    routes::{POST_ROUTES, ROUTES},
};

/// Returns a type's name, as a link to its section if it is one of Skerry's.
fn link(kind: &Kind) -> String {
    let name = match kind {
        Kind::Message(message) => message.full_name(),
        Kind::Enum(values) => values.full_name(),
        scalar => return format!("{scalar:?}"),
    };
    match name.strip_prefix("skerry.v1.") {
        Some(own) => format!("[{own}](#{})", own.replace('.', "").to_lowercase()),
        None => name.trim_start_matches("google.protobuf.").into(),
    }
}

fn field_type(field: &FieldDescriptor) -> String {
    match (field.kind(), field.containing_oneof()) {
        (Kind::Message(entry), _) if field.is_map() => {
            format!("map of {}", link(&entry.map_entry_value_field().kind()))
        }
        (kind, _) if field.is_list() => format!("list of {}", link(&kind)),
        (kind, Some(oneof)) if oneof.name().starts_with('_') => {
            format!("optional {}", link(&kind))
        }
        (kind, Some(oneof)) => format!("{}, as the one `{}`", link(&kind), oneof.name()),
        (kind, None) => link(&kind),
    }
}

/// Formats a heading, a paragraph and a table. An empty paragraph or table is left out.
fn section<const N: usize>(
    title: &str,
    about: &str,
    header: [&str; N],
    rows: Vec<[String; N]>,
) -> String {
    let title = title.trim_start_matches("skerry.v1.");
    let mut text = format!("\n### {title}\n");
    if !about.is_empty() {
        text += &format!("\n{}\n", escape(about));
    }
    if !rows.is_empty() {
        text.push('\n');
        text += &table_row(&header);
        text += &table_row(&["---"; N]);
        for row in &rows {
            text += &table_row(row);
        }
    }
    text
}

fn table_row(cells: &[impl AsRef<str>]) -> String {
    let cells: Vec<String> = cells.iter().map(|cell| escape(cell.as_ref())).collect();
    format!("| {} |\n", cells.join(" | "))
}

/// Escapes the characters that would end a table's cell or start an HTML tag.
fn escape(text: &str) -> String {
    text.replace('|', "\\|").replace('<', "&lt;")
}

fn service_section(service: &ServiceDescriptor) -> String {
    let rows = service.methods().map(|method| {
        let request = link(&Kind::Message(method.input()));
        let reply = link(&Kind::Message(method.output()));
        let stream_of = |is_stream: bool| if is_stream { "a stream of " } else { "" };
        let requests = stream_of(method.is_client_streaming());
        let replies = stream_of(method.is_server_streaming());
        let mut description = comment!(method);
        if let Some(route) = ROUTES.iter().find(|route| route.method == method) {
            description += &format!(" `GET {}`", route.path);
        }
        if let Some(route) = POST_ROUTES.iter().find(|route| route.method == method) {
            description += &format!(" `POST {}`", route.path);
        }
        [
            method.name().into(),
            format!("{requests}{request} → {replies}{reply}"),
            description,
        ]
    });
    section(
        service.name(),
        &comment!(service),
        ["Call", "Types", "Description"],
        rows.collect(),
    )
}

/// Returns the text of `docs/api-reference.md`.
fn markdown() -> String {
    let mut types = Vec::new();
    for message in POOL
        .all_messages()
        .filter(|descriptor| descriptor.package_name() == "skerry.v1" && !descriptor.is_map_entry())
    {
        let rows = message.fields().map(|field| {
            [
                format!("`{}`", field.name()),
                field_type(&field),
                comment!(field),
            ]
        });
        types.push(section(
            message.full_name(),
            &comment!(message),
            ["Field", "Type", "Description"],
            rows.collect(),
        ));
    }
    for values in POOL
        .all_enums()
        .filter(|descriptor| descriptor.package_name() == "skerry.v1")
    {
        let rows = values
            .values()
            .map(|value| [format!("`{}`", value.name()), comment!(value)]);
        types.push(section(
            values.full_name(),
            &comment!(values),
            ["Value", "Description"],
            rows.collect(),
        ));
    }
    types.sort();
    let services: String = POOL
        .services()
        .map(|service| service_section(&service))
        .collect();
    format!(
        "# API reference\n\nGenerated from [`proto/skerry/v1`](../proto/skerry/v1). [API](api.md) covers what the calls \
         share. In JSON, field names are in lowerCamelCase.\n\n## Services\n{services}\n## Types\n{}",
        types.concat()
    )
}

#[test]
fn the_reference_and_the_openapi_description_are_those_of_the_protos() {
    for (name, text) in [
        ("api-reference.md", markdown()),
        ("openapi.json", format!("{:#}\n", *openapi::DESCRIPTION)),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../../docs")
            .join(name);
        if env::var_os("SKERRY_REWRITE").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let advice = "run SKERRY_REWRITE=1 cargo test --workspace --lib reference";
        assert!(
            fs::read_to_string(path).unwrap() == text,
            "docs/{name} is out of date: {advice}"
        );
    }
}
