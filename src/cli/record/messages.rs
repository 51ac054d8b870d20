//! What `record` tells the user.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;

use super::{picker, trigger_messages};
use crate::cli::outcome::say;
use crate::record::{
    ByteSize, EndReason, Fate, Notice, Observer, Options, Recorded, SnapshotCause, TargetChoice,
    TraceMode,
};

const MAX_LISTED_FILES: usize = 5;

pub struct Reporter<'a> {
    pub options: &'a Options,
    pub ready: Option<File>,
}

impl Observer for Reporter<'_> {
    fn notice(&mut self, notice: Notice) {
        let is_ready = matches!(notice, Notice::Ready { .. });
        if let Some(mut ready) = self.ready.take_if(|_| is_ready) {
            // A script that no longer listens has no use for an error either.
            let _ = ready.write_all(b"ready\n");
        }
        if let Some(message) = self.describe(notice) {
            say(message);
        }
    }

    fn pick_function(&mut self, names: &[String]) -> Result<usize, String> {
        picker::pick("Function to trigger on", names)
    }
}

impl Reporter<'_> {
    fn describe(&self, notice: Notice) -> Option<String> {
        Some(match notice {
            Notice::SizeRounded { requested, used } => {
                format!(
                    "note: {requested} is rounded up to {used}: a ring is a power of two, from 16 KiB up"
                )
            }
            Notice::SizeReduced { preferred, used } => format!(
                "note: each ring is {used} instead of {preferred}, to fit in locked memory; \
                 `ptrace-rs doctor` says how to allow more"
            ),
            Notice::NoCycleTiming { source } => {
                format!(
                    "note: this CPU has no cycle timing, so times come from {source} packets alone"
                )
            }
            Notice::TermReplaced { term, wanted, used } => {
                format!("note: this CPU cannot do {term}={wanted}, so {term}={used} is used")
            }
            Notice::Handicap(obstacle) => format!("warning: {obstacle}"),
            Notice::EarlierRecordingKept(path) => {
                format!("note: the earlier recording is now {}", path.display())
            }
            Notice::Trigger(notice) => trigger_messages::describe(notice),
            Notice::FilterOnOverlay(file) => format!(
                "warning: {} is on overlayfs, where most kernels before 6.18 never match a filter\n\
                 Run it from another file system, such as a container's volume, or leave out --filter.",
                file.display()
            ),
            Notice::FilterLoadedLate(file) => format!(
                "warning: one thread has loaded {} while there are others, and the filter may miss those\n\
                 Attach with -p once it is loaded.",
                file.display()
            ),
            Notice::FilterInChild { file, pid } => format!(
                "warning: the filter will miss the threads and processes that process {pid} starts, \
                 because that child mapped {} by itself\n\
                 Launch the program directly or with `exec`, or attach with -p once it runs.",
                file.display()
            ),
            Notice::Ready { rings, ring_size } => {
                let state = if self.options.start_paused { "Paused" } else { "Recording" };
                let (rings, pid) = (count(rings as u64, "ring"), std::process::id());
                let hint = match self.options.mode {
                    TraceMode::Snapshot => format!(", and `kill -USR2 {pid}` takes a snapshot"),
                    TraceMode::Full => String::new(),
                };
                format!("{state} with {rings} of {ring_size}. Ctrl-C ends it{hint}.")
            }
            Notice::Snapshot {
                cause: SnapshotCause::End | SnapshotCause::Crash,
                size: None,
                fate: Fate::Added,
                ..
            } => return None,
            Notice::Snapshot { cause: SnapshotCause::End, fate: Fate::Outranked, .. } => {
                return None;
            }
            Notice::Snapshot { number, cause, size, fate } => {
                let noun = if self.options.mode == TraceMode::Full { "Mark" } else { "Snapshot" };
                let size = size.map(|size| format!(", {size}")).unwrap_or_default();
                let what = format!("{noun} {number}{size}: {}", describe_cause(&cause));
                match fate {
                    Fate::Added => what,
                    Fate::Kept(path) => format!("{what}; saved as {}", path.display()),
                    Fate::Outranked => {
                        format!("{what}; not kept, since those that are rank higher")
                    }
                    Fate::Lost(error) => format!(
                        "warning: {what}; it could not be saved: {error}\n\
                         Free some space. The earlier snapshots are whole, and the recording goes on."
                    ),
                }
            }
            Notice::NoReserve(error) => format!(
                "warning: cannot reserve room for the next snapshot: {error}\n\
                 It will be lost if the disk is full then. Free some space, or record elsewhere with -o."
            ),
            Notice::CodeNotSaved { path, problem } => {
                format!("warning: cannot save {}: {problem}", path.display())
            }
            Notice::HookFailed { snapshot, problem } => {
                format!("warning: --on-snapshot failed for {}: {problem}", snapshot.display())
            }
            Notice::WaitingForHook => "Waiting for --on-snapshot to finish.".to_owned(),
            Notice::CgroupRecreated(path) => {
                format!("note: {} was made anew, and is traced again", path.display())
            }
            Notice::HitWhileFrozen => {
                "warning: the snapshot has no trace of its hit, which came before the \
                trace had thawed from the last one\nWith --after 1us, the trace is never frozen."
                    .to_owned()
            }
            Notice::HitOverwritten { only_span_start, by } => format!(
                "warning: {} was overwritten: the snapshot begins {by:.1?} after it\n\
                 Raise --snapshot-size, lower --timer-resolution, or give the recorder an idle CPU.",
                if only_span_start { "the start of the span" } else { "the trigger hit" }
            ),
        })
    }
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn describe_cause(cause: &SnapshotCause) -> String {
    match cause {
        SnapshotCause::Trigger(hit) => trigger_messages::describe_hit(hit),
        SnapshotCause::Signal => "SIGUSR2".to_owned(),
        SnapshotCause::Control => "control command".to_owned(),
        SnapshotCause::CgroupRemoved => "the cgroup was removed".to_owned(),
        SnapshotCause::Crash => "the command crashed".to_owned(),
        SnapshotCause::End => "end of the recording".to_owned(),
    }
}

fn describe_end(end_reason: EndReason) -> String {
    match end_reason {
        EndReason::TargetExited(Some(status)) => match status.signal() {
            Some(_) => {
                format!("the command was killed by {}", status.to_string().replacen(':', "", 1))
            }
            None => format!("the command exited with status {}", status.code().unwrap_or_default()),
        },
        EndReason::TargetExited(None) => "the target exited".to_owned(),
        EndReason::Interrupted { .. } => "interrupted".to_owned(),
        EndReason::DurationElapsed => "the duration is over".to_owned(),
        EndReason::StopCommand => "stopped by command".to_owned(),
        EndReason::SnapshotLimit => "the last snapshot is taken".to_owned(),
        EndReason::DiskLimit => "--max-disk is reached".to_owned(),
        EndReason::CgroupRemoved => "the cgroup was removed".to_owned(),
        EndReason::Failed => "cut short by an error".to_owned(),
    }
}

/// The likeliest cause, and its remedy.
fn why_no_instructions(options: &Options) -> &'static str {
    if !options.filters.is_empty() {
        "the code in --filter did not run, or ran longer ago than the ring reaches\n\
         Check that it is not inlined, or end the recording sooner with --trigger, or use --full."
    } else if options.only_between.is_some() {
        "no traced thread reached the start of --only-between\nCheck that it runs, and is not inlined."
    } else if options.start_paused {
        "the target did not run between `resume` and `pause`\nSend `resume` before its work begins."
    } else if options.cgroup.is_some() {
        "nothing within --scope ran in that cgroup\nCheck its path against /proc/PID/cgroup."
    } else if options.cpus.is_some() {
        "nothing within --scope ran on those CPUs\nCheck which CPUs the program uses, or use -a."
    } else if matches!(options.subject, TargetChoice::Command(_)) {
        "the command is probably setuid or setgid, has capabilities or cannot be read, and the \
         kernel stops tracing such a program\n\
         Record as root with -a, or record a copy that has no such privileges."
    } else {
        "the target was asleep or in the kernel throughout\nRecord for longer, or use --scope both."
    }
}

pub fn summarise(recorded: &Recorded, options: &Options) {
    let summary = &recorded.summary;
    trigger_messages::summarise(summary, options);
    if summary.truncations > 0 {
        say(format!(
            "warning: trace was lost {} to a full ring, for {:.1?} in all\n\
             Raise --ring-size, lower --timer-resolution, use --filter, or record to a faster disk.",
            count(summary.truncations, "time"),
            summary.truncated_time
        ));
    }
    if !summary.time_elsewhere.is_zero() {
        say(format!(
            "warning: the target moved to other CPUs than it had at the start, and ran there \
             unrecorded for {:.1?}\nRecord with --ignore-affinity.",
            summary.time_elsewhere
        ));
    }
    if summary.has_survivors {
        say(
            "note: processes that the command started are still running, and are recorded no further\n\
             For a daemon, keep it in the foreground, or attach with -p.",
        );
    }
    if summary.has_holes {
        say(
            "warning: the trace has holes, because this CPU cannot trace while virtual machines run",
        );
    }
    if summary.lost_wakeups > 0 {
        say(format!(
            "warning: the kernel dropped {}, so some wakers are unknown\n\
             Raise --sideband-size, or give the recorder an idle CPU.",
            count(summary.lost_wakeups, "scheduler event")
        ));
    }
    if summary.lost_records > 0 {
        say(format!(
            "warning: the kernel dropped {} of mappings, switches or samples, so some trace may not \
             decode or may show in the wrong thread\nRaise --sideband-size, as in `--sideband-size 4M`, or give the recorder an idle CPU.",
            count(summary.lost_records, "record")
        ));
    }
    if !summary.missing_images.is_empty() {
        let listed = summary.missing_images.iter().take(MAX_LISTED_FILES);
        let listed: String = listed.map(|path| format!("\n    {}", path.display())).collect();
        let files = count(summary.missing_images.len() as u64, "mapped file");
        say(format!(
            "warning: {files} could not be saved, so decoding needs the originals (--symfs):{listed}"
        ));
    }
    if recorded.error.is_none() {
        if options.is_mainly_samples() && summary.samples == 0 {
            say("warning: nothing was recorded: the target was too brief, idle, paused or setuid");
        } else if !options.is_mainly_samples()
            && !summary.has_instructions
            && summary.time_elsewhere.is_zero()
        {
            say(format!("warning: no instruction was traced: {}", why_no_instructions(options)));
        }
    }
    let (trace, samples) =
        (format!("{} of trace", ByteSize(summary.trace_bytes)), count(summary.samples, "sample"));
    let content = match (options.is_mainly_samples(), options.events.is_empty()) {
        (true, _) => samples,
        (false, true) => trace,
        (false, false) => format!("{trace} and {samples}"),
    };
    let kept = summary.holdings.map(|holdings| {
        format!(" in {} of {}", holdings.snapshots, count(summary.snapshots.into(), "snapshot"))
    });
    let content = content + &kept.unwrap_or_default();
    say(format!(
        "Wrote {} with {content}: {}.",
        recorded.path.display(),
        describe_end(recorded.end_reason)
    ));
}
