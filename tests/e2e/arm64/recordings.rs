//! Each architecture reads the other's recordings.

use super::guest::{Scenario, build};

const ROUTE: [&str; 3] = ["signalled", "handler", "leaf"];

pub const BOTH_WAYS: Scenario = Scenario {
    prepare: |lab, _| {
        build(lab, "routes.c", "");
        build(lab, "steps.c", "-fno-omit-frame-pointer -o guest/framed_steps");
        lab.build("routes.c", "");
        lab.run(
            "perf --buildid-dir \"$PWD/guest/host-ids\" record --buildid-all -e cpu-clock:u -F 299 --call-graph dwarf,32768 -o guest/host.data -- ./routes signalled 500
             perfkit record -F 299 -o guest/own.data -- ./routes signalled 500",
        );
        "perf --buildid-dir /work/guest-ids record --buildid-all -e cycles -F 199 --call-graph dwarf,4096 -o guest.data -- sh -c 'routes libc 700; routes vdso 700' > /dev/null
         perf --buildid-dir /work/guest-ids record -e cpu-clock:u -F 499 -g -o framed.data -- framed_steps 1000
         perf script -i framed.data -F comm,ip,sym > framed.txt
         rm -rf guest-ids/*kernel*
         record own -F 199 -o own.data -- sh -c 'routes signalled 500; dd if=/dev/zero of=/dev/null count=20000'
         perf script -i own.data -F comm,ip,sym > own.txt
         PERF_BUILDID_DIR=/usr/bin/host-ids perfkit convert /usr/bin/host.data -o host.folded
         perfkit convert /usr/bin/own.data -o host-own.folded".into()
    },
    check: |lab, _| {
        for file in ["host.folded", "host-own.folded"] {
            lab.stacks(file).expect_share(95.0, |stack| stack.descends(&ROUTE));
        }
        let by_perf = lab.read("own.txt");
        assert!(
            [" handler\n", " vfs_read\n"].iter().all(|name| by_perf.contains(name)),
            "{by_perf}"
        );
        lab.run("perfkit convert own.data -o again.folded && cmp own.folded again.folded");
        lab.run("PERF_BUILDID_DIR=guest-ids perfkit convert guest.data -o guest.folded");
        for route in ["libc", "vdso"] {
            let stacks = super::guest::whole(lab, "guest", "routes", 97.0);
            stacks.through(route).expect_share(100.0, |stack| stack.descends(&[route]));
        }
        let without = lab.run("perfkit convert guest.data -o bare.folded");
        assert!(without.stderr.contains("no names for"), "{}", without.stderr);
        lab.stacks("bare.folded").of("routes").expect_share(95.0, |stack| stack.is_truncated());
        lab.run("PERF_BUILDID_DIR=guest-ids perfkit convert framed.data -o framed.folded");
        lab.stacks("framed.folded")
            .through("leaf")
            .expect_share(100.0, |it| it.has_call("large_frame", "leaf"));
    },
};
