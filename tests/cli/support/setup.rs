//! How a scripted recording was set up. The bits are those of the kernel's `intel_pt/format`.

use super::program::number;

const BITS: [(&str, u32); 6] =
    [("cyc", 1), ("mtc", 9), ("tsc", 10), ("branch", 13), ("mtc_period", 14), ("notnt", 55)];

/// One TSC tick is one nanosecond, and the crystal ticks once in this many.
pub const CRYSTAL_NS: u64 = 10;

#[derive(Default)]
pub struct Setup(Vec<(String, u64)>);

impl Setup {
    /// Takes `NAME=NUMBER`.
    pub fn set(&mut self, term: &str) {
        let (name, value) = term.split_once('=').unwrap();
        self.get(name);
        self.0.push((name.into(), number(value)));
    }

    pub fn get(&self, name: &str) -> u64 {
        let default = match name {
            "cyc" | "mtc" | "mtc_period" | "notnt" | "aux-sample" => 0,
            "tsc" | "branch" => 1,
            // The kernel ties the TSC to perf's clock, and writes context-switch records.
            "stable-tsc" | "switch-events" => 1,
            // Unlike a real CPU's, the trace has a TSC before every packet.
            "stamps" => 1,
            _ => panic!("no such setting: {name}"),
        };
        self.0.iter().rfind(|(known, _)| known == name).map_or(default, |&(_, value)| value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name) != 0
    }

    pub fn config(&self) -> u64 {
        BITS.iter().fold(1, |config, &(name, shift)| config | self.get(name) << shift)
    }
}
