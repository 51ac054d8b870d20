//! The triggers of a running recording.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::breakpoints::Breakpoints;
use super::cost::{HitCost, is_heavy};
use super::hit::{Hit, RECORDED_EVENT_ID, describe_event, keep_worst};
use super::inbox::{Arrival, Inbox};
use super::judge::{Fired, Judge, Pass};
use super::opening::{Outlets, Reach};
use super::plan::TriggerPlan;
use super::poll_log::PollLog;
use super::thaw::Thaw;
use super::upgrades::UpgradeWatch;
use crate::record::cpu_rings::CpuRings;
use crate::record::machine::Obstacle;
use crate::record::tracer::Tracer;
use crate::record::tracker::TaskChange;
use crate::record::trigger_notice::{BreakpointLoad, NoFreeze, TriggerNotice, TriggerTally};
use crate::record::{Notice, Observer, RecordError, procfs};
use crate::recording::write::{EventDescription, ProcessMapping, Synthetic};

/// When the breakpoints have cost this much, their share is looked at, so that a long recording
/// hears of it early.
const EARLY_COST: Duration = Duration::from_secs(2);
/// With this many more open threads than at the last time, those whose exit was lost are looked for.
const SWEEP_STEP: usize = 16_384;

pub(in crate::record) struct Triggers {
    inbox: Inbox,
    breakpoints: Breakpoints,
    gates: Breakpoints,
    pub polls: Option<PollLog>,
    /// The gates freeze the trace at a hit. Otherwise they are those of `--only-between`.
    freezes: bool,
    /// Set if the recording goes on after a freeze.
    thaw: Option<Thaw>,
    has_missed_gate: bool,
    upgrades: UpgradeWatch,
    /// Not yet given to the observer.
    notices: Vec<TriggerNotice>,

    judge: Judge,
    cost: HitCost,
    hits: u64,
    total_cost: Duration,
    /// Threads that have exited, with the time. Their last hits may still be in the rings.
    exits: Vec<(u32, u64)>,
    sweep_at: usize,
    /// Arming a breakpoint polls its ring, which can consume the wake-up for a hit.
    may_have_missed_wakeup: bool,

    after: Duration,
    /// The hits for the next snapshot, and when the first was seen.
    fired: Vec<Fired>,
    fired_at: Option<Instant>,
    /// How many more have fired meanwhile.
    unkept_hits: usize,
}

impl Triggers {
    /// The breakpoints start disabled. A hit is reported `after` it was seen.
    pub fn new(
        (rings, poll_rings): (CpuRings, Option<CpuRings>),
        mut plan: TriggerPlan,
        reach: Reach,
        after: Duration,
    ) -> Self {
        let is_gated = !plan.freezes && plan.gates.count() > 0;
        if is_gated && !matches!(reach, Reach::Threads(_)) && rings.descriptors().count() > 1 {
            plan.notices.push(TriggerNotice::GatedPerCpu);
        }
        let thaw = match &reach {
            Reach::Threads(tids) if plan.needs_thaw => Some(Thaw::new(tids)),
            _ => None,
        };
        Self {
            thaw,
            inbox: Inbox::new(rings),
            polls: poll_rings
                .map(|rings| PollLog::new(rings, plan.tasks, plan.keeping, reach.clone())),
            breakpoints: Breakpoints::new(plan.probes, reach.clone(), false),
            gates: Breakpoints::new(plan.gates, reach, is_gated),
            freezes: plan.freezes,
            has_missed_gate: false,
            upgrades: UpgradeWatch::default(),
            notices: plan.notices,
            judge: Judge::new(plan.limit),
            cost: plan.cost,
            hits: 0,
            total_cost: Duration::ZERO,
            exits: Vec::new(),
            sweep_at: SWEEP_STEP,
            may_have_missed_wakeup: false,
            after,
            fired: Vec::new(),
            fired_at: None,
            unkept_hits: 0,
        }
    }

    pub fn describe() -> EventDescription {
        describe_event("trigger", RECORDED_EVENT_ID)
    }

    /// Arms the probes in what these processes have mapped now.
    pub fn arm(
        &mut self,
        pids: &[u32],
        tracer: &Tracer,
        observer: &mut dyn Observer,
    ) -> Result<(), RecordError> {
        self.thaw.iter_mut().try_for_each(|thaw| thaw.open(tracer))?;
        for &pid in pids {
            for mapping in procfs::executable_mappings(pid) {
                if let Some((_, error)) = self.follow_mapping(pid, &mapping, tracer).pop() {
                    return Err(error);
                }
            }
        }
        let waiting_gates = self.gates.never_armed().filter(|_| !self.freezes);
        let waiting_tasks = self.polls.iter().flat_map(|polls| polls.breakpoints.never_armed());
        let waiting = self.breakpoints.never_armed().chain(waiting_gates).chain(waiting_tasks);
        for site in waiting.map(|probe| &probe.site) {
            let file = site.binary.as_ref().map(|binary| binary.path.clone());
            self.notices
                .extend(file.map(|file| TriggerNotice::Waits { name: site.name.clone(), file }));
        }
        self.tell(observer);
        Ok(())
    }

    /// A failure here costs one trigger in one process, so the recording goes on.
    pub fn follow(&mut self, change: &TaskChange, tracer: &Tracer, observer: &mut dyn Observer) {
        match *change {
            TaskChange::Mapped { pid, ref mapping } => {
                self.may_have_missed_wakeup = true;
                for (name, error) in self.follow_mapping(pid, mapping, tracer) {
                    self.notices.push(TriggerNotice::NotArmed { name, error });
                }
                self.tell(observer);
            }
            TaskChange::Replaced { pid } => {
                self.breakpoints.note_exec(pid);
                self.gates.note_exec(pid);
                self.polls.iter_mut().for_each(|polls| polls.breakpoints.note_exec(pid));
            }
            TaskChange::Exited { tid, time } => self.exits.push((tid, time)),
            TaskChange::Born { .. } => {
                let polls = self.polls.iter_mut().map(|polls| &mut polls.breakpoints);
                let sets = [&mut self.breakpoints, &mut self.gates].into_iter().chain(polls);
                sets.for_each(|set| set.reach.follow(change));
            }
        }
    }

    /// Gives the name and the error of each probe that could not be armed.
    fn follow_mapping(
        &mut self,
        pid: u32,
        mapping: &ProcessMapping,
        tracer: &Tracer,
    ) -> Vec<(String, RecordError)> {
        let (outlets, mut failures) = (Outlets { rings: &self.inbox.rings, tracer }, Vec::new());
        // In this order, the trace is never frozen without a hit to say so.
        for set in [&mut self.breakpoints, &mut self.gates] {
            for index in 0..set.probes.count() {
                let result = set.follow_mapping(index, pid, mapping, outlets);
                let probe = &set.probes.0[index];
                if probe.is_named() {
                    self.notices.extend(self.upgrades.check(probe, pid, mapping));
                }
                match result {
                    Ok(true) => {}
                    Ok(false) if std::mem::replace(&mut self.has_missed_gate, true) => {}
                    Ok(false) if self.freezes => {
                        self.notices.push(TriggerNotice::NoFreeze(NoFreeze::Inherited { pid }));
                    }
                    Ok(false) => self.notices.push(TriggerNotice::NotGated { pid }),
                    Err(RecordError::Machine(Obstacle::NoFreeBreakpoint))
                        if self.freezes && probe.purposes.is_gate() =>
                    {
                        self.notices.push(TriggerNotice::NoFreeze(NoFreeze::NoFreeBreakpoints));
                    }
                    // After an `exec` in another thread, the leader's trace event is dead.
                    Err(RecordError::Machine(Obstacle::Refused { .. }))
                        if self.freezes && probe.purposes.is_gate() =>
                    {
                        self.notices.push(TriggerNotice::NoFreeze(NoFreeze::Inherited { pid }));
                    }
                    Err(error) => failures.push((probe.site.name.clone(), error)),
                }
            }
        }
        failures
            .extend(self.polls.iter_mut().flat_map(|it| it.follow_mapping(pid, mapping, tracer)));
        failures
    }

    fn tell(&mut self, observer: &mut dyn Observer) {
        self.notices.drain(..).for_each(|notice| observer.notice(Notice::Trigger(notice)));
    }

    /// Enabling starts afresh: hits and open spans from before are dropped. False if nothing changed.
    pub fn set_enabled(&mut self, enabled: bool) -> Result<bool, RecordError> {
        // While `--after` runs out, more plain hits would add nothing but their cost.
        let is_timing = self.breakpoints.probes.0.iter().any(|probe| !probe.purposes.fires);
        let enabled = enabled && (is_timing || self.fired_at.is_none());
        let is_change = enabled != self.breakpoints.is_enabled();
        if is_change && enabled {
            self.inbox.clear();
            self.judge.tally.interrupted += self.judge.forget_open_spans();
        }
        if is_change {
            self.switch(enabled)?;
        }
        if is_change && !enabled && self.freezes {
            // A hit that came just now has frozen its trace. It must fire, unless that can be undone.
            let was_idle = self.fired.is_empty();
            self.judge_arrivals();
            if was_idle && self.thaw.is_some() {
                self.take_fired();
            }
        }
        self.thaw()?;
        Ok(is_change)
    }

    /// Starts the frozen traces again, unless a hit still waits for its snapshot.
    pub fn thaw(&mut self) -> Result<(), RecordError> {
        self.thaw.iter_mut().filter(|_| self.fired.is_empty()).try_for_each(Thaw::thaw)
    }

    pub fn freezes(&self) -> bool {
        self.freezes
    }

    /// Unlike triggers, these stay on during a cooldown. False if nothing changed.
    pub fn set_polls_enabled(&mut self, enabled: bool) -> Result<bool, RecordError> {
        let set = self.polls.as_mut().map(|polls| &mut polls.breakpoints);
        let set = set.filter(|set| set.is_enabled() != enabled);
        set.map_or(Ok(false), |set| set.set_enabled(enabled).map(|()| true))
    }

    fn switch(&mut self, enabled: bool) -> Result<(), RecordError> {
        if !self.freezes {
            return self.breakpoints.set_enabled(enabled);
        }
        let mut sets = [&mut self.gates, &mut self.breakpoints];
        if enabled {
            sets.reverse();
        }
        sets.into_iter().try_for_each(|set| set.set_enabled(enabled))
    }

    /// Brings any breakpoint that has missed the last switch into line.
    pub fn switch_again(&mut self) -> Result<(), RecordError> {
        let mut polls = self.polls.iter_mut().map(|polls| &mut polls.breakpoints);
        polls.try_for_each(|set| set.set_enabled(set.is_enabled()))?;
        self.switch(self.breakpoints.is_enabled())
    }

    /// From now on only longer spans fire.
    pub fn raise_threshold(&mut self, limit: Duration) {
        self.judge.limit = self.judge.limit.max(limit);
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.inbox.descriptors().chain(self.polls.iter().flat_map(PollLog::descriptors))
    }

    /// When [`Triggers::take_hit`] will have more to do, although no ring will ask for it.
    pub fn timeout(&self) -> Option<Duration> {
        let has_backlog = self.breakpoints.is_enabled() && self.inbox.has_backlog();
        let timeouts = [
            (self.may_have_missed_wakeup || has_backlog).then_some(Duration::ZERO),
            self.fired_at.map(|time| self.after.saturating_sub(time.elapsed())),
            self.judge.deadline().map(|time| time.saturating_duration_since(Instant::now())),
        ];
        timeouts.into_iter().flatten().min()
    }

    /// What has fired, once its snapshot is due.
    pub fn take_hit(&mut self, observer: &mut dyn Observer) -> Option<Hit> {
        self.catch_up(Some(Instant::now()));
        self.tell(observer);
        self.fired_at.filter(|time| time.elapsed() >= self.after)?;
        self.take_fired()
    }

    /// What has fired when the recording ends, due or not.
    pub fn take_last_hit(&mut self) -> Option<Hit> {
        self.catch_up(None);
        self.take_fired()
    }

    fn take_fired(&mut self) -> Option<Hit> {
        self.fired_at = None;
        let (fired, unkept) =
            (std::mem::take(&mut self.fired), std::mem::take(&mut self.unkept_hits));
        Hit::new((&fired, unkept), &self.breakpoints.probes, self.freezes)
    }

    fn catch_up(&mut self, now: Option<Instant>) {
        self.may_have_missed_wakeup = false;
        if self.breakpoints.is_enabled() {
            self.judge_arrivals();
        }
        self.judge.release(now, &mut self.fired);
        self.exits.drain(..).for_each(|(tid, time)| self.judge.forget_thread(tid, time));
        if self.judge.thread_count() > self.sweep_at {
            self.judge.retain_threads(|tid| procfs::status(tid).is_ok());
            self.sweep_at = self.judge.thread_count() + SWEEP_STEP;
        }
        self.note_fired();
    }

    fn judge_arrivals(&mut self) {
        let cost_before = self.total_cost;
        for Arrival { pass, precedes_loss } in self.inbox.take() {
            if let Some(probe) = self.breakpoints.probe_of_event(pass.id.event) {
                let purposes = self.breakpoints.probes.0[probe].purposes;
                let cost = self.cost.of(purposes);
                self.judge.judge(Pass { probe, ..pass }, purposes, cost, &mut self.fired);
                self.thaw
                    .iter_mut()
                    .filter(|_| purposes.fires)
                    .for_each(|thaw| thaw.note_frozen(pass.id.tid));
                self.hits += 1;
                self.total_cost += cost;
            }
            if precedes_loss {
                self.thaw.iter_mut().for_each(Thaw::note_loss);
                self.judge.forget_open_spans();
            }
        }
        if cost_before < EARLY_COST && self.total_cost >= EARLY_COST {
            self.notices.extend(self.heavy_load().map(TriggerNotice::HeavyLoad));
        }
        self.note_fired();
    }

    fn note_fired(&mut self) {
        self.unkept_hits += keep_worst(&mut self.fired);
        self.fired_at = self.fired_at.or_else(|| self.fired.first().map(|_| Instant::now()));
    }

    fn heavy_load(&self) -> Option<BreakpointLoad> {
        if self.total_cost.is_zero() {
            return None;
        }
        let hits = self.hits + self.inbox.lost;
        let cost = self.total_cost.mul_f64(hits as f64 / self.hits as f64);
        Some(BreakpointLoad { hits, cost, cpu_time: self.breakpoints.cpu_time() }).filter(is_heavy)
    }

    /// Where the breakpoints are, so that a reader can tell their time from the program's.
    pub fn records(&self) -> Vec<u8> {
        let addresses = self.breakpoints.addresses.iter().chain(&self.gates.addresses);
        let addresses = addresses.chain(self.polls.iter().flat_map(|it| &it.breakpoints.addresses));
        addresses.flat_map(|&address| Synthetic::by_recorder(0).breakpoint_at(address)).collect()
    }

    pub fn tally(&self) -> TriggerTally {
        let files = self.breakpoints.never_armed().filter_map(|probe| probe.site.binary.as_ref());
        let mut never_loaded = Vec::from_iter(files.map(|file| file.path.clone()));
        never_loaded.dedup();
        let (lost_hits, heavy_load) = (self.inbox.lost, self.heavy_load());
        let (polls, lost_polls) = self.polls.as_ref().map_or((0, 0), |it| (it.count, it.lost()));
        TriggerTally {
            polls,
            lost_polls,
            lost_hits,
            never_loaded,
            heavy_load,
            ..self.judge.tally.clone()
        }
    }
}
