//! Tells the agent, once, of a process, a thread or a runtime's code that a sample has met.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use perfkit_common::frame::mix;
use perfkit_common::maps::{REPORTED_SLOTS, SampleKey};
use perfkit_common::message::{CodeWithTexts, Header, Notification, Sample, kind};

use crate::kernel::{Lookup, config, copy, global, read_user_words};
use crate::maps::REPORTED;
use crate::ring;

#[btf_map]
static WITH_TEXTS: PerCpuArray<CodeWithTexts, 1> = PerCpuArray::new();

/// Makes all notifications that follow part of this sample. A process that is older than the agent may have
/// a runtime that the agent does not know of yet, unless this CPU has just met it.
#[inline(always)]
pub fn begin(notification: &mut Notification, sample: &Sample, just_met: bool) {
    let key = &sample.key;
    notification.header = Header { kind: kind::NEW_PROCESS, ..sample.header };
    (notification.pid, notification.tid) = (key.pid, key.tid);
    if !just_met {
        notification.code.hash = life(key);
        report_once(notification, kind::NEW_PROCESS.into());
    }
}

/// A hash that tells a process from all others, and from itself before an exec.
#[inline(always)]
pub fn life(key: &SampleKey) -> u64 {
    mix(mix(config!(seed), key.started), u64::from(key.pid) << 32 | u64::from(key.execs))
}

/// Tells of a thread whose name the kernel may have cut.
#[inline(always)]
pub fn report_long_name(notification: &mut Notification, key: &SampleKey) {
    if key.comm[14] != 0 {
        let name = u128::from_le_bytes(key.comm);
        let words = [key.tid.into(), name as u64, (name >> 64) as u64];
        notification.code.hash = words.into_iter().fold(life(key), mix);
        report_once(notification, kind::NEW_THREAD.into());
    }
}

global! {
    /// Code whose texts are not all in memory is left for the agent to read.
    pub fn report_with_texts(notification: &mut Notification) -> u32 {
        if !is_reported(notification.code.hash)
            && let Some(message) = WITH_TEXTS.find(&0)
        {
            copy(&mut message.notification, notification);
            message.notification.header.kind = kind::CODE_WITH_TEXTS;
            let mut texts = notification.code.texts().into_iter().zip(&mut message.texts);
            if !texts.all(|((at, len), into)| at == 0 || len != 0 && read_user_words(into, len, at)) {
                report_once(notification, kind::NEW_CODE.into());
            } else if !ring::is_crowded() && ring::send(message, size_of::<CodeWithTexts>(), false) {
                mark(notification.code.hash);
            }
        }
        0
    }
}

global! {
    pub fn report_once(notification: &mut Notification; kind) -> u32 {
        if let Some(reported) = slot(notification.code.hash)
            && *reported != notification.code.hash
            && send(notification, kind as u32)
        {
            *reported = notification.code.hash;
        }
        0
    }
}

#[inline(always)]
pub fn send(notification: &mut Notification, kind: u32) -> bool {
    notification.header.kind = kind;
    !ring::is_crowded() && ring::send(notification, size_of::<Notification>(), true)
}

#[inline(always)]
pub fn is_reported(hash: u64) -> bool {
    slot(hash).is_some_and(|reported| *reported == hash)
}

/// Notes something as done that the agent need not hear of.
#[inline(always)]
pub fn mark(hash: u64) {
    if let Some(reported) = slot(hash) {
        *reported = hash;
    }
}

#[inline(always)]
fn slot(hash: u64) -> Option<&'static mut u64> {
    REPORTED.find(&(hash as u32 % REPORTED_SLOTS as u32))
}
