//! Unwinds the whole stack of a JVM's thread, since native and generated frames take turns there.

use perfkit_common::arch::NATIVE;
use perfkit_common::runtimes::{Layouts, Workspace, hotspot};

use crate::notification;
use crate::scratch::Scratch;

super::stage!(unwind: hotspot_event, hotspot_trace, hotspot_wait);

#[inline(always)]
fn unwind(
    layouts: &Layouts,
    workspace: &mut Workspace,
    Scratch { unwinder, state, stack, .. }: &mut Scratch,
) {
    notification::report_long_name(&mut unwinder.task.notification, &state.sample.key);
    unwinder.run(
        state,
        stack,
        #[inline(always)]
        |walk, task| {
            if layouts.hotspot.has_code_at(walk.address()) {
                hotspot::step(walk, layouts, &mut workspace.hotspot, task)
            } else {
                walk.step(NATIVE, task)
            }
        },
    );
}
