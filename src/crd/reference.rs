//! The field reference, as Markdown, from the CRD's schema.

use serde_json::Value;

use super::definition;

const HEAD: &str = "\
# Field reference

<!-- Written by `make generate` from the comments in src/crd. -->

`ProducerConsumer`, `prodcon.dev/v1alpha1`, short name `prodcon`. `kubectl explain prodcon.spec` shows the same text.
*Live* fields take effect within a second and restart no pod. Each role has exactly one of `command` and `demo`.
Durations need a unit: `500ms`, `30s`, `1h30m`.
";

pub fn reference() -> String {
    let schema = definition::schema();
    let mut page = HEAD.to_owned();
    for part in ["spec", "status"] {
        let schema = &schema["properties"][part];
        page += &format!("\n## {part}\n\n{}\n\n", schema["description"].as_str().unwrap_or_default());
        page += "| Field | Type | Default | Meaning |\n|---|---|---|---|\n";
        rows(schema, "", &mut page);
    }
    page
}

fn rows(schema: &Value, prefix: &str, page: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let default = match &field["default"] {
            Value::Null | Value::Object(_) | Value::Array(_) => String::new(),
            Value::String(text) => format!("`{text}`"),
            other => format!("`{other}`"),
        };
        let meaning = field["description"].as_str().unwrap_or_default();
        *page += &format!("| `{prefix}{name}` | {} | {default} | {meaning} |\n", kind(name, field));
        if name != "template" {
            rows(field, &format!("{prefix}{name}."), page);
        }
    }
}

fn kind(name: &str, field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        return choices
            .iter()
            .filter_map(Value::as_str)
            .map(|choice| format!("`{choice}`"))
            .collect::<Vec<_>>()
            .join(", ");
    }
    match (field["type"].as_str(), field["minimum"].as_i64(), field["maximum"].as_i64()) {
        _ if name == "template" => "PodTemplateSpec".into(),
        _ if definition::is_duration(field) => "duration".into(),
        (Some("integer"), Some(min), Some(max)) if max < i32::MAX.into() => format!("{min} to {max}"),
        (Some("integer"), Some(min @ 1..), _) => format!("{min} or more"),
        (Some("array"), ..) => format!("list of {}s", field["items"]["type"].as_str().unwrap_or("value")),
        (Some(kind), ..) => kind.into(),
        (None, ..) => "integer or string".into(),
    }
}
