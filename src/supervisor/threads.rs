//! What each thread of a command waits for, as Linux shows it to an ancestor of the same user.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use nix::libc::{POLLIN, c_ulong};
use nix::unistd::Pid;

use super::Process;
use super::proc_files::ProcFiles;
use super::syscall::{Files, Syscall};
use super::tree;

/// Of a larger call of `poll` or `select`, only so many files are looked at.
const MOST_POLLED: u32 = 4096;

/// An unnamed pipe, by its inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pipe(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    pub process: Pid,
    pub id: Pid,
    /// `None` if the system does not tell.
    pub wait: Option<Wait>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    /// The thread wakes when one of these has data.
    pub pipes: Vec<Pipe>,
    /// Apart from those, only another thread or the end of a child wakes it: no timer, socket or device.
    pub is_passive: bool,
}

impl Wait {
    pub const ACTIVE: Self = Self { pipes: Vec::new(), is_passive: false };
    pub const PASSIVE: Self = Self { pipes: Vec::new(), is_passive: true };
}

impl Pipe {
    pub fn of(end: impl AsFd) -> io::Result<Self> {
        Ok(Self(rustix::fs::fstat(end)?.st_ino))
    }

    pub fn on_stdout_of(process: Pid) -> Option<Self> {
        Self::named(fs::read_link(format!("/proc/{process}/fd/1")).ok()?.to_str()?)
    }

    fn named(name: &str) -> Option<Self> {
        name.strip_circumfix("pipe:[", ']')?.parse().ok().map(Self)
    }
}

impl Thread {
    /// Changes whenever the thread has run and stopped again.
    pub fn context_switches(&self) -> String {
        let status = fs::read_to_string(format!("/proc/{}/task/{}/status", self.process, self.id)).unwrap_or_default();
        status.lines().filter(|line| line.contains("ctxt_switches")).collect()
    }
}

/// The threads of all of a command's processes.
pub struct Threads {
    supervisor: Pid,
    files: ProcFiles,
}

impl Threads {
    /// It keeps up to `spare_files` open.
    pub fn of(process: &Process, spare_files: usize) -> Self {
        Self { supervisor: process.supervisor, files: ProcFiles::new(spare_files) }
    }

    /// `None` if the system does not list them.
    pub fn list(&mut self) -> Option<Vec<Thread>> {
        let (mut processes, mut threads) = (self.children(self.supervisor, self.supervisor)?, Vec::new());
        let mut next = 0;
        while let Some(&process) = processes.get(next) {
            for id in self.thread_ids(process) {
                threads.push(Thread { process, id, wait: self.wait_of(process, id) });
                processes.extend(self.children(process, id).into_iter().flatten());
            }
            next += 1;
        }
        self.files.end_round();
        Some(threads)
    }

    fn children(&mut self, process: Pid, thread: Pid) -> Option<Vec<Pid>> {
        let list = self.files.read(format!("/proc/{process}/task/{thread}/children")).ok()?;
        Some(list.split_whitespace().filter_map(tree::parse).collect())
    }

    fn wait_of(&mut self, process: Pid, thread: Pid) -> Option<Wait> {
        let line = self.files.read(format!("/proc/{process}/task/{thread}/syscall"));
        match line.map_or(Syscall::None, |line| Syscall::parse(&line)) {
            Syscall::Read { files, has_timeout } => {
                let descriptors = self.descriptors(process, files)?;
                let wait = self.wait_for_files(process, descriptors)?;
                Some(Wait { is_passive: wait.is_passive && !has_timeout, ..wait })
            }
            Syscall::Join => Some(Wait::PASSIVE),
            Syscall::Other => Some(Wait::ACTIVE),
            Syscall::Opaque => None,
            // Anybody may read the state, also of a process that is ending or belongs to another user.
            Syscall::None => {
                let stat = self.files.read(format!("/proc/{process}/task/{thread}/stat")).unwrap_or_default();
                match tree::after_name(&stat).next() {
                    Some("S") => None,
                    Some("Z") => Some(Wait::PASSIVE),
                    _ => Some(Wait::ACTIVE),
                }
            }
        }
    }

    /// Each with whether the wait is for something to read.
    fn descriptors(&mut self, process: Pid, files: Files) -> Option<Vec<(i32, bool)>> {
        let is_input = |events: i32| events & i32::from(POLLIN) != 0;
        Some(match files {
            Files::One(descriptor) => vec![(descriptor, true)],
            Files::Epoll(instance) => {
                let entry = |line: &str| {
                    let mut words = line.strip_prefix("tfd:")?.split_whitespace();
                    Some((words.next()?.parse().ok()?, is_input(i64::from_str_radix(words.nth(1)?, 16).ok()? as i32)))
                };
                self.files.read(format!("/proc/{process}/fdinfo/{instance}")).ok()?.lines().filter_map(entry).collect()
            }
            Files::Poll { address, count } => {
                let entry = |&[a, b, c, d, e, f, _, _]: &[u8; 8]| {
                    (i32::from_ne_bytes([a, b, c, d]), is_input(i16::from_ne_bytes([e, f]).into()))
                };
                let array = memory(process, address, count.min(MOST_POLLED) as usize * 8)?;
                array.as_chunks().0.iter().map(entry).filter(|(descriptor, _)| *descriptor >= 0).collect()
            }
            Files::Select { address: 0, .. } => Vec::new(),
            Files::Select { address, count } => {
                let count = count.min(MOST_POLLED);
                let set = memory(process, address, count.div_ceil(c_ulong::BITS) as usize * size_of::<c_ulong>())?;
                let words: Vec<c_ulong> = set.as_chunks().0.iter().copied().map(c_ulong::from_ne_bytes).collect();
                let is_set = |bit: &u32| words[(bit / c_ulong::BITS) as usize] >> (bit % c_ulong::BITS) & 1 == 1;
                (0..count).filter(is_set).map(|descriptor| (descriptor.cast_signed(), true)).collect()
            }
        })
    }

    fn wait_for_files(&mut self, process: Pid, descriptors: Vec<(i32, bool)>) -> Option<Wait> {
        let mut wait = Wait { pipes: Vec::new(), is_passive: !descriptors.is_empty() };
        let mut has_nested_wait = false;
        for (descriptor, is_input) in descriptors {
            let name = self.files.read_link(format!("/proc/{process}/fd"), descriptor.to_string()).unwrap_or_default();
            match Pipe::named(&name) {
                Some(pipe) if is_input => wait.pipes.push(pipe),
                _ => wait.is_passive &= name == "anon_inode:[eventfd]",
            }
            has_nested_wait |= matches!(&*name, "anon_inode:[eventpoll]" | "anon_inode:[io_uring]");
        }
        (!has_nested_wait).then_some(wait)
    }

    fn thread_ids(&mut self, process: Pid) -> Vec<Pid> {
        let folder = format!("/proc/{process}/task");
        // The folder has two links and one for each thread, which spares most commands the listing.
        if self.files.link_count(folder.clone()).is_ok_and(|links| links == 3) {
            return vec![process];
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| tree::parse(entry.file_name().to_str()?)).collect()
    }
}

fn memory(process: Pid, address: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    File::open(format!("/proc/{process}/mem")).ok()?.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
}
