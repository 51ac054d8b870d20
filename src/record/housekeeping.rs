//! What the recorder does while it waits, so that its next snapshot is quick and has room.

use std::time::{Duration, Instant};

use super::code::Code;
use super::destination::Destination;
use super::inventory::Inventory;
use super::tracer::Tracer;
use super::{Options, TraceMode};

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Housekeeping {
    /// `None` if there are no snapshots to prepare.
    due: Option<Instant>,
    /// The time of the newest record at the last round. What was mapped by then is here to stay.
    settled: u64,
    /// Files are copied early rather than hold more descriptors than this.
    max_held_files: usize,
    /// On whole CPUs, copying every program that runs would disturb a short recording.
    copies_early: bool,
}

impl Housekeeping {
    pub fn new(options: &Options, descriptor_limit: u64) -> Self {
        let delay = if options.archives() { Duration::ZERO } else { INTERVAL };
        Self {
            due: (options.mode == TraceMode::Snapshot).then(|| Instant::now() + delay),
            settled: 0,
            max_held_files: (descriptor_limit / 2).min(1 << 14) as usize,
            copies_early: options.archives() || options.cpus.is_none() || options.cgroup.is_some(),
        }
    }

    pub fn timeout(&self) -> Option<Duration> {
        Some(self.due?.saturating_duration_since(Instant::now()))
    }

    fn holds_too_many_files(&self, inventory: &Inventory) -> bool {
        let library = &inventory.library;
        library.len() > self.max_held_files && library.unrequested().count() > self.max_held_files
    }

    pub fn run(&mut self, tracer: &mut Tracer, inventory: &Inventory, output: &mut Destination) {
        if self.holds_too_many_files(inventory) {
            output.save_code(inventory.library.unrequested().cloned());
        }
        if self.timeout() != Some(Duration::ZERO) {
            return;
        }
        output.reserve();
        if self.copies_early && inventory.library.unrequested().next().is_some() {
            let mut sightings = tracer.sightings();
            sightings.extend(inventory.standing_threads());
            let code = inventory.census.lasting_code(&sightings, self.settled);
            output.save_code(code.iter().filter_map(Code::image).cloned());
        }
        (self.due, self.settled) = (Some(Instant::now() + INTERVAL), inventory.census.newest());
    }
}
