//! Reads a line of /proc/PID/syscall, which names the system call in which a thread is blocked.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has that file"))]
pub enum Syscall {
    /// Waits for one of these files to be readable.
    Read { files: Files, has_timeout: bool },
    /// Waits for another thread or for a child, with no timeout.
    Join,
    /// The thread runs, sleeps, writes, or waits for anything else.
    Other,
    /// It may wait for a file, but does not show which.
    Opaque,
    /// The thread is blocked in no call, or has ended.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has that file"))]
pub enum Files {
    One(i32),
    /// Those of this epoll instance.
    Epoll(i32),
    /// An array of `pollfd` in the process's memory.
    Poll {
        address: u64,
        count: u32,
    },
    /// An `fd_set` in the process's memory.
    Select {
        address: u64,
        count: u32,
    },
}

impl Syscall {
    pub fn parse(line: &str) -> Self {
        let mut words = line.split_whitespace();
        let Some(Ok(number)) = words.next().map(str::parse) else { return Self::Other };
        let argument = |_| words.next().and_then(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        if number < 0 {
            Self::None
        } else {
            Self::of(number, std::array::from_fn(argument).map(Option::unwrap_or_default))
        }
    }

    #[cfg(target_os = "linux")]
    fn of(number: nix::libc::c_long, [first, second, third, fourth, fifth]: [u64; 5]) -> Self {
        use nix::libc as c;
        let read = |files, has_timeout| Self::Read { files, has_timeout };
        let (poll, select) = (
            Files::Poll { address: first, count: second as u32 },
            Files::Select { address: second, count: first as u32 },
        );
        let is_futex_wait = matches!(second as i32 & c::FUTEX_CMD_MASK, c::FUTEX_WAIT | c::FUTEX_WAIT_BITSET);
        match number {
            c::SYS_read | c::SYS_readv | c::SYS_preadv2 | c::SYS_splice | c::SYS_tee | c::SYS_vmsplice => {
                read(Files::One(first as i32), false)
            }
            c::SYS_epoll_pwait => read(Files::Epoll(first as i32), fourth as i32 >= 0),
            c::SYS_epoll_pwait2 => read(Files::Epoll(first as i32), fourth != 0),
            c::SYS_ppoll => read(poll, third != 0),
            c::SYS_pselect6 => read(select, fifth != 0),
            #[cfg(target_arch = "x86_64")]
            c::SYS_epoll_wait => read(Files::Epoll(first as i32), fourth as i32 >= 0),
            #[cfg(target_arch = "x86_64")]
            c::SYS_poll => read(poll, third as i32 >= 0),
            #[cfg(target_arch = "x86_64")]
            c::SYS_select => read(select, fifth != 0),
            c::SYS_futex if is_futex_wait && fourth == 0 => Self::Join,
            // Some shells wait for SIGCHLD.
            c::SYS_wait4 | c::SYS_waitid | c::SYS_rt_sigsuspend => Self::Join,
            c::SYS_io_uring_enter | c::SYS_restart_syscall => Self::Opaque,
            _ => Self::Other,
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn of(_: i64, _: [u64; 5]) -> Self {
        Self::Opaque
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use nix::libc::{SYS_epoll_pwait, SYS_futex, SYS_read};

    use super::*;

    #[test]
    fn tells_a_wait_that_can_end_by_itself_from_one_that_cannot() {
        let epoll = |has_timeout| Syscall::Read { files: Files::Epoll(16), has_timeout };
        for (line, call) in [
            (
                format!("{SYS_read} 0x0 0x7f99 0x20000 0x0 0x0 0x0"),
                Syscall::Read { files: Files::One(0), has_timeout: false },
            ),
            (format!("{SYS_epoll_pwait} 0x10 0x7ffe 0x400 0xffffffff 0x0 0x8"), epoll(false)),
            (format!("{SYS_epoll_pwait} 0x10 0x7ffe 0x400 0x12c 0x0 0x8"), epoll(true)),
            (format!("{SYS_futex} 0x55db 0x189 0x0 0x0 0x0 0xffffffff"), Syscall::Join),
            (format!("{SYS_futex} 0x55db 0x189 0x0 0x7ffe 0x0 0xffffffff"), Syscall::Other),
            ("running\n".into(), Syscall::Other),
            ("-1 0x0 0x0\n".into(), Syscall::None),
        ] {
            assert_eq!(Syscall::parse(&line), call, "{line}");
        }
    }
}
