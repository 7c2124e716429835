//! Copies of jobs, to run them again.

use std::collections::BTreeMap;

use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::core::ObjectMeta;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{Cluster, Error, Result};
use crate::crd::ProducerConsumer;
use crate::kubernetes::random_suffix;

/// On a copy, the name of the original job.
const ORIGIN_LABEL: &str = "prodcon.dev/rerun-of";
/// Deployment tools delete objects that have these labels and are not in their files.
const TOOLS_LABELS: [&str; 3] =
    ["app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "applyset.kubernetes.io/part-of"];
/// With a dash and five characters, it makes the longest name of a job.
const MAX_STEM: usize = 57;

impl Cluster {
    /// Creates the copies, and tells each name once it exists. If the API server would refuse one, none is created.
    pub async fn rerun(&self, names: &[String], mut tell: impl FnMut(String)) -> Result<()> {
        // Untyped, so that the spec stays as it was written, also where it is newer than this program.
        let kind = ApiResource::erase::<ProducerConsumer>(&());
        let api: Api<DynamicObject> = Api::namespaced_with(self.jobs.clone().into_client(), &self.namespace, &kind);
        let mut jobs: Vec<DynamicObject> = Vec::new();
        for name in names {
            // Called for its error message if the job is missing.
            self.job(name).await?;
            if jobs.iter().all(|job| job.name_any() != *name) {
                jobs.push(api.get(name).await?);
            }
        }
        let copies = copies(&jobs, random_suffix)?;
        for copy in &copies {
            api.create(&PostParams { dry_run: true, ..PostParams::default() }, copy).await?;
        }
        for copy in &copies {
            tell(api.create(&PostParams::default(), copy).await?.name_any());
        }
        Ok(())
    }
}

fn copies(jobs: &[DynamicObject], mut suffix: impl FnMut() -> String) -> Result<Vec<DynamicObject>> {
    let new_name = |job: &DynamicObject| {
        let stem: String = origin(job).chars().take(MAX_STEM).collect();
        (job.name_any(), format!("{}-{}", stem.trim_end_matches(['.', '-']), suffix()))
    };
    let new_names: BTreeMap<String, String> = jobs.iter().map(new_name).collect();
    jobs.iter().map(|job| copy(job, &new_names)).collect()
}

fn copy(job: &DynamicObject, new_names: &BTreeMap<String, String>) -> Result<DynamicObject> {
    let mut spec = job.data["spec"].clone();
    spec["suspend"] = json!(false);
    if let Some(Value::String(upstream)) = spec.pointer_mut("/producers/fromJob") {
        let lacking = || Error::LacksUpstream { reader: job.name_any(), upstream: upstream.clone() };
        *upstream = new_names.get(upstream).ok_or_else(lacking)?.clone();
    }
    for awaited in spec.pointer_mut("/barrier/after").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(new_name) = awaited.as_str().and_then(|name| new_names.get(name)) {
            *awaited = json!(new_name);
        }
    }
    let mut labels = job.labels().clone();
    labels.retain(|label, _| !TOOLS_LABELS.contains(&label.as_str()));
    labels.insert(ORIGIN_LABEL.into(), origin(job));
    let metadata =
        ObjectMeta { name: new_names.get(&job.name_any()).cloned(), labels: Some(labels), ..ObjectMeta::default() };
    Ok(DynamicObject { types: job.types.clone(), metadata, data: json!({"spec": spec}) })
}

fn origin(job: &DynamicObject) -> String {
    job.labels().get(ORIGIN_LABEL).cloned().unwrap_or_else(|| job.name_any())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copied(jobs: &[Value]) -> Result<Value> {
        let jobs: Vec<DynamicObject> = serde_json::from_value(json!(jobs)).unwrap();
        Ok(json!(copies(&jobs, || "abcde".into())?))
    }

    #[test]
    fn references_follow_the_copies_and_a_reader_needs_its_source() {
        let source = json!({"metadata": {"name": "a", "uid": "1"}, "spec": {"suspend": true}, "status": {}});
        let spec = json!({"producers": {"fromJob": "a"}, "barrier": {"after": ["a", "setup"]}});
        let reader = json!({"metadata": {"name": "b"}, "spec": spec});
        let both = copied(&[source, reader.clone()]).unwrap();
        let metadata = json!({"name": "a-abcde", "labels": {ORIGIN_LABEL: "a"}});
        assert_eq!(both[0], json!({"metadata": metadata, "spec": {"suspend": false}}));
        assert_eq!(both[1]["spec"]["producers"]["fromJob"], "a-abcde");
        assert_eq!(both[1]["spec"]["barrier"]["after"], json!(["a-abcde", "setup"]));
        std::assert_matches!(copied(&[reader]), Err(Error::LacksUpstream { .. }));
    }

    #[test]
    fn names_neither_grow_from_copy_to_copy_nor_pass_their_limit() {
        let name =
            |metadata| copied(&[json!({"metadata": metadata, "spec": {}})]).unwrap()[0]["metadata"]["name"].take();
        assert_eq!(name(json!({"name": "a-12345", "labels": {ORIGIN_LABEL: "a"}})), "a-abcde");
        assert_eq!(name(json!({"name": "a".repeat(63)})).as_str().unwrap().len(), 63);
    }
}
