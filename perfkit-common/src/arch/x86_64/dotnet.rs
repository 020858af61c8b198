//! The frames of .NET's code, which has Windows's unwind information on Linux too.
//!
//! That lists what the prologue does, last first. An epilogue is told by its instructions.

use crate::runtimes::Thread;
use crate::runtimes::dotnet::{FrameRule, Function};

/// The frame pointer, by its number in an instruction.
const BP: u64 = 5;
const MAX_POPS: u32 = 10;
const MAX_CODES: u32 = 64;
/// The version, with any flags for handlers. Other flags chain it to more information.
const VERSION_MASK: u64 = 0xe7;

/// Finds the frame at `ip`. Returns false if the information cannot be read.
#[inline(always)]
pub fn describe<T: Thread>(
    function: &mut Function,
    ip: u64,
    is_interrupted: bool,
    memory: &mut T,
) -> bool {
    if is_interrupted && is_in_epilogue(function, ip, memory) {
        return true;
    }
    let header = memory.peek(function.unwind_info);
    let (done, count) = (ip.wrapping_sub(function.code.start), header >> 16 & 0xff);
    function.frame =
        FrameRule { is_unknown: (header & VERSION_MASK != 1).into(), ..FrameRule::FRAMELESS };
    function.position = 0;
    T::repeat(MAX_CODES, |_| {
        function.position < count && {
            let code = memory.peek(
                function
                    .unwind_info
                    .wrapping_add(4)
                    .wrapping_add(function.position.wrapping_mul(2)),
            );
            let (operation, info, operand) = (code >> 8 & 15, code >> 12 & 15, (code >> 16) as u32);
            let mut frame = function.frame;
            // No instruction ends at 0, so this is a page that cannot be read.
            if code & 0xffff == 0 {
                function.unwind_info = 0;
                return false;
            }
            let (slots, bytes) = match (operation, info) {
                (0, BP) => {
                    frame.frame_pointer = frame.return_address;
                    (1, 8)
                }
                (0, _) => (1, 8),
                (1, 0) => (2, (operand & 0xffff) * 8),
                (1, _) => (3, operand),
                (2, _) => (1, info as u32 * 8 + 8),
                // Only a function that allocates on its stack says where its frame pointer is.
                (3 | 11, _) => {
                    let distance = if operation == 3 { header as u32 >> 28 } else { operand };
                    (frame.base, frame.return_address) = (distance.wrapping_mul(16), 0);
                    (if operation == 3 { 1 } else { 3 }, 0)
                }
                // These save a register inside the frame.
                (4 | 8, _) => (2, 0),
                (5 | 9, _) => (3, 0),
                _ => {
                    frame.is_unknown = 1;
                    (1, 0)
                }
            };
            frame.return_address = frame.return_address.wrapping_add(bytes);
            if code & 0xff <= done {
                function.frame = frame;
            }
            function.position = function.position.wrapping_add(slots);
            true
        }
    });
    header != 0 && function.unwind_info != 0
}

/// Once the stack pointer is restored, an epilogue only pops, and then returns or jumps away.
#[inline(always)]
fn is_in_epilogue<T: Thread>(function: &mut Function, ip: u64, memory: &mut T) -> bool {
    (function.frame, function.position) = (FrameRule::FRAMELESS, ip);
    T::repeat(MAX_POPS, |_| {
        let code = memory.peek(function.position);
        let len = u64::from(code & 0xf8 == 0x58) + 2 * u64::from(code & 0xf8ff == 0x5841);
        if code & 0xff == 0x58 + BP {
            function.frame.frame_pointer = function.frame.return_address;
        }
        function.frame.return_address =
            function.frame.return_address.wrapping_add(if len == 0 { 0 } else { 8 });
        function.position = function.position.wrapping_add(len);
        len != 0
    });
    let code = memory.peek(ip);
    let target = ip.wrapping_add(5).wrapping_add_signed(((code >> 8) as i32).into());
    // `ret`, `jmp [rip + …]`, and the jump with REX.W that marks a tail call.
    function.position != ip
        || code & 0xff == 0xc3
        || code & 0xffff == 0x25ff
        || code & 0x38_fff8 == 0x20_ff48
        || code & 0xff == 0xe9 && !function.code.contains(target)
}
