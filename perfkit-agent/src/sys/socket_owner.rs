//! Who holds the other end of a TCP connection within this host. TCP has no `SO_PEERCRED`, so this
//! asks the kernel as `ss` does: see sock_diag(7).

use std::fs;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use bytemuck::{Pod, Zeroable};
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with,
};

use super::status::Status;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_NOCOOKIE: u32 = u32::MAX;

/// `nlmsghdr`
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    len: u32,
    kind: u16,
    flags: u16,
    sequence: u32,
    port: u32,
}

/// `inet_diag_sockid`, whose ports and addresses are in network order.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct SocketId {
    ports: [u16; 2],
    addresses: [[u8; 16]; 2],
    interface: u32,
    cookie: [u32; 2],
}

/// A header and `inet_diag_req_v2`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Request {
    header: Header,
    family: u8,
    protocol: u8,
    extensions: [u8; 2],
    states: u32,
    id: SocketId,
}

/// A header and `inet_diag_msg`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Answer {
    header: Header,
    state: [u8; 4],
    id: SocketId,
    timer_and_queues: [u32; 3],
    uid: u32,
    inode: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct SocketOwner {
    pub uid: u32,
    inode: u32,
}

impl SocketOwner {
    /// The owner of the socket that has the address `own`, and is connected to `peer`.
    pub fn find(own: SocketAddr, peer: SocketAddr) -> io::Result<Self> {
        let request = request(own, peer);
        let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
        let socket = socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)?;
        send(&socket, bytemuck::bytes_of(&request), SendFlags::empty())?;
        let mut answer = Answer::zeroed();
        // The kernel has answered by the time that `send` returns.
        recv(&socket, bytemuck::bytes_of_mut(&mut answer), RecvFlags::DONTWAIT)?;
        // The lookup falls back on a listener, and gives root as the owner of a closed socket.
        let is_found = answer.header.kind == SOCK_DIAG_BY_FAMILY
            && answer.id.ports == request.id.ports
            && answer.inode != 0;
        let owner = Self { uid: answer.uid, inode: answer.inode };
        is_found.then_some(owner).ok_or(ErrorKind::NotFound.into())
    }

    /// Whether a process of the owner's that holds the socket is in this group.
    pub fn is_in_group(self, gid: u32) -> bool {
        let name = format!("socket:[{}]", self.inode);
        let is_member = |status: Status| {
            let mut groups = status.number("Gid:").into_iter().chain(status.numbers("Groups:"));
            status.number("Uid:") == Some(self.uid) && groups.any(|group| group == gid)
        };
        let holds_socket = |pid| {
            let mut files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            files.any(|file| file.path().read_link().is_ok_and(|target| target == *name))
        };
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.any(|pid| Status::read(pid).is_some_and(is_member) && holds_socket(pid))
    }
}

fn request(own: SocketAddr, peer: SocketAddr) -> Request {
    let bytes = |address: SocketAddr| match address.ip().to_canonical() {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    };
    let (len, flags) = (size_of::<Request>() as u32, libc::NLM_F_REQUEST as u16);
    let family = if own.ip().to_canonical().is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    Request {
        header: Header { len, kind: SOCK_DIAG_BY_FAMILY, flags, ..Header::zeroed() },
        family: family as u8,
        protocol: libc::IPPROTO_TCP as u8,
        extensions: [0; 2],
        states: u32::MAX,
        id: SocketId {
            ports: [own, peer].map(|address| address.port().to_be()),
            addresses: [own, peer].map(bytes),
            interface: 0,
            cookie: [INET_DIAG_NOCOOKIE; 2],
        },
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_socket_has_an_owner_only_while_it_is_open_and_connected() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        // Java connects to an IPv4 address through an IPv6 socket.
        for host in ["127.0.0.1", "::ffff:127.0.0.1"] {
            let client = TcpStream::connect((host, server.port())).unwrap();
            let (_accepted, address) = listener.accept().unwrap();
            let owner = SocketOwner::find(address, server).unwrap();
            assert_eq!(owner.uid, rustix::process::geteuid().as_raw());
            assert!(owner.is_in_group(rustix::process::getgid().as_raw()));
            assert!(!owner.is_in_group(0x7654_3210));
            drop(client);
            // A child that another test is starting holds the socket until its exec.
            let mut tries =
                (0..1000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(1)));
            assert!(tries.any(|_| SocketOwner::find(address, server).is_err()));
        }
        assert!(SocketOwner::find(server, "127.0.0.1:1".parse().unwrap()).is_err());
    }
}
