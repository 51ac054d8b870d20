//! The JSON report. Every later release must read what this one writes: add fields, with defaults.

use serde::{Deserialize, Serialize};

use crate::engine::{Ledger, Stats};
use crate::profile::{Cost, Kind, Metric, Profile, Row, Section};

const FORMAT: &str = "ptrace-rs-report";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Report {
    format: String,
    version: u64,
    pub sampled: bool,
    pub event: Option<String>,
    /// The flags that change what a function is charged with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<String>,
    /// It is of some threads, CPUs or times only.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub selected: bool,
    pub resolution_ns: Option<u64>,
    pub total: Amounts,
    pub functions: Vec<Function>,
    /// How many functions `--top` left out.
    pub omitted: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    groups: Vec<Group>,
    /// Tasks and marked requests, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    requests: Vec<serde_json::Value>,
    /// Reports from before there was a ledger have neither of these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ledger: Option<Ledger>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What was not measured is absent.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Amounts {
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub file: String,
    kind: String,
    #[serde(rename = "self")]
    pub own: Amounts,
    pub total: Amounts,
    #[serde(skip_serializing_if = "Option::is_none")]
    durations: Option<Durations>,
}

#[derive(Serialize, Deserialize)]
struct Durations {
    count: u64,
    p50_ns: u64,
    p99_ns: u64,
    max_ns: u64,
    below_resolution: u64,
}

#[derive(Serialize, Deserialize)]
struct Group {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<u32>,
    total: Amounts,
    functions: Vec<Function>,
    omitted: usize,
}

impl Amounts {
    fn new(profile: &Profile, cost: Cost) -> Self {
        let measured = |metric| profile.measures(metric).then_some(cost[metric]);
        Self {
            time_ns: measured(Metric::Time),
            instructions: measured(Metric::Instructions),
            calls: measured(Metric::Calls),
            events: measured(Metric::Events),
        }
    }

    pub fn get(self, metric: Metric) -> Option<u64> {
        match metric {
            Metric::Time => self.time_ns,
            Metric::Instructions => self.instructions,
            Metric::Calls => self.calls,
            Metric::Events => self.events,
        }
    }
}

fn function(profile: &Profile, row: &Row) -> Function {
    let durations = || {
        let buckets = row.durations.buckets().into_iter();
        let unresolved =
            buckets.filter(|bucket| profile.resolution.is_none_or(|step| bucket.longest < step));
        Some(Durations {
            count: row.durations.count(),
            p50_ns: row.durations.percentile(50)?,
            p99_ns: row.durations.percentile(99)?,
            max_ns: row.durations.percentile(100)?,
            below_resolution: unresolved.map(|bucket| bucket.count).sum(),
        })
    };
    let kind = match row.function.kind {
        Kind::Function => "function",
        Kind::Inline => "inline",
        Kind::Context | Kind::Thread { .. } => "context",
        Kind::Gap => "gap",
    };
    Function {
        name: row.function.name.to_string(),
        file: row.function.file.to_string(),
        kind: kind.into(),
        own: Amounts::new(profile, row.own),
        total: Amounts::new(profile, row.total),
        durations: durations(),
    }
}

impl Report {
    pub fn new(profile: &Profile, whole: &Section, groups: &[Section]) -> Self {
        let functions =
            |section: &Section| section.rows.iter().map(|row| function(profile, row)).collect();
        let group = |section: &Section| Group {
            name: section.name.into(),
            pid: section.ids.map(|(pid, _)| pid),
            tid: section.ids.map(|(_, tid)| tid),
            total: Amounts::new(profile, section.cost),
            functions: functions(section),
            omitted: section.omitted,
        };
        Self {
            format: FORMAT.into(),
            version: VERSION,
            sampled: profile.is_sampled,
            event: profile.event.clone(),
            flags: Vec::new(),
            selected: false,
            resolution_ns: profile.resolution,
            total: Amounts::new(profile, whole.cost),
            functions: functions(whole),
            omitted: whole.omitted,
            groups: groups.iter().map(group).collect(),
            requests: Vec::new(),
            ledger: None,
            warnings: Vec::new(),
        }
    }

    pub fn with_requests(self, requests: Vec<serde_json::Value>) -> Self {
        Self { requests, ..self }
    }

    pub fn with_method(self, flags: Vec<String>, selected: bool) -> Self {
        Self { flags, selected, ..self }
    }

    /// Adds how far it can be trusted.
    pub fn with_ledger(self, stats: &Stats) -> Self {
        Self { ledger: Some(stats.ledger.clone()), warnings: stats.warnings.clone(), ..self }
    }

    /// For a report that has none, its gaps are read from its rows.
    pub fn ledger(&self) -> Ledger {
        self.ledger.clone().unwrap_or_else(|| {
            let gaps = self
                .functions
                .iter()
                .filter(|row| row.kind == "gap" && row.name != "[not recorded]");
            let gaps = gaps
                .map(|row| (row.name.clone(), row.durations.as_ref().map_or(1, |seen| seen.count)));
            Ledger { gaps: gaps.collect(), ..Ledger::default() }
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        // Structs of strings and numbers always serialise.
        let mut bytes = serde_json::to_vec(self).unwrap_or_default();
        bytes.push(b'\n');
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Label {
            format: String,
            version: u64,
        }
        let no_report = |cause| {
            format!(
                "it is no whole report ({cause}); make one with `ptrace-rs report --format json`"
            )
        };
        match serde_json::from_slice::<Label>(bytes)
            .map_err(|cause| no_report(cause.to_string()))?
        {
            Label { format, .. } if format != FORMAT => {
                Err(no_report(format!("its format is {format:?}")))
            }
            Label { version, .. } if version > VERSION => Err(format!(
                "it is a report of version {version}, and this release reads up to {VERSION}; upgrade ptrace-rs"
            )),
            _ => serde_json::from_slice(bytes).map_err(|cause| no_report(cause.to_string())),
        }
    }
}
