//! A proxy that understands ZooKeeper's framing, and breaks chosen requests.
//!
//! It runs on its own thread, so it keeps working while a test blocks.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};

pub mod opcode {
    pub const CREATE: i32 = 1;
    pub const DELETE: i32 = 2;
    pub const SET_DATA: i32 = 5;
    pub const SET_ACL: i32 = 7;
    pub const MULTI: i32 = 14;
    pub const CREATE2: i32 = 15;
    pub const CREATE_CONTAINER: i32 = 19;
    pub const CREATE_TTL: i32 = 21;
}

/// A client's request. Pings, authentication and the handshake are not requests.
pub struct Request<'a> {
    pub opcode: i32,
    pub bytes: &'a [u8],
}

impl Request<'_> {
    pub fn is_write(&self) -> bool {
        use opcode::*;
        matches!(self.opcode, CREATE | DELETE | SET_DATA | SET_ACL | MULTI | CREATE2 | CREATE_CONTAINER | CREATE_TTL)
    }

    /// Whether it is a consumer's report, which is written without the job's mutex.
    pub fn is_report(&self) -> bool {
        self.is_write() && self.mentions("/reports/") && !self.mentions("/ledger")
    }

    /// Whether a path or a value in it contains these bytes.
    pub fn mentions(&self, part: impl AsRef<[u8]>) -> bool {
        self.bytes.windows(part.as_ref().len()).any(|window| window == part.as_ref())
    }
}

/// What happens to a request, or to its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Request(Harm),
    Reply(Harm),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// The connection closes in place of the frame. The client reconnects, and keeps its session.
    Drop,
    /// The same, after half of the frame.
    Cut,
    /// The connection closes in place of the frame, and new ones are refused until [`Proxy::heal`].
    DropAndRefuse,
    /// The frame and all behind it are late.
    Delay(Duration),
    /// The frame and all other traffic wait for [`Proxy::heal`].
    Blackhole,
}

/// Tells whether an injected fault has struck. Dropping it leaves the fault armed.
pub struct Trigger(watch::Receiver<bool>);

impl Trigger {
    pub fn has_fired(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn fired(&self) {
        super::soon("the fault to strike", self.0.clone().wait_for(|&fired| fired)).await.expect("an armed fault");
    }
}

pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

struct Shared {
    rules: Mutex<Vec<Rule>>,
    network: watch::Sender<Network>,
    requests: AtomicUsize,
    writes: AtomicUsize,
}

struct Rule {
    matches: Box<dyn FnMut(&Request<'_>) -> bool + Send>,
    fault: Fault,
    fired: watch::Sender<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Network {
    Open,
    Silent,
    Refusing,
}

impl Proxy {
    /// Stands in front of `host:port`. Given several, as `Ensemble::hosts` does, it uses the next for each connection.
    pub fn new(hosts: &str) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let shared = Arc::new(Shared {
            rules: Mutex::default(),
            network: watch::Sender::new(Network::Open),
            requests: AtomicUsize::new(0),
            writes: AtomicUsize::new(0),
        });
        let (stop, stopped) = oneshot::channel();
        let proxy = Self { address: listener.local_addr().unwrap(), shared: shared.clone(), _stop: stop };
        let hosts = hosts.split(',').map(str::to_owned).collect();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.spawn(accept(listener, hosts, shared));
            drop(runtime.block_on(stopped));
        });
        proxy
    }

    /// The connection string that leads through the proxy.
    pub fn hosts(&self) -> String {
        self.address.to_string()
    }

    /// Strikes the next request that matches, once.
    pub fn inject(&self, fault: Fault, matches: impl FnMut(&Request<'_>) -> bool + Send + 'static) -> Trigger {
        let (fired, trigger) = watch::channel(false);
        self.shared.rules.lock().unwrap().push(Rule { matches: Box::new(matches), fault, fired });
        Trigger(trigger)
    }

    /// Lets `n` requests pass, and strikes the next.
    pub fn inject_nth(&self, fault: Fault, n: usize) -> Trigger {
        let mut seen = 0..;
        self.inject(fault, move |_| seen.next() == Some(n))
    }

    /// Forgets the faults that have not struck.
    pub fn disarm(&self) {
        self.shared.rules.lock().unwrap().clear();
    }

    /// Holds back all traffic, and keeps the connections open.
    pub fn blackhole(&self) {
        self.shared.network.send_replace(Network::Silent);
    }

    /// Closes all connections, and each new one.
    pub fn refuse(&self) {
        self.shared.network.send_replace(Network::Refusing);
    }

    pub fn heal(&self) {
        self.shared.network.send_replace(Network::Open);
    }

    pub fn requests(&self) -> usize {
        self.shared.requests.load(SeqCst)
    }

    pub fn writes(&self) -> usize {
        self.shared.writes.load(SeqCst)
    }
}

async fn accept(listener: std::net::TcpListener, hosts: Vec<String>, shared: Arc<Shared>) {
    let listener = TcpListener::from_std(listener).unwrap();
    for host in hosts.into_iter().cycle() {
        let Ok((client, _)) = listener.accept().await else { continue };
        let shared = shared.clone();
        tokio::spawn(async move {
            let mut network = shared.network.subscribe();
            tokio::select! {
                biased;
                _ = network.wait_for(|&network| network == Network::Refusing) => {}
                _ = relay(client, host, &shared) => {}
            }
        });
    }
}

async fn relay(mut client: TcpStream, host: String, shared: &Shared) -> io::Result<()> {
    // A handshake that arrived late would renew a session that its client has long left.
    if *shared.network.borrow() == Network::Silent {
        let mut sink = tokio::io::sink();
        tokio::select! {
            _ = tokio::io::copy(&mut client, &mut sink) => return Ok(()),
            () = shared.open() => return Ok(()),
        }
    }
    let mut server = TcpStream::connect(host).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    shared.forward(&read_frame(&mut from_client).await?, &mut to_server, None).await?;

    let doomed_replies = Mutex::new(std::collections::HashMap::new());
    let requests = async {
        loop {
            let frame = read_frame(&mut from_client).await?;
            let harm = match shared.judge(&frame) {
                Some(Rule { fault: Fault::Request(harm), fired, .. }) => Some((harm, fired)),
                Some(Rule { fault: Fault::Reply(harm), fired, .. }) => {
                    doomed_replies.lock().unwrap().insert(xid(&frame), (harm, fired));
                    None
                }
                None => None,
            };
            shared.forward(&frame, &mut to_server, harm).await?;
        }
    };
    let replies = async {
        shared.forward(&read_frame(&mut from_server).await?, &mut to_client, None).await?;
        loop {
            let frame = read_frame(&mut from_server).await?;
            let harm = doomed_replies.lock().unwrap().remove(&xid(&frame));
            shared.forward(&frame, &mut to_client, harm).await?;
        }
    };
    let ended: io::Result<()> = tokio::select! {
        ended = requests => ended,
        ended = replies => ended,
    };
    // A silent network does not pass on a close either.
    shared.open().await;
    ended
}

impl Shared {
    /// Counts a request, and takes the rule that it sets off.
    fn judge(&self, frame: &[u8]) -> Option<Rule> {
        if xid(frame) <= 0 {
            return None;
        }
        let request = Request { opcode: int(&frame[8..]), bytes: &frame[12..] };
        self.requests.fetch_add(1, SeqCst);
        self.writes.fetch_add(request.is_write().into(), SeqCst);
        let mut rules = self.rules.lock().unwrap();
        let index = rules.iter_mut().position(|rule| (rule.matches)(&request))?;
        Some(rules.remove(index))
    }

    async fn forward(
        &self,
        frame: &[u8],
        to: &mut WriteHalf<'_>,
        harm: Option<(Harm, watch::Sender<bool>)>,
    ) -> io::Result<()> {
        if let Some((harm, fired)) = harm {
            match harm {
                Harm::DropAndRefuse => drop(self.network.send_replace(Network::Refusing)),
                Harm::Blackhole => drop(self.network.send_replace(Network::Silent)),
                Harm::Cut => drop(to.write_all(&frame[..frame.len() / 2]).await),
                Harm::Drop | Harm::Delay(_) => {}
            }
            fired.send_replace(true);
            match harm {
                Harm::Drop | Harm::Cut | Harm::DropAndRefuse => return Err(io::ErrorKind::ConnectionAborted.into()),
                Harm::Delay(delay) => tokio::time::sleep(delay).await,
                Harm::Blackhole => {}
            }
        }
        self.open().await;
        to.write_all(frame).await
    }

    async fn open(&self) {
        drop(self.network.subscribe().wait_for(|&network| network == Network::Open).await);
    }
}

/// With its length prefix.
async fn read_frame(from: &mut ReadHalf<'_>) -> io::Result<Vec<u8>> {
    let length = from.read_u32().await?;
    let mut frame = length.to_be_bytes().to_vec();
    frame.resize(4 + length as usize, 0);
    from.read_exact(&mut frame[4..]).await?;
    Ok(frame)
}

/// What ties a reply to its request.
fn xid(frame: &[u8]) -> i32 {
    int(&frame[4..])
}

fn int(bytes: &[u8]) -> i32 {
    i32::from_be_bytes(*bytes.first_chunk().expect("a whole header"))
}
