//! A TCP proxy in front of a test's server, which can fail in the ways that a network does.

// Each program that includes this uses only a part of it.
#![allow(dead_code)]

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use crate::support::free_port;

pub struct Proxy {
    port: u16,
    state: Arc<Mutex<State>>,
}

/// What a client sees in place of a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    HangUp,
    Silence,
}

#[derive(Default)]
struct State {
    target: u16,
    muted: bool,
    closed: bool,
    delay: Duration,
    trap: Option<(String, Loss)>,
    lost: usize,
    wires: Vec<Weak<Wire>>,
}

struct Wire {
    client: TcpStream,
    server: TcpStream,
    fate: Mutex<Option<Loss>>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let (port, state) = (free_port(), Arc::new(Mutex::new(State { target, ..State::default() })));
        let (listener, shared) = (TcpListener::bind(("127.0.0.1", port)).unwrap(), state.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.lock().unwrap().closed) {
                connect(client, &shared);
            }
        });
        Self { port, state }
    }

    /// The line of a `[redis]` table that leads here.
    pub fn setting(&self) -> String {
        format!("url = \"redis://127.0.0.1:{}\"", self.port)
    }

    /// Like a change in DNS, this leaves open connections where they are.
    pub fn point_at(&self, target: u16) {
        self.state.lock().unwrap().target = target;
    }

    /// Every connection that is open, or opens before [`Proxy::mend`], stays silent for ever.
    pub fn mute(&self) {
        let mut state = self.state.lock().unwrap();
        state.muted = true;
        for wire in state.wires.iter().filter_map(Weak::upgrade) {
            *wire.fate.lock().unwrap() = Some(Loss::Silence);
        }
    }

    pub fn delay_replies(&self, delay: Duration) {
        self.state.lock().unwrap().delay = delay;
    }

    /// The next request with this text reaches the server, and its reply is lost.
    pub fn lose_reply_to(&self, text: &str, loss: Loss) {
        self.state.lock().unwrap().trap = Some((text.into(), loss));
    }

    /// How many requests [`Proxy::lose_reply_to`] has caught.
    pub fn lost(&self) -> usize {
        self.state.lock().unwrap().lost
    }

    pub fn mend(&self) {
        let mut state = self.state.lock().unwrap();
        (state.muted, state.delay, state.trap) = (false, Duration::ZERO, None);
    }

    pub fn open_connections(&self) -> usize {
        self.state.lock().unwrap().wires.iter().filter(|wire| wire.strong_count() > 0).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let mut state = self.state.lock().unwrap();
        state.closed = true;
        state.wires.iter().filter_map(Weak::upgrade).for_each(|wire| wire.close());
        drop(state);
        // Wakes the listener, so that its thread ends.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn connect(client: TcpStream, shared: &Arc<Mutex<State>>) {
    let mut state = shared.lock().unwrap();
    let Ok(server) = TcpStream::connect(("127.0.0.1", state.target)) else { return };
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let wire = Arc::new(Wire { client, server, fate: Mutex::new(state.muted.then_some(Loss::Silence)) });
    state.wires.retain(|wire| wire.strong_count() > 0);
    state.wires.push(Arc::downgrade(&wire));
    for carry in [Wire::carry_requests, Wire::carry_replies] {
        let (wire, shared) = (wire.clone(), shared.clone());
        thread::spawn(move || carry(&wire, &shared));
    }
}

impl Wire {
    fn carry_requests(&self, state: &Mutex<State>) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = (&self.client).read(&mut buffer) {
            if self.fate().is_some() {
                continue;
            }
            let request = &buffer[..length];
            let mut state = state.lock().unwrap();
            let caught = state
                .trap
                .take_if(|(text, _)| request.windows(text.len()).any(|part| part == text.as_bytes()));
            if let Some((_, loss)) = caught {
                *self.fate.lock().unwrap() = Some(loss);
                state.lost += 1;
            }
            drop(state);
            if (&self.server).write_all(request).is_err() {
                break;
            }
        }
        self.close();
    }

    fn carry_replies(&self, state: &Mutex<State>) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = (&self.server).read(&mut buffer) {
            let delay = state.lock().unwrap().delay;
            thread::sleep(delay);
            match self.fate() {
                Some(Loss::Silence) => {}
                None if (&self.client).write_all(&buffer[..length]).is_ok() => {}
                _ => break,
            }
        }
        // A silent connection does not even say that the server has hung up.
        if self.fate() != Some(Loss::Silence) {
            self.close();
        }
    }

    fn fate(&self) -> Option<Loss> {
        *self.fate.lock().unwrap()
    }

    fn close(&self) {
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }
}
