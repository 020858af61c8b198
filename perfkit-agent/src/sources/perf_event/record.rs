//! The records of a buffer, less the room that each sample leaves unused.

use bytemuck::pod_read_unaligned;
use perf_event_open_sys::bindings as abi;
use perfkit_common::frame::Frame;
use perfkit_common::unwind::UnwindState;

use crate::arch::NATIVE;
use crate::sources::side_band::take;

/// Those that every sample has. Some also have a period, and a cgroup.
pub const SAMPLE_FIELDS: u32 = abi::PERF_SAMPLE_IDENTIFIER
    | abi::PERF_SAMPLE_TID
    | abi::PERF_SAMPLE_TIME
    | abi::PERF_SAMPLE_CALLCHAIN
    | abi::PERF_SAMPLE_REGS_USER
    | abi::PERF_SAMPLE_STACK_USER;
/// Any other record ends with the pid and the tid, the time, and its event's id.
const TRAILER: usize = 24;

pub enum Entry {
    Sample { cpu: u32, sample: RawSample },
    SideBand { cpu: u32, kind: u32, misc: u32, body: Vec<u8> },
}

pub struct RawSample {
    /// That of its event.
    pub id: u64,
    pub pid: u32,
    pub tid: u32,
    /// 0 if it is fixed.
    pub period: u64,
    pub cgroup: u64,
    /// Leaf first.
    pub kernel: Vec<Frame>,
    pub user: User,
}

/// The user's part of a stack.
pub enum User {
    /// As in a kernel thread.
    Absent,
    /// The instruction pointer of a 32-bit process.
    Compat(u64),
    /// The registers, and the stack from its pointer on, unless there was no room for that.
    Copied(Box<UnwindState>, Option<Vec<u8>>),
}

impl Entry {
    /// Also gives its time. `has_period` tells by an event's id whether its samples have one.
    pub fn parse(
        cpu: u32,
        kind: u32,
        misc: u32,
        bytes: &[u8],
        has_period: impl Fn(u64) -> bool,
    ) -> Option<(u64, Self)> {
        if kind == abi::PERF_RECORD_SAMPLE {
            return RawSample::parse(bytes, has_period)
                .map(|(time, sample)| (time, Self::Sample { cpu, sample }));
        }
        let (body, trailer) = bytes.split_last_chunk::<TRAILER>()?;
        Some((
            pod_read_unaligned(&trailer[8..16]),
            Self::SideBand { cpu, kind, misc, body: body.into() },
        ))
    }

    pub fn drop_stack(&mut self) {
        if let Self::Sample { sample: RawSample { user: User::Copied(_, stack), .. }, .. } = self {
            *stack = None;
        }
    }

    /// Roughly, the memory that it takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Sample {
                sample: RawSample { user: User::Copied(_, Some(stack)), .. }, ..
            } => 512 + stack.len(),
            _ => 512,
        }
    }
}

impl RawSample {
    /// The layout is in `include/uapi/linux/perf_event.h`.
    fn parse(mut body: &[u8], has_period: impl Fn(u64) -> bool) -> Option<(u64, Self)> {
        let body = &mut body;
        let (id, [pid, tid], time) = (take(body)?, take(body)?, take(body)?);
        let period = if has_period(id) { take(body)? } else { 0 };
        let words = take::<u64>(body)? as usize;
        let chain = body.split_off(..words.checked_mul(8)?)?.as_chunks().0.iter();
        let chain = chain.map(|&word| u64::from_ne_bytes(word));
        let kernel = chain.filter(|&address| address < abi::PERF_CONTEXT_MAX).map(Frame).collect();
        let width = take::<u64>(body)? as u32;
        let has_registers = width != abi::PERF_SAMPLE_REGS_ABI_NONE;
        let registers = body.split_off(
            ..usize::from(has_registers) * 8 * NATIVE.perf_mask().count_ones() as usize,
        )?;
        let stack = match take::<u64>(body)? as usize {
            0 => &[][..],
            room => body.split_off(..room)?.get(..take::<u64>(body)? as usize)?,
        };
        let user = match NATIVE.user_registers(registers, NATIVE.perf_mask()) {
            // An io_uring worker has user registers, and never runs there.
            None | Some(UnwindState { ip: 0, .. }) => User::Absent,
            Some(state) if width == abi::PERF_SAMPLE_REGS_ABI_32 => User::Compat(state.ip),
            Some(state) => User::Copied(Box::new(state), Some(stack.into())),
        };
        Some((time, Self { id, pid, tid, period, cgroup: take(body).unwrap_or(0), kernel, user }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(words: &[u64]) -> Option<(u64, RawSample)> {
        RawSample::parse(bytemuck::cast_slice(words), |id| id == 1)
    }

    #[test]
    fn a_sample_keeps_its_kernel_frames_its_registers_and_the_used_part_of_its_stack() {
        let head =
            [1, 8 << 32 | 7, 500, 30, 3, abi::PERF_CONTEXT_KERNEL, 0xff00 << 48, 0xff01 << 48];
        let sp = NATIVE.perf_registers[NATIVE.architecture.stack_pointer()];
        let value = |number| match number {
            _ if number == sp => 0x7000,
            _ if number == NATIVE.perf_instruction_pointer => 0x40_1000,
            _ => 0,
        };
        let registers =
            Vec::from_iter((0..64).filter(|it| NATIVE.perf_mask() >> it & 1 != 0).map(value));
        let words = [
            &head[..],
            &[abi::PERF_SAMPLE_REGS_ABI_64.into()],
            &registers,
            &[24, 11, 12, 13, 16, 99],
        ]
        .concat();
        let (time, sample) = parse(&words).unwrap();
        assert_eq!(
            (time, sample.pid, sample.tid, sample.period, sample.cgroup),
            (500, 7, 8, 30, 99)
        );
        assert_eq!(sample.kernel, [Frame(0xff00 << 48), Frame(0xff01 << 48)]);
        let User::Copied(state, Some(stack)) = sample.user else { panic!("there is no stack") };
        assert_eq!((state.ip, state.sp, stack.len()), (0x40_1000, 0x7000, 16));
        assert!((0..words.len() - 1).all(|end| parse(&words[..end]).is_none()));
    }

    #[test]
    fn a_kernel_thread_has_no_user_part() {
        let (_, sample) = parse(&[2, 0, 500, 1, 0xff00 << 48, 0, 0]).unwrap();
        assert!(matches!(sample.user, User::Absent) && sample.kernel.len() == 1);
    }
}
