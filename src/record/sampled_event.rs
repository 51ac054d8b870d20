//! Events to take samples of, written as perf has them: `branch-misses/period=50/pp`.

use std::str::FromStr;

use super::sampling::parse_frequency;
use super::tracefs;
use crate::recording::event_names::{self, RAW, SOFTWARE, measures_time};
use crate::recording::format::TYPE_TRACEPOINT;
use crate::recording::write::Tracepoint;
use crate::units::parse_count;

/// Prime, so that samples do not fall in step with the program's own timers.
pub(crate) const DEFAULT_FREQUENCY: u64 = 997;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rate {
    Period(u64),
    Frequency(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SampledEvent {
    /// As it was written.
    pub name: String,
    pub pmu: u32,
    pub config: u64,
    pub rate: Rate,
    pub precision: u8,
    /// Whether to sample user and kernel code, if not what `--scope` says.
    pub modes: Option<(bool, bool)>,
    pub tracepoint: Option<Tracepoint>,
}

#[derive(Clone)]
pub(crate) struct EventList(pub Vec<SampledEvent>);

impl FromStr for EventList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_in_terms = false;
        let events = text.split(|character| {
            is_in_terms ^= character == '/';
            character == ',' && !is_in_terms
        });
        events.map(|event| event.trim().parse()).collect::<Result<_, _>>().map(Self)
    }
}

impl FromStr for SampledEvent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, terms, modifiers) = match text.split('/').collect::<Vec<_>>()[..] {
            [plain] => match plain.rsplit_once(':') {
                // Otherwise it is a tracepoint's system and name.
                Some((name, modifiers)) if name.contains(':') || look_up(name).is_ok() => {
                    (name, "", modifiers)
                }
                _ => (plain, "", ""),
            },
            [name, terms, modifiers] => (name, terms, modifiers.trim_start_matches(':')),
            _ => {
                return Err(format!(
                    "`{text}` needs a slash on each side of its terms, as in branch-misses/period=50/pp"
                ));
            }
        };
        let tracepoint = name.contains(':').then(|| tracefs::look_up(name)).transpose()?;
        let (pmu, config) = match tracepoint.as_ref().and_then(|found| found.format().id()) {
            Some(id) => (TYPE_TRACEPOINT, id),
            None => look_up(name)?,
        };
        let is_rare = pmu == TYPE_TRACEPOINT || (pmu == SOFTWARE && !measures_time(name));
        let usual = if is_rare { Rate::Period(1) } else { Rate::Frequency(DEFAULT_FREQUENCY) };
        let rate = terms
            .split(',')
            .filter(|term| !term.is_empty())
            .try_fold(usual, |_, term| parse_rate(term))?;
        let precision = modifiers.matches('p').count();
        if precision > 3 || modifiers.contains(|modifier| !"puk".contains(modifier)) {
            return Err(format!("`{modifiers}`: the modifiers are u, k, and p up to three times"));
        }
        let modes = Some((modifiers.contains('u'), modifiers.contains('k')))
            .filter(|&(user, kernel)| user || kernel);
        Ok(Self {
            name: text.into(),
            pmu,
            config,
            rate,
            precision: precision as u8,
            modes,
            tracepoint,
        })
    }
}

fn look_up(name: &str) -> Result<(u32, u64), String> {
    let generic = event_names::generic().find(|&(known, ..)| known == event_names::short(name));
    let raw = || Some((RAW, u64::from_str_radix(name.strip_prefix('r')?, 16).ok()?));
    generic.map(|(_, pmu, config)| (pmu, config)).or_else(raw).ok_or_else(|| {
        let known: Vec<_> = event_names::generic().map(|(known, ..)| known).collect();
        format!(
            "`{name}` is no event; write a tracepoint such as sched:sched_switch, a raw event such as r20d1, or one of {}",
            known.join(", ")
        )
    })
}

fn parse_rate(term: &str) -> Result<Rate, String> {
    let rate = match term.split_once('=').map(|(key, value)| (key.trim(), value)) {
        // The kernel refuses a period with its top bit set.
        Some(("period", value)) => {
            let period = parse_count::<i64>(value).ok().filter(|&period| period > 0);
            period.map(|period| Rate::Period(period as u64))
        }
        Some(("freq", value)) => parse_frequency(value).ok().map(Rate::Frequency),
        _ => None,
    };
    rate.ok_or_else(|| format!("`{term}`: the terms are period=N and freq=N, with N from 1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn perfs_syntax_gives_the_numbers_in_perf_event_h() {
        let list: EventList =
            "cache-misses,branch-misses/freq=9,period=50/pp,r20d1:k,faults".parse().unwrap();
        let read: Vec<_> =
            list.0.iter().map(|e| (e.pmu, e.config, e.rate, e.precision, e.modes)).collect();
        let usual = Rate::Frequency(DEFAULT_FREQUENCY);
        assert_eq!(
            read,
            [
                (0, 3, usual, 0, None),
                (0, 5, Rate::Period(50), 2, None),
                (4, 0x20d1, usual, 0, Some((false, true))),
                (1, 2, Rate::Period(1), 0, None)
            ]
        );
    }

    #[test]
    fn a_mistake_is_answered_with_what_would_do() {
        for (text, hint) in [
            ("cache-miss", "cache-misses"),
            ("cycles/period=5", "slash"),
            ("cycles/period=0/", "from 1"),
            ("cycles:pppp", "three"),
            ("", "no event"),
        ] {
            assert!(text.parse::<EventList>().err().unwrap().contains(hint), "{text}");
        }
    }
}
