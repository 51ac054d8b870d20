//! The hits that one snapshot is taken for.

use std::cmp::Reverse;
use std::time::Duration;

use perf_event_open_sys::bindings::PERF_SAMPLE_RAW;

use super::judge::Fired;
use super::probes::Probes;
use crate::record::SnapshotCause;
use crate::record::attrs::EventKind;
use crate::record::trigger_notice::HitDescription;
use crate::recording::SpanKind;
use crate::recording::write::{EventDescription, SampleId, SpanDescription, Synthetic};

/// Breakpoints come and go after the file's header is written, so all hits are filed under one id,
/// far above any that the kernel hands out.
pub(super) const RECORDED_EVENT_ID: u64 = 1 << 62;
pub(super) const POLL_EVENT_ID: u64 = RECORDED_EVENT_ID + 1;
const MAX_HITS: usize = 1000;

pub(super) fn describe_event(name: &str, id: u64) -> EventDescription {
    let mut kind = EventKind::breakpoint(0);
    kind.attr.sample_type |= PERF_SAMPLE_RAW as u64;
    kind.describe(name, vec![id])
}

/// Keeps the longest spans, longest first, and then the earliest plain hit. Those right behind that
/// would only repeat it. Says how many it has dropped.
pub(super) fn keep_worst(fired: &mut Vec<Fired>) -> usize {
    fired.sort_by_key(|fired| (Reverse(fired.span.map(|span| span.duration)), fired.pass.id.time));
    let spans = fired.partition_point(|fired| fired.span.is_some());
    fired.drain(MAX_HITS.min(spans + 1).min(fired.len())..).count()
}

/// Stands for its worst hit, and has the records of all.
pub(in crate::record) struct Hit {
    /// Of each hit, the worst first.
    moments: Vec<SampleId>,
    description: HitDescription,
    records: Vec<u8>,
    /// The longest span.
    pub span: Option<Duration>,
}

impl Hit {
    /// `fired` is as [`keep_worst`] leaves it. If the kernel `freezes` the trace, it is noted as stopped.
    pub(super) fn new(
        (fired, unkept): (&[Fired], usize),
        probes: &Probes,
        freezes: bool,
    ) -> Option<Self> {
        let (worst, others) = fired.split_first()?;
        let mut records = Vec::from_iter(fired.iter().flat_map(|fired| record(fired, probes)));
        if let Some(plain) = fired.last().filter(|last| freezes && last.span.is_none()) {
            records.extend(Synthetic::by_recorder(plain.pass.id.time).trace_stopped());
        }
        let shown = worst.shown();
        let description = HitDescription {
            name: probes.0[shown.probe].site.name.clone(),
            tid: shown.id.tid,
            arguments: shown.arguments,
            span: worst.span.map(|span| (span.kind, span.duration)),
            others: others.len() + unkept,
        };
        let span = worst.span.map(|span| span.duration);
        let moments = fired.iter().map(|fired| fired.pass.id).collect();
        Some(Self { moments, description, records, span })
    }

    pub fn moment(&self) -> SampleId {
        self.moments[0]
    }

    pub fn moments(&self) -> &[SampleId] {
        &self.moments
    }

    pub fn record(&self) -> Vec<u8> {
        self.records.clone()
    }

    pub fn cause(&self) -> SnapshotCause {
        SnapshotCause::Trigger(self.description.clone())
    }
}

fn record(fired: &Fired, probes: &Probes) -> Vec<u8> {
    let name_of = |probe: usize| probes.0[probe].site.name.clone();
    let name = fired.span.map(|span| match span.kind {
        SpanKind::Between => {
            format!("{} → {}", name_of(span.start.probe), name_of(fired.pass.probe))
        }
        SpanKind::Call | SpanKind::CallUntilTail => name_of(span.start.probe),
    });
    let span = fired.span.zip(name.as_deref()).map(|(span, name)| SpanDescription {
        kind: span.kind,
        start: span.start.id.time,
        address: span.start.address,
        arguments: span.start.arguments,
        breakpoint_ns: span.breakpoint_time.as_nanos() as u64,
        name,
    });
    let (id, shown) = (SampleId { event: RECORDED_EVENT_ID, ..fired.pass.id }, fired.shown());
    Synthetic(id).trigger_hit(shown.address, shown.arguments, span)
}
