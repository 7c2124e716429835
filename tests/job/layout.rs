//! The source tree is as docs/architecture.md describes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each folder of the page's table, with the number of its row.
fn rows() -> BTreeMap<String, usize> {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap();
    let table =
        page.lines().skip_while(|line| !line.starts_with("| Folder in src/")).take_while(|line| line.starts_with('|'));
    let folders = |row: &str| {
        row.split('|')
            .nth(1)
            .unwrap()
            .split('`')
            .filter_map(|word| word.strip_suffix('/'))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    table
        .skip(2)
        .enumerate()
        .flat_map(|(number, row)| folders(row).into_iter().map(move |folder| (folder, number)))
        .collect()
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] })
        .filter(|path| path.extension().unwrap() == "rs")
        .collect()
}

#[test]
fn the_table_names_every_folder() {
    let entries = std::fs::read_dir(format!("{ROOT}/src")).unwrap().map(|entry| entry.unwrap());
    let folders = entries.filter(|entry| entry.path().is_dir()).map(|entry| entry.file_name().into_string().unwrap());
    assert_eq!(crate::sorted(folders), crate::sorted(rows().into_keys()));
}

#[test]
fn imports_go_only_down_the_table() {
    let rows = rows();
    let unknown_to = |folder: &str| match folder {
        "sidecar" | "worker" | "api" => &["kube::", "k8s_openapi::"][..],
        "crd" => &["zookeeper_client"],
        "job" | "recipes" => &["kube::", "k8s_openapi::", "axum::", "hyper::"],
        _ => &[],
    };
    for (folder, row) in &rows {
        for source in sources(&Path::new(ROOT).join("src").join(folder)) {
            let text = std::fs::read_to_string(&source).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for import in code.split("crate::").skip(1) {
                let names = if import.starts_with('{') {
                    import.split(';').next()
                } else {
                    import.split(|c: char| !c.is_alphanumeric()).next()
                };
                for name in names.unwrap().split(|c: char| !c.is_alphanumeric()).filter(|name| name != folder) {
                    assert!(rows.get(name).is_none_or(|other| other > row), "{} imports {name}", source.display());
                }
            }
            unknown_to(folder)
                .iter()
                .for_each(|name| assert!(!code.contains(name), "{} uses {name}", source.display()));
        }
    }
}

/// Peels off the files that import none of their siblings that are left, until only circles remain.
#[test]
fn no_files_of_a_folder_import_each_other_in_a_circle() {
    let mut imports: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for source in sources(&Path::new(ROOT).join("src")).into_iter().filter(|source| !source.ends_with("mod.rs")) {
        let text = std::fs::read_to_string(&source).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        let paths = code.split("super::").skip(1);
        let names = paths.flat_map(|path| {
            let end = if path.starts_with('{') { path.find('}') } else { path.find([':', ';', '(']) };
            path[..end.unwrap_or(0)].split(|c: char| !c.is_alphanumeric() && c != '_')
        });
        imports.insert(source.clone(), names.map(|name| source.with_file_name(format!("{name}.rs"))).collect());
    }
    let operator = Path::new(ROOT).join("src/operator");
    assert!(imports[&operator.join("reconcile.rs")].contains(&operator.join("observe.rs")));
    while let Some(leaf) = imports.keys().find(|file| !imports[*file].iter().any(|it| imports.contains_key(it))) {
        imports.remove(&leaf.clone());
    }
    assert!(imports.is_empty(), "{:?}", imports.keys());
}
