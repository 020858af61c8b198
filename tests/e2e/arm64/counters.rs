//! The emulated PMU, beside perf. It has only cycles, which QEMU counts as nanoseconds.

use super::guest::{Scenario, build};

pub const CYCLES: Scenario = Scenario {
    prepare: |lab, _| {
        build(lab, "split.c", "");
        "record cycles -e cycles -F 199 -o cycles.txt -- split 3000
         perf record -e cycles -F 199 -o perf-cycles.data -- split 3000 > /dev/null
         perf script -i perf-cycles.data -F period,sym,ip > perf-cycles.txt
         perfkit stat --json --backend native -e cycles -o counted -- perf stat -x, -e cycles -o perf-counted -- split 3000 > counted.out
         perfkit stat --json --backend native -e cycles -o counted2 -- split 3000 > counted2.out".into()
    },
    check: |_, _| {},
};

pub const CROWDED: Scenario = Scenario {
    prepare: |lab, _| {
        build(lab, "split.c", "");
        "dmesg | grep -i pmu > pmu; ls /sys/bus/event_source/devices/*/events >> pmu
         perfkit stat --json --backend native -e cycles,cycles:u,cycles:k,r11,r11:u,r11:k,r011,r0011,r00011,r000011 -o crowded -- split 3000 > crowded.out
         perf stat -x, -e cycles,cycles:u,cycles:k,r11,r11:u,r11:k,r011,r0011,r00011,r000011 -o perf-crowded -- split 3000 > perf-crowded.out
         perf stat -a -e cycles,cycles,cycles,cycles,cycles,cycles,cycles,cycles,cycles,cycles,cycles,cycles,cycles -o /dev/null -- \
             sh -c 'perfkit record -e cycles -c 10000000 -o shared.folded --summary shared.json -- split 3000 > shared.out 2> shared.err'
         cat /proc/sys/kernel/perf_event_max_sample_rate >> pmu
         echo 250 > /proc/sys/kernel/perf_event_max_sample_rate
         record throttled -e cycles -c 1000000 -- split 2000
         perf record -e cycles -c 1000000 -o perf-throttled.data -- split 2000 > /dev/null; perf report --stats -i perf-throttled.data > perf-throttled".into()
    },
    check: |_, _| {},
};
