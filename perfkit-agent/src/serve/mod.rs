//! The agent's HTTP server. It has a thread of its own, so no client can hold up a drain.

mod access;
mod clients;
mod live;
mod metrics;
mod recent;
mod routes;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use crate::agent::{Health, Interval, NamedSink, Sink};
pub use access::Access;
use clients::Limits;
use routes::Shared;

const NAME: &str = "http";
const LIMITS: Limits = Limits {
    connections: 32,
    request: Duration::from_secs(5),
    response: Duration::from_secs(30),
    farewell: Duration::from_secs(2),
};
const CATCH_UP: Duration = Duration::from_secs(1);
/// Each holds a page or a profile in the making.
const RENDERERS: usize = 2;

/// It outlives the sinks, which a reload replaces. Dropping it ends the answers under way.
pub struct Server {
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn start(access: Access, health: Arc<Health>, interval: Duration) -> Result<Self> {
        let address = access.address;
        let listener = std::net::TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().max_blocking_threads(RENDERERS).build()?;
        let listener = {
            let _entered = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        log::info!("listening on http://{}/", listener.local_addr()?);
        let (live, recent) = (live::Live::new(), Default::default());
        let shared = Arc::new(Shared { access, health, interval, live, recent });
        let (routes, (stop, stopped)) = (routes::routes(shared.clone()), oneshot::channel());
        let thread = std::thread::Builder::new().name("http".into()).spawn(move || {
            runtime.block_on(clients::serve(listener, routes, LIMITS, stopped));
            runtime.shutdown_background();
        });
        Ok(Self { shared, running: Some((stop, thread.context("cannot start a thread")?)) })
    }

    /// What feeds the routes.
    pub fn sink(&self) -> NamedSink {
        (NAME.into(), Box::new(Feed { shared: self.shared.clone(), had_room: true }))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.live.wait_for_room(CATCH_UP);
        self.shared.live.publish(None);
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

struct Feed {
    shared: Arc<Shared>,
    /// A follower that is stuck is waited for only once.
    had_room: bool,
}

impl Sink for Feed {
    fn accept(&mut self, interval: &Arc<Interval>) -> Result<()> {
        self.shared.recent.lock().add(interval);
        let timeout = if self.had_room { CATCH_UP } else { Duration::ZERO };
        self.had_room = self.shared.live.wait_for_room(timeout);
        self.shared.live.publish(Some(interval.clone()));
        self.shared.health.sink(NAME).delivered.fetch_add(interval.samples(), Relaxed);
        Ok(())
    }

    fn close(self: Box<Self>, _deadline: Instant) {}
}
