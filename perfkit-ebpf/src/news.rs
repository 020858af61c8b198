//! Tells the agent, once, of a process or of a runtime's code that a sample has met.

use perfkit_common::frame::mix;
use perfkit_common::maps::KNOWN_NEWS;
use perfkit_common::message::{Header, News, Sample, kind};

use crate::kernel::{self, Lookup, config};
use crate::maps::TOLD;

/// Makes all news that follows part of this sample. A process that is older than the agent may have
/// a runtime that the agent does not know of yet, unless this CPU has just met it.
#[inline(always)]
pub fn begin(news: &mut News, sample: &Sample, just_met: bool) {
    let key = &sample.key;
    news.header = Header { kind: kind::NEW_PROCESS, ..sample.header };
    (news.pid, news.tid) = (key.pid, key.tid);
    if !just_met {
        let life = u64::from(key.pid) << 32 | u64::from(key.execs);
        news.code.hash = mix(mix(config!(seed), key.started), life);
        tell(news);
    }
    news.header.kind = kind::NEW_CODE;
}

#[inline(always)]
pub fn tell(news: &News) {
    if let Some(told) = TOLD.find(&(news.code.hash as u32 % KNOWN_NEWS as u32))
        && *told != news.code.hash
        && !kernel::is_crowded()
        && kernel::send(news, size_of::<News>(), true)
    {
        *told = news.code.hash;
    }
}
