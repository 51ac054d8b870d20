//! The records of triggers: their hits, and where their breakpoints were.

use perf_event_open_sys::bindings as abi;

use super::encoder::Encoder;
use super::records::Synthetic;
use crate::recording::format::{aux_flag, misc, record};
use crate::recording::{PollHit, SpanKind};

/// What [`FiredSpan`](crate::recording::FiredSpan) is read from, but for its thread and its end.
pub(crate) struct SpanDescription<'a> {
    pub kind: SpanKind,
    pub start: u64,
    pub address: u64,
    pub arguments: [u64; 2],
    pub breakpoint_ns: u64,
    pub name: &'a str,
}

impl Synthetic {
    /// A breakpoint's sample, with the two registers that hold the first arguments.
    pub fn trigger_hit(
        &self,
        address: u64,
        arguments: [u64; 2],
        span: Option<SpanDescription>,
    ) -> Vec<u8> {
        let kind = span.as_ref().map_or(0, |span| span.kind as u32);
        let describe = |span: SpanDescription| {
            let words = Encoder::default().u64s([span.start, span.address]).u64s(span.arguments);
            words.u64(span.breakpoint_ns).c_string(span.name.as_bytes()).0
        };
        self.hit(address, arguments, kind, &span.map(describe).unwrap_or_default())
    }

    pub fn poll_hit(&self, address: u64, arguments: [u64; 2]) -> Vec<u8> {
        self.hit(address, arguments, PollHit::KIND, &[])
    }

    fn hit(
        &self,
        address: u64,
        [first, second]: [u64; 2],
        kind: u32,
        description: &[u8],
    ) -> Vec<u8> {
        let id = self.0;
        Encoder::record(record::SAMPLE, misc::USER)
            .u64s([id.event, address])
            .u32(id.pid)
            .u32(id.tid)
            .u64s([id.time, id.cpu.into()])
            .u32((size_of_val(&kind) + description.len()) as u32)
            .u32(kind)
            .bytes(description)
            // Registers come in the order of their numbers: SI, then DI.
            .u64s([abi::PERF_SAMPLE_REGS_ABI_64.into(), second, first])
            .end_record()
    }

    pub fn trace_is_gated(&self) -> Vec<u8> {
        self.empty_aux(0, aux_flag::GATED)
    }

    pub fn breakpoint_at(&self, address: u64) -> Vec<u8> {
        self.empty_aux(address, aux_flag::BREAKPOINT)
    }
}
