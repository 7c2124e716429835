//! Reads resources from a file, and refuses what the API server or the operator would refuse.

use kube::core::cel::Validator;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Problem, ProducerConsumer, ReferenceError, check_references, definition, rules, structure};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("not valid YAML or JSON: {0}")]
    Syntax(String),
    #[error("expected one document with `kind: ProducerConsumer`, and found {0}")]
    NotOne(usize),
    #[error("the ProducerConsumer is invalid:{}", .0.iter().map(|problem| format!("\n  {problem}")).collect::<String>())]
    Invalid(Vec<Problem>),
    #[error("two jobs are named {0:?}")]
    SameName(String),
    #[error(transparent)]
    Reference(#[from] ReferenceError),
    /// `job` is the name in quotes, or the job's place among the others.
    #[error("in the job {job}: {error}")]
    InJob { job: String, error: Box<LoadError> },
}

/// Reads the one `ProducerConsumer` among the YAML or JSON documents of `text`. It need not name images.
pub fn load(text: &str) -> Result<ProducerConsumer, LoadError> {
    let [resource] = <[Value; 1]>::try_from(resources(text)?).map_err(|all| LoadError::NotOne(all.len()))?;
    check(&file_schema(), resource)
}

/// Reads every `ProducerConsumer` of `text`. There must be one at least, and they may refer only to each other.
pub fn load_all(text: &str) -> Result<Vec<ProducerConsumer>, LoadError> {
    let (resources, schema) = (resources(text)?, file_schema());
    let count = resources.len();
    if count == 0 {
        return Err(LoadError::NotOne(0));
    }
    let in_job = |job: String, error| if count == 1 { error } else { LoadError::InJob { job, error: Box::new(error) } };

    let mut jobs: Vec<ProducerConsumer> = Vec::new();
    for (number, resource) in (1..).zip(resources) {
        let label =
            resource["metadata"]["name"].as_str().map_or(format!("number {number}"), |name| format!("{name:?}"));
        let job = check(&schema, resource).map_err(|error| in_job(label, error))?;
        if jobs.iter().any(|other| other.metadata.name == job.metadata.name) {
            return Err(LoadError::SameName(job.name_any()));
        }
        jobs.push(job);
    }
    let neighbours: Vec<&ProducerConsumer> = jobs.iter().collect();
    for job in &jobs {
        check_references(job, &neighbours).map_err(|error| in_job(format!("{:?}", job.name_any()), error.into()))?;
    }
    Ok(jobs)
}

fn check(schema: &Value, mut resource: Value) -> Result<ProducerConsumer, LoadError> {
    if let Some(fields) = resource.as_object_mut() {
        // What `kubectl get -o yaml` saved of an earlier run.
        fields.remove("status");
    }
    if let Some(prefix) = resource["metadata"]["generateName"].as_str()
        && resource["metadata"]["name"].is_null()
    {
        resource["metadata"]["name"] = json!(prefix.trim_end_matches('-'));
    }

    let mut problems = Vec::new();
    structure::check(schema, &mut resource, "", &mut problems);
    if problems.is_empty() {
        problems = broken_rules(schema, &resource);
    }
    if !problems.is_empty() {
        return Err(LoadError::Invalid(problems));
    }
    let resource: ProducerConsumer = serde_path_to_error::deserialize(resource).map_err(|error| {
        LoadError::Invalid(vec![Problem { field: error.path().to_string(), message: error.inner().to_string() }])
    })?;
    resource.spec.unsafe_command().map_or(Ok(resource), |problem| Err(LoadError::Invalid(vec![problem])))
}

fn resources(text: &str) -> Result<Vec<Value>, LoadError> {
    let options = serde_saphyr::options! { leading_zero_numbers_as_strings: true };
    let documents: Vec<Value> =
        serde_saphyr::from_str_multiple_with_options(text.trim_start_matches('\u{feff}'), options)
            .map_err(|error| LoadError::Syntax(error.to_string()))?;
    Ok((documents.into_iter())
        .flat_map(|document| match document["items"].as_array() {
            Some(items) if document["kind"] == "List" => items.clone(),
            _ => vec![document],
        })
        .filter(|document| document["kind"] == *ProducerConsumer::kind(&()))
        .collect())
}

/// The CRD's schema, with the fields that the API server checks for every kind.
fn file_schema() -> Value {
    let mut schema = definition::generated_schema();
    // This CEL has no `type()`, and the API server cannot bound the cost of `string()`.
    definition::visit(&mut schema, &mut |field| {
        for rule in field.get_mut("x-kubernetes-validations").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(rest) = rule["rule"].as_str().and_then(|text| text.strip_prefix(rules::IF_TEXT)) {
                rule["rule"] = json!(format!("string(self){rest}"));
            }
        }
    });
    schema["required"] = json!(["apiVersion", "metadata", "spec"]);
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"type": "string", "enum": [ProducerConsumer::api_version(&())]});
    fields["kind"] = json!({"type": "string"});
    fields["metadata"] =
        fields["spec"]["properties"]["consumers"]["properties"]["template"]["properties"]["metadata"].clone();
    fields["metadata"]["required"] = json!(["name"]);
    fields["metadata"]["properties"]["name"]["x-kubernetes-validations"] = json!([{
        "rule": "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')",
        "message": "must consist of lower-case letters, digits, '-' and '.', and start and end with a letter or digit",
    }]);
    schema
}

fn broken_rules(schema: &Value, resource: &Value) -> Vec<Problem> {
    let errors = Validator::new().validate(schema, resource, None).err().into_iter().flatten();
    errors
        .filter(|error| error.rule != rules::NEEDS_IMAGE)
        .map(|error| Problem { field: error.field_path, message: error.message })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "apiVersion: prodcon.dev/v1alpha1\nkind: ProducerConsumer\nmetadata: {name: job}\n";

    #[test]
    fn the_generated_schema_is_that_of_the_types() {
        assert!(definition::generated_schema() == definition::schema(), "run `make generate`");
    }

    #[test]
    fn reads_files_as_people_save_them() {
        let job = format!("{HEAD}spec:\n  owner: 0123 # mine\n  buffer:\n  consumers: {{command: [cat]}}\n");
        let text = format!("\u{feff}---\nkind: ConfigMap\n---\n{job}---\n").replace('\n', "\r\n");
        let job = load(&text).unwrap();
        assert_eq!(job.spec.owner().as_deref(), Some("0123"));
        assert_eq!(job.spec.buffer.capacity, 1000);
        assert_eq!(load(&serde_json::to_string_pretty(&job).unwrap()).unwrap().spec, job.spec);
    }

    #[test]
    fn a_switch_with_no_value_is_refused_here_and_by_the_chart() {
        let error = load(&format!("{HEAD}spec:\n  consumers: {{demo: {{}}}}\n  results:\n")).unwrap_err().to_string();
        assert!(error.contains("spec.results: has no value; write one, such as results: {}"), "{error}");
        let policy = include_str!("../../charts/prodcon/templates/admissionpolicy.yaml");
        for (path, example) in rules::SWITCHES {
            assert!(policy.contains(&format!("{path:?} {example:?}")), "{path}");
        }
    }

    #[test]
    fn wants_exactly_one_resource() {
        let job = format!("{HEAD}spec: {{consumers: {{demo: {{}}}}}}\n");
        std::assert_matches!(load(""), Err(LoadError::NotOne(0)));
        std::assert_matches!(load("just words"), Err(LoadError::NotOne(0)));
        std::assert_matches!(load(&format!("{job}---\n{job}")), Err(LoadError::NotOne(2)));
        std::assert_matches!(load("a: [b"), Err(LoadError::Syntax(_)));
    }

    #[test]
    fn says_which_of_several_jobs_is_wrong() {
        let job = format!("{HEAD}spec: {{consumers: {{demo: {{}}}}}}\n");
        let beside = |from, to| load_all(&format!("{job}---\n{}", job.replace(from, to))).map_err(|e| e.to_string());
        assert_eq!(beside("name: job", "name: other").unwrap().len(), 2);
        assert_eq!(beside("demo", "demo").unwrap_err(), r#"two jobs are named "job""#);
        assert!(beside("demo", "dome").unwrap_err().starts_with(r#"in the job "job": "#));
        assert!(beside("name: job", "").unwrap_err().starts_with("in the job number 2: "));
        std::assert_matches!(load_all(""), Err(LoadError::NotOne(0)));
    }

    #[test]
    fn checks_what_every_kind_has() {
        let job = format!("{HEAD}spec: {{consumers: {{demo: {{}}}}}}\n");
        for (from, to, field) in [
            ("name: job", "name: My_Job", "metadata.name"),
            ("name: job", &format!("name: {}", "a".repeat(64)), "metadata.name"),
            ("{name: job}", "job", "metadata"),
            ("v1alpha1", "v1", "apiVersion"),
        ] {
            let error = load(&job.replace(from, to)).unwrap_err().to_string();
            assert!(error.contains(field), "{error}");
        }
    }

    #[test]
    fn refuses_the_commands_that_the_operator_does() {
        let error =
            load(&format!("{HEAD}spec: {{consumers: {{command: [awk, '/{{}}/', F]}}}}")).unwrap_err().to_string();
        assert!(error.contains("spec.consumers.command[1]: {} in the script text"), "{error}");
    }

    /// The cluster's tests put the same cases to the API server.
    #[test]
    fn judges_specs_as_the_api_server_does() {
        let cases: Vec<Value> = serde_saphyr::from_str(include_str!("cases.yaml")).unwrap();
        for case in cases {
            let verdict = load(&format!("{HEAD}spec: {}", case["spec"])).map_err(|error| error.to_string());
            match (case["refused"].as_array(), verdict) {
                (None, Ok(_)) => {}
                (Some(words), Err(error)) if words.iter().all(|word| error.contains(word.as_str().unwrap())) => {}
                (_, verdict) => panic!("{case}: {verdict:?}"),
            }
        }
    }
}
