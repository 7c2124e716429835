//! Keeps the machine's other users off a loopback port.
//!
//! Linux tells who owns the other end of a connection. Other systems do not, so there the port serves only below a
//! secret path.

use std::io;
use std::net::SocketAddr;

use axum::Router;
use axum::http::StatusCode;
use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};

use super::problem::Problem;
use crate::job::Throttle;

const REFUSAL: &[u8] = b"HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-length: 46\r\n\r\n\
    {\"error\": \"this port belongs to another user\"}";

/// For a port that only this process calls.
pub fn secret_path() -> String {
    format!("/{:032x}", rand::random::<u128>())
}

/// For a port whose URL the user's programs get. Where none is needed there is none, since some programs take only the
/// host and the port from a URL.
pub fn path_for_owner() -> String {
    if cfg!(target_os = "linux") { String::new() } else { secret_path() }
}

/// Refuses each request whose path does not begin with `path`, which may be empty.
pub fn only_below(path: &str, routes: Router) -> Router {
    if path.is_empty() {
        return routes;
    }
    let refuse = async || Problem::new(StatusCode::FORBIDDEN, "this port answers only at its whole URL, with the path");
    Router::new().nest_service(path, routes).fallback(refuse)
}

/// Accepts connections of this process's user and of root, who could read its memory anyway.
pub struct OwnerOnly {
    listener: TcpListener,
    warnings: Throttle,
}

impl OwnerOnly {
    pub fn new(listener: TcpListener) -> Self {
        Self { listener, warnings: Throttle::default() }
    }
}

impl Listener for OwnerOnly {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.listener).await;
            match stream.local_addr().and_then(|own| is_trusted(peer, own)) {
                Ok(true) => return (stream, peer),
                Ok(false) => drop(stream.into_std().and_then(|mut stream| io::Write::write(&mut stream, REFUSAL))),
                Err(error) if self.warnings.allows() => tracing::warn!("cannot tell who has connected: {error}"),
                Err(_) => {}
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

#[cfg(not(target_os = "linux"))]
fn is_trusted(_: SocketAddr, _: SocketAddr) -> io::Result<bool> {
    Ok(true)
}

#[cfg(target_os = "linux")]
fn is_trusted(peer: SocketAddr, own: SocketAddr) -> io::Result<bool> {
    let (SocketAddr::V4(peer), SocketAddr::V4(own)) = (peer, own) else { return Ok(false) };
    let owner = linux::ask_kernel(peer, own).or_else(|_| linux::search_tables(peer, own))?;
    Ok(owner.is_some_and(|uid| uid == 0 || uid == rustix::process::geteuid().as_raw()))
}

/// Both ways give the owner of the socket at `from` that is connected to `to`. One that its process has closed has no
/// inode, and is listed as root's whoever made it, so it has no owner here.
#[cfg(target_os = "linux")]
mod linux {
    use std::io::{self, BufRead, BufReader};
    use std::net::SocketAddrV4;

    use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const AF_INET: u8 = 2;
    const IPPROTO_TCP: u8 = 6;
    const REQUEST_BYTES: u32 = 72;
    // Offsets in a reply, which is an `nlmsghdr` and an `inet_diag_msg`.
    const KIND: usize = 4;
    const PORTS: usize = 20;
    const UID: usize = 80;
    const INODE: usize = 84;

    /// One lookup, as sock_diag(7) describes it. Not every kernel has that.
    pub fn ask_kernel(from: SocketAddrV4, to: SocketAddrV4) -> io::Result<Option<u32>> {
        let ports = [from.port().to_be_bytes(), to.port().to_be_bytes()].concat();
        let (any_state, any_interface, any_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
        let header = [
            &REQUEST_BYTES.to_ne_bytes()[..],
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &NLM_F_REQUEST.to_ne_bytes(),
            &[0; 8],
        ];
        let query = [&[AF_INET, IPPROTO_TCP, 0, 0][..], &any_state, &ports];
        let ends = [&from.ip().octets()[..], &[0; 12], &to.ip().octets(), &[0; 12], &any_interface, &any_cookie];
        let request = [header.concat(), query.concat(), ends.concat()].concat();

        let protocol = Some(netlink::SOCK_DIAG);
        let socket =
            rustix::net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)?;
        rustix::net::send(&socket, &request, SendFlags::empty())?;
        let mut reply = [0; 512];
        rustix::net::recv(&socket, &mut reply, RecvFlags::DONTWAIT)?;
        if reply[KIND..KIND + 2] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let number = |at: usize| u32::from_ne_bytes([reply[at], reply[at + 1], reply[at + 2], reply[at + 3]]);
        // Without such a connection, the kernel answers with whoever listens on that port.
        Ok((reply[PORTS..PORTS + 4] == ports && number(INODE) != 0).then(|| number(UID)))
    }

    /// Takes longer the more sockets there are.
    pub fn search_tables(from: SocketAddrV4, to: SocketAddrV4) -> io::Result<Option<u32>> {
        let spell = |ip: &[u8], port: u16| {
            let words: String =
                ip.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word))).collect();
            format!("{words}:{port:04X}")
        };
        let plain = [from, to].map(|end| spell(&end.ip().octets(), end.port()));
        let mapped = [from, to].map(|end| spell(&end.ip().to_ipv6_mapped().octets(), end.port()));
        for (table, ends) in [("/proc/net/tcp", plain), ("/proc/net/tcp6", mapped)] {
            for row in BufReader::new(std::fs::File::open(table)?).lines() {
                if let [_, local, remote, _, _, _, _, uid, _, inode, ..] =
                    row?.split_whitespace().collect::<Vec<_>>()[..]
                    && [local, remote] == ends
                    && inode != "0"
                {
                    return Ok(uid.parse().ok());
                }
            }
        }
        Ok(None)
    }

    #[cfg(test)]
    mod tests {
        use std::net::{SocketAddr, TcpListener, TcpStream};

        use super::*;

        #[test]
        fn an_open_connection_has_its_owner_and_a_closed_one_has_none() {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (server, peer) = listener.accept().unwrap();
            let (SocketAddr::V4(from), SocketAddr::V4(to)) = (peer, server.local_addr().unwrap()) else { panic!() };
            let me = Some(rustix::process::geteuid().as_raw());
            assert_eq!(search_tables(from, to).unwrap(), me);
            // A kernel that cannot answer is no fault.
            assert_eq!(ask_kernel(from, to).unwrap_or(me), me);
            drop(client);
            assert_eq!((search_tables(from, to).unwrap(), ask_kernel(from, to).unwrap_or(None)), (None, None));
        }
    }
}
