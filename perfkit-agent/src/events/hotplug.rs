//! CPUs that come online. The kernel ends a CPU's events when it goes offline, as all but one do at
//! a suspend, and does not start them again.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use rustix::net::netlink::{KOBJECT_UEVENT, SocketAddrNetlink};
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with};
use tokio::io::unix::AsyncFd;

use super::online_cpus;
use crate::sys::perf_event::{PerfEvent, Who, dummy};

/// The group to which the kernel sends its news of devices.
const KERNEL_GROUP: u32 = 1;

pub struct Hotplug {
    /// An event on each CPU, whose clock stops for good if the CPU goes.
    sentinels: BTreeMap<u32, PerfEvent>,
    news: Option<AsyncFd<OwnedFd>>,
}

impl Hotplug {
    /// Outside tokio, nothing is ever announced.
    pub fn watch() -> Self {
        let listen = |_| {
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let socket =
                socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(KOBJECT_UEVENT))
                    .ok()?;
            bind(&socket, &SocketAddrNetlink::new(0, KERNEL_GROUP)).ok()?;
            crate::sys::watch(socket).ok()
        };
        let news = tokio::runtime::Handle::try_current().ok().and_then(listen);
        let mut hotplug = Self { sentinels: BTreeMap::new(), news };
        hotplug.arrivals();
        hotplug
    }

    /// Waits for the kernel to announce a CPU. It does not after a suspend, nor in every container.
    pub async fn announced(&self) {
        let mut message = [0; 64];
        while let Some(news) = &self.news
            && let Ok(mut ready) = news.readable().await
        {
            match ready.try_io(|socket| Ok(rustix::io::read(socket, &mut message)?)) {
                Ok(Ok(_)) if !message.starts_with(b"online@/devices/system/cpu/") => {}
                // An error stands for news that was dropped.
                Ok(_) => return,
                Err(_) => {}
            }
        }
        std::future::pending().await
    }

    /// The CPUs that have come online since the last call.
    pub fn arrivals(&mut self) -> Vec<u32> {
        let attr = dummy();
        let mut cpus = online_cpus().unwrap_or_default();
        cpus.retain(|&cpu| {
            let runs = |event: &PerfEvent| event.read().ok() != event.read().ok();
            let open = || PerfEvent::open(&attr, Who::Anyone, Some(cpu)).ok();
            let new = (!self.sentinels.get(&cpu).is_some_and(runs)).then(open).flatten();
            new.map(|event| self.sentinels.insert(cpu, event)).is_some()
        });
        cpus
    }
}
