//! Generates the OpenAPI description of the JSON routes from the protos' descriptors.

use std::sync::LazyLock;

use prost_reflect::{EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use serde_json::{Map, Value, json};

use skerry_api::comment;

use crate::routes::{POST_ROUTES, ROUTES, Route, TIMESTAMP};

/// The document that is served at `/openapi.json`.
pub(crate) static DESCRIPTION: LazyLock<Value> = LazyLock::new(describe_api);

fn describe_api() -> Value {
    let mut schemas = Schemas::default();
    let mut paths = json!({});
    for route in ROUTES.iter() {
        paths[&route.path]["get"] = schemas.get_operation(route);
    }
    for route in POST_ROUTES.iter() {
        paths[&route.path]["post"] = schemas.post_operation(&route.method);
    }
    let text = |description: &str| json!({"type": "string", "description": description});
    let error_info = json!({"type": "object", "properties": {
        "@type": text("The URL of the type google.rpc.ErrorInfo."),
        "domain": text("Always skerry.dev."),
        "reason": text("The cause, for a program to branch on, such as STALE_ETAG."),
    }});
    let error = json!({"type": "object", "required": ["code", "status", "message"], "properties": {
        "code": {"type": "integer", "description": "The HTTP status."},
        "status": text("The gRPC code, such as NOT_FOUND."),
        "message": text("What is wrong, in words."),
        "details": {"type": "array", "items": error_info},
    }});
    schemas.0.insert(
        "Failure".into(),
        json!({"type": "object", "required": ["error"], "properties": {"error": error}}),
    );
    json!({
        "openapi": "3.0.3",
        "info": {
            "title": "Skerry",
            "version": "v1",
            "description": "Skerry's API, as JSON over HTTP.",
        },
        "servers": [{"url": "."}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.0,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

/// The schemas of the messages and enums that have been referred to so far, by name.
#[derive(Default)]
struct Schemas(Map<String, Value>);

/// A message has a schema for each direction, since a request may leave out any field.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Request,
    Reply,
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

impl Schemas {
    fn get_operation(&mut self, route: &Route) -> Value {
        let mut parameters = Vec::new();
        for name in route.variables() {
            parameters.push(json!({
                "name": name,
                "in": "path",
                "required": true,
                "schema": {"type": "string"},
            }));
        }
        for parameter in &route.parameters {
            parameters.push(json!({
                "name": parameter.name,
                "in": "query",
                "description": comment!(parameter.field),
                "schema": self.field_schema(&parameter.field, Direction::Request),
            }));
        }
        let mut operation = self.operation(&route.method);
        operation["parameters"] = parameters.into();
        operation
    }

    fn post_operation(&mut self, method: &MethodDescriptor) -> Value {
        let request = self.type_schema(Kind::Message(method.input()), Direction::Request);
        let mut operation = self.operation(method);
        operation["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": request}}});
        // No two operations may have one id.
        if ROUTES.iter().any(|route| route.method == *method) {
            operation["operationId"] = format!("{}WithBody", method.name()).into();
        }
        operation
    }

    /// Describes what a method's GET and POST have in common.
    fn operation(&mut self, method: &MethodDescriptor) -> Value {
        let (description, media_type) = if method.is_server_streaming() {
            (
                "One of these to a line. If the stream fails, its last line is a Failure.",
                "application/x-ndjson",
            )
        } else {
            ("The reply.", "application/json")
        };
        let reply = self.type_schema(Kind::Message(method.output()), Direction::Reply);
        let mut operation = json!({
            "operationId": method.name(),
            "tags": [method.parent_service().name()],
            "description": comment!(method),
            "responses": {
                "200": {"description": description, "content": {media_type: {"schema": reply}}},
                "default": {
                    "description": "The call failed.",
                    "content": {"application/json": {"schema": reference("Failure")}},
                },
            },
        });
        if method.parent_service().name() == "SignInService" {
            operation["security"] = json!([]);
        }
        operation
    }

    fn field_schema(&mut self, field: &FieldDescriptor, direction: Direction) -> Value {
        match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let values = self.type_schema(entry.map_entry_value_field().kind(), direction);
                json!({"type": "object", "additionalProperties": values})
            }
            kind if field.is_list() => {
                json!({"type": "array", "items": self.type_schema(kind, direction)})
            }
            kind => self.type_schema(kind, direction),
        }
    }

    /// Returns the schema of one value of a protobuf type, in protobuf's JSON mapping.
    fn type_schema(&mut self, kind: Kind, direction: Direction) -> Value {
        let typed = |name: &str, format: &str| json!({"type": name, "format": format});
        match kind {
            Kind::Bool => json!({"type": "boolean"}),
            Kind::String => json!({"type": "string"}),
            Kind::Bytes => typed("string", "byte"),
            Kind::Double | Kind::Float => typed("number", "double"),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => typed("integer", "int32"),
            // OpenAPI's `int32` is signed, so it cannot hold every one of these values.
            Kind::Uint32 | Kind::Fixed32 => typed("integer", "int64"),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => typed("string", "int64"),
            Kind::Uint64 | Kind::Fixed64 => typed("string", "uint64"),
            Kind::Enum(values) => self.define_once(values.full_name(), |_| enum_schema(&values)),
            Kind::Message(message) => match message.full_name() {
                TIMESTAMP => typed("string", "date-time"),
                "google.protobuf.Duration" => json!({"type": "string", "example": "90s"}),
                "google.protobuf.Struct" => json!({"type": "object", "additionalProperties": true}),
                "google.protobuf.Value" => json!({}),
                "google.protobuf.Empty" => json!({"type": "object"}),
                "google.protobuf.FieldMask" => json!({"type": "string", "example": "labels,spec"}),
                name => {
                    let name = match direction {
                        Direction::Request if !name.ends_with("Request") => format!("{name}Input"),
                        _ => name.to_owned(),
                    };
                    self.define_once(&name, |schemas| schemas.message_schema(&message, direction))
                }
            },
        }
    }

    fn message_schema(&mut self, message: &MessageDescriptor, direction: Direction) -> Value {
        let mut schema =
            json!({"type": "object", "description": comment!(message), "properties": {}});
        let mut required = Vec::new();
        for field in message.fields() {
            let mut property = self.field_schema(&field, direction);
            // OpenAPI 3.0 ignores the siblings of a `$ref`, so it is wrapped to take a description.
            if property.get("$ref").is_some() {
                property = json!({"allOf": [property]});
            }
            property["description"] = comment!(field).into();
            schema["properties"][field.json_name()] = property;
            // Replies include zero values, so a field that cannot be unset is always there.
            if direction == Direction::Reply && !field.supports_presence() {
                required.push(field.json_name().to_owned());
            }
        }
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        schema
    }

    /// Returns a reference to a named schema, and calls `describe` to define it on first use.
    fn define_once(&mut self, full_name: &str, describe: impl FnOnce(&mut Self) -> Value) -> Value {
        let name = full_name.trim_start_matches("skerry.v1.").replace('.', "");
        if !self.0.contains_key(&name) {
            // A placeholder ends the recursion if the type refers to itself.
            self.0.insert(name.clone(), Value::Null);
            let schema = describe(self);
            self.0.insert(name.clone(), schema);
        }
        reference(&name)
    }
}

fn enum_schema(descriptor: &EnumDescriptor) -> Value {
    let names: Vec<String> = descriptor
        .values()
        .map(|value| value.name().to_owned())
        .collect();
    json!({"type": "string", "enum": names, "description": comment!(descriptor)})
}
