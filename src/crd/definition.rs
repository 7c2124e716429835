//! The CustomResourceDefinition.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{ProducerConsumer, futile, rules};

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// The CustomResourceDefinition, as JSON.
pub fn definition() -> Value {
    let mut definition = json!(ProducerConsumer::crd());
    if let Some(schema) = definition.pointer_mut(SCHEMA) {
        visit(schema, &mut plain);
        for role in ["producers", "consumers"] {
            loosen_template(&mut schema["properties"]["spec"]["properties"][role]["properties"]["template"]);
        }
        for (path, _) in rules::SWITCHES {
            // The API server then keeps a null, so that the admission policy sees it.
            path.split('.').fold(&mut schema["properties"]["spec"], |it, name| &mut it["properties"][name])["nullable"] =
                json!(true);
        }
        let column = &mut schema["properties"]["spec"]["properties"]["consumers"]["properties"]["columns"]["items"];
        column["x-kubernetes-validations"] = json!(rules::column());
        let futile = futile::rules(&schema["properties"]["spec"]);
        if let Some(rules) = schema["x-kubernetes-validations"].as_array_mut() {
            rules.extend(futile.iter().map(|rule| json!(rule)));
        }
    }
    definition
}

/// The same as [`schema`], from the file that `make generate` has written. Reading that is many times quicker.
pub(super) fn generated_schema() -> Value {
    let definition = serde_saphyr::from_str(include_str!("../../crds/producerconsumers.prodcon.dev.yaml"));
    let schema = definition.ok().and_then(|mut it: Value| it.pointer_mut(SCHEMA).map(Value::take));
    schema.expect("a test compares the built-in CRD with the types")
}

/// The schema of a whole resource.
pub(super) fn schema() -> Value {
    definition().pointer_mut(SCHEMA).map(Value::take).unwrap_or_default()
}

pub(super) fn is_duration(schema: &Value) -> bool {
    schema["x-kubernetes-validations"].to_string().contains("duration(self)")
}

pub(super) fn visit(schema: &mut Value, change: &mut impl FnMut(&mut serde_json::Map<String, Value>)) {
    let Some(schema) = schema.as_object_mut() else { return };
    change(schema);
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(|field| visit(field, change)),
            ("items" | "additionalProperties", inner) => visit(inner, change),
            _ => {}
        }
    }
}

/// Takes out what is peculiar to Rust's types and comments.
fn plain(schema: &mut serde_json::Map<String, Value>) {
    // Without this the API server treats `field:` with no value as absent, which is what people mean by it.
    schema.remove("nullable");
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    match schema.get("format").and_then(Value::as_str) {
        Some("uint32") => {
            schema.insert("format".into(), json!("int32"));
            schema.entry("maximum").or_insert(json!(i32::MAX));
        }
        Some("uint64") => drop(schema.insert("format".into(), json!("int64"))),
        _ => {}
    }
    for bound in ["minimum", "maximum"] {
        if let Some(number) = schema.get(bound).and_then(Value::as_f64) {
            schema.insert(bound.into(), json!(number as i64));
        }
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

/// A template is laid over a whole pod, so it need not have containers. Its descriptions go too: with them the CRD
/// would not fit the annotation that `kubectl apply` keeps.
fn loosen_template(template: &mut Value) {
    let description = template["description"].take();
    visit(template, &mut |schema| drop(schema.remove("description")));
    template["description"] = description;
    if let Some(pod) = template["properties"]["spec"].as_object_mut() {
        pod.remove("required");
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn fits_the_annotation_of_kubectl_apply() {
        assert!(super::definition().to_string().len() < 200 * 1024);
    }
}
