//! An event's `perf_event_attr`, and the layout that it gives to records.

use anyhow::{Context, Result};
use bytes::Buf;
use perf_event_open_sys::bindings as abi;

/// The fields that end a record other than a sample, in their order.
const TRAILER: [u32; 6] = [
    abi::PERF_SAMPLE_TID,
    abi::PERF_SAMPLE_TIME,
    abi::PERF_SAMPLE_ID,
    abi::PERF_SAMPLE_STREAM_ID,
    abi::PERF_SAMPLE_CPU,
    abi::PERF_SAMPLE_IDENTIFIER,
];

#[derive(Clone)]
pub struct Attr {
    pub code: (u32, u64),
    pub frequency: u64,
    /// That of samples which do not give their own, or 0.
    period: u64,
    fields: u64,
    read_format: u64,
    has_trailer: bool,
    pub is_inherited: bool,
    /// Whether its times are those of `CLOCK_MONOTONIC`, as with `-k mono`.
    pub is_monotonic: bool,
    branch_format: u64,
    pub user_registers: u64,
    interrupt_registers: u64,
}

/// What perfkit uses of a sample record. What it lacks is `None` or empty.
#[derive(Clone, Copy, Default)]
pub struct Fields<'a> {
    pub ip: Option<u64>,
    pub task: Option<(u32, u32)>,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub period: u64,
    /// What `read` would return, less a group's size.
    counts: &'a [u8],
    pub chain: &'a [u8],
    pub raw: &'a [u8],
    pub registers_abi: u64,
    pub registers: &'a [u8],
    pub stack: &'a [u8],
    pub cgroup: u64,
}

/// The 64-bit word with this index.
pub fn word(bytes: &[u8], index: usize) -> Option<u64> {
    bytes.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
}

pub fn take<'a>(bytes: &mut &'a [u8], len: u64) -> Result<&'a [u8]> {
    bytes.split_off(..len as usize).context("a field goes beyond its record")
}

fn take_words<'a>(bytes: &mut &'a [u8], count: u64) -> Result<&'a [u8]> {
    take(bytes, count.saturating_mul(8))
}

/// A C string.
pub fn name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]).into()
}

impl Attr {
    /// Fields that are newer than the attr are 0, and those newer than perfkit are ignored.
    pub fn parse(bytes: &[u8]) -> Self {
        let word = |index| word(bytes, index).unwrap_or(0);
        let flag = |bit: u32| word(5) >> bit & 1 != 0;
        let (frequency, period) = if flag(10) { (word(2), 0) } else { (0, word(2)) };
        Self {
            code: (word(0) as u32, word(1)),
            frequency,
            period,
            fields: word(3),
            read_format: word(4),
            has_trailer: flag(18),
            is_inherited: flag(1),
            is_monotonic: flag(25) && word(11) >> 32 == libc::CLOCK_MONOTONIC as u64,
            branch_format: word(9),
            user_registers: word(10),
            interrupt_registers: word(12),
        }
    }

    fn has(&self, field: impl Into<u64>) -> bool {
        self.fields & field.into() != 0
    }

    fn count(&self, fields: impl Into<u64>) -> usize {
        (self.fields & fields.into()).count_ones() as usize
    }

    /// Whether the callers in user space are left to be unwound from a copy of the stack.
    pub fn copies_stacks(&self) -> bool {
        self.has(abi::PERF_SAMPLE_REGS_USER) && self.has(abi::PERF_SAMPLE_STACK_USER)
    }

    fn trailer(&self, body: &[u8], field: u32) -> Option<u64> {
        let from_end = TRAILER.iter().skip_while(|&&it| it != field).filter(|&&it| self.has(it));
        let index = (body.len() / 8).checked_sub(from_end.count())?;
        word(body, index).filter(|_| self.has_trailer && self.has(field))
    }

    /// The id of a record's event. perf sees to it that all events have it in the same place.
    pub fn id(&self, body: &[u8], is_sample: bool) -> Option<u64> {
        let before = abi::PERF_SAMPLE_IP
            | abi::PERF_SAMPLE_TID
            | abi::PERF_SAMPLE_TIME
            | abi::PERF_SAMPLE_ADDR;
        match (is_sample, self.has(abi::PERF_SAMPLE_IDENTIFIER)) {
            (true, true) => word(body, 0),
            (true, false) => {
                word(body, self.count(before)).filter(|_| self.has(abi::PERF_SAMPLE_ID))
            }
            (false, true) => self.trailer(body, abi::PERF_SAMPLE_IDENTIFIER),
            (false, false) => self.trailer(body, abi::PERF_SAMPLE_ID),
        }
    }

    pub fn time(&self, body: &[u8], is_sample: bool) -> Option<u64> {
        if !is_sample {
            return self.trailer(body, abi::PERF_SAMPLE_TIME);
        }
        let before = abi::PERF_SAMPLE_IDENTIFIER | abi::PERF_SAMPLE_IP | abi::PERF_SAMPLE_TID;
        word(body, self.count(before)).filter(|_| self.has(abi::PERF_SAMPLE_TIME))
    }

    /// The thread that a record other than a sample is about.
    pub fn tid(&self, body: &[u8]) -> Option<u32> {
        self.trailer(body, abi::PERF_SAMPLE_TID).map(|ids| (ids >> 32) as u32)
    }

    pub fn sample<'a>(&self, mut body: &'a [u8]) -> Result<Fields<'a>> {
        let body = &mut body;
        let mut next = |field| self.has(field).then(|| body.try_get_u64_le()).transpose();
        let mut sample = Fields::default();
        next(abi::PERF_SAMPLE_IDENTIFIER)?;
        sample.ip = next(abi::PERF_SAMPLE_IP)?;
        sample.task = next(abi::PERF_SAMPLE_TID)?.map(|ids| (ids as u32, (ids >> 32) as u32));
        sample.time = next(abi::PERF_SAMPLE_TIME)?;
        next(abi::PERF_SAMPLE_ADDR)?;
        next(abi::PERF_SAMPLE_ID)?;
        next(abi::PERF_SAMPLE_STREAM_ID)?;
        sample.cpu = next(abi::PERF_SAMPLE_CPU)?.map(|cpu| cpu as u32).filter(|&cpu| cpu != !0);
        sample.period = next(abi::PERF_SAMPLE_PERIOD)?.unwrap_or(self.period);
        if self.has(abi::PERF_SAMPLE_READ) {
            sample.counts = self.take_counts(body)?;
        }
        if self.has(abi::PERF_SAMPLE_CALLCHAIN) {
            let len = body.try_get_u64_le()?;
            sample.chain = take_words(body, len)?;
        }
        if self.has(abi::PERF_SAMPLE_RAW) {
            let len = body.try_get_u32_le()?;
            sample.raw = take(body, len.into())?;
        }
        if self.has(abi::PERF_SAMPLE_BRANCH_STACK) {
            let len = body.try_get_u64_le()?;
            let has = |flag| u64::from(self.branch_format & flag != 0);
            take_words(body, has(u64::from(abi::PERF_SAMPLE_BRANCH_HW_INDEX)))?;
            let each = 3 + has(u64::from(abi::PERF_SAMPLE_BRANCH_COUNTERS));
            take_words(body, len.saturating_mul(each))?;
        }
        if self.has(abi::PERF_SAMPLE_REGS_USER) {
            (sample.registers_abi, sample.registers) = registers(body, self.user_registers)?;
        }
        if self.has(abi::PERF_SAMPLE_STACK_USER)
            && let len @ 1.. = body.try_get_u64_le()?
        {
            let room = take(body, len)?;
            sample.stack = &room[..body.try_get_u64_le()?.min(len) as usize];
        }
        if self.has(abi::PERF_SAMPLE_CGROUP) {
            let weight = abi::PERF_SAMPLE_WEIGHT | abi::PERF_SAMPLE_WEIGHT_STRUCT;
            let before = weight | abi::PERF_SAMPLE_DATA_SRC | abi::PERF_SAMPLE_TRANSACTION;
            take_words(body, self.count(before) as u64)?;
            if self.has(abi::PERF_SAMPLE_REGS_INTR) {
                registers(body, self.interrupt_registers)?;
            }
            take_words(body, self.has(abi::PERF_SAMPLE_PHYS_ADDR).into())?;
            sample.cgroup = body.try_get_u64_le()?;
        }
        Ok(sample)
    }

    fn reads(&self, flags: u32) -> usize {
        (self.read_format & u64::from(flags)).count_ones() as usize
    }

    /// The words of times in what `read` returns, and the words for each event.
    fn read_layout(&self) -> (usize, usize) {
        let times = abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING;
        (self.reads(times), 1 + self.reads(abi::PERF_FORMAT_ID | abi::PERF_FORMAT_LOST))
    }

    fn take_counts<'a>(&self, body: &mut &'a [u8]) -> Result<&'a [u8]> {
        let members =
            if self.reads(abi::PERF_FORMAT_GROUP) > 0 { body.try_get_u64_le()? } else { 1 };
        let (times, each) = self.read_layout();
        take_words(body, members.saturating_mul(each as u64).saturating_add(times as u64))
    }

    /// The id and the count of each event that a sample has read, if it names them.
    pub fn counts(&self, sample: &Fields) -> Option<impl Iterator<Item = (u64, u64)>> {
        let (times, each) = self.read_layout();
        // The times come before a group's members, and between a single event's count and its id.
        let (before, within) =
            if self.reads(abi::PERF_FORMAT_GROUP) > 0 { (times, 0) } else { (0, times) };
        let has_ids = self.has(abi::PERF_SAMPLE_READ) && self.reads(abi::PERF_FORMAT_ID) > 0;
        let members = sample.counts.get(8 * before..).filter(|_| has_ids)?;
        let members = members.chunks_exact(8 * (each + within));
        Some(members.filter_map(move |member| word(member, 1 + within).zip(word(member, 0))))
    }
}

/// The ABI, which is 0 for a kernel thread, and the registers.
fn registers<'a>(body: &mut &'a [u8], mask: u64) -> Result<(u64, &'a [u8])> {
    let abi = body.try_get_u64_le()?;
    Ok((abi, take_words(body, if abi == 0 { 0 } else { mask.count_ones().into() })?))
}
