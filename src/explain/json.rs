//! An explanation as JSON. Its fields are promised to later releases: add, but do not change.

use serde_json::{Value, json};

use super::call::Call;
use super::cause::Cause;
use super::chain::{Holder, Waiting};
use super::meanwhile::Meanwhile;
use super::model::{Blamed, Explanation, Group, SlowCall, Slowness};
use super::outline::Branch;
use super::sites::{LineCost, SeparatingBranch, Site, SlowLine};
use super::standouts::{Standout, Standouts};
use super::time_breakdown::{Activity, Totals};
use crate::calls::{Histogram, Name, Names};
use crate::engine::Stats;
use crate::waits::Evidence;

fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut object, more) {
        fields.extend(more);
    }
    object
}

fn document(fields: Value, stats: &Stats) -> Value {
    let head = json!({"format": "ptrace-rs-explanation", "version": 1});
    merged(merged(head, fields), json!({"ledger": stats.ledger, "warnings": stats.warnings}))
}

pub fn explanation_json(explanation: &Explanation) -> Value {
    let Explanation { typical, durations, .. } = explanation;
    let threshold = match explanation.slowness {
        Slowness::Chosen(time) | Slowness::Unusual(time) => Some(time),
        Slowness::Fired(time) => time,
    };
    let median = typical
        .as_ref()
        .map(|typical| merged(call(&typical.call, explanation), totals(&typical.totals)));
    let fields = json!({
        "function": explanation.subject(),
        "unit": explanation.noun(),
        "calls": durations.count(),
        "cut_calls": explanation.cut_calls,
        "parked_calls": explanation.parked.whole,
        "guessed_calls": explanation.parked.guessed,
        "durations": percentiles(durations),
        "resolution_ns": explanation.resolution,
        "median": median,
        "slower_than_ns": threshold,
        "slow_calls": explanation.slow_calls,
        "also_fired": explanation.also_fired,
        "slowest": Vec::from_iter(explanation.slowest.iter().map(|slow| slow_call(slow, explanation))),
        "causes": Vec::from_iter(explanation.groups.iter().map(|it| group(it, explanation))),
    });
    document(fields, &explanation.stats)
}

pub fn standouts_json(Standouts { functions, slower_than, stats }: &Standouts) -> Value {
    let standout = |standout: &Standout| {
        json!({
            "function": *standout.function,
            "file": *standout.file,
            "calls": standout.durations.count(),
            "durations": percentiles(&standout.durations),
            "slow_calls": standout.slow_calls,
            "excess_ns": standout.excess,
        })
    };
    let fields = json!({
        "function": null,
        "calls": 0,
        "slower_than_ns": slower_than,
        "slowest": [],
        "causes": [],
        "functions": Vec::from_iter(functions.iter().map(standout)),
    });
    document(fields, stats)
}

fn percentiles(durations: &Histogram) -> Value {
    let [p50, p99, max] = [50, 99, 100].map(|percent| durations.percentile(percent));
    json!({"p50_ns": p50, "p99_ns": p99, "max_ns": max})
}

fn frames(frames: &[Name], names: &Names) -> Vec<String> {
    frames.iter().map(|&name| names.of(name).to_string()).collect()
}

fn call(call: &Call, Explanation { names, requests, .. }: &Explanation) -> Value {
    let track = names.of_track(call.track);
    let of_request = call.request_in(requests).map_or(Value::Null, |it| it.to_json(names));
    let fields = json!({
        "pid": track.pid,
        "tid": track.tid,
        "thread": track.thread,
        "number": call.events.map(|_| call.number + 1),
        "start_ns": call.start,
        "duration_ns": call.duration,
        "guess": call.is_guess(),
    });
    merged(fields, of_request)
}

fn totals(totals: &Totals) -> Value {
    let time = |activity: Activity| (activity.name().replace(' ', "_"), totals[activity].into());
    json!({
        "time_ns": Value::Object(Activity::ALL.into_iter().map(time).collect()),
        "instructions": totals.instructions,
        "cycles": totals.cycles,
        "ipc": totals.instructions_per_cycle().map(|ipc| (ipc * 1e3).round() / 1e3),
    })
}

fn place(cause: &Cause, names: &Names) -> Value {
    json!({
        "kind": cause.kind.name(),
        "function": cause.function.map(|name| names.of(name).to_string()),
        "file": cause.source.as_ref().map(|source| &source.file),
        "line": cause.source.as_ref().map(|source| source.line),
        "may_be_fault": cause.may_be_fault,
    })
}

fn branches(branches: &[Branch], names: &Names) -> Vec<Value> {
    let branch = |branch: &Branch| {
        json!({
            "function": *names.of(branch.name),
            "depth": branch.depth,
            "time_ns": branch.cost.time,
            "calls": branch.cost.calls,
            "median_time_ns": branch.typical_cost.map(|cost| cost.time),
            "median_calls": branch.typical_cost.map(|cost| cost.calls),
        })
    };
    branches.iter().map(branch).collect()
}

fn site(site: &Site) -> Value {
    json!({
        "function": site.function,
        "offset": site.offset,
        "file": site.source.as_ref().map(|source| &source.file),
        "line": site.source.as_ref().map(|source| source.line),
    })
}

fn slow_line(line: &SlowLine) -> Value {
    let cost =
        |cost: LineCost| json!({"time_ns": cost.time, "count": cost.count, "rounds": cost.rounds});
    merged(merged(site(&line.site), cost(line.here)), json!({"median": line.typical.map(cost)}))
}

fn separating_branch(branch: &SeparatingBranch) -> Value {
    let fields = json!({"taken": branch.is_taken, "others": branch.others, "others_alike": branch.others_alike});
    merged(site(&branch.site), fields)
}

fn slow_call(slow: &SlowCall, explanation: &Explanation) -> Value {
    let (names, cause) = (&explanation.names, &slow.cause);
    let extent = json!({"excess_ns": cause.excess(), "stack": frames(&cause.path, names)});
    let fields = json!({
        "compared": slow.is_compared,
        "excess_ns": explanation.excess(&slow.call),
        "cause": merged(place(cause, names), extent),
        "line": slow.line.as_ref().map(slow_line),
        "branch": slow.separating_branch.as_ref().map(separating_branch),
        "callees": branches(&slow.branches, names),
        "off_cpu": slow.chain.0.first().map(|first| waiting(first, names)),
        "waits": chain(slow, names),
    });
    merged(merged(call(&slow.call, explanation), totals(&slow.totals)), fields)
}

fn holder(holder: &Holder) -> Value {
    json!({
        "kind": holder.party.kind(),
        "tid": holder.tid,
        "thread": holder.tid.map(|_| &holder.name),
        "evidence": holder.evidence.map(Evidence::name),
    })
}

fn share(part: &Holder) -> Value {
    merged(holder(part), json!({"time_ns": part.time()}))
}

fn waiting(waiting: &Waiting, names: &Names) -> Value {
    json!({
        "kind": waiting.kind.name(),
        "function": waiting.function.map(|name| names.of(name).to_string()),
        "blocked_ns": waiting.blocked,
        "runnable_ns": waiting.runnable,
        "woken_by": waiting.waker.as_ref().map(share),
        "cpu_used_by": waiting.cpu_user.as_ref().map(share),
    })
}

fn chain(slow: &SlowCall, names: &Names) -> Vec<Value> {
    let link = |(index, (thread, meanwhile)): (usize, (&Holder, &Meanwhile))| {
        let fields = json!({
            "stack": frames(&meanwhile.stack, names),
            "callees": branches(&meanwhile.branches, names),
            "off_cpu": slow.chain.0.get(index + 1).map(|next| waiting(next, names)),
        });
        merged(share(thread), fields)
    };
    slow.chain.threads().zip(&slow.meanwhile).enumerate().map(link).collect()
}

fn group(group: &Group, explanation: &Explanation) -> Value {
    let blamed = |blamed: &Blamed| merged(holder(&blamed.holder), json!({"calls": blamed.calls}));
    let fields = json!({
        "calls": group.calls,
        "excess_ns": group.excess,
        "slowest": call(&group.slowest, explanation),
        "waited_for": Vec::from_iter(group.blamed.iter().map(blamed)),
    });
    merged(place(&group.cause, &explanation.names), fields)
}
