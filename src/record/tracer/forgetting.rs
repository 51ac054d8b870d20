//! Keeps the records that wait for a snapshot within bounds, however long the wait.

use std::time::{Duration, Instant};

use super::backlog::Role;
use super::held::Common;
use super::switches::Appearances;
use super::trace_ring::{RingCopy, Storage, TraceRing};

/// Switches that outgrow both this and their ring's size are thinned.
const MIN_THINNING_SIZE: usize = 256 << 10;
/// A filtered trace can reach back through any number of switches. It is cut to where they fit in
/// this, or in its ring's size if that is more.
const MIN_SWITCH_LIMIT: usize = 16 << 20;
const LOG_LIMIT: usize = 1 << 20;
/// Finding a horizon takes a copy of the ring.
const HORIZON_LIFETIME: Duration = Duration::from_secs(10);

pub(super) struct Forgetting {
    storage: Storage,
    saves_trace: bool,
    /// For each ring, the size of its switches after they were last thinned.
    thinned_sizes: Vec<usize>,
    horizons_found: Instant,
}

impl Forgetting {
    pub fn new(storage: Storage, saves_trace: bool) -> Self {
        Self { storage, saves_trace, thinned_sizes: Vec::new(), horizons_found: Instant::now() }
    }

    /// For each CPU. A wait's scheduler events can take more room than its trace.
    pub fn wakeup_limit(&self) -> usize {
        let Storage { sizes, sample_limit, .. } = self.storage;
        sample_limit.map_or(usize::MAX, |_| (2 * sizes.trace as usize).max(MIN_THINNING_SIZE))
    }

    fn find_horizon(&self, ring: &mut TraceRing) {
        let has_history = self.saves_trace && self.storage.sample_limit.is_some();
        ring.find_horizon(has_history.then(|| ring.copy()).as_ref());
    }

    pub fn refresh_horizons(&mut self, rings: &mut [TraceRing]) {
        if !self.saves_trace || self.horizons_found.elapsed() > HORIZON_LIFETIME {
            rings.iter_mut().for_each(|ring| self.find_horizon(ring));
            self.horizons_found = Instant::now();
        }
    }

    pub fn stay_within_limits(&mut self, rings: &mut [TraceRing], common: &mut Common) {
        let Storage { sizes, sample_limit, .. } = self.storage;
        let sample_limit = sample_limit.unwrap_or(usize::MAX);
        let (usual, most) = match self.saves_trace {
            true => (sizes.trace as usize, MIN_SWITCH_LIMIT),
            false => (sample_limit, MIN_THINNING_SIZE),
        };
        let (usual, most) = (usual.max(MIN_THINNING_SIZE), usual.max(most));
        let logged_from = common.log.shrink_to(LOG_LIMIT).unwrap_or(0);
        self.thinned_sizes.resize(rings.len(), 0);
        for index in 0..rings.len() {
            let ring = &mut rings[index];
            ring.held.shrink(sample_limit, usual);
            ring.usable_from = ring.usable_from.max(logged_from);
            let switches = &ring.held.switches.backlog;
            if switches.size() > usual.max(self.thinned_sizes[index] * 3 / 2) {
                ring.usable_from = ring.usable_from.max(switches.fits_from(most));
                ring.held.drop_samples_before(ring.usable_from);
                self.find_horizon(ring);
                let (horizon, elsewhere) = (ring.horizon, appearances(rings, rings[index].horizon));
                let switches = &mut rings[index].held.switches;
                switches.thin_before(horizon, &elsewhere, &common.traced);
                self.thinned_sizes[index] = switches.backlog.size();
            }
        }
    }
}

/// Drops all that a snapshot of these `copies` does not need, and says how far back it reaches.
pub(super) fn trim(rings: &mut [TraceRing], copies: &[RingCopy], common: &mut Common) -> u64 {
    let Common { log, traced, .. } = common;
    for (index, ring) in rings.iter_mut().enumerate() {
        ring.find_horizon(copies.get(index));
    }
    let newest = rings.iter().map(|ring| ring.horizon).max().unwrap_or(0);
    let elsewhere = appearances(rings, newest);
    for ring in rings.iter_mut() {
        ring.held.switches.thin_before(ring.horizon, &elsewhere, traced);
        if ring.ring.aux_size() == 0 {
            // With only samples, a stay that is missing would read as a wait.
            ring.held.switches.backlog.forget_before(newest);
        }
    }
    let has_run = |ring: &&TraceRing| ring.sightings().next().is_some();
    let since = rings.iter().filter(has_run).map(|ring| ring.horizon).min().unwrap_or(0);
    // Whether the trace was on at that time is said by the last stop or start before it.
    let mut older = log.entries().range(..log.count_before(since));
    log.thin(older.rposition(|entry| entry.role != Role::Other).unwrap_or(0), |_| false);
    since
}

/// When threads appear before `until` in what a snapshot would hold.
fn appearances(rings: &[TraceRing], until: u64) -> Appearances {
    let mut appearances = Appearances::default();
    for ring in rings {
        let switches = &ring.held.switches.backlog;
        let shown = switches.entries().range(..switches.count_before(until));
        for entry in shown.filter(|entry| entry.time >= ring.horizon) {
            appearances.entry(entry.tid).or_default().push(entry.time);
        }
    }
    appearances.values_mut().for_each(|times| times.sort_unstable());
    appearances
}
