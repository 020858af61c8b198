//! Reads the messages of the kernel programs, and puts together those that belong to one sample.

use aya::maps::{MapData, RingBuf};
use bytemuck::{Pod, pod_read_unaligned};
use bytes::Bytes;
use perfkit_common::frame::Frame;
use perfkit_common::message::{Header, PAGE_BYTES, Sample, StackHead, Unfinished, kind};

use super::chains::{Chain, Chains};
use crate::profile::Map;

/// What the kernel saved of a stack that it could not finish.
#[derive(Default)]
pub struct StackCopy {
    time: u64,
    /// Those that it did find, leaf first.
    pub frames: Vec<Frame>,
    /// By address.
    pages: Map<u64, Bytes>,
}

impl StackCopy {
    pub fn word(&self, address: u64) -> Option<u64> {
        let within = address as usize % PAGE_BYTES;
        let page = self.pages.get(&(address - within as u64))?;
        Some(u64::from_ne_bytes(*page[within..].first_chunk()?))
    }
}

pub enum Message {
    Sample(Sample),
    Unfinished(Box<(Unfinished, StackCopy)>),
}

pub struct Ring {
    pub buffer: RingBuf<MapData>,
    size: usize,
    /// By CPU.
    copies: Map<u32, StackCopy>,
}

impl Ring {
    pub fn new(buffer: RingBuf<MapData>, size: usize) -> Self {
        Self { buffer, size, copies: Map::default() }
    }

    /// Reads at least all that is there now, and returns how many bytes that was. Chains are
    /// stored, and `each` gets the samples.
    pub fn drain(&mut self, chains: &mut Chains, mut each: impl FnMut(u64, Message)) -> usize {
        let mut read = 0;
        while read < self.size
            && let Some(bytes) = self.buffer.next()
        {
            read += bytes.len();
            let (header, body) = split::<Header>(&bytes);
            match header.kind {
                kind::SAMPLE => each(header.time, Message::Sample(split(&bytes).0)),
                kind::CHAIN => {
                    let (head, rest) = split::<StackHead>(&bytes);
                    let frames = frames(rest).skip(1).collect();
                    chains.insert(head.hash, Chain { frames, end: head.end });
                }
                _ => {
                    let copy = self.copies.entry(header.cpu).or_default();
                    // The rest of an earlier sample found no room, and it was counted as lost.
                    if copy.time != header.time {
                        *copy = StackCopy { time: header.time, ..StackCopy::default() };
                    }
                    if header.kind == kind::PAGE {
                        let (address, page) = split(body);
                        copy.pages.insert(address, Bytes::copy_from_slice(page));
                    } else if header.kind == kind::PARTIAL_STACK {
                        copy.frames = frames(split::<StackHead>(&bytes).1).collect();
                    } else {
                        let parts = (split(&bytes).0, std::mem::take(copy));
                        each(header.time, Message::Unfinished(Box::new(parts)));
                    }
                }
            }
        }
        read
    }
}

fn split<T: Pod>(bytes: &[u8]) -> (T, &[u8]) {
    let (head, rest) = bytes.split_at(size_of::<T>());
    (pod_read_unaligned(head), rest)
}

fn frames(bytes: &[u8]) -> impl Iterator<Item = Frame> {
    bytes.as_chunks().0.iter().map(|&word| Frame(u64::from_ne_bytes(word)))
}
