//! A running recording: waits for whatever happens next, and ends the recording in good order.

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::batch::{Batch, Sighting};
use super::birth_race::BirthRace;
use super::cgroup::{Cgroup, CgroupChange};
use super::control::{Control, ControlCommand};
use super::cpu_rings::RingError;
use super::destination::{Destination, Ticket};
use super::filter_watch::FilterWatch;
use super::housekeeping::Housekeeping;
use super::inventory::Inventory;
use super::kernel::RunningKernel;
use super::machine::Obstacle;
use super::sys::{self, Request, Signals};
use super::target::{LaunchedCommand, Target};
use super::tracer::{STALL_RECHECK, Tracer, Wakeups};
use super::tracker::{TaskChange, Tracker};
use super::trigger::{Hit, PollLog, Triggers};
use super::{EndReason, Notice, Observer, Options, RecordError, SnapshotCause, Summary, TraceMode};
use crate::recording::write::RecordingDirectory;

pub(super) struct SessionState {
    is_paused: bool,
    /// Those that count towards the limit.
    snapshots: u32,
    deadline: Option<Instant>,
    /// The time of the last hit, while the triggers are off for the cooldown.
    last_hit: Option<Instant>,
    /// Answers come in order, so later commands wait while a snapshot that was asked for is saved.
    commands: VecDeque<ControlCommand>,
    awaits_snapshot: bool,
}

impl SessionState {
    pub fn new(options: &Options) -> Self {
        Self {
            is_paused: options.start_paused,
            snapshots: 0,
            deadline: options.duration.and_then(|duration| Instant::now().checked_add(duration)),
            last_hit: None,
            commands: VecDeque::new(),
            awaits_snapshot: false,
        }
    }
}

pub(super) struct Session<'a> {
    pub options: &'a Options,
    pub observer: &'a mut dyn Observer,
    pub state: SessionState,
    pub tracer: Tracer,
    pub tracker: Tracker,
    pub triggers: Option<Triggers>,
    pub birth_race: BirthRace,
    pub filter_watch: FilterWatch,
    pub kernel: Option<RunningKernel>,
    pub target: Target,
    pub control: Option<Control>,
    pub signals: Signals,
    pub cgroup: Option<Cgroup>,
    pub inventory: Inventory,
    pub housekeeping: Housekeeping,
    pub summary: Summary,
    pub output: Destination<'a>,
    pub directory: RecordingDirectory,
}

/// A recording on disk. After an `error` it holds what had been captured until then.
pub(crate) struct Recorded {
    pub path: PathBuf,
    pub end_reason: EndReason,
    pub summary: Summary,
    pub error: Option<RecordError>,
    pub command: Option<LaunchedCommand>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Afterwards {
    GoOn,
    End,
}

impl Session<'_> {
    pub fn run(mut self) -> Recorded {
        let result = loop {
            match self.step() {
                Ok(None) => {}
                Ok(Some(end @ (EndReason::SnapshotLimit | EndReason::DiskLimit))) => break Ok(end),
                Ok(Some(end_reason)) => {
                    break self.take_final_snapshot(end_reason).map(|()| end_reason);
                }
                Err(error) => break Err(error),
            }
        };
        self.finish(result)
    }

    fn step(&mut self) -> Result<Option<EndReason>, RecordError> {
        self.wait()?;
        // These are read before the triggers and acted on after them. So a hit is never overtaken
        // by a command or an exit that followed it, and Ctrl-C is seen before the death it caused.
        let exit = self.target.end_reason(self.tracer.has_live_threads() || self.cgroup.is_some());
        let requests = self.signals.take_requests();
        self.state.commands.extend(self.control.iter_mut().flat_map(Control::take_commands));

        let mut end_reason = self.fire_triggers()?;
        for request in requests {
            end_reason = match (end_reason, request) {
                (None, Request::Snapshot) => self.count_snapshot(SnapshotCause::Signal, None)?,
                (None, Request::Stop { from_terminal }) => {
                    Some(EndReason::Interrupted { from_terminal })
                }
                (Some(_), _) => break,
            };
        }
        if end_reason.is_none() {
            self.drain()?;
            self.update_triggers()?;
            self.read_reports();
            self.housekeeping.run(&mut self.tracer, &self.inventory, &mut self.output);
            end_reason =
                self.follow_cgroup()?.or(self.output.is_full.then_some(EndReason::DiskLimit));
        }
        while end_reason.is_none()
            && !self.state.awaits_snapshot
            && let Some(command) = self.state.commands.pop_front()
        {
            end_reason = self.obey(command)?;
        }
        let is_overdue = self.state.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        Ok(end_reason.or(exit).or(is_overdue.then_some(EndReason::DurationElapsed)))
    }

    fn wait(&mut self) -> Result<(), RecordError> {
        let state = &self.state;
        let timeouts = [
            state.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())),
            state.last_hit.map(|hit| self.options.cooldown.saturating_sub(hit.elapsed())),
            self.tracer.may_have_stalled().then_some(STALL_RECHECK),
            self.triggers.as_ref().and_then(Triggers::timeout),
            self.tracker.has_backlog().then_some(Duration::ZERO),
            self.output.has_answers().then_some(Duration::ZERO),
            self.housekeeping.timeout(),
            self.cgroup.as_ref().map(Cgroup::timeout),
        ];
        let mut descriptors: Vec<_> = self.tracer.descriptors().collect();
        descriptors.extend(self.triggers.iter().flat_map(Triggers::descriptors));
        descriptors.extend(self.tracker.descriptors());
        descriptors.extend(self.tracer.wakeups.iter().flat_map(Wakeups::descriptors));
        descriptors.extend(self.target.descriptors());
        descriptors.extend(self.inventory.jit.descriptor());
        descriptors.extend(self.control.iter().map(Control::as_fd));
        descriptors.extend([self.signals.as_fd(), self.output.descriptor()]);
        let has_hung_up = sys::wait_for_any(&descriptors, timeouts.into_iter().flatten().min());
        self.tracer.note_hangups(&has_hung_up.map_err(RecordError::while_trying_to("wait"))?);
        Ok(())
    }

    fn fire_triggers(&mut self) -> Result<Option<EndReason>, RecordError> {
        match self.triggers.as_mut().and_then(|triggers| triggers.take_hit(self.observer)) {
            Some(hit) => self.count_snapshot(hit.cause(), Some(&hit)),
            None => Ok(None),
        }
    }

    /// Triggers are live only while the trace is, and not during the cooldown.
    fn update_triggers(&mut self) -> Result<(), RecordError> {
        self.state.last_hit.take_if(|hit| hit.elapsed() >= self.options.cooldown);
        let enabled = !self.state.is_paused && self.state.last_hit.is_none();
        self.switch_triggers(enabled)
    }

    fn switch_triggers(&mut self, enabled: bool) -> Result<(), RecordError> {
        let Some(triggers) = &mut self.triggers else { return Ok(()) };
        if triggers.set_enabled(enabled)? | triggers.set_polls_enabled(!self.state.is_paused)? {
            self.note_switch();
        }
        Ok(())
    }

    /// Follows every enabling or disabling of events that threads inherit.
    fn note_switch(&mut self) {
        self.birth_race.note_switch(self.tracer.clock());
    }

    /// A command that ends the recording is answered only when the recording is complete.
    fn obey(&mut self, command: ControlCommand) -> Result<Option<EndReason>, RecordError> {
        let mut answer = "ok";
        match command {
            ControlCommand::Stop => return Ok(Some(EndReason::StopCommand)),
            ControlCommand::Snapshot => {
                self.state.awaits_snapshot = true;
                return self.count_snapshot(SnapshotCause::Control, None);
            }
            ControlCommand::Pause => self.set_paused(true)?,
            ControlCommand::Resume => self.set_paused(false)?,
            ControlCommand::Unknown => {
                answer = "error: the commands are snapshot, pause, resume and stop"
            }
        }
        self.control.iter_mut().for_each(|control| control.answer(answer));
        Ok(None)
    }

    fn read_reports(&mut self) {
        for is_kept in self.output.read_reports(&mut self.summary, self.observer) {
            self.state.awaits_snapshot = false;
            self.control.iter_mut().for_each(|control| control.answer(answer_to_snapshot(is_kept)));
        }
        let span_to_beat = self.summary.holdings.and_then(|holdings| holdings.span_to_beat);
        if let (Some(triggers), Some(span)) = (&mut self.triggers, span_to_beat) {
            triggers.raise_threshold(span);
        }
    }

    fn set_paused(&mut self, paused: bool) -> Result<(), RecordError> {
        self.state.is_paused = paused;
        if paused {
            self.tracer.disable(None)?;
        }
        self.drain()?;
        self.tracer.set_paused(paused)?;
        if !paused {
            // First, so that no poll is traced without its hit.
            self.triggers.iter_mut().try_for_each(|it| it.set_polls_enabled(true).map(drop))?;
            self.tracer.enable()?;
        }
        self.note_switch();
        self.update_triggers()
    }

    /// Events belong to one cgroup, and not to its path, so a restart of a service needs new ones.
    fn follow_cgroup(&mut self) -> Result<Option<EndReason>, RecordError> {
        let Some(cgroup) = &mut self.cgroup else { return Ok(None) };
        match cgroup.check() {
            None => {}
            Some(CgroupChange::Removed) if self.options.mode == TraceMode::Full => {
                return Ok(Some(EndReason::CgroupRemoved));
            }
            Some(CgroupChange::Removed) if self.tracer.ring_count() == 0 => {}
            Some(CgroupChange::Removed) => {
                self.save_trace(SnapshotCause::CgroupRemoved, None, Afterwards::GoOn)?
            }
            Some(CgroupChange::Recreated) => {
                self.tracer.disable(None)?;
                match self.tracer.move_to(cgroup.descriptor()).map_err(RingError::into_error) {
                    // A service that fails at once has gone again, and will be back.
                    Err(RecordError::Machine(Obstacle::NoCgroupEvents)) => return Ok(None),
                    result => result?,
                }
                self.observer.notice(Notice::CgroupRecreated(cgroup.path.clone()));
                self.set_paused(self.state.is_paused)?;
            }
        }
        Ok(None)
    }

    fn follow_tasks(&mut self) -> Result<(), RecordError> {
        let mut changes =
            self.tracker.drain(&mut self.inventory, &mut self.summary, self.kernel.as_ref());
        self.inventory.jit.follow_perf_maps();
        if let Some(triggers) = &mut self.triggers {
            if let Some(cgroup) = &self.cgroup {
                let members = std::cell::LazyCell::new(|| cgroup.members());
                let is_stranger = |pid: &u32| members.binary_search(pid).is_err();
                changes.retain(
                    |change| !matches!(change, TaskChange::Mapped { pid, .. } if is_stranger(pid)),
                );
            }
            changes.iter().for_each(|change| triggers.follow(change, &self.tracer, self.observer));
        }
        changes.iter().for_each(|change| self.filter_watch.follow(change, self.observer));
        self.birth_race.repair(&changes, || {
            self.tracer.switch_again()?;
            self.triggers.iter_mut().try_for_each(Triggers::switch_again)?;
            Ok(self.tracer.clock())
        })
    }

    fn drain(&mut self) -> Result<(), RecordError> {
        self.follow_tasks()?;
        let (mut batch, drained_until) = (Batch::default(), self.inventory.census.newest());
        if self.tracer.drain(&mut batch, &mut self.summary)? {
            self.note_switch();
        }
        self.polls().for_each(|polls| polls.drain(&mut batch));
        if !batch.is_empty() {
            // Again, for the threads that were born while the trace's rings were read.
            self.follow_tasks()?;
            self.output.stream(batch, &mut self.inventory, &mut self.summary)?;
        }
        if self.inventory.census.has_grown() {
            let is_full = self.options.mode == TraceMode::Full;
            self.inventory.prune(self.tracer.sightings(), drained_until, is_full);
            let is_known = |tid| self.inventory.census.knows(tid);
            self.tracer.retain_threads(is_known);
            self.tracker.retain_processes(is_known);
            self.filter_watch.retain_processes(is_known);
        }
        Ok(())
    }

    fn polls(&mut self) -> impl Iterator<Item = &mut PollLog> {
        self.triggers.iter_mut().flat_map(|triggers| &mut triggers.polls)
    }

    /// Takes a snapshot that counts towards the limit.
    fn count_snapshot(
        &mut self,
        cause: SnapshotCause,
        hit: Option<&Hit>,
    ) -> Result<Option<EndReason>, RecordError> {
        self.state.snapshots = self.state.snapshots.saturating_add(1);
        let is_last = match self.options.snapshots {
            None => hit.is_some(),
            Some(limit) => self.state.snapshots == limit,
        };
        self.save_trace(cause, hit, if is_last { Afterwards::End } else { Afterwards::GoOn })?;
        Ok(is_last.then_some(EndReason::SnapshotLimit))
    }

    fn take_final_snapshot(&mut self, end_reason: EndReason) -> Result<(), RecordError> {
        const FAULTS: [i32; 5] =
            [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];
        let status = if let EndReason::TargetExited(status) = end_reason { status } else { None };
        let has_crashed = status.and_then(|it| it.signal()).is_some_and(|it| FAULTS.contains(&it));
        let end = if has_crashed { SnapshotCause::Crash } else { SnapshotCause::End };
        let hit = self.triggers.as_mut().and_then(Triggers::take_last_hit);
        let cause = hit.as_ref().map_or(end, Hit::cause);
        self.save_trace(cause, hit.as_ref(), Afterwards::End)?;
        self.summary.has_survivors = status.is_some() && self.tracer.has_survivors();
        Ok(())
    }

    /// Tracing is off only while the rings are copied to memory, not while they are written. A full
    /// recording has nothing to copy, and is not interrupted.
    fn save_trace(
        &mut self,
        cause: SnapshotCause,
        hit: Option<&Hit>,
        afterwards: Afterwards,
    ) -> Result<(), RecordError> {
        let stops = self.options.mode == TraceMode::Snapshot || afterwards == Afterwards::End;
        if stops {
            self.tracer.disable(hit.map(Hit::moment))?;
        }
        if afterwards == Afterwards::End {
            self.state.is_paused = true;
        }
        // Without a cooldown the breakpoints stay on, so that no span is missed.
        let rests = hit.is_some() && !self.options.cooldown.is_zero();
        if rests {
            self.state.last_hit = Some(Instant::now());
        }
        if rests || afterwards == Afterwards::End {
            self.switch_triggers(false)?;
        }
        let (copies, now) = (self.tracer.copy(), self.tracer.now());
        if stops && !self.state.is_paused {
            self.tracer.enable()?;
            self.triggers.iter_mut().try_for_each(Triggers::thaw)?;
            self.note_switch();
        }
        if afterwards == Afterwards::End {
            self.tracer.note_time_elsewhere(&mut self.summary)?;
        }
        self.drain()?;
        let (mut batch, collected) = self.tracer.release(copies, hit.map(Hit::moment));
        self.follow_tasks()?;
        batch.sightings.extend(self.inventory.standing_threads());
        self.polls().for_each(|polls| polls.release(&mut batch));
        batch.records.extend(self.triggers.iter().flat_map(Triggers::records));
        if let Some(hit) = hit {
            batch.records.extend(hit.record());
            let moments = hit.moments().iter();
            batch.sightings.extend(moments.map(|id| Sighting { tid: id.tid, time: id.time }));
            self.summary.trigger_hits += 1;
        }
        let warning =
            hit.zip(collected.lost_before).and_then(|(hit, start)| overwritten(hit, start));
        let freezes = self.triggers.as_ref().is_some_and(Triggers::freezes);
        let was_frozen = freezes && hit.is_some() && collected.is_stale;
        let warning = was_frozen.then_some(Notice::HitWhileFrozen).or(warning);
        let ticket = Ticket { cause, span: hit.and_then(|hit| hit.span), now, warning };
        self.output.save(batch, ticket, &mut self.inventory, (&mut self.summary, self.observer))
    }

    fn finish(self, result: Result<EndReason, RecordError>) -> Recorded {
        let Self { observer, mut summary, mut control, .. } = self;
        summary.triggers = self.triggers.as_ref().map(Triggers::tally).unwrap_or_default();
        // Closing the events first lets the target run undisturbed while its files are copied.
        drop((self.triggers, self.tracer, self.tracker));
        let end_reason = *result.as_ref().unwrap_or(&EndReason::Failed);
        let command =
            self.target.launch.map(|launch| launch.conclude(end_reason, self.options.keep_running));

        let (mut aftermath, error) = self.output.finish(result.is_err(), &mut summary, observer);
        let error = result.err().or(error);
        let path = self.directory.destination().to_owned();
        // Unlocked before the answer, after which a script may record to the same place again.
        drop(self.directory);
        if aftermath.take_answers() == [false] {
            control.iter_mut().for_each(|control| control.answer(answer_to_snapshot(false)));
        }
        if let Some(control) = control {
            control.close(if error.is_none() { "ok" } else { "error: the recording failed" });
        }
        // From here on, Ctrl-C ends the wait for a command that hangs.
        drop(self.signals);
        aftermath.wait(&mut summary, observer);
        Recorded { path, end_reason, summary, error, command }
    }
}

fn answer_to_snapshot(is_kept: bool) -> &'static str {
    if is_kept { "ok" } else { "error: the snapshot was not kept" }
}

/// Says so if the trace that survived in the hit's ring begins too late to show it.
fn overwritten(hit: &Hit, trace_start: u64) -> Option<Notice> {
    let late_by = |time: u64| Some(Duration::from_nanos(trace_start.checked_sub(time)?));
    let time = hit.moment().time;
    let span_start = hit.span.map(|span| time.saturating_sub(span.as_nanos() as u64));
    match (late_by(time), span_start.and_then(late_by)) {
        (Some(by), _) => Some(Notice::HitOverwritten { only_span_start: false, by }),
        (None, by) => Some(Notice::HitOverwritten { only_span_start: true, by: by? }),
    }
}
