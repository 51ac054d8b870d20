//! A running recording: waits for whatever happens next, and ends the recording in good order.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::control::{Control, ControlCommand};
use super::images::Images;
use super::kernel::Kernel;
use super::sys::{self, Request, Signals};
use super::target::{Command, Target};
use super::tracer::{STALL_RECHECK, Tracer};
use super::tracker::Tracker;
use super::trigger::{Hit, Triggers};
use super::{ByteSize, Cause, Ending, Mode, Notice, Observer, Options, RecordError, Summary};
use crate::recording::write::{DataFile, Host, RecordingDirectory};

/// Where everything that is collected goes.
pub(super) struct Output {
    pub file: DataFile,
    pub images: Images,
    pub summary: Summary,
}

pub(super) struct Progress {
    is_paused: bool,
    snapshots: u32,
    deadline: Option<Instant>,
    /// Set while the triggers rest after a hit.
    last_hit: Option<Instant>,
}

impl Progress {
    pub fn new(options: &Options) -> Self {
        Self {
            is_paused: options.start_paused,
            snapshots: 0,
            deadline: options.duration.and_then(|duration| Instant::now().checked_add(duration)),
            last_hit: None,
        }
    }
}

pub(super) struct Session<'a> {
    pub options: &'a Options,
    pub observer: &'a mut dyn Observer,
    pub progress: Progress,
    pub tracer: Tracer,
    pub tracker: Tracker,
    pub triggers: Option<Triggers>,
    pub kernel: Option<Kernel>,
    pub target: Target,
    pub control: Option<Control>,
    pub signals: Signals,
    pub output: Output,
    pub directory: RecordingDirectory,
    pub host: Host,
}

/// A recording on disk. After an `error` it holds what had been captured until then.
pub(crate) struct Recorded {
    pub path: PathBuf,
    pub ending: Ending,
    pub summary: Summary,
    pub error: Option<RecordError>,
    pub command: Option<Command>,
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
                Ok(Some(Ending::SnapshotLimit)) => break Ok(Ending::SnapshotLimit),
                Ok(Some(ending)) => break self.take_final_snapshot().map(|()| ending),
                Err(error) => break Err(error),
            }
        };
        self.finish(result)
    }

    fn step(&mut self) -> Result<Option<Ending>, RecordError> {
        self.wait()?;
        // These are read before the triggers and acted on after them. So a hit is never overtaken
        // by a command or an exit that followed it, and Ctrl-C is seen before the death it caused.
        let exit = self.target.ending(self.tracer.has_live_threads());
        let requests = self.signals.take_requests();
        let commands = self.control.iter_mut().flat_map(Control::take_commands).collect::<Vec<_>>();

        let mut ending = self.fire_triggers()?;
        for request in requests {
            ending = match (ending, request) {
                (None, Request::Snapshot) => self.count_snapshot(Cause::Signal, None)?,
                (None, Request::Stop { from_terminal }) => {
                    Some(Ending::Interrupted { from_terminal })
                }
                (Some(_), _) => break,
            };
        }
        if ending.is_none() {
            self.drain()?;
            self.update_triggers()?;
        }
        for command in commands {
            if ending.is_none() {
                ending = self.obey(command)?;
            }
        }
        let is_overdue = self.progress.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        Ok(ending.or(exit).or(is_overdue.then_some(Ending::DurationElapsed)))
    }

    fn wait(&mut self) -> Result<(), RecordError> {
        let progress = &self.progress;
        let timeouts = [
            progress.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())),
            progress.last_hit.map(|hit| self.options.cooldown.saturating_sub(hit.elapsed())),
            self.tracer.may_have_stalled().then_some(STALL_RECHECK),
            self.triggers.iter().any(Triggers::has_backlog).then_some(Duration::ZERO),
        ];
        let mut descriptors: Vec<_> = self.tracer.descriptors().collect();
        descriptors.extend(self.triggers.iter().flat_map(Triggers::descriptors));
        descriptors.extend(self.tracker.descriptors());
        descriptors.extend(self.target.descriptors());
        descriptors.extend(self.control.iter().map(Control::as_fd));
        descriptors.push(self.signals.as_fd());
        let has_hung_up = sys::wait_for_any(&descriptors, timeouts.into_iter().flatten().min());
        self.tracer.note_hangups(&has_hung_up.map_err(RecordError::while_trying_to("wait"))?);
        Ok(())
    }

    fn take_hit(&mut self) -> Option<Hit> {
        self.triggers.as_mut()?.take_hit(&mut self.output.summary)
    }

    fn fire_triggers(&mut self) -> Result<Option<Ending>, RecordError> {
        match self.take_hit() {
            Some(hit) => self.count_snapshot(hit.cause(), Some(&hit)),
            None => Ok(None),
        }
    }

    /// Triggers are live only while the trace is, and not during the cooldown.
    fn update_triggers(&mut self) -> Result<(), RecordError> {
        self.progress.last_hit.take_if(|hit| hit.elapsed() >= self.options.cooldown);
        let enabled = !self.progress.is_paused && self.progress.last_hit.is_none();
        self.triggers.iter_mut().try_for_each(|triggers| triggers.set_enabled(enabled))
    }

    /// A command that ends the recording is answered only when the recording is complete.
    fn obey(&mut self, command: ControlCommand) -> Result<Option<Ending>, RecordError> {
        let mut answer = "ok";
        match command {
            ControlCommand::Stop => return Ok(Some(Ending::StopCommand)),
            ControlCommand::Snapshot => {
                if let Some(ending) = self.count_snapshot(Cause::Control, None)? {
                    return Ok(Some(ending));
                }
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

    fn set_paused(&mut self, paused: bool) -> Result<(), RecordError> {
        self.progress.is_paused = paused;
        if paused {
            self.tracer.disable(None)?
        } else {
            self.tracer.enable()?
        }
        self.update_triggers()
    }

    fn drain(&mut self) -> Result<(), RecordError> {
        let output = &mut self.output;
        let changes =
            self.tracker.drain(output, self.kernel.as_ref()).map_err(RecordError::Write)?;
        if let Some(triggers) = &mut self.triggers {
            changes.iter().for_each(|change| triggers.follow(change, self.observer));
        }
        let before = output.summary.trace_bytes;
        self.tracer.drain(&mut output.file, &mut output.summary, !self.progress.is_paused)?;
        if output.summary.trace_bytes > before {
            output.images.copy_held();
        }
        Ok(())
    }

    /// Takes a snapshot that counts towards the limit.
    fn count_snapshot(
        &mut self,
        cause: Cause,
        hit: Option<&Hit>,
    ) -> Result<Option<Ending>, RecordError> {
        let is_last = match self.options.snapshots {
            None => hit.is_some(),
            Some(limit) => self.progress.snapshots + 1 == limit,
        };
        self.tracer.disable(hit.map(Hit::moment))?;
        self.save_stopped_trace(
            cause,
            hit,
            if is_last { Afterwards::End } else { Afterwards::GoOn },
        )?;
        Ok(is_last.then_some(Ending::SnapshotLimit))
    }

    fn take_final_snapshot(&mut self) -> Result<(), RecordError> {
        // Twice, because the first call may hold back the newest hits.
        let hit = self.take_hit().or_else(|| self.take_hit());
        self.tracer.disable(hit.as_ref().map(Hit::moment))?;
        let cause = hit.as_ref().map_or(Cause::End, Hit::cause);
        self.save_stopped_trace(cause, hit.as_ref(), Afterwards::End)
    }

    /// Tracing is off only while the rings are copied to memory, not while they are written.
    fn save_stopped_trace(
        &mut self,
        cause: Cause,
        hit: Option<&Hit>,
        afterwards: Afterwards,
    ) -> Result<(), RecordError> {
        if afterwards == Afterwards::End {
            self.progress.is_paused = true;
        }
        if hit.is_some() {
            self.progress.last_hit = Some(Instant::now());
        }
        if hit.is_some() || afterwards == Afterwards::End {
            self.triggers.iter_mut().try_for_each(|triggers| triggers.set_enabled(false))?;
        }
        let (captures, now) = (self.tracer.capture(), self.tracer.now());
        if !self.progress.is_paused {
            self.tracer.enable()?;
        }
        let before = self.output.summary.trace_bytes;
        self.drain()?;

        let Output { file, images, summary } = &mut self.output;
        // Soon, since the code may change, but a failure must not cost the trace.
        let generated = images.generated.save(&self.directory.images(), now);
        if let Some(hit) = hit {
            file.append(&hit.record()).map_err(RecordError::Write)?;
            summary.trigger_hits += 1;
        }
        let collected =
            self.tracer.write_captures(captures, hit.map(Hit::moment), file, summary)?;
        file.flush().map_err(RecordError::Write)?;
        images.copy_held();
        generated.map_err(RecordError::Write)?;

        self.progress.snapshots = self.progress.snapshots.saturating_add(1);
        let size = (self.options.mode == Mode::Snapshot && !self.options.is_mainly_samples())
            .then_some(ByteSize(summary.trace_bytes - before));
        self.observer.notice(Notice::Snapshot { number: self.progress.snapshots, cause, size });
        if let Some(notice) =
            hit.zip(collected.lost_before).and_then(|(hit, start)| overwritten(hit, start))
        {
            self.observer.notice(notice);
        }
        Ok(())
    }

    fn finish(self, result: Result<Ending, RecordError>) -> Recorded {
        // The target is set free before the slow part.
        drop((self.triggers, self.tracer, self.tracker));
        let ending = *result.as_ref().unwrap_or(&Ending::Failed);
        let command =
            self.target.launch.map(|launch| launch.conclude(ending, self.options.keep_running));

        let Output { file, images, mut summary } = self.output;
        let finished = file.finish(&self.host, images.identities());
        let saved = images.finish();
        summary.missing_images = saved.missing;
        let error = result.err().or(finished.err().or(saved.error).map(RecordError::Write));
        let path = self.directory.destination().to_owned();
        // Unlocked before the answer, after which a script may record to the same place again.
        drop(self.directory);
        if let Some(control) = self.control {
            control.close(if error.is_none() { "ok" } else { "error: the recording failed" });
        }
        Recorded { path, ending, summary, error, command }
    }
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
