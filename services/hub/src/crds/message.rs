//! A message of the public API as a structural schema, with its comments as descriptions.

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};
use skerry_api::{comment, descriptors::POOL};

pub(super) fn named(name: &str) -> Value {
    POOL.get_message_by_name(&format!("skerry.v1.{name}"))
        .as_ref()
        .map(message)
        .unwrap_or_default()
}

fn message(message: &MessageDescriptor) -> Value {
    match message.full_name() {
        "google.protobuf.Duration" => json!({"type": "string"}),
        "google.protobuf.Struct" => {
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
        }
        "google.protobuf.Value" => json!({"x-kubernetes-int-or-string": true}),
        _ => {
            let properties = Map::from_iter(
                message
                    .fields()
                    .map(|it| (it.json_name().to_owned(), field(&it))),
            );
            json!({"type": "object", "properties": properties})
        }
    }
}

fn field(field: &FieldDescriptor) -> Value {
    let mut schema = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            json!({"type": "object", "additionalProperties": one(entry.map_entry_value_field().kind())})
        }
        kind if field.is_list() => json!({"type": "array", "items": one(kind)}),
        kind => one(kind),
    };
    schema["description"] = comment!(field).into();
    schema
}

/// A spec has only these kinds of field.
fn one(kind: Kind) -> Value {
    match kind {
        Kind::Message(inner) => message(&inner),
        Kind::Bool => json!({"type": "boolean"}),
        Kind::Uint32 => json!({"type": "integer", "minimum": 0}),
        _ => json!({"type": "string"}),
    }
}
