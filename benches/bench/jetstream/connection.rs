//! As much of the NATS client protocol as the benchmark needs.

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::net::TcpStream;

pub struct Connection {
    stream: BufStream<TcpStream>,
    /// Every reply comes here.
    inbox: String,
}

pub struct Message {
    /// A stream's item has one, to which its ack goes. A reply has none.
    pub reply_to: Option<String>,
    pub body: Vec<u8>,
}

impl Connection {
    pub async fn open(port: u16) -> std::io::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        let (mut stream, inbox) = (BufStream::new(stream), format!("inbox.{:x}", rand::random::<u64>()));
        stream.write_all(format!("CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\n").as_bytes()).await?;
        Ok(Self { stream, inbox })
    }

    /// It is sent by the next [`receive`](Self::receive), so that many requests can share a packet.
    pub async fn request(&mut self, subject: &str, body: &[u8]) {
        let head = format!("PUB {subject} {} {}\r\n", self.inbox, body.len());
        self.stream.write_all(&[head.as_bytes(), body, b"\r\n"].concat()).await.unwrap();
    }

    pub async fn receive(&mut self) -> Message {
        loop {
            self.stream.flush().await.unwrap();
            let mut line = String::new();
            self.stream.read_line(&mut line).await.unwrap();
            match line.split_whitespace().collect::<Vec<_>>().as_slice() {
                ["MSG", _subject, _subscription, reply_to @ .., length] => {
                    let length: usize = length.parse().unwrap();
                    let mut body = vec![0; length + "\r\n".len()];
                    self.stream.read_exact(&mut body).await.unwrap();
                    body.truncate(length);
                    return Message { reply_to: reply_to.first().map(ToString::to_string), body };
                }
                ["PING"] => self.stream.write_all(b"PONG\r\n").await.unwrap(),
                ["INFO", ..] => {}
                _ => panic!("NATS said {line:?}"),
            }
        }
    }

    /// The next reply of JetStream's API, or its error.
    pub async fn outcome(&mut self) -> Result<Value, String> {
        let reply: Value = serde_json::from_slice(&self.receive().await.body).unwrap();
        match reply.get("error") {
            Some(error) => Err(error.to_string()),
            None => Ok(reply),
        }
    }
}
