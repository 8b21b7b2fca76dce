//! The OpenAPI description of the JSON routes, made from the protos.

use std::sync::LazyLock;

use prost_reflect::{FieldDescriptor, Kind};
use serde_json::{Map, Value, json};

use skerry_api::comment;

use crate::routes::{ROUTES, Route, TIMESTAMP};

pub(crate) static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| {
    let mut schemas = Schemas::default();
    let paths = Map::from_iter(
        ROUTES
            .iter()
            .map(|it| (it.path.clone(), json!({"get": schemas.operation(it)}))),
    );
    let text = |description: &str| json!({"type": "string", "description": description});
    let error = json!({"type": "object", "required": ["code", "status", "message"], "properties": {
        "code": {"type": "integer", "description": "The HTTP status."},
        "status": text("The gRPC code, such as NOT_FOUND."),
        "message": text("What is wrong, in words."),
    }});
    schemas.0.insert(
        "Failure".into(),
        json!({"type": "object", "required": ["error"], "properties": {"error": error}}),
    );
    json!({
        "openapi": "3.0.3",
        "info": {"title": "Skerry", "version": "v1", "description": "The calls of Skerry's API that store nothing."},
        "servers": [{"url": "."}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas.0, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
});

/// Those that something has referred to.
#[derive(Default)]
struct Schemas(Map<String, Value>);

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

impl Schemas {
    fn operation(&mut self, route: &Route) -> Value {
        let method = &route.method;
        let variables = route.variables();
        let variables =
            variables.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
        let query = route.parameters.iter().map(|it| {
            json!({"name": it.name, "in": "query", "description": comment!(it.field), "schema": self.field(&it.field)})
        });
        let parameters = Vec::from_iter(variables.chain(query));
        let (description, media_type) = match method.is_server_streaming() {
            true => (
                "One of these to a line. If the stream fails, its last line is a Failure.",
                "application/x-ndjson",
            ),
            false => ("The reply.", "application/json"),
        };
        let reply = self.kind(Kind::Message(method.output()));
        json!({
            "operationId": method.name(),
            "tags": [method.parent_service().name()],
            "description": comment!(method),
            "parameters": parameters,
            "responses": {
                "200": {"description": description, "content": {media_type: {"schema": reply}}},
                "default": {"description": "The call failed.", "content": {"application/json": {"schema": reference("Failure")}}},
            },
        })
    }

    fn field(&mut self, field: &FieldDescriptor) -> Value {
        match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                json!({"type": "object", "additionalProperties": self.kind(entry.map_entry_value_field().kind())})
            }
            kind if field.is_list() => json!({"type": "array", "items": self.kind(kind)}),
            kind => self.kind(kind),
        }
    }

    fn kind(&mut self, kind: Kind) -> Value {
        let typed = |name: &str, format: &str| json!({"type": name, "format": format});
        match kind {
            Kind::Bool => json!({"type": "boolean"}),
            Kind::String => json!({"type": "string"}),
            Kind::Bytes => typed("string", "byte"),
            Kind::Double | Kind::Float => typed("number", "double"),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => typed("integer", "int32"),
            Kind::Uint32 | Kind::Fixed32 => typed("integer", "int64"),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => typed("string", "int64"),
            Kind::Uint64 | Kind::Fixed64 => typed("string", "uint64"),
            Kind::Enum(all) => self.named(all.full_name(), |_| {
                let values = Vec::from_iter(all.values().map(|it| it.name().to_owned()));
                json!({"type": "string", "enum": values, "description": comment!(all)})
            }),
            Kind::Message(message) => match message.full_name() {
                TIMESTAMP => typed("string", "date-time"),
                "google.protobuf.Duration" => json!({"type": "string", "example": "90s"}),
                "google.protobuf.Struct" => json!({"type": "object", "additionalProperties": true}),
                "google.protobuf.Value" => json!({}),
                name => self.named(name, |schemas| {
                    let mut schema = json!({"type": "object", "description": comment!(message), "properties": {}});
                    for field in message.fields() {
                        // A reference can have nothing beside it.
                        let own = schemas.field(&field);
                        let mut own = if own.get("$ref").is_some() { json!({"allOf": [own]}) } else { own };
                        own["description"] = comment!(field).into();
                        schema["properties"][field.json_name()] = own;
                    }
                    let always = message.fields().filter(|field| !field.supports_presence());
                    let always = Vec::from_iter(always.map(|field| field.json_name().to_owned()));
                    if !always.is_empty() {
                        schema["required"] = always.into();
                    }
                    schema
                }),
            },
        }
    }

    fn named(&mut self, full_name: &str, describe: impl FnOnce(&mut Self) -> Value) -> Value {
        let name = full_name.trim_start_matches("skerry.v1.").replace('.', "");
        if !self.0.contains_key(&name) {
            // It may refer to itself.
            self.0.insert(name.clone(), Value::Null);
            let schema = describe(self);
            self.0.insert(name.clone(), schema);
        }
        reference(&name)
    }
}
