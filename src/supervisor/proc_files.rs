//! Files of /proc that are read for every item. To open one costs several times as much as to read it.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use rustix::fs::readlinkat;

const PAGE: usize = 4096;

pub struct ProcFiles {
    /// Those that were read in this round, and those of the last round that were not yet.
    current: HashMap<String, File>,
    previous: HashMap<String, File>,
    most_open: usize,
}

impl ProcFiles {
    pub fn new(most_open: usize) -> Self {
        Self { current: HashMap::new(), previous: HashMap::new(), most_open }
    }

    pub fn read(&mut self, path: String) -> io::Result<String> {
        self.with(path, |file| {
            let (mut text, mut page) = (Vec::new(), [0; PAGE]);
            loop {
                let read = file.read_at(&mut page, text.len() as u64)?;
                text.extend_from_slice(&page[..read]);
                // The kernel fills each page with as many whole entries as fit.
                if read < PAGE / 2 {
                    return Ok(String::from_utf8_lossy_owned(text));
                }
            }
        })
    }

    pub fn read_link(&mut self, folder: String, name: String) -> io::Result<String> {
        self.with(folder, |folder| Ok(String::from_utf8_lossy_owned(readlinkat(folder, name, [])?.into_bytes())))
    }

    pub fn link_count(&mut self, path: String) -> io::Result<u64> {
        self.with(path, |file| Ok(file.metadata()?.nlink()))
    }

    fn with<T>(&mut self, path: String, look: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        let kept = self.previous.remove(&path).or_else(|| self.current.remove(&path));
        let file = kept.map_or_else(|| File::open(&path), Ok)?;
        let seen = look(&file)?;
        if self.current.len() + self.previous.len() < self.most_open {
            self.current.insert(path, file);
        }
        Ok(seen)
    }

    /// Closes the files that were not read since the last call.
    pub fn end_round(&mut self) {
        self.previous.clear();
        std::mem::swap(&mut self.current, &mut self.previous);
    }
}
