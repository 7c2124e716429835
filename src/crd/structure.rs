//! The checks that the API server makes before it runs any CEL rule: types, bounds and unknown fields.

use serde_json::{Map, Value};

use super::Problem;
use super::definition::is_duration;
use super::rules::SWITCHES;

/// Checks `value` against `schema`, and drops fields with no value, as the API server does.
pub fn check(schema: &Value, value: &mut Value, path: &str, problems: &mut Vec<Problem>) {
    if let Some(message) = wrong_type(schema, value).or_else(|| out_of_bounds(schema, value)) {
        problems.push(Problem { field: path.to_owned(), message });
        return;
    }
    match value {
        Value::Object(fields) => check_fields(schema, fields, path, problems),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                check(&schema["items"], item, &format!("{path}[{index}]"), problems);
            }
        }
        _ => {}
    }
}

fn check_fields(schema: &Value, fields: &mut Map<String, Value>, path: &str, problems: &mut Vec<Problem>) {
    let path_of = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    let known = schema["properties"].as_object();
    for (name, value) in fields.iter_mut() {
        match (known.and_then(|known| known.get(name)).or(schema.get("additionalProperties")), known) {
            (Some(_), _) if value.is_null() => problems.extend(empty_switch(path_of(name), name)),
            (Some(schema), _) => check(schema, value, &path_of(name), problems),
            (None, Some(known)) => {
                let names = known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                let message = format!("unknown field; the fields here are {names}");
                problems.push(Problem { field: path_of(name), message });
            }
            (None, None) => {}
        }
    }
    fields.retain(|_, value| !value.is_null());
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        if !fields.contains_key(name) {
            problems.push(Problem { field: path_of(name), message: "is required".into() });
        }
    }
}

fn empty_switch(field: String, name: &str) -> Option<Problem> {
    let (_, example) = SWITCHES.iter().find(|(path, _)| field.strip_prefix("spec.") == Some(path))?;
    Some(Problem { field, message: format!("has no value; write one, such as {name}: {example}, or remove the line") })
}

fn wrong_type(schema: &Value, value: &Value) -> Option<String> {
    let whole = value.is_i64() || value.is_u64();
    let wanted = match schema["type"].as_str() {
        Some("string") if value.is_string() => return None,
        Some("string") if is_duration(schema) => "a duration with a unit, such as 500ms, 30s or 1h30m",
        Some("string") if !value.is_array() => "a string (put it in quotes)",
        Some("string") => "a string",
        Some("integer") if !whole => "a whole number",
        Some("boolean") if !value.is_boolean() => "true or false",
        Some("array") if !value.is_array() => "a list, such as [a, b]",
        Some("object") if !value.is_object() => "a map of fields",
        None if schema["x-kubernetes-int-or-string"] == true && !whole && !value.is_string() => {
            "a whole number or a string"
        }
        _ => return None,
    };
    Some(format!("must be {wanted}, not {value}"))
}

fn out_of_bounds(schema: &Value, value: &Value) -> Option<String> {
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        let choices = choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" or ");
        return Some(format!("must be {choices}, not {value}"));
    }
    let (size, min, max, unit) = match value {
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum", ""),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters long"),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " entries long"),
        _ => return None,
    };
    match (schema[min].as_f64(), schema[max].as_f64()) {
        (Some(min), _) if size < min => Some(format!("must be at least {min}{unit}, not {size}")),
        (_, Some(max)) if size > max => Some(format!("must be at most {max}{unit}, not {size}")),
        _ => None,
    }
}
