//! Connections, bounded in number and in time.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Sleep, sleep, timeout};

const AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(100);
const BUFFER: usize = 32 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    /// Further ones wait in the kernel's backlog.
    pub connections: u32,
    /// For a client to send its request.
    pub request: Duration,
    /// For a client to take what is ready for it.
    pub response: Duration,
    /// For answers under way, once the server stops.
    pub farewell: Duration,
}

/// The two ends of a request's connection, which is among its extensions.
#[derive(Clone, Copy)]
pub struct Connection {
    pub client: SocketAddr,
    pub server: SocketAddr,
}

/// Answers one request on each connection, until `stop` resolves.
pub async fn serve(listener: TcpListener, routes: Router, limits: Limits, stop: impl Future) {
    let places = Arc::new(Semaphore::new(limits.connections as usize));
    let accept = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((socket, client)) = listener.accept().await else {
                // Descriptors have run out, or the like.
                sleep(AFTER_ACCEPT_ERROR).await;
                continue;
            };
            let Ok(server) = socket.local_addr() else { continue };
            let routes = TowerToHyperService::new(routes.clone());
            let service = service_fn(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(Connection { client, server });
                routes.call(request)
            });
            let socket = WithTimeout { socket, timeout: limits.response, deadline: None };
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(limits.request)
                .keep_alive(false)
                .max_buf_size(BUFFER)
                .serve_connection(TokioIo::new(socket), service);
            tokio::spawn(async move {
                if let Err(error) = connection.await {
                    log::debug!("dropped an HTTP client: {error}");
                }
                drop(place);
            });
        }
    };
    tokio::select! {
        () = accept => {}
        _ = stop => {}
    }
    drop(listener);
    let _ = timeout(limits.farewell, places.acquire_many(limits.connections)).await;
}

/// A socket whose writes fail once its reader has been behind for too long.
struct WithTimeout {
    socket: TcpStream,
    timeout: Duration,
    /// Only a flush clears it, so a reader cannot stay by taking a byte now and then.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for WithTimeout {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for WithTimeout {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, timeout, deadline } = &mut *self;
        let written = Pin::new(socket).poll_write_vectored(context, slices);
        if written.is_ready() {
            return written;
        }
        ready!(deadline.get_or_insert_with(|| Box::pin(sleep(*timeout))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    /// Without this, hyper would copy a shared body for each client.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.deadline = None;
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use axum::routing::get;

    use super::*;

    #[tokio::test]
    async fn a_silent_client_and_one_that_does_not_read_give_way_to_the_next() {
        const LARGE: usize = 64 << 20;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let routes = Router::new().route("/", get(async || vec![0_u8; LARGE]));
        let time = Duration::from_millis(300);
        let limits = Limits { connections: 1, request: time, response: time, farewell: time };
        let requests = ["GET /", "GET / HTTP/1.1\r\n\r\n", "GET /none HTTP/1.1\r\n\r\n"];
        let clients = requests.map(|request| {
            let mut client = std::net::TcpStream::connect(address).unwrap();
            client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            client.write_all(request.as_bytes()).unwrap();
            client
        });
        let read = |client| io::read_to_string(client).unwrap();
        let (start, [_silent, slow, next]) = (std::time::Instant::now(), clients);
        let mut answers = tokio::task::spawn_blocking(move || (read(next), read(slow).len()));
        let (next, slow) = tokio::select! {
            answers = &mut answers => answers.unwrap(),
            () = serve(listener, routes, limits, std::future::pending::<()>()) => unreachable!(),
        };
        assert!(next.starts_with("HTTP/1.1 404") && start.elapsed() >= 2 * time, "{next}");
        assert!((1..LARGE).contains(&slow), "{slow}");
    }
}
