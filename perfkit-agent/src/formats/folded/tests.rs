//! Lines in the shapes that other profilers' writers give them.

use crate::formats::{WriteOptions, written};
use crate::profile::Profile;

fn read(text: &str) -> Vec<Profile> {
    written::read(text.as_bytes()).unwrap()
}

/// Each sample as `pid/tid thread: frame; frame count`, with each frame's module and line.
fn samples(text: &str) -> Vec<String> {
    let profile = &read(text)[0];
    Vec::from_iter(profile.samples.iter().map(|sample| {
        let frames = profile.stacks[sample.stack].iter().map(|&id| {
            let frame = &profile.frames[id];
            match profile.module_name(frame.module) {
                "" => profile.frame_name(id).into_owned(),
                module => format!("{}@{module}:{}", profile.frame_name(id), frame.line),
            }
        });
        let thread = &profile.threads[sample.thread];
        let (pid, tid) = (thread.pid.map_or(0, |it| it.0), thread.tid.map_or(0, |it| it.0));
        let (name, frames) = (&profile.texts[thread.name], Vec::from_iter(frames).join("; "));
        format!("{pid}/{tid} {name}: {frames} {}", sample.count)
    }))
}

fn again(text: &str) -> String {
    let options = WriteOptions { annotate: true, ..WriteOptions::default() };
    written::text("a.folded", &options, &read(text))
}

#[test]
fn py_spy_has_processes_threads_files_and_empty_stacks() {
    let text = "<module> (a b.py:9);f (lib (old)/c.py);memcpy (libc.so.6) 2\n 1\n3\n\
        process 7:\"python a.py\";process 8:\"w\";thread (9): MainThread;run (<string>:1) 4\n\
        thread (0x7F00);g (x - y.py:2) 5\n";
    let expected = [
        "0/0 : <module>@a b.py:9; f@c.py:0; memcpy@libc.so.6:0 2",
        "0/0 :  1",
        "0/0 :  3",
        "8/9 MainThread: run@<string>:1 4",
        "0/0 thread (0x7F00): g@x - y.py:2 5",
    ];
    assert_eq!(samples(text), expected);
}

#[test]
fn rbspy_has_files_too() {
    let text = "<main> - /srv/a.rb:3;block (2 levels) in <main> - /srv/a.rb:5;sleep [c function] - (unknown) 6\n";
    let frames = "<main>@a.rb:3; block (2 levels) in <main>@a.rb:5; sleep [c function]@(unknown):0";
    assert_eq!(samples(text), [format!("0/0 : {frames} 6")]);
}

#[test]
fn async_profiler_has_tiers_and_threads() {
    let text = "[pool 1 tid=12];java/lang/Thread.run_[0];A.b_[1];A.c_[j];A.d_[i];read_[k] 3\n";
    assert_eq!(samples(text), ["0/12 pool 1: java/lang/Thread.run; A.b; A.c; A.d; read 3"]);
    assert_eq!(again(text), "pool 1;java/lang/Thread.run_[j];A.b_[j];A.c_[j];A.d_[i];read_[k] 3\n");
    assert_eq!(samples("Shop.main;Shop.sell 2\n"), ["0/0 : Shop.main; Shop.sell 2"]);
}

#[test]
fn the_first_name_is_a_comm_unless_it_looks_like_a_frame() {
    for root in ["_start", "unix`thread_start", "runtime.goexit", "main", "sys::Thread::new"] {
        assert_eq!(samples(&format!("{root};f 1\n")), [format!("0/0 : {root}; f 1")]);
    }
    assert_eq!(samples("main;_start;main 1\n"), ["0/0 main: _start; main 1"]);
    assert_eq!(samples("a;f_[w] 1\nb;g 1\nx::y;h 1\n")[2], "0/0 x::y: h 1");
}

#[test]
fn fractions_add_up_exactly() {
    assert_eq!(
        again("a;f 0.1\na;f 0.2\na;g 2\na;h 1.5e-3\na;i 1e+3\n"),
        "a;f 0.3\na;g 2\na;h 0.0015\na;i 1000\n"
    );
    let late = format!("{}a;f 0.25\n", "a;f 1\n".repeat(100_000));
    assert_eq!(again(&late), "a;f 100000.25\n");
}

#[test]
fn of_two_columns_the_second_counts() {
    assert_eq!(again("a;f 1 2\na;g 3 0\na 0 4\n"), "a 4\na;f 2\n");
    assert_eq!(again("a;f 1 2\na;g 3\n"), "a;f 1 2\na;g 3\n");
}
