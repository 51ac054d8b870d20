//! Reads the breakpoints' samples from the rings of all CPUs, and puts them in order of time.

use std::os::fd::BorrowedFd;

use super::judge::Pass;
use crate::record::attrs::EventKind;
use crate::record::cpu_rings::CpuRings;
use crate::recording::Sideband;
use crate::recording::format::register;

/// A ring with less room than this may have dropped a hit.
const LOSS_MARGIN: usize = 256;

pub(super) struct Arrival {
    /// Its `probe` is yet to be filled in.
    pub pass: Pass,
    /// The ring filled up after this sample, so later hits may be missing.
    pub precedes_loss: bool,
}

pub(super) struct Inbox {
    pub rings: CpuRings,
    /// Hits that were read, but wait until no older one can still turn up in another ring.
    waiting: Vec<Arrival>,
    pub lost: u64,
}

impl Inbox {
    pub fn new(rings: CpuRings) -> Self {
        Self { rings, waiting: Vec::new(), lost: 0 }
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.descriptors()
    }

    pub fn has_backlog(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn clear(&mut self) {
        self.rings.rings().for_each(|ring| ring.drain(&mut Vec::new()));
        self.waiting.clear();
    }

    /// At least the hits that came before this call.
    pub fn take(&mut self) -> Vec<Arrival> {
        // A thread may have left an earlier hit in a ring that was read a moment too soon. A second
        // reading finds every hit that is older than the newest of the first.
        self.read_rings();
        let time = |arrival: &Arrival| arrival.pass.id.time;
        let Some(complete_until) = self.waiting.iter().map(time).max() else { return Vec::new() };
        self.read_rings();
        self.waiting.sort_by_key(time);
        let complete = self.waiting.partition_point(|arrival| time(arrival) <= complete_until);
        self.waiting.drain(..complete).collect()
    }

    pub fn take_unordered(&mut self) -> impl Iterator<Item = Arrival> {
        self.read_rings();
        self.waiting.drain(..)
    }

    fn read_rings(&mut self) {
        let (parser, mut drained) = (EventKind::breakpoint_with_stack(0).parser(), Vec::new());
        for ring in self.rings.rings() {
            drained.clear();
            ring.drain(&mut drained);
            for record in parser.records(&drained) {
                match record.content {
                    Some(Sideband::Trigger { arguments, .. }) => {
                        let fields = parser.fields(&record);
                        let pass = Pass {
                            id: record.id,
                            probe: 0,
                            address: fields.ip,
                            arguments: arguments.unwrap_or_default(),
                            stack_pointer: fields.register(register::SP).unwrap_or(0),
                            stack_top: fields.stack.first_chunk().copied().map(u64::from_le_bytes),
                        };
                        self.waiting.push(Arrival { pass, precedes_loss: false });
                    }
                    Some(Sideband::Lost { records }) => self.lost += records,
                    _ => {}
                }
            }
            if let Some(last) = self.waiting.last_mut() {
                last.precedes_loss |= drained.len() + LOSS_MARGIN > ring.data_size();
            }
        }
    }
}
