//! Keeps hardware breakpoints on the triggers' code in every thread, wherever that code is mapped.

use std::collections::HashMap;

use super::probes::Probe;
use crate::record::attrs::EventKind;
use crate::record::cpu_rings::CpuRings;
use crate::record::machine::Obstacle;
use crate::record::sys::Event;
use crate::record::target::{Arrival, for_each_thread};
use crate::record::{RecordError, procfs};
use crate::recording::write::ProcessMapping;

/// Which threads get breakpoints.
pub(crate) enum Reach {
    /// These, and not the threads that they create.
    Threads(Vec<u32>),
    Processes(Vec<u32>),
    /// Any process whose mappings we learn of.
    Everything,
}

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
    reach: Reach,
    armed: Vec<Armed>,
    probe_of_event: HashMap<u64, usize>,
    is_enabled: bool,
}

impl Breakpoints {
    pub fn new(reach: Reach) -> Self {
        Self { reach, armed: Vec::new(), probe_of_event: HashMap::new(), is_enabled: false }
    }

    pub fn probe_of_event(&self, id: u64) -> Option<usize> {
        self.probe_of_event.get(&id).copied()
    }

    pub fn has_armed(&self, probe: usize) -> bool {
        self.armed.iter().any(|armed| armed.probe == probe)
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    pub fn set_enabled(&mut self, enabled: bool) -> Result<(), RecordError> {
        self.is_enabled = enabled;
        let switch = if enabled { Event::enable } else { Event::disable };
        let mut events = self.armed.iter().flat_map(|armed| &armed.events);
        let result = events.try_for_each(|(_, event)| switch(event));
        result.map_err(RecordError::while_trying_to("switch a breakpoint"))
    }

    pub fn note_exec(&mut self, pid: u32) {
        let replaced = self.armed.iter_mut().filter(|armed| armed.pid == Some(pid));
        replaced.for_each(|armed| armed.pid = None);
    }

    /// Arms a probe if `mapping` holds its code, and disarms it if `mapping` has taken its place.
    pub fn follow_mapping(
        &mut self,
        (index, probe): (usize, &Probe),
        pid: u32,
        mapping: &ProcessMapping,
        rings: &CpuRings,
    ) -> Result<(), RecordError> {
        let address = probe.site.address_in(mapping);
        let is_here = |armed: &Armed| armed.pid == Some(pid) && armed.probe == index;
        self.remove(|armed| {
            is_here(armed) && mapping.contains(armed.address) && address != Some(armed.address)
        });
        let Some(address) = address else {
            return Ok(());
        };
        // A library may be loaded again elsewhere, and the pid of a dead process may be reused.
        self.remove(|armed| {
            (is_here(armed) && armed.address != address)
                || armed.events.iter().all(|(_, event)| event.has_ended())
        });
        if self.armed.iter().any(is_here) {
            return Ok(());
        }
        let mut events = Vec::new();
        for event in self.open(probe, pid, address, rings)? {
            let id = event.id().map_err(RecordError::while_trying_to("identify a breakpoint"))?;
            self.probe_of_event.insert(id, index);
            events.push((id, event));
        }
        if !events.is_empty() {
            self.armed.push(Armed { pid: Some(pid), probe: index, address, events });
        }
        Ok(())
    }

    fn remove(&mut self, is_obsolete: impl Fn(&Armed) -> bool) {
        for armed in self.armed.extract_if(.., |armed| is_obsolete(armed)) {
            for (id, _) in armed.events {
                self.probe_of_event.remove(&id);
            }
        }
    }

    fn open(
        &self,
        probe: &Probe,
        pid: u32,
        address: u64,
        rings: &CpuRings,
    ) -> Result<Vec<Event>, RecordError> {
        let mut kind = EventKind::breakpoint(address);
        kind.attr.set_disabled((!self.is_enabled).into());
        // Another program would have other code at this address.
        kind.attr.set_remove_on_exec(1);
        // The start of a span can wait in the ring until its stop arrives.
        kind.attr.wakeup_events = (probe.purposes.fires || probe.purposes.stops_span).into();
        let mut events = Vec::new();
        match &self.reach {
            Reach::Threads(tids) => {
                for tid in procfs::threads(pid).into_iter().filter(|tid| tids.contains(tid)) {
                    events.extend(open_in_thread(kind, tid, rings)?);
                }
            }
            Reach::Processes(pids) if !pids.contains(&pid) => {}
            _ if pid == std::process::id() || pid == 0 => {}
            _ => for_each_thread(pid, |tid, arrival| {
                match open_in_thread(kind.inherited(true), tid, rings) {
                    // It has most likely inherited the breakpoints that fill its registers.
                    Err(RecordError::Machine(Obstacle::NoFreeBreakpoint))
                        if arrival == Arrival::Late => {}
                    opened => events.extend(opened?),
                }
                Ok::<_, RecordError>(())
            })?,
        }
        Ok(events)
    }
}

fn open_in_thread(
    mut kind: EventKind,
    tid: u32,
    rings: &CpuRings,
) -> Result<Vec<Event>, RecordError> {
    match rings.open(&kind, Some(tid)) {
        // `remove_on_exec` came with Linux 5.13.
        Err(RecordError::Machine(Obstacle::Refused { .. })) => {
            kind.attr.set_remove_on_exec(0);
            rings.open(&kind, Some(tid))
        }
        result => result,
    }
}
