//! A relay from one server to another, which can fall silent as a broken network does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{sleep, spawn};
use std::time::Duration;

pub struct Link {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    cut: AtomicBool,
    dropped: AtomicBool,
}

impl Link {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = link.state.clone();
        spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !state.dropped.load(SeqCst)) {
                let state = state.clone();
                spawn(move || relay(near, target, state));
            }
        });
        link
    }

    pub fn set_cut(&self, cut: bool) {
        self.state.cut.store(cut, SeqCst);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.state.dropped.store(true, SeqCst);
        self.set_cut(false);
        // Wakes the thread that waits in accept.
        drop(TcpStream::connect(("127.0.0.1", self.port)));
    }
}

fn relay(near: TcpStream, target: u16, state: Arc<State>) {
    // A follower may call a moment before its new leader listens.
    let connect = |_| TcpStream::connect(("127.0.0.1", target)).inspect_err(|_| sleep(Duration::from_millis(50))).ok();
    let Some(far) = (0..20).find_map(connect) else { return };
    std::thread::scope(|scope| {
        scope.spawn(|| pump(&near, &far, &state));
        pump(&far, &near, &state);
    });
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, state: &State) {
    drop(to.set_nodelay(true));
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        while state.cut.load(SeqCst) {
            sleep(Duration::from_millis(10));
        }
        if length == 0 || to.write_all(&buffer[..length]).is_err() {
            return drop(to.shutdown(Shutdown::Both));
        }
    }
}
