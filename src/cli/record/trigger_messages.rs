//! What `record` tells the user about triggers.

use std::time::Duration;

use crate::cli::outcome::say;
use crate::record::{BreakpointLoad, HitDescription, NoFreeze, Options, Summary, TriggerNotice};
use crate::recording::SpanKind;
use crate::units::{counted, grouped};

const CHEAPER: &str =
    "Time a place that runs less often, or compare the time in the program with ptrace_rs.h.";

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n    {line}")).collect()
}

pub fn describe(notice: TriggerNotice) -> String {
    match notice {
        TriggerNotice::Waits { name, file } => {
            format!("note: {name} will be armed once {} is loaded", file.display())
        }
        TriggerNotice::NotArmed { name, error } => format!("warning: cannot arm {name}: {error}"),
        TriggerNotice::Ambiguous { name, places } => format!(
            "note: `{name}` is {} places, and all are used. To choose one, give its address:{}",
            places.len(),
            indented(&places)
        ),
        TriggerNotice::Generated { name, places } => format!(
            "note: `{name}` is armed where the JIT has it now. Calls are missed where it is inlined, \
             and once it is compiled again:{}",
            indented(&places)
        ),
        TriggerNotice::FileReplaced { name, file, pid } => format!(
            "warning: process {pid} runs another {} than the one that {name} was found in, so the \
             trigger cannot fire there\nIf the file was upgraded, start the recorder again.",
            file.display()
        ),
        TriggerNotice::TailCallsLeftOut { name, callees, spans } => format!(
            "note: when {name} ends with a tail call to {}, it is timed only until that jump, \
             which the CPU's 4 breakpoints cannot follow{}{}",
            callees.join(" or "),
            if spans.is_empty() { "" } else { "\nThese spans include the tail call:" },
            indented(&spans)
        ),
        TriggerNotice::CostNearLimit { cost, limit } => format!(
            "note: the breakpoints cost about {cost:.1?} for each span on this machine, against a \
             limit of {limit:.1?}. Durations leave that estimate out."
        ),
        TriggerNotice::HeavyLoad(load) => describe_load(load),
        TriggerNotice::NoFreeze(reason) => format!(
            "note: the recorder stops the trace a moment after the hit, because {}",
            why_no_freeze(reason)
        ),
        TriggerNotice::CannotPause => format!(
            "warning: --only-between is ignored, and all code is traced, because {}\n\
             --filter also makes a ring reach further back, and works here.",
            why_no_freeze(NoFreeze::Unsupported)
        ),
        TriggerNotice::NotGated { pid } => format!(
            "warning: some threads of process {pid} will not be traced, because they began before \
             --only-between could be armed there\n\
             Launch the program directly or with `exec`, or attach with -p once it runs."
        ),
        TriggerNotice::GatedPerCpu => "note: a thread that changes CPU between the ends of \
             --only-between loses the rest of that span. Pin it, or use --per-thread."
            .to_owned(),
    }
}

fn why_no_freeze(reason: NoFreeze) -> String {
    match reason {
        NoFreeze::Unsupported => {
            "the kernel cannot pause the trace at a breakpoint here (that takes aux_action: Linux \
             6.13, on Skylake or later)"
        }
        NoFreeze::WholeCpus => "the kernel cannot freeze the trace of whole CPUs or of a cgroup",
        NoFreeze::SeveralSnapshots => "only with --per-thread or -t can a trace that the kernel has frozen go on to another snapshot",
        NoFreeze::OnlyBetween => "--only-between would start a frozen trace again",
        NoFreeze::NoFreeBreakpoints => "freezing it in the kernel takes a second breakpoint for each place, and too few are free",
        NoFreeze::Inherited { pid } => {
            return format!("the kernel cannot freeze those threads of process {pid} that began before the trigger was armed there");
        }
    }
    .to_owned()
}

fn describe_load(load: BreakpointLoad) -> String {
    format!(
        "warning: the breakpoints took at least {:.0}% of the target's CPU time: {} hits of {:.1?} each\n{CHEAPER}",
        load.percent(),
        grouped(load.hits),
        load.cost.div_f64(load.hits as f64)
    )
}

pub fn describe_hit(hit: &HitDescription) -> String {
    let HitDescription { name, tid, arguments: [first, second], span, others } = hit;
    let place = format!("{name} (arg0 {first:#x}, arg1 {second:#x})");
    let what = match span {
        None => format!("hit {place}"),
        Some((SpanKind::Between, time)) => format!("hit {place}, {time:.1?} after its start"),
        Some((SpanKind::Call, time)) => format!("spent {time:.1?} in {place}"),
        Some((SpanKind::CallUntilTail, time)) => {
            format!("spent {time:.1?} in {place} before a tail call")
        }
    };
    let others =
        if *others == 0 { String::new() } else { format!("; {others} more fired with it") };
    format!("thread {tid} {what}{others}")
}

pub fn summarise(summary: &Summary, options: &Options) {
    let tally = &summary.triggers;
    let limit = options.slow_calls.or(options.span.as_ref().map(|&(_, limit)| limit));
    if options.has_triggers() && summary.trigger_hits == 0 {
        say(format!(
            "warning: the trigger never fired: {}",
            why_none_fired(summary, options, limit)
        ));
    }
    if tally.lost_hits > 0 && limit.is_some() {
        say(format!(
            "warning: {} hits came too fast to be timed, so a slow span may have been missed\n\
             Raise --sideband-size, or give the recorder an idle CPU.",
            grouped(tally.lost_hits)
        ));
    }
    if tally.interrupted > 0 {
        say(format!(
            "warning: {} under way during a cooldown or a pause could not be timed, and may have been slow\n\
             With --cooldown 0s, only a pause does that.",
            counted(tally.interrupted, if options.slow_calls.is_some() { "call" } else { "span" })
        ));
    }
    if !options.tasks.is_empty() && tally.polls == 0 {
        say("warning: no traced thread polled the function of --task\n\
             If it was inlined into the async function that awaits it, name that one.");
    }
    if tally.lost_polls > 0 {
        say(format!(
            "warning: {} polls came too fast to be recorded, so some tasks are not whole\n\
             Raise --sideband-size, or give the recorder an idle CPU.",
            grouped(tally.lost_polls)
        ));
    }
    tally.heavy_load.into_iter().map(describe_load).for_each(say);
}

fn why_none_fired(summary: &Summary, options: &Options, limit: Option<Duration>) -> String {
    let tally = &summary.triggers;
    let (noun, unfinished) = match options.slow_calls {
        Some(_) => ("call", "had not returned, or left by an exception or a longjmp"),
        None => ("span", "began and did not reach the stop"),
    };
    let count = |number| counted(number, noun);
    let mut parts = Vec::new();
    if let Some(limit) = limit.filter(|_| tally.ended > 0) {
        parts.push(format!(
            "{} passed, and the longest took {:.1?}, against a limit of {limit:.1?}",
            count(tally.ended),
            tally.longest
        ));
    }
    if tally.ended_at_tail_call > 0 {
        parts.push(format!(
            "{} of them could be timed only until a tail call",
            grouped(tally.ended_at_tail_call)
        ));
    }
    if let open @ 1.. = tally.begun.saturating_sub(tally.ended + tally.interrupted) {
        parts.push(format!("{} {unfinished}", count(open)));
    }
    parts.extend(
        tally
            .never_loaded
            .iter()
            .map(|file| format!("no traced process loaded {}", file.display())),
    );
    parts.extend((tally.interrupted > 0).then(|| "some were under way during a pause".to_owned()));
    parts
        .extend(summary.has_survivors.then(|| "the command exited before its children".to_owned()));
    parts
        .extend((!summary.time_elsewhere.is_zero()).then(|| "the target left its CPUs".to_owned()));
    if parts.is_empty() {
        return "no traced thread reached it\nIf its function was inlined into a caller, use FILE:LINE.".to_owned();
    }
    parts.join("; ")
}
