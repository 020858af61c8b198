//! Binaries that are too large for perfkit's memory, or damaged, cost no one else a stack.

use crate::harness::Lab;

#[test]
fn tables_that_exceed_their_room_take_turns_and_stay_right() {
    let Some(lab) = Lab::with("sprawl", &[]) else { return };
    let recording = lab.record("-- ./sprawl 30");
    let wide = recording.stacks.filter(|stack| stack.leaf().starts_with("wide_"));
    assert!(wide.total() > 300, "{}", recording.stacks);
    wide.expect_share(99.5, |stack| {
        let caller = stack.leaf().replace("wide", "call");
        stack.passes_through(&["_start", "main", &caller, stack.leaf()])
    });
}

#[test]
fn a_running_library_with_absurd_headers_costs_only_its_own_names() {
    let Some(lab) = Lab::with("host", &[]) else { return };
    lab.build("plugin.c", "-shared -fPIC");
    let mut plugin = std::fs::read(lab.path("plugin")).unwrap();
    // The loader never reads the section headers, of which this makes every offset and size absurd.
    let sections = u64::from_le_bytes(*plugin[40..].first_chunk().unwrap()) as usize;
    plugin[sections..].chunks_mut(64).for_each(|header| header[24..40].fill(0x7f));
    std::fs::write(lab.path("plugin"), plugin).unwrap();
    let recording = lab.record("-- ./host 0 300");
    let inside = recording.stacks.filter(|stack| stack.has("[plugin]") || stack.has("plugin_work"));
    recording.expect_count(inside.total(), recording.run.seconds_in("plugin_work"), 999.0, 15.0);
    inside.expect_share(99.5, |stack| stack.passes_through(&["_start", "main"]));
}
