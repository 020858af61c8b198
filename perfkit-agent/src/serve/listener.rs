//! An address, and the thread that answers on it.

use std::net::SocketAddr;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use tokio::sync::oneshot;

use super::clients::{self, Limits};

const LIMITS: Limits = Limits {
    connections: 32,
    request: Duration::from_secs(5),
    response: Duration::from_secs(30),
    farewell: Duration::from_secs(2),
};
/// Each holds a page or a profile in the making.
const RENDERERS: usize = 2;

/// Dropping it ends the answers under way.
pub struct Listener(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Listener {
    /// Listens on the first of the addresses that works.
    pub fn start(addresses: &[SocketAddr], routes: Router) -> Result<Self> {
        let listener = std::net::TcpListener::bind(addresses)
            .with_context(|| format!("cannot listen on {}", addresses[0]))?;
        listener.set_nonblocking(true)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().max_blocking_threads(RENDERERS).build()?;
        let listener = {
            let _entered = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        log::info!("listening on http://{}/", listener.local_addr()?);
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("http".into()).spawn(move || {
            runtime.block_on(clients::serve(listener, routes, LIMITS, stopped));
            runtime.shutdown_background();
        });
        Ok(Self(Some((stop, thread.context("cannot start a thread")?))))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
