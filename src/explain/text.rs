//! An explanation in words.

use super::divergence::{Divergence, Site};
use super::driver::{Explanation, SlowCall};
use super::time_breakdown::{Activity, Excess};
use crate::calls::{Histogram, Label, Subject};
use crate::image::Images;
use crate::text::printable;
use crate::units::{duration, grouped, seconds};

const BAR_WIDTH: u64 = 40;
const MAX_CALLEES: usize = 8;

pub fn render(explanation: &Explanation, images: &Images) -> String {
    let Explanation { functions, durations, cut_calls, resolution, .. } = explanation;
    let percentile = |percent| duration(durations.percentile(percent).unwrap_or(0));
    let mut lines = vec![format!(
        "{}: {} calls, p50 {}, p99 {}, max {}",
        Vec::from_iter(functions.iter().cloned()).join(" and "),
        grouped(durations.count()),
        percentile(50),
        percentile(99),
        percentile(100),
    )];
    lines.extend((*cut_calls > 0).then(|| {
        format!(
            "{} more, cut by a gap or the trace's edge, are left out of these figures",
            grouped(*cut_calls)
        )
    }));
    let coarse = resolution.filter(|&step| step > 1 && explanation.median.0.duration < step);
    lines.extend(coarse.map(|step| {
        format!("the timer's step is {}, so shorter times are estimates", duration(step))
    }));
    lines.push(String::new());
    lines.extend(histogram(durations));
    for (rank, slow) in (1..).zip(&explanation.slowest) {
        lines.push(String::new());
        lines.extend(slow_call(rank, slow, explanation, images));
    }
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}

/// A row per power of two.
fn histogram(durations: &Histogram) -> Vec<String> {
    let mut counts = [0; 65];
    for bucket in durations.buckets() {
        counts[bucket.longest.checked_ilog2().map_or(0, |power| power as usize + 1)] +=
            bucket.count;
    }
    let first = counts.iter().position(|&count| count > 0).unwrap_or(0);
    let last = counts.iter().rposition(|&count| count > 0).unwrap_or(0);
    let most = counts.into_iter().max().unwrap_or(0).max(1);
    let row = |index: usize| {
        let from = if index == 0 { 0 } else { 1 << (index - 1) };
        let bar = "#".repeat((counts[index] * BAR_WIDTH).div_ceil(most) as usize);
        format!("  from {:>9} {:>11}  {bar}", duration(from), grouped(counts[index]))
    };
    (first..=last).map(row).collect()
}

fn activity_name(activity: Activity) -> &'static str {
    match activity {
        Activity::OwnCode => "own code",
        Activity::Callees => "callees",
        Activity::Kernel => "kernel",
        Activity::Faults => "faults",
        Activity::OffCpu => "off-CPU",
        Activity::Gaps => "gaps",
    }
}

fn slow_call(
    rank: usize,
    slow: &SlowCall,
    explanation: &Explanation,
    images: &Images,
) -> Vec<String> {
    let (call, (median, typical)) = (&slow.call, &explanation.median);
    let track = explanation.names.of_track(call.track);
    let columns = |label: &str, this: &str, median: &str, rest: &str| {
        format!("   {label:<9}{this:>11}{median:>11}  {rest}")
    };
    let mut lines = vec![
        format!(
            "{rank}. {}: call {} on {} {}, at {} s",
            duration(call.duration),
            grouped(call.number + 1),
            track.thread,
            track.tid,
            seconds(call.start)
        ),
        format!("   cause: {}", cause(slow, explanation)),
        match slow.divergence {
            Divergence::At(site) => {
                format!("   path: first parts from the median call's in {}", describe(site, images))
            }
            Divergence::Never => "   path: the same as the median call's".into(),
            Divergence::Unknown => "   path: could not be compared with the median call's".into(),
        },
        columns("", "this call", "median", ""),
    ];
    for (activity, (&this, &usual)) in
        Activity::ALL.into_iter().zip(slow.breakdown.times.iter().zip(&typical.times))
    {
        lines.extend(
            (this > 0 || usual > 0)
                .then(|| columns(activity_name(activity), &duration(this), &duration(usual), "")),
        );
    }
    lines.push(columns("total", &duration(call.duration), &duration(median.duration), ""));
    for Excess { path, slow, typical, .. } in slow.excesses.iter().take(MAX_CALLEES) {
        let name = path.last().map(|&name| explanation.names.of(name)).unwrap_or_default();
        let calls = if slow.calls == typical.calls.max(1) {
            String::new()
        } else {
            format!(" ({} times, against {})", grouped(slow.calls), grouped(typical.calls))
        };
        let usual = if typical.calls == 0 { "-".into() } else { duration(typical.time) };
        let label = if typical.calls == 0 { "extra" } else { "slower" };
        lines.push(columns(
            label,
            &duration(slow.time),
            &usual,
            &format!("{}{name}{calls}", "  ".repeat(path.len() - 1)),
        ));
    }
    lines
}

/// The function and the source line, or else the offset.
fn describe(Site { instruction, function }: Site, images: &Images) -> String {
    let name = images.function_name(function);
    match images.line(instruction) {
        Some(line) => format!("{name}, {line}"),
        None => format!("{name}+{:#x}", instruction.offset().wrapping_sub(function.offset())),
    }
}

/// Names the activity that grew most, and the place that accounts for most of that.
fn cause(slow: &SlowCall, explanation: &Explanation) -> String {
    let growth = |activity: Activity| {
        slow.breakdown.times[activity as usize]
            .saturating_sub(explanation.median.1.times[activity as usize])
    };
    let Some(activity) = Activity::ALL
        .into_iter()
        .filter(|&activity| growth(activity) > 0)
        .max_by_key(|&activity| growth(activity))
    else {
        return "none; it is no slower than the median call".into();
    };
    let (more, name) = (duration(growth(activity)), |name| explanation.names.of(name));
    let culprit = slow
        .excesses
        .iter()
        .filter(|excess| excess.activity == activity && excess.is_first_of_activity)
        .max_by_key(|excess| excess.time());
    let Some((culprit, (&last, callers))) =
        culprit.and_then(|culprit| Some((culprit, culprit.path.split_last()?)))
    else {
        return format!("{more} more in {}", activity_name(activity));
    };
    let caller = callers.iter().rfind(|caller| matches!(caller.subject(), Subject::Function(_)));
    let caller = name(caller.copied().unwrap_or(slow.call.function));
    match last.subject() {
        Subject::Label(Label::Fault) => {
            format!("a page fault or other CPU exception in {caller}, {more}")
        }
        Subject::Label(Label::Preempted) => format!("preempted in {caller}, {more} off the CPU"),
        Subject::Label(Label::Blocked) => format!("blocked in {caller}, {more} off the CPU"),
        Subject::Label(Label::SystemCall) => {
            format!("a system call in {caller}, {more} more in the kernel")
        }
        Subject::Label(Label::Interrupt) => {
            format!("an interrupt in {caller}, {more} more in the kernel")
        }
        Subject::Label(Label::Untraced) => format!(
            "an interrupt or a page fault in {caller}, {more}; to tell which, record with --events page-faults/period=1/"
        ),
        Subject::Label(Label::Guest) => {
            format!("a virtual machine ran under {caller}, {more} more")
        }
        Subject::Label(Label::Gap(_)) => {
            format!("unknown; {more} of it are in a gap, {}", name(last))
        }
        _ if culprit.typical.calls == 0 => format!(
            "it ran {}, which the median call does not, {}",
            name(last),
            duration(culprit.time())
        ),
        _ => format!("{} more in {}", duration(culprit.time()), name(last)),
    }
}
