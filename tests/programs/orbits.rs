//! Spends a third of a second in a method of a type in a module.

use std::hint::black_box;
use std::time::{Duration, Instant};

mod sky {
    pub struct Planet(pub u64);

    impl Planet {
        #[inline(never)]
        pub fn revolve(&mut self) {
            for _ in 0..100_000 {
                self.0 = super::black_box(self.0 + 1);
            }
        }
    }
}

fn main() {
    let (start, mut planet) = (Instant::now(), sky::Planet(0));
    while start.elapsed() < Duration::from_millis(333) {
        black_box(&mut planet).revolve();
    }
}
