//! Tells the agent, once, of a process or of a runtime's code that a sample has met.

use perfkit_common::frame::mix;
use perfkit_common::maps::REPORTED_SLOTS;
use perfkit_common::message::{Header, Notification, Sample, kind};

use crate::kernel::{Lookup, config};
use crate::maps::REPORTED;
use crate::ring;

/// Makes all notifications that follow part of this sample. A process that is older than the agent may have
/// a runtime that the agent does not know of yet, unless this CPU has just met it.
#[inline(always)]
pub fn begin(notification: &mut Notification, sample: &Sample, just_met: bool) {
    let key = &sample.key;
    notification.header = Header { kind: kind::NEW_PROCESS, ..sample.header };
    (notification.pid, notification.tid) = (key.pid, key.tid);
    if !just_met {
        let life = u64::from(key.pid) << 32 | u64::from(key.execs);
        notification.code.hash = mix(mix(config!(seed), key.started), life);
        report_once(notification);
    }
    notification.header.kind = kind::NEW_CODE;
}

#[inline(always)]
pub fn report_once(notification: &Notification) {
    if let Some(reported) = REPORTED.find(&(notification.code.hash as u32 % REPORTED_SLOTS as u32))
        && *reported != notification.code.hash
        && !ring::is_crowded()
        && ring::send(notification, size_of::<Notification>(), true)
    {
        *reported = notification.code.hash;
    }
}
