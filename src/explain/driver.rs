//! Finds the calls in one pass, and then goes back to just the slow ones and a typical one.

use super::call::Call;
use super::cause::{Cause, Judge, Kind};
use super::chain::{Chain, Waiting};
use super::choice::{Choice, Request, Subject, choose};
use super::comparison::{Baseline, Comparison};
use super::grouping::group;
use super::lines::Lines;
use super::meanwhile::{Meanwhile, meanwhile};
use super::model::{Explanation, SlowCall, Typical};
use super::outline::{Branch, outline};
use super::own_code::OwnCode;
use super::requests::{is_poll, judge_calls, main_waiter, place_await};
use super::time_breakdown::{Sideband, Totals};
use crate::calls::{Name, Names, Track};
use crate::engine::{Decoder, Recording};
use crate::error::{Error, Result};
use crate::waits::Waits;

/// What is kept of a call's tree.
struct Verdict {
    cause: Cause,
    chain: Chain,
    /// The thread that the chain starts from.
    waiter: Track,
    /// For the calls that are explained one by one.
    detail: Option<Box<(Totals, Vec<Branch>)>>,
}

pub fn refuse_samples(recording: &Recording) -> Result<()> {
    let capture = &recording.capture;
    if capture.is_sampled() {
        return Err(Error::format(
            &capture.path,
            "it is sampled, and samples do not show single calls; use `report`, or record on a CPU with Intel PT",
        ));
    }
    Ok(())
}

pub fn explain<'r>(decoder: &Decoder<'r>, request: &Request) -> Result<Explanation<'r>> {
    refuse_samples(decoder.recording)?;
    let (names, sideband) = (decoder.recording.names(), Sideband::new(decoder.recording));
    let choice = choose(decoder, &names, request, sideband.resolution, None)?;
    explain_choice(decoder, request, choice, (names, sideband))
}

/// `decoder` must have the selection in which the calls were found.
pub fn explain_choice<'r>(
    decoder: &Decoder<'r>,
    request: &Request,
    choice: Choice,
    (names, sideband): (Names<'r>, Sideband),
) -> Result<Explanation<'r>> {
    let own_code = OwnCode::new(&names, &decoder.recording.images);
    let is_own = |name| own_code.has(name);
    // A request's pieces may lie on threads that were not selected.
    let widened = if choice.requests.is_empty() { None } else { decoder.widened()? };
    let decoder = widened.as_ref().unwrap_or(decoder);
    let (typical, baseline) = baseline(decoder, &choice, &sideband)?.unzip();
    let typical_of = |call: &Call| {
        let typical = typical.as_ref().map(|typical| typical.call);
        typical.filter(|typical| call.is_traced() && call.duration > typical.duration)
    };

    let judge = Judge {
        is_own: &is_own,
        has_every_fault: sideband.has_every_fault,
        resolution: sideband.resolution.unwrap_or(0),
    };
    let (calls, requests) = (&choice.calls, &*choice.requests);
    let verdicts = judge_calls(decoder, (calls, requests), &sideband, |index, breakdown| {
        let (call, usual) = (&calls[index], typical_of(&calls[index]));
        let baseline = baseline.as_ref().filter(|_| usual.is_some());
        let (mut cause, whole) = (judge.cause(&breakdown, baseline), call.request_in(requests));
        place_await(&mut cause, whole, usual.and_then(|usual| usual.request_in(requests)));
        let waiter = whole.and_then(|whole| main_waiter(whole, &mut cause.absences));
        let branches = || outline(&Comparison::new(&breakdown, baseline, None), &is_own);
        Verdict {
            cause,
            waiter: waiter.unwrap_or(call.track),
            chain: Chain::default(),
            detail: (index < request.top).then(|| (breakdown.totals, branches()).into()),
        }
    })?;
    let or_untraced = |(verdict, call): (Option<Verdict>, &Call)| {
        verdict.unwrap_or_else(|| Verdict {
            cause: Cause::untraced(call.duration),
            waiter: call.track,
            chain: Chain::default(),
            detail: None,
        })
    };
    let mut verdicts = Vec::from_iter(verdicts.into_iter().zip(calls).map(or_untraced));
    let mut meanwhile =
        follow_waits(decoder, calls, &mut verdicts, &sideband, &is_own)?.into_iter();

    let slow = calls.iter().zip(&verdicts).take(choice.slow_among_them);
    let mut groups =
        group(slow.map(|(call, it)| (call, &it.cause, &it.chain)), typical.as_ref(), &names);
    let explained =
        calls.iter().zip(verdicts.iter().map(|verdict| &verdict.cause)).take(request.top);
    let leaders = groups.iter().map(|group| (&group.slowest, &group.cause));
    let lines = Lines::count(decoder, explained.chain(leaders), &choice)?;
    for group in &mut groups {
        let line = lines.slow_line(&group.slowest, &group.cause);
        group.cause.settle_source(line.as_ref());
    }
    let mut slowest = Vec::new();
    for (&call, Verdict { mut cause, chain, waiter, detail }) in
        calls.iter().zip(verdicts).take(request.top)
    {
        let (totals, branches) = *detail.unwrap_or_default();
        let is_compared = typical_of(&call).is_some();
        let line = lines.slow_line(&call, &cause);
        cause.settle_source(line.as_ref());
        let is_slow = slowest.len() < choice.slow_among_them;
        let separating_branch = is_slow.then(|| lines.separating_branch(&call)).flatten();
        let meanwhile = meanwhile.by_ref().take(chain.threads().count()).collect();
        slowest.push(SlowCall {
            call,
            totals,
            is_compared,
            cause,
            branches,
            line,
            separating_branch,
            chain,
            waiter,
            meanwhile,
        });
    }
    drop(own_code);
    Ok(Explanation {
        names,
        subjects: choice.subjects,
        is_span: matches!(request.subject, Subject::Span(..)),
        is_of_polls: calls.first().is_some_and(|call| is_poll(call, decoder.recording)),
        requests: choice.requests,
        also_fired: request.fired.as_ref().map_or(Vec::new(), |fired| fired.others.clone()),
        durations: choice.durations,
        cut_calls: choice.cut_calls,
        parked: choice.parked,
        typical,
        slowness: choice.slowness,
        slow_calls: choice.slow_calls,
        groups,
        slowest,
        resolution: sideband.resolution,
        stats: choice.stats.updated(decoder),
    })
}

/// Gives each call that waited its chain. For the calls that are explained one by one, it says what
/// each thread in their chains ran.
fn follow_waits(
    decoder: &Decoder,
    calls: &[Call],
    verdicts: &mut [Verdict],
    sideband: &Sideband,
    is_own: &dyn Fn(Name) -> bool,
) -> Result<Vec<Meanwhile>> {
    let waited = calls.iter().zip(&*verdicts).filter(|(_, it)| !it.cause.absences.is_empty());
    let times = Vec::from_iter(waited.map(|(call, _)| call.times()));
    if times.is_empty() {
        return Ok(Vec::new());
    }
    let widened = decoder.widened()?;
    let decoder = widened.as_ref().unwrap_or(decoder);
    // Wakers are deduced from all the waits, so a part of the trace would give other answers.
    let has_wakeups = !decoder.recording.capture.history.wakeups.is_empty();
    let waits = Waits::find(decoder, has_wakeups.then_some(&times))?;
    for Verdict { cause, chain, waiter, .. } in &mut *verdicts {
        let Track::Thread(thread) = *waiter else { continue };
        *chain = Chain::follow(&waits, thread, &cause.absences);
        // The trace calls a thread blocked until it runs again, and not just until it is woken.
        if cause.kind.is_wait() && chain.0.first().is_some_and(Waiting::is_for_cpu) {
            cause.kind = Kind::Preempted;
        }
    }
    let detailed = verdicts.iter().filter(|verdict| verdict.detail.is_some());
    let holders = Vec::from_iter(detailed.flat_map(|verdict| verdict.chain.threads()));
    meanwhile(decoder, &holders, sideband, is_own)
}

/// `None` unless some call is slower than the typical one.
fn baseline(
    decoder: &Decoder,
    choice: &Choice,
    sideband: &Sideband,
) -> Result<Option<(Typical, Baseline)>> {
    let is_outdone =
        |typical: &Call| choice.calls.iter().any(|call| call.duration > typical.duration);
    let Some(call) = choice.typical.filter(is_outdone) else { return Ok(None) };
    let breakdown = judge_calls(decoder, (&[call], &choice.requests), sideband, |_, it| it)?.pop();
    Ok(breakdown.flatten().map(|breakdown| {
        let is_of_the_rest = choice.is_typical_of_the_rest;
        (Typical { call, totals: breakdown.totals, is_of_the_rest }, Baseline::new(breakdown))
    }))
}
