//! Packets between perfkit and its children. Each may carry a descriptor.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};

pub fn sockets() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

pub fn send(socket: impl AsFd, parts: [&[u8]; 2], file: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut files = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        files.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    retry_on_intr(|| sendmsg(&socket, &parts.map(IoSlice::new), &mut files, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// Returns the length of the packet, and its descriptor. It fails if the other end is closed.
pub fn receive(socket: impl AsFd, parts: [&mut [u8]; 2]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut files, mut parts) = (RecvAncillaryBuffer::new(&mut space), parts.map(IoSliceMut::new));
    let len =
        retry_on_intr(|| recvmsg(&socket, &mut parts, &mut files, RecvFlags::CMSG_CLOEXEC))?.bytes;
    let file = files.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    if len == 0 { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok((len, file)) }
}
