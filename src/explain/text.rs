//! An explanation in words.

use super::headline::{group_headline, headline};
use super::model::{Explanation, SlowCall, Slowness};
use super::outline::abridged;
use super::request_text::{caveats, request_lines, request_title};
use super::sites::{SeparatingBranch, SlowLine};
use super::standouts::Standouts;
use super::time_breakdown::{Activity, Totals};
use super::wait_text::chain_lines;
use super::wording::{Wording, brief};
use crate::calls::Histogram;
use crate::text::{NameStyle, printable};
use crate::units::{counted, duration, grouped, seconds};

const BAR_WIDTH: u64 = 40;
const MAX_GROUPS: usize = 10;

fn paragraphs(paragraphs: impl IntoIterator<Item = Vec<String>>) -> String {
    let join = |lines: Vec<String>| -> String {
        lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
    };
    Vec::from_iter(paragraphs.into_iter().filter(|lines| !lines.is_empty()).map(join)).join("\n")
}

pub fn explanation_text(explanation: &Explanation, style: NameStyle) -> String {
    let names = &Wording { names: &explanation.names, style };
    let calls = (1..).zip(&explanation.slowest);
    let calls = calls.map(|(rank, slow)| slow_call(Some(rank), slow, explanation, names));
    let overview = [
        summary(explanation, style),
        histogram(&explanation.durations),
        groups(explanation, names),
    ];
    paragraphs(overview.into_iter().chain(calls))
}

pub fn standouts_text(
    Standouts { functions, slower_than, .. }: &Standouts,
    style: NameStyle,
) -> String {
    let slow = slower_than.map_or("twice the median".into(), duration);
    if functions.is_empty() {
        return format!("No function has a call that took over {slow}.\n");
    }
    let row = |[calls, p50, max, slow, excess, function]: [&str; 6]| {
        format!("{calls:>11}{p50:>11}{max:>11}{slow:>9}{excess:>12}  {function}")
    };
    let mut table = vec![row(["calls", "p50", "max", "slow", "extra time", "function"])];
    for standout in functions {
        let [p50, max] = [50, 100].map(|percent| percentile(&standout.durations, percent));
        let [calls, slow] = [standout.durations.count(), standout.slow_calls].map(grouped);
        table.push(row([
            &calls,
            &p50,
            &max,
            &slow,
            &duration(standout.excess),
            &style.apply(&standout.function),
        ]));
    }
    let title =
        format!("The functions whose slowest calls stand out most. A slow call took over {slow}.");
    paragraphs([
        vec![title],
        table,
        vec!["Name one to see why: ptrace-rs explain [INPUT] FUNCTION".into()],
    ])
}

fn percentile(durations: &Histogram, percent: u64) -> String {
    duration(durations.percentile(percent).unwrap_or(0))
}

fn summary(explanation: &Explanation, style: NameStyle) -> Vec<String> {
    let Explanation { durations, cut_calls, resolution, typical, .. } = explanation;
    let subjects = Vec::from_iter(explanation.subjects.iter().map(|name| style.apply(name)));
    let (subject, noun) = (subjects.join(" and "), explanation.noun());
    let [p50, p99, max] = [50, 99, 100].map(|percent| percentile(durations, percent));
    let mut lines = vec![match durations.count() {
        0 => format!("{subject}: no {noun} was seen whole, so there is none to compare with"),
        count => format!("{subject}: {}, p50 {p50}, p99 {p99}, max {max}", counted(count, noun)),
    }];
    lines.extend((*cut_calls > 0 && durations.count() > 0).then(|| {
        let why = match (explanation.requests.is_empty(), explanation.stats.gaps()) {
            (true, 0) => "whose entry or return is not in the trace",
            (true, _) => "cut by a gap or the trace's edge",
            (false, 0) => "never finished or not seen whole",
            (false, _) => "never finished, or cut by a gap or the trace's edge",
        };
        format!("{} more, {why}, are left out of these figures", grouped(*cut_calls))
    }));
    lines.extend((explanation.parked.guessed > 0).then(|| {
        let (guessed, whole) = (grouped(explanation.parked.guessed), grouped(explanation.parked.whole));
        format!("{whole} were parked, and {guessed} of those are guesses: of fibers that look alike, the oldest is taken to resume")
    }));
    lines.extend(explanation.is_of_polls.then(|| {
        "if it is an async function, each call is one poll; `record --task` gives whole tasks"
            .into()
    }));
    lines.extend(caveats(&explanation.requests));
    lines.extend((!explanation.also_fired.is_empty()).then(|| {
        format!("also fired, and explained if you name it: {}", explanation.also_fired.join("; "))
    }));
    let is_coarse =
        |&step: &u64| step > 1 && durations.percentile(50).is_some_and(|p50| p50 < step);
    lines.extend(resolution.filter(is_coarse).map(|step| {
        format!("the timer's step is {}, so shorter times are estimates", duration(step))
    }));
    lines.extend(typical.iter().filter(|typical| typical.is_of_the_rest).map(|typical| {
        let median = duration(typical.call.duration);
        format!("most {noun}s are slow, so the median below is that of the others, {median}")
    }));
    lines
}

fn groups(explanation: &Explanation, names: &Wording) -> Vec<String> {
    let Explanation { groups, slow_calls, slowness, .. } = explanation;
    let noun = explanation.noun();
    let did = match *slowness {
        Slowness::Chosen(time) | Slowness::Unusual(time) => format!("took over {}", duration(time)),
        Slowness::Fired(None) => "fired the trigger".into(),
        Slowness::Fired(Some(time)) => {
            format!("fired the trigger and took over {}", duration(time))
        }
    };
    let mut lines = vec![match (*slow_calls, explanation.grouped_calls()) {
        (0, _) => return vec![format!("No {noun} {did}.")],
        (all, some) if some < all => {
            let hint = match slowness {
                Slowness::Unusual(_) => " (--slower-than takes more)",
                _ => "",
            };
            format!("{} {did}. Of the slowest {}{hint}:", counted(all, noun), grouped(some))
        }
        (all, _) => format!("{} {did}:", counted(all, noun)),
    }];
    let row = |calls: &str, excess: &str, cause: &str| format!("{calls:>10}{excess:>12}  {cause}");
    let time = if explanation.typical.is_some() { "extra time" } else { "time" };
    lines.push(row(&format!("{noun}s"), time, "cause"));
    let (shown, rest) = groups.split_at(groups.len().min(MAX_GROUPS));
    for group in shown {
        lines.push(row(
            &grouped(group.calls),
            &duration(group.excess),
            &group_headline(group, names),
        ));
    }
    if !rest.is_empty() {
        let calls = grouped(rest.iter().map(|group| group.calls).sum());
        let excess = rest.iter().fold(0, |sum, group| group.excess.saturating_add(sum));
        let others = counted(rest.len() as u64, "other cause");
        lines.push(row(&calls, &duration(excess), &format!("{others}, which --json lists")));
    }
    lines
}

/// A row per power of two.
fn histogram(durations: &Histogram) -> Vec<String> {
    let mut counts = [0; 65];
    for bucket in durations.buckets() {
        counts[bucket.longest.checked_ilog2().map_or(0, |power| power as usize + 1)] +=
            bucket.count;
    }
    let Some(first) = counts.iter().position(|&count| count > 0) else { return Vec::new() };
    let last = counts.iter().rposition(|&count| count > 0).unwrap_or(0);
    let most = counts.into_iter().max().unwrap_or(0).max(1);
    let row = |index: usize| {
        let from = if index == 0 { 0 } else { 1 << (index - 1) };
        let bar = "#".repeat((counts[index] * BAR_WIDTH).div_ceil(most) as usize);
        format!("  from {:>9} {:>11}  {bar}", duration(from), grouped(counts[index]))
    };
    (first..=last).map(row).collect()
}

pub fn slow_call(
    rank: Option<usize>,
    slow: &SlowCall,
    explanation: &Explanation,
    names: &Wording,
) -> Vec<String> {
    let (call, noun) = (&slow.call, explanation.noun());
    let track = names.of_track(call.track);
    let number =
        call.events.map_or(String::new(), |_| format!("{noun} {} ", grouped(call.number + 1)));
    let rank = rank.map_or(String::new(), |rank| format!("{rank}. "));
    let request = call.request_in(&explanation.requests);
    let title = match request {
        Some(request) => request_title(request, names),
        None => match call.last_stint.filter(|last| last.track != call.track) {
            Some(last) => format!("from {track}, returning on {}", names.of_track(last.track)),
            None => format!("{number}on {track}"),
        },
    };
    let mut lines =
        vec![format!("{rank}{}: {title}, at {} s", duration(call.duration), seconds(call.start))];
    let is_usual = !slow.is_compared && call.is_traced() && explanation.typical.is_some();
    let caveat = if is_usual { "it is no slower than the median; most of it: " } else { "" };
    lines.push(format!("   cause: {caveat}{}", headline(slow, names)));
    lines.extend(slow.line.as_ref().map(slow_line));
    lines.extend(slow.separating_branch.as_ref().map(|branch| separating_branch(branch, noun)));
    lines.extend(request.into_iter().flat_map(|request| request_lines(request, names)));
    lines.extend(call.is_guess().then(|| {
        "   a guess: another fiber may have been parked alike, so this may join two calls' pieces".into()
    }));
    lines.extend(table(slow, explanation, names));
    lines.extend(chain_lines(slow, names));
    lines
}

/// The call beside the median one, by activity and then by callee.
fn table(slow: &SlowCall, explanation: &Explanation, names: &Wording) -> Vec<String> {
    let typical = explanation.typical.as_ref().filter(|_| slow.is_compared);
    let row = |label: &str, this: &str, usual: &str, rest: &str| match typical {
        Some(_) => format!("   {label:<12}{this:>12}{usual:>11}  {rest}"),
        None => format!("   {label:<12}{this:>12}  {rest}"),
    };
    let figures = |label: &str, figure: &dyn Fn(&Totals) -> Option<String>| {
        let both = [figure(&slow.totals), typical.and_then(|typical| figure(&typical.totals))];
        let is_known = both.iter().any(Option::is_some);
        let [this, usual] = both.map(|figure| figure.unwrap_or("-".into()));
        is_known.then(|| row(label, &this, &usual, ""))
    };
    let mut lines = vec![row("", &format!("this {}", explanation.noun()), "median", "")];
    for activity in Activity::ALL {
        let time = |totals: &Totals| (totals[activity] > 0).then(|| duration(totals[activity]));
        lines.extend(figures(activity.name(), &time));
    }
    let usual = duration(typical.map_or(0, |typical| typical.call.duration));
    lines.push(row("total", &duration(slow.call.duration), &usual, ""));
    lines.extend(figures("instructions", &|totals| totals.instructions.map(grouped)));
    lines
        .extend(figures("IPC", &|totals| Some(format!("{:.2}", totals.instructions_per_cycle()?))));
    for (branch, indent) in abridged(&slow.branches) {
        let (calls, usual_calls) = (branch.cost.calls, branch.typical_cost.map(|cost| cost.calls));
        let times = match usual_calls {
            Some(usual) if usual != calls => {
                format!(" ({}, against {})", counted(calls, "time"), grouped(usual))
            }
            _ if calls > 1 => format!(" ({})", counted(calls, "time")),
            _ => String::new(),
        };
        let (label, usual) = match branch.typical_cost {
            Some(cost) => ("slower", duration(cost.time)),
            None => (if slow.is_compared { "extra" } else { "in" }, "-".into()),
        };
        let name = format!("{indent}{}{times}", brief(branch.name, names));
        lines.push(row(label, &duration(branch.cost.time), &usual, &name));
    }
    lines
}

fn slow_line(SlowLine { site, here, typical }: &SlowLine) -> String {
    let place = site
        .source
        .as_ref()
        .map_or_else(|| format!("at {site}"), |source| format!("line {}", source.line));
    let Some(typical) = typical else { return format!("   {place}: {}", duration(here.time)) };
    let work = match (here.rounds, typical.rounds) {
        (Some(rounds), Some(usual)) if rounds > usual => {
            format!("{} against {}, ", counted(rounds, "round"), grouped(usual))
        }
        _ if here.count != typical.count => {
            format!("ran {} against {}, ", counted(here.count, "time"), grouped(typical.count))
        }
        _ => String::new(),
    };
    format!("   {place}: {work}{} against {}", duration(here.time), duration(typical.time))
}

fn separating_branch(branch: &SeparatingBranch, noun: &str) -> String {
    let SeparatingBranch { site, others, others_alike, .. } = branch;
    let alike = if *others_alike == 0 { "none".into() } else { grouped(*others_alike) };
    let others = counted(*others, &format!("usual {noun}"));
    format!("   branch: at {site}, it went a way that {alike} of {others} went")
}
