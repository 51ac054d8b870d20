//! Keeps hardware breakpoints on some probes in every thread, wherever their code is mapped.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::opening::{Outlets, Reach};
use super::probes::{Probe, Probes};
use crate::record::RecordError;
use crate::record::sys::Event;
use crate::recording::write::ProcessMapping;

const MAX_ADDRESSES: usize = 256;

/// One probe's breakpoints in one process.
struct Armed {
    /// `None` once the process has run `exec`. The events are kept for children that it forked before.
    pid: Option<u32>,
    probe: usize,
    address: u64,
    /// Each with its id.
    events: Vec<(u64, Event)>,
}

pub(super) struct Breakpoints {
    pub probes: Probes,
    pub reach: Reach,
    armed: Vec<Armed>,
    probe_of_event: HashMap<u64, usize>,
    /// For each probe.
    was_armed: Vec<bool>,
    /// Where breakpoints are or lately were, the newest last.
    pub addresses: VecDeque<u64>,
    is_enabled: bool,
}

impl Breakpoints {
    pub fn new(probes: Probes, reach: Reach, is_enabled: bool) -> Self {
        Self {
            was_armed: vec![false; probes.count()],
            probes,
            reach,
            armed: Vec::new(),
            probe_of_event: HashMap::new(),
            addresses: VecDeque::new(),
            is_enabled,
        }
    }

    pub fn probe_of_event(&self, id: u64) -> Option<usize> {
        self.probe_of_event.get(&id).copied()
    }

    pub fn never_armed(&self) -> impl Iterator<Item = &Probe> {
        let probes = self.probes.0.iter().zip(&self.was_armed);
        probes.filter(|&(probe, &was_armed)| !was_armed && probe.is_named()).map(|(probe, _)| probe)
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    pub fn set_enabled(&mut self, enabled: bool) -> Result<(), RecordError> {
        self.is_enabled = enabled;
        let switch = if enabled { Event::enable } else { Event::disable };
        // Ends come on before starts, or a start could pair up with a later span's end.
        let probes = &self.probes.0;
        self.armed.sort_by_key(|armed| probes[armed.probe].purposes.wakes_recorder() != enabled);
        let mut events = self.armed.iter().flat_map(|armed| &armed.events);
        let result = events.try_for_each(|(_, event)| switch(event));
        result.map_err(RecordError::while_trying_to("switch a breakpoint"))
    }

    /// For how long the threads have run with the breakpoints on.
    pub fn cpu_time(&self) -> Duration {
        let of_probe = |probe| {
            let armed = self.armed.iter().filter(|armed| armed.probe == probe);
            armed
                .flat_map(|armed| &armed.events)
                .filter_map(|(_, event)| event.time_running().ok())
                .sum()
        };
        Duration::from_nanos((0..self.probes.count()).map(of_probe).max().unwrap_or(0))
    }

    pub fn note_exec(&mut self, pid: u32) {
        let replaced = self.armed.iter_mut().filter(|armed| armed.pid == Some(pid));
        replaced.for_each(|armed| armed.pid = None);
    }

    /// Arms a probe if `mapping` holds its code, and disarms it if `mapping` has taken its place.
    /// False if some thread had to be left out.
    pub fn follow_mapping(
        &mut self,
        index: usize,
        pid: u32,
        mapping: &ProcessMapping,
        outlets: Outlets,
    ) -> Result<bool, RecordError> {
        let Probe { site, purposes } = &self.probes.0[index];
        let (address, purposes) = (site.address_in(mapping), *purposes);
        let is_here = |armed: &Armed| armed.pid == Some(pid) && armed.probe == index;
        self.remove(|armed| {
            is_here(armed) && mapping.contains(armed.address) && address != Some(armed.address)
        });
        let Some(address) = address else {
            return Ok(true);
        };
        // A library may be loaded again elsewhere, and the pid of a dead process may be reused. A
        // gate has no ring, so it always seems to have ended.
        self.remove(|armed| {
            (is_here(armed) && armed.address != address)
                || (!purposes.is_gate() && armed.events.iter().all(|(_, event)| event.has_ended()))
        });
        if self.armed.iter().any(is_here) {
            return Ok(true);
        }
        let opened = self.reach.open((address, purposes), self.is_enabled, pid, outlets)?;
        let mut events = Vec::new();
        for event in opened.events {
            let id = event.id().map_err(RecordError::while_trying_to("identify a breakpoint"))?;
            self.probe_of_event.insert(id, index);
            events.push((id, event));
        }
        if !events.is_empty() {
            self.armed.push(Armed { pid: Some(pid), probe: index, address, events });
            self.was_armed[index] = true;
            self.addresses.retain(|&known| known != address);
            self.addresses.push_back(address);
            self.addresses.drain(..self.addresses.len().saturating_sub(MAX_ADDRESSES));
        }
        Ok(!opened.is_partial)
    }

    fn remove(&mut self, is_obsolete: impl Fn(&Armed) -> bool) {
        for armed in self.armed.extract_if(.., |armed| is_obsolete(armed)) {
            for (id, _) in armed.events {
                self.probe_of_event.remove(&id);
            }
        }
    }
}
