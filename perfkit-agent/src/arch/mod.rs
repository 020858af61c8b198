//! What differs between architectures in how perf events give registers.

mod x86_64;

pub use x86_64::{ARCHITECTURE, USER_REGISTERS, user_registers};
