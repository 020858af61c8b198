//! Frames have the names that their authors gave them.

use crate::harness::Lab;

#[test]
fn cpp_names_are_demangled() {
    let Some(lab) = Lab::new(&["g++"]) else { return };
    lab.build("shapes.cpp", "");
    let stacks = lab.record("-- ./shapes 300").stacks;
    stacks.expect_share(90.0, |stack| stack.has_call("main", "geometry::Circle<double>::area"));
}

#[test]
fn rust_names_are_demangled_in_both_schemes() {
    let Some(lab) = Lab::new(&["rustc"]) else { return };
    for flags in ["", "-C symbol-mangling-version=v0"] {
        lab.build("orbits.rs", flags);
        lab.record("-- ./orbits").stacks.expect_share(90.0, |stack| {
            // The two schemes differ in whether the type stands in angle brackets.
            let is_method = stack.leaf().replace(['<', '>'], "") == "orbits::sky::Planet::revolve";
            is_method && stack.passes_through(&["_start", "main", "orbits::main"])
        });
    }
}

#[test]
fn kernel_frames_are_named_and_follow_their_callers() {
    let Some(lab) = Lab::with("modes", &[]) else { return };
    let stacks = lab.record("--annotate -- ./modes 300").stacks.through("in_kernel");
    let calls = ["_start", "main", "in_kernel", "do_syscall_64_[k]", "vfs_read_[k]"];
    stacks.expect_share(90.0, |stack| stack.passes_through(&calls));
    stacks.expect_share(99.0, |stack| !stack.frames.iter().any(|name| name.ends_with("]_[k]")));
}

#[test]
fn a_function_with_no_symbol_goes_by_its_module() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("split.c", "-s");
    let stacks = lab.record("-- ./split 300").stacks;
    stacks.expect_share(80.0, |stack| stack.root() == "[split]" && stack.leaf() == "[split]");
}

#[test]
fn a_distributions_server_is_unwound_from_its_entry_to_its_commands() {
    let Some(lab) = Lab::new(&["redis-server", "redis-benchmark"]) else { return };
    let server = lab.start("redis-server --port 0 --unixsocket redis.sock --save ''");
    server.wait_until("it listens", || lab.has("redis.sock"));
    let (recording, _) = lab.record_during(&format!("-p {}", server.pid()), |_| {
        lab.run("redis-benchmark -s redis.sock -q -n 200000 -P 16 -t set,get")
    });
    let stacks = recording.stacks.of("redis-server");
    stacks.expect_share(99.0, |stack| stack.passes_through(&["_start", "main", "aeMain"]));
    stacks.expect_share(5.0, |stack| stack.passes_through(&["readQueryFromClient", "call"]));
}
