//! ZooKeeper's tree of nodes, with its transactions and watches. `contract` holds it to the real one.

use std::collections::{BTreeSet, HashMap};

use futures::FutureExt;
use prodcon::recipes::backend::{Kind, Operation, Watcher};
use prodcon::recipes::zookeeper_client::{CreateMode, Error, EventType, MultiWriteError, MultiWriteResult, Stat};
use tokio::sync::oneshot;

/// Whose request this is, and the leader's wall clock.
#[derive(Clone, Copy)]
pub struct Origin {
    pub session: i64,
    pub time: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Watched {
    Data,
    Children,
}

/// An event on its way to a session.
pub type Fired = (i64, oneshot::Sender<EventType>, EventType);

struct Node {
    data: Vec<u8>,
    stat: Stat,
    children: BTreeSet<String>,
    creates: i32,
}

/// What takes one operation back.
enum Undo {
    Create(String),
    Set(String, Vec<u8>, Stat),
    Delete(String, Node),
}

/// With the session that set it.
type Watch = (i64, oneshot::Sender<EventType>);

pub struct Tree {
    nodes: HashMap<String, Node>,
    zxid: i64,
    ephemerals: BTreeSet<(i64, String)>,
    watches: HashMap<(String, Watched), Vec<Watch>>,
    pub fired: Vec<Fired>,
}

fn split(path: &str) -> (&str, &str) {
    let (parent, name) = path.rsplit_once('/').unwrap();
    (if parent.is_empty() { "/" } else { parent }, name)
}

impl Node {
    fn new(data: Vec<u8>, zxid: i64, time: i64, ephemeral_owner: i64) -> Self {
        let stat = Stat {
            czxid: zxid,
            mzxid: zxid,
            pzxid: zxid,
            ctime: time,
            mtime: time,
            version: 0,
            cversion: 0,
            aversion: 0,
            ephemeral_owner,
            data_length: 0,
            num_children: 0,
        };
        Self { data, stat, children: BTreeSet::new(), creates: 0 }
    }

    fn stat(&self) -> Stat {
        Stat { data_length: self.data.len() as i32, num_children: self.children.len() as i32, ..self.stat }
    }
}

impl Default for Tree {
    fn default() -> Self {
        let (nodes, (ephemerals, watches, fired)) =
            ([("/".into(), Node::new(vec![], 0, 0, 0))].into(), Default::default());
        Self { nodes, zxid: 0, ephemerals, watches, fired }
    }
}

impl Tree {
    pub fn data(&self, path: &str) -> Result<(Vec<u8>, Stat), Error> {
        self.nodes.get(path).map(|node| (node.data.clone(), node.stat())).ok_or(Error::NoNode)
    }

    pub fn stat(&self, path: &str) -> Option<Stat> {
        self.nodes.get(path).map(Node::stat)
    }

    pub fn children(&self, path: &str) -> Result<Vec<String>, Error> {
        self.nodes.get(path).map(|node| node.children.iter().cloned().collect()).ok_or(Error::NoNode)
    }

    pub fn watch(&mut self, origin: Origin, path: &str, kind: Watched) -> Watcher {
        let (event, watcher) = oneshot::channel();
        self.watches.entry((path.into(), kind)).or_default().push((origin.session, event));
        watcher.map(|event| event.unwrap_or(EventType::Session)).boxed()
    }

    pub fn write(
        &mut self,
        origin: Origin,
        operations: Vec<Operation>,
    ) -> Result<Vec<MultiWriteResult>, MultiWriteError> {
        self.zxid += 1;
        let (mut results, mut undo) = (Vec::new(), Vec::new());
        for (index, operation) in operations.into_iter().enumerate() {
            match self.apply(origin, operation, &mut undo) {
                Ok(result) => results.push(result),
                Err(source) => {
                    undo.into_iter().rev().for_each(|step| self.take_back(step));
                    return Err(MultiWriteError::OperationFailed { index, source });
                }
            }
        }
        undo.iter().for_each(|step| self.announce(step));
        Ok(results)
    }

    pub fn end_session(&mut self, origin: Origin) {
        let owned = self.ephemerals.range((origin.session, String::new())..(origin.session + 1, String::new()));
        let deletes =
            owned.map(|(_, path)| Operation { path: path.clone(), data: vec![], kind: Kind::Delete }).collect();
        self.write(origin, deletes).unwrap();
    }

    fn apply(&mut self, origin: Origin, operation: Operation, undo: &mut Vec<Undo>) -> Result<MultiWriteResult, Error> {
        let Operation { mut path, data, kind } = operation;
        if let Kind::Create(mode) = kind {
            let parent = self.nodes.get(split(&path).0).ok_or(Error::NoNode)?;
            if matches!(mode, CreateMode::EphemeralSequential | CreateMode::PersistentSequential) {
                path += &format!("{:010}", parent.creates);
            }
            if self.nodes.contains_key(&path) {
                return Err(Error::NodeExists);
            } else if parent.stat.ephemeral_owner != 0 {
                return Err(Error::NoChildrenForEphemerals);
            }
            let is_ephemeral = matches!(mode, CreateMode::Ephemeral | CreateMode::EphemeralSequential);
            let node = Node::new(data, self.zxid, origin.time, if is_ephemeral { origin.session } else { 0 });
            let stat = node.stat();
            self.insert(path.clone(), node).creates += 1;
            undo.push(Undo::Create(path.clone()));
            return Ok(MultiWriteResult::Create { path, stat });
        }
        let node = self.nodes.get_mut(&path).ok_or(Error::NoNode)?;
        match kind {
            Kind::Set(Some(version)) | Kind::Check(version) if ![-1, node.stat.version].contains(&version) => {
                Err(Error::BadVersion)
            }
            Kind::Set(_) => {
                undo.push(Undo::Set(path, std::mem::replace(&mut node.data, data), node.stat));
                node.stat = Stat { mzxid: self.zxid, mtime: origin.time, version: node.stat.version + 1, ..node.stat };
                Ok(MultiWriteResult::SetData { stat: node.stat() })
            }
            Kind::Delete if !node.children.is_empty() => Err(Error::NotEmpty),
            Kind::Delete => {
                undo.push(Undo::Delete(path.clone(), self.remove(&path)));
                Ok(MultiWriteResult::Delete)
            }
            Kind::Check(_) | Kind::Create(_) => Ok(MultiWriteResult::Check),
        }
    }

    /// Returns the parent.
    fn insert(&mut self, path: String, node: Node) -> &mut Node {
        if node.stat.ephemeral_owner != 0 {
            self.ephemerals.insert((node.stat.ephemeral_owner, path.clone()));
        }
        self.nodes.insert(path.clone(), node);
        let (parent, name) = split(&path);
        let parent = self.nodes.get_mut(parent).unwrap();
        parent.children.insert(name.into());
        parent
    }

    fn remove(&mut self, path: &str) -> Node {
        let (node, (parent, name)) = (self.nodes.remove(path).unwrap(), split(path));
        self.ephemerals.remove(&(node.stat.ephemeral_owner, path.into()));
        self.nodes.get_mut(parent).unwrap().children.remove(name);
        node
    }

    fn take_back(&mut self, step: Undo) {
        match step {
            Undo::Create(path) => {
                self.remove(&path);
                self.nodes.get_mut(split(&path).0).unwrap().creates -= 1;
            }
            Undo::Set(path, data, stat) => {
                let node = self.nodes.get_mut(&path).unwrap();
                (node.data, node.stat) = (data, stat);
            }
            Undo::Delete(path, node) => _ = self.insert(path, node),
        }
    }

    fn announce(&mut self, step: &Undo) {
        let (path, event) = match step {
            Undo::Set(path, ..) => return self.fire(path, Watched::Data, EventType::NodeDataChanged),
            Undo::Create(path) => (path, EventType::NodeCreated),
            Undo::Delete(path, _) => (path, EventType::NodeDeleted),
        };
        self.fire(path, Watched::Data, event);
        self.fire(path, Watched::Children, event);
        self.fire(split(path).0, Watched::Children, EventType::NodeChildrenChanged);
    }

    fn fire(&mut self, path: &str, kind: Watched, event: EventType) {
        let watches = self.watches.remove(&(path.to_owned(), kind)).unwrap_or_default();
        self.fired.extend(watches.into_iter().map(|(session, watcher)| (session, watcher, event)));
    }
}
