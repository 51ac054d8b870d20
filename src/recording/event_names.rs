//! The events that every kernel knows by number, under perf's names.

pub const HARDWARE: u32 = 0;
pub const SOFTWARE: u32 = 1;
pub const RAW: u32 = 4;

/// By `config`. A second name is an alias.
const HARDWARE_EVENTS: &[&str] = &[
    "cycles cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE_EVENTS: &[&str] = &[
    "cpu-clock",
    "task-clock",
    "page-faults faults",
    "context-switches cs",
    "cpu-migrations migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
];

/// Each name, with its PMU and `config`. An alias follows its event's usual name.
pub fn generic() -> impl Iterator<Item = (&'static str, u32, u64)> {
    [(HARDWARE, HARDWARE_EVENTS), (SOFTWARE, SOFTWARE_EVENTS)].into_iter().flat_map(
        |(pmu, events)| {
            (0..).zip(events).flat_map(move |(config, names)| {
                names.split(' ').map(move |name| (name, pmu, config))
            })
        },
    )
}

pub(super) fn name_of(pmu: u32, config: u64) -> String {
    // A hybrid CPU has the kind of core in the upper half.
    let known = generic().find(|&(_, kind, number)| (kind, number) == (pmu, config & 0xffff_ffff));
    match known {
        Some((name, ..)) => name.into(),
        None if pmu == RAW => format!("r{config:x}"),
        None => format!("event {config:#x} of PMU {pmu}"),
    }
}

/// `cycles` for `cycles:ppp`, `cpu-cycles/period=9/u` and `cpu_core/cycles/`.
pub fn short(name: &str) -> &str {
    let mut parts = name.split('/');
    let first = parts.next().unwrap_or_default();
    let name =
        match parts.next().and_then(|terms| terms.split(',').next()) {
            Some(term) if matches!(first, "cpu" | "cpu_core" | "cpu_atom") => {
                if term.contains('=') { name } else { term }
            }
            _ => first,
        };
    let are_modifiers = |text: &str| text.chars().all(|letter| "ukhIGHpPSDWe".contains(letter));
    let name =
        name.rsplit_once(':').filter(|(_, end)| are_modifiers(end)).map_or(name, |(name, _)| name);
    let event = generic().find(|&(known, ..)| known == name);
    let usual = generic()
        .find(|&(_, pmu, config)| event.is_some_and(|event| (event.1, event.2) == (pmu, config)));
    usual.map_or(name, |(usual, ..)| usual)
}

/// Whether its samples fall evenly over the time on a CPU.
pub fn measures_time(name: &str) -> bool {
    matches!(name, "cycles" | "ref-cycles" | "cpu-clock" | "task-clock")
}

/// Whether its samples are taken as a thread leaves its CPU.
pub fn is_switch(name: &str) -> bool {
    matches!(name, "context-switches" | "sched:sched_switch")
}

pub fn is_page_fault(name: &str) -> bool {
    matches!(name, "page-faults" | "minor-faults" | "major-faults")
}

#[cfg(test)]
mod tests {
    #[test]
    fn terms_modifiers_and_aliases_fall_away() {
        for name in [
            "cycles",
            "cycles:ppp",
            "cpu-cycles/period=9/u",
            "cpu_core/cycles/",
            "cpu/cycles,period=9/pp",
        ] {
            assert_eq!(super::short(name), "cycles", "{name}");
        }
        assert_eq!(super::short("sched:sched_switch"), "sched:sched_switch");
    }
}
