//! A TCP proxy that fails on command.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, mpsc};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::background::RUNTIME;
use crate::port::Port;

/// Stands between clients and one server. Each command is in force when it returns.
pub struct Proxy {
    port: Port,
    state: Arc<Mutex<State>>,
    listening: Mutex<Option<JoinHandle<()>>>,
}

struct State {
    target: SocketAddr,
    swallowing: Swallow,
    recording: Option<Vec<u8>>,
    /// Ends the connections made so far.
    cut: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Swallow {
    Nothing,
    Replies,
    Everything,
}

impl Proxy {
    pub fn start(target: SocketAddr) -> Self {
        let state =
            State { target, swallowing: Swallow::Nothing, recording: None, cut: CancellationToken::new() };
        let proxy = Self { port: Port::reserve(), state: Arc::new(state.into()), listening: None.into() };
        proxy.restore();
        proxy
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Closes the open connections. New ones are served.
    pub fn cut(&self) {
        std::mem::take(&mut self.state.lock().unwrap().cut).cancel();
    }

    /// Closes the open connections and refuses new ones, like a server that is down.
    pub fn refuse(&self) {
        if let Some(listening) = self.listening.lock().unwrap().take() {
            listening.abort();
            block_on(listening).expect_err("only an abort ends the listener");
        }
        self.cut();
    }

    /// Discards traffic both ways and closes nothing, like a firewall that drops packets.
    pub fn swallow(&self) {
        self.state.lock().unwrap().swallowing = Swallow::Everything;
    }

    /// Lets requests through and discards the answers: the server acts, and the client never learns it.
    pub fn swallow_replies(&self) {
        self.state.lock().unwrap().swallowing = Swallow::Replies;
    }

    /// Serves connections again. One that has lost bytes stays silent in that direction for good, so its
    /// client has to give up by a deadline of its own, or be [`cut`](Self::cut).
    pub fn restore(&self) {
        self.state.lock().unwrap().swallowing = Swallow::Nothing;
        let listen = || RUNTIME.spawn(accept(self.port.listen(), self.state.clone()));
        self.listening.lock().unwrap().get_or_insert_with(listen);
    }

    /// Keeps what clients send from now on.
    pub fn record(&self) {
        self.state.lock().unwrap().recording = Some(Vec::new());
    }

    pub fn recorded(&self) -> Vec<u8> {
        self.state.lock().unwrap().recording.clone().unwrap_or_default()
    }

    /// Sends new connections elsewhere, as a failover behind one address does.
    pub fn retarget(&self, target: SocketAddr) {
        self.state.lock().unwrap().target = target;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
    }
}

/// Unlike the runtime's own, this may be called from inside another runtime.
fn block_on<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    RUNTIME.spawn(async move { sender.send(future.await).ok() });
    receiver.recv().expect("the task's result")
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>) {
    loop {
        let Ok((client, _)) = listener.accept().await else { continue };
        let cut = state.lock().unwrap().cut.clone();
        tokio::spawn(cut.run_until_cancelled_owned(serve(client, state.clone())));
    }
}

async fn serve(mut client: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    let target = state.lock().unwrap().target;
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let swallowing = || state.lock().unwrap().swallowing;
    let record =
        |bytes: &[u8]| state.lock().unwrap().recording.iter_mut().for_each(|kept| kept.extend(bytes));
    tokio::join!(
        forward(from_client, to_server, record, || swallowing() >= Swallow::Everything),
        forward(from_server, to_client, |_| (), || swallowing() >= Swallow::Replies),
    );
    Ok(())
}

/// Copies one direction to its end. After a loss nothing passes, not even the end: TCP has no holes.
async fn forward(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    see: impl Fn(&[u8]),
    swallowing: impl Fn() -> bool,
) {
    let mut buffer = vec![0; 64 * 1024];
    let mut lost = false;
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        see(&buffer[..length]);
        lost |= swallowing();
        if !lost && to.write_all(&buffer[..length]).await.is_err() {
            return;
        }
    }
    if !lost && !swallowing() {
        let _ = to.shutdown().await;
    }
}
