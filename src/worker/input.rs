//! A producer's standard input in a local run.

use std::fs::File;
use std::io::{self, PipeReader, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, OwnedFd};

use crate::api::CommandFailure;
use crate::job::ledger::Failure;

const UNAVAILABLE: &str = "the producer reads standard input, which is not there for it: a pipe serves one run of one \
    replica, and not if the job's file came from it. Give the input as a file (< FILE), or give none (< /dev/null). \
    A run that had input needs it again with --resume";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Stdin {
    Empty,
    /// The worker's own: a file for each run from the same start, and a pipe for the first run
    Inherit,
    /// There is input, but not for this producer. To read it fails the job
    Unavailable,
}

pub enum Input {
    Empty,
    File { file: File, start: u64 },
    Pipe(File),
    Unavailable,
}

/// Stands in for input that is not available. It holds an empty line, whose absence shows a read.
pub struct Tripwire(PipeReader);

impl Input {
    pub fn new(stdin: Stdin) -> io::Result<Self> {
        match stdin {
            Stdin::Empty => Ok(Self::Empty),
            Stdin::Unavailable => Ok(Self::Unavailable),
            Stdin::Inherit => {
                let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
                Ok(if file.metadata()?.is_file() {
                    Self::File { start: file.stream_position()?, file }
                } else {
                    Self::Pipe(file)
                })
            }
        }
    }

    /// The standard input of the next run.
    pub fn next_run(&mut self) -> io::Result<(Option<OwnedFd>, Option<Tripwire>)> {
        match self {
            Self::Empty => Ok((None, None)),
            Self::File { file, start } => {
                file.seek(SeekFrom::Start(*start))?;
                Ok((Some(file.try_clone()?.into()), None))
            }
            Self::Pipe(pipe) => {
                let pipe = pipe.try_clone()?;
                *self = Self::Unavailable;
                Ok((Some(pipe.into()), None))
            }
            Self::Unavailable => {
                let (reader, mut writer) = io::pipe()?;
                writer.write_all(b"\n")?;
                Ok((Some(reader.try_clone()?.into()), Some(Tripwire(reader))))
            }
        }
    }
}

impl Tripwire {
    pub fn check(&self) -> Result<(), CommandFailure> {
        match rustix::io::ioctl_fionread(&self.0) {
            Ok(1) => Ok(()),
            _ => Err(CommandFailure { failure: Failure::new(UNAVAILABLE), fatal: true }),
        }
    }
}
