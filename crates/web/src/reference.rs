//! Writes the API's reference from the protos, and checks that the repository has what they give.
//!
//! `SKERRY_REWRITE=1 cargo test --workspace --lib reference` brings the files up to date.

use std::{env, fs, path::Path};

use prost_reflect::{FieldDescriptor, Kind, ServiceDescriptor};

use skerry_api::{comment, descriptors::POOL};

use crate::{openapi, routes::ROUTES};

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
        (kind, Some(choice)) if choice.name().starts_with('_') => {
            format!("optional {}", link(&kind))
        }
        (kind, Some(choice)) => format!("{}, as the one `{}`", link(&kind), choice.name()),
        (kind, None) => link(&kind),
    }
}

fn section<const N: usize>(
    title: &str,
    about: &str,
    header: [&str; N],
    rows: Vec<[String; N]>,
) -> String {
    let escape = |text: &str| text.replace('|', "\\|").replace('<', "&lt;");
    let lines = [header.map(String::from), ["---"; N].map(String::from)]
        .into_iter()
        .filter(|_| !rows.is_empty());
    let lines = lines
        .chain(rows.clone())
        .map(|cells| format!("| {} |", cells.map(|cell| escape(&cell)).join(" | ")));
    let parts = [
        format!("### {}", title.trim_start_matches("skerry.v1.")),
        escape(about),
        Vec::from_iter(lines).join("\n"),
    ];
    String::from_iter(
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .map(|part| format!("\n{part}\n")),
    )
}

fn service(service: &ServiceDescriptor) -> String {
    let rows = service.methods().map(|method| {
        let route = ROUTES.iter().find(|route| route.method == method);
        let [request, reply] =
            [method.input(), method.output()].map(|message| link(&Kind::Message(message)));
        let stream = if method.is_server_streaming() {
            "a stream of "
        } else {
            ""
        };
        let route = route
            .map(|route| format!(" `GET {}`", route.path))
            .unwrap_or_default();
        [
            method.name().into(),
            format!("{request} → {stream}{reply}"),
            comment!(method) + &route,
        ]
    });
    section(
        service.name(),
        &comment!(service),
        ["Call", "Types", "Description"],
        rows.collect(),
    )
}

fn markdown() -> String {
    let mut types = Vec::new();
    for message in POOL
        .all_messages()
        .filter(|it| it.package_name() == "skerry.v1" && !it.is_map_entry())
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
        .filter(|it| it.package_name() == "skerry.v1")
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
    let services = String::from_iter(POOL.services().map(|it| service(&it)));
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
