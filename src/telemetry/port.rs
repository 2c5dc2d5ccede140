//! A listener whose clients cannot use up the file descriptors that Redis and reloads need.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;

use axum::serve::Listener;
use tokio::io::{DuplexStream, copy_bidirectional, duplex};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, yield_now};

const MOST_CLIENTS: usize = 64;
const BUFFER: usize = 16 << 10;

/// Dropping this hangs up on every client.
pub struct Port {
    listener: TcpListener,
    /// Oldest first. axum cannot end a connection, so each socket belongs to a task that relays it.
    clients: VecDeque<JoinHandle<()>>,
}

impl Port {
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        Ok(Self { listener: TcpListener::bind(address).await?, clients: VecDeque::new() })
    }
}

impl Listener for Port {
    type Io = DuplexStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (DuplexStream, SocketAddr) {
        // In a burst, this lets the relays that were ended close their sockets.
        yield_now().await;
        let (mut socket, peer) = Listener::accept(&mut self.listener).await;
        self.clients.retain(|client| !client.is_finished());
        // Refusing the newest instead would let idle clients fail a liveness probe.
        if self.clients.len() == MOST_CLIENTS
            && let Some(oldest) = self.clients.pop_front()
        {
            oldest.abort();
        }
        let (mut near, far) = duplex(BUFFER);
        self.clients
            .push_back(tokio::spawn(async move { _ = copy_bidirectional(&mut socket, &mut near).await }));
        (far, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.clients.iter().for_each(JoinHandle::abort);
    }
}
