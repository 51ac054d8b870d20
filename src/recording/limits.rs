//! What a trace cannot tell, because of its machine or its settings.

use super::history::History;
use super::parameters::Parameters;
use super::settings::Branches;
use super::stream::Stream;

pub const GUESSED_CODE: &str = "guessed_code";
pub const GUESSED_THREAD: &str = "guessed_thread";

pub struct Limit {
    /// Its name among the ledger's gaps, if it leaves calls or threads unknown.
    pub gap: Option<&'static str>,
    pub warning: String,
}

pub fn limits(history: &History, parameters: &Parameters, streams: &[Stream]) -> Vec<Limit> {
    if streams.is_empty() {
        return Vec::new();
    }
    let limits = [
        of_branches(parameters.settings.branches),
        of_clock(parameters),
        of_mappings(history, parameters),
        of_threads(history, parameters, streams),
    ];
    limits.into_iter().flatten().collect()
}

fn of_branches(branches: Branches) -> Option<Limit> {
    let (setting, lacking, listed) = match branches {
        Branches::All => return None,
        Branches::TargetsOnly => {
            ("notnt", "the outcomes of branches", "the indirect branches' targets")
        }
        Branches::None => ("branch=0", "all branches", "every packet"),
    };
    let warning = format!(
        "it was recorded with {setting}, so the trace lacks {lacking} and shows no calls; `decode` shows \
         any PTWRITE values, power events and samples, and `dump --packets` lists {listed}; \
         for calls, record without {setting}"
    );
    Some(Limit { gap: Some("untraced_branches"), warning })
}

fn of_clock(parameters: &Parameters) -> Option<Limit> {
    let advice = match parameters.settings.has_tsc {
        true => {
            "the kernel did not tie the TSC to perf's clock, as with tsc=unstable or a paravirtual clock; \
            record where the clock source is tsc"
        }
        false => "record with tsc=1",
    };
    let warning =
        format!("the trace has no usable timestamps, so each byte of it counts as 1 ns; {advice}");
    parameters.time_scale.is_none().then_some(Limit { gap: None, warning })
}

fn of_mappings(history: &History, parameters: &Parameters) -> Option<Limit> {
    let file =
        parameters.time_scale.is_none().then(|| history.tasks.spaces.any_replacement())??;
    let warning = format!(
        "{} was mapped over other code, and without timestamps there is no telling which of them ran when",
        file.path.display()
    );
    Some(Limit { gap: Some(GUESSED_CODE), warning })
}

fn of_threads(history: &History, parameters: &Parameters, streams: &[Stream]) -> Option<Limit> {
    let has_cpu_streams = streams.iter().any(|stream| stream.cpu().is_some());
    // A thread cannot start without a switch, so then the records' absence is no mere quiet.
    let lacks_switches = !history.schedule.has_switch_records()
        && (!parameters.settings.has_switch_records || history.tasks.has_seen_a_birth);
    let warning = match parameters.time_scale {
        _ if !has_cpu_streams || history.tasks.ids().len() == 1 => return None,
        None => {
            "without timestamps, a CPU's trace cannot be tied to threads, so they are guessed; \
            record with --per-thread"
        }
        Some(_) if lacks_switches => {
            "the recording has no context-switch records, so a CPU's trace may be \
            shown on the wrong thread; record with --switch-events, or with --per-thread"
        }
        Some(_) => return None,
    };
    Some(Limit { gap: Some(GUESSED_THREAD), warning: warning.into() })
}
