//! Persistent znodes as text: a line for each, with its path and its data in base 64.

use std::collections::BTreeMap;

use base64::prelude::*;
use prodcon::job::local;
use prodcon::recipes::zookeeper_client::{Acls, Client, CreateMode};

/// By path, so a parent comes before its children.
pub type Nodes = BTreeMap<String, Vec<u8>>;

pub fn parse(text: &str) -> Nodes {
    let node = |line: &str| {
        let (path, data) = line.split_once(' ').unwrap_or((line, ""));
        (path.to_owned(), BASE64_STANDARD.decode(data).unwrap())
    };
    text.lines().map(node).collect()
}

pub fn format(nodes: &Nodes) -> String {
    nodes
        .iter()
        .map(|(path, data)| format!("{path} {}", BASE64_STANDARD.encode(data)).trim().to_owned() + "\n")
        .collect()
}

pub async fn read(client: &Client) -> Nodes {
    let (mut nodes, mut paths) = (Nodes::new(), vec![local::ROOT.to_owned()]);
    while let Some(path) = paths.pop() {
        let (data, stat) = client.get_data(&path).await.unwrap();
        if stat.num_children > 0 {
            paths.extend(client.list_children(&path).await.unwrap().iter().map(|name| format!("{path}/{name}")));
        }
        if stat.ephemeral_owner == 0 {
            nodes.insert(path, data);
        }
    }
    nodes
}

pub async fn write(client: &Client, nodes: &Nodes) {
    let (mut multi, options) = (client.new_multi_writer(), CreateMode::Persistent.with_acls(Acls::anyone_all()));
    nodes.iter().for_each(|(path, data)| multi.add_create(path, data, &options).unwrap());
    multi.commit().await.unwrap();
}
