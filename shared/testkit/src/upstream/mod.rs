mod answer;
mod seen;

use std::collections::HashMap;
use std::io::BufReader;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

pub use answer::Answer;
pub use seen::Seen;

use crate::ports::{ClosedPort, bind};

type Handler = Arc<dyn Fn(&Seen) -> Answer + Send + Sync>;

/// An HTTP server that follows a script and remembers what it was asked.
pub struct Upstream {
    address: SocketAddr,
    state: Shared,
    listening: Option<(Arc<AtomicBool>, JoinHandle<()>)>,
    refusing: Option<ClosedPort>,
}

struct State {
    handler: Handler,
    seen: Vec<Seen>,
    accepted: usize,
    open: HashMap<usize, TcpStream>,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Upstream {
    pub fn start(handler: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let handler = Arc::new(handler);
        let state = State { handler, seen: Vec::new(), accepted: 0, open: HashMap::new() };
        let held = ClosedPort::hold();
        let mut upstream = Self {
            address: held.address(),
            state: Shared(Arc::new(Mutex::new(state))),
            listening: None,
            refusing: Some(held),
        };
        upstream.resume();
        upstream
    }

    /// Replaces the script.
    pub fn set(&self, handler: impl Fn(&Seen) -> Answer + Send + Sync + 'static) {
        self.state.lock().handler = Arc::new(handler);
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn calls(&self) -> usize {
        self.state.lock().seen.len()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.lock().seen.clone()
    }

    /// Connections accepted so far.
    pub fn connections(&self) -> usize {
        self.state.lock().accepted
    }

    pub fn open_connections(&self) -> usize {
        self.state.lock().open.len()
    }

    /// Closes every connection and refuses new ones until `resume`.
    pub fn stop(&mut self) {
        let Some((stopping, acceptor)) = self.listening.take() else { return };
        stopping.store(true, Ordering::SeqCst);
        // Wakes the acceptor.
        drop(TcpStream::connect(self.address));
        acceptor.join().expect("the acceptor ends");
        for socket in self.state.lock().open.values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        // A child that another thread is starting holds a copy of the listener until its exec.
        crate::wait_until("the port is free", || TcpListener::bind(self.address).is_ok());
        self.refusing = Some(ClosedPort::hold_port(self.address.port()));
    }

    pub fn resume(&mut self) {
        let (socket, _) = bind(self.address.port());
        socket.listen(4096).expect("a listening socket");
        self.refusing = None;
        let stopping = Arc::new(AtomicBool::new(false));
        let (state, stop) = (self.state.clone(), stopping.clone());
        let acceptor = thread::spawn(move || accept(&socket.into(), &state, &stop));
        self.listening = Some((stopping, acceptor));
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.stop();
    }
}

fn accept(listener: &TcpListener, state: &Shared, stopping: &AtomicBool) {
    for socket in listener.incoming().flatten() {
        if stopping.load(Ordering::SeqCst) {
            return;
        }
        let _ = socket.set_nodelay(true);
        let id = {
            let mut state = state.lock();
            state.accepted += 1;
            let id = state.accepted;
            state.open.insert(id, socket.try_clone().expect("a second handle"));
            id
        };
        let state = state.clone();
        thread::spawn(move || {
            serve(socket, &state);
            state.lock().open.remove(&id);
        });
    }
}

fn serve(socket: TcpStream, state: &Shared) {
    let mut socket = BufReader::new(socket);
    for reuse in 0.. {
        let Some(mut seen) = Seen::read(&mut socket, reuse) else { return };
        let handler = {
            let mut state = state.lock();
            seen.call = state.seen.len();
            state.seen.push(seen.clone());
            state.handler.clone()
        };
        if !handler(&seen).write(socket.get_mut(), seen.method != "HEAD") {
            return;
        }
    }
}
