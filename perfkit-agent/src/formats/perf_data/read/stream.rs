//! Cuts the data section into records, and unpacks those that are compressed.

use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use zstd::stream::raw::{Decoder, Operation};

use super::attr::{take, word};
use super::limit::{MAX_UNPACKED, TooLarge};

/// These two are followed by data that their size does not count.
const HEADER_TRACING_DATA: u32 = 66;
const AUXTRACE: u32 = 71;
const COMPRESSED: u32 = 81;
const COMPRESSED2: u32 = 83;
/// No kernel or perf comes near it, while text and most damage are far above.
const LAST_KIND: u32 = 255;

const BLOCK: usize = 128 << 10;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
}

impl<'a> Record<'a> {
    /// Takes the first record, if all of it is there.
    pub fn split_off(bytes: &mut &'a [u8]) -> Result<Option<Self>> {
        let Some(header) = word(bytes, 0) else { return Ok(None) };
        let (kind, misc, size) = (header as u32, (header >> 32) as u16, (header >> 48) as usize);
        ensure!(size >= 8 && kind <= LAST_KIND, "what follows is not a record");
        Ok(bytes.split_off(..size).map(|record| Self { kind, misc, body: &record[8..] }))
    }
}

pub struct Stream<R> {
    input: R,
    buffer: Vec<u8>,
    unpacker: Option<Unpacker>,
    to_skip: u64,
}

impl<R: Read> Stream<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), unpacker: None, to_skip: 0 }
    }

    /// Hands over each record.
    pub fn read_all(mut self, each: &mut impl FnMut(Record) -> Result<()>) -> Result<()> {
        while self.read_block(each)? {}
        Ok(())
    }

    /// Hands over the next few records, and says whether more may follow. Bytes left at the end
    /// are an error.
    pub fn read_block(&mut self, each: &mut impl FnMut(Record) -> Result<()>) -> Result<bool> {
        let Self { input, buffer, unpacker, to_skip } = self;
        *to_skip -= io::copy(&mut input.by_ref().take(*to_skip), &mut io::sink())?;
        // What was read before an error, as in a gzip file that is cut off, still counts.
        let read = input.by_ref().take(BLOCK as u64).read_to_end(buffer);
        let mut rest = &buffer[..];
        while let Some(record) = Record::split_off(&mut rest)? {
            let mut body = record.body;
            match record.kind {
                HEADER_TRACING_DATA => *to_skip = body.try_get_u32_le()?.into(),
                AUXTRACE => *to_skip = body.try_get_u64_le()?,
                COMPRESSED | COMPRESSED2 => {
                    if record.kind == COMPRESSED2 {
                        let len = body.try_get_u64_le()?;
                        body = take(&mut body, len)?;
                    }
                    match unpacker {
                        Some(unpacker) => unpacker,
                        None => unpacker.insert(Unpacker::new()?),
                    }
                    .unpack(body, each)?;
                }
                _ => each(record)?,
            }
            let here = (*to_skip).min(rest.len() as u64);
            rest.advance(here as usize);
            *to_skip -= here;
        }
        buffer.drain(..buffer.len() - rest.len());
        if read? > 0 {
            return Ok(true);
        }
        let unpacked = unpacker.as_ref().is_none_or(|unpacker| unpacker.pending.is_empty());
        ensure!(buffer.is_empty() && *to_skip == 0 && unpacked, "it ends within a record");
        Ok(false)
    }
}

/// All compressed records are one zstd stream, and a record in it may span several of them.
struct Unpacker {
    decoder: Decoder<'static>,
    block: Vec<u8>,
    pending: Vec<u8>,
}

impl Unpacker {
    fn new() -> Result<Self> {
        Ok(Self { decoder: Decoder::new()?, block: vec![0; BLOCK], pending: Vec::new() })
    }

    fn unpack(
        &mut self,
        mut packed: &[u8],
        each: &mut impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let mut total = 0;
        loop {
            let status = self.decoder.run_on_buffers(packed, &mut self.block).context("zstd")?;
            packed.advance(status.bytes_read);
            total += status.bytes_written;
            ensure!(total <= MAX_UNPACKED, TooLarge::unpacked());
            self.pending.extend_from_slice(&self.block[..status.bytes_written]);
            let mut rest = &self.pending[..];
            while let Some(record) = Record::split_off(&mut rest)? {
                each(record)?;
            }
            self.pending.drain(..self.pending.len() - rest.len());
            if packed.is_empty() && status.bytes_written < BLOCK {
                return Ok(());
            }
        }
    }
}
