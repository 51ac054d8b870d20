//! Streams a full recording's ring to the file, and restarts the trace when the ring has filled up.

use std::time::Duration;

use super::held::Common;
use super::trace_ring::TraceRing;
use crate::record::batch::Batch;
use crate::record::sys::read_tsc;
use crate::record::{RecordError, Summary};
use crate::recording::Sideband;
use crate::recording::format::record;
use crate::recording::write::{SampleId, Synthetic};

/// What one drain has taken out of the rings.
#[derive(Default)]
struct Haul {
    records: Vec<u8>,
    trace: Vec<u8>,
    /// The offset and the time of each truncation.
    cuts: Vec<(u64, u64)>,
}

impl Haul {
    /// Returns false if that truncation is known.
    fn add_cut(&mut self, offset: u64, time: u64) -> bool {
        let is_new = self.cuts.iter().all(|&(known, _)| known != offset);
        self.cuts.extend(is_new.then_some((offset, time)));
        is_new
    }
}

impl TraceRing {
    /// Whether [`TraceRing::drain_trace`] must be called again soon, even if the ring does not ask.
    pub fn may_have_stalled(&self) -> bool {
        self.progress.may_have_stalled
    }

    /// Takes out the records and the new trace, and makes room for more. If tracing `is_on` and
    /// the ring had stopped it, starts it again and returns true.
    pub fn drain_trace(
        &mut self,
        batch: &mut Batch,
        common: &mut Common,
        summary: &mut Summary,
        is_on: bool,
    ) -> Result<bool, RecordError> {
        let tail = self.progress.consumed;
        let mut haul = Haul::default();
        // An AUX record is written before its head is published, so all up to `head` are seen.
        let mut head = self.ring.aux_head();
        self.take_reports(&mut haul);
        if haul.cuts.is_empty() && !self.fills_ring(tail, head) {
            self.take_trace(head, &mut haul);
            // Until just now the kernel went by the old tail, and may have reached it.
            head = self.ring.aux_head();
        }
        let full_at = self.fills_ring(tail, head).then_some(head);
        let has_stalled = full_at.is_some() || !haul.cuts.is_empty();
        if has_stalled {
            self.stop_and_empty(full_at, is_on, &mut haul)?;
        }

        let made_room = has_stalled || !haul.trace.is_empty();
        if is_on && (made_room || self.progress.may_have_stalled) {
            self.enable()?;
        }
        self.progress.may_have_stalled = is_on && made_room;
        self.count_loss(is_on, &mut haul, summary);

        for record in self.parser.records(&haul.records) {
            self.held.sort(&record, &self.parser, common, summary);
        }
        if !haul.trace.is_empty() {
            batch.traces.push((self.header(tail, read_tsc()), haul.trace));
        }
        Ok(is_on && has_stalled)
    }

    /// A ring that is exactly full stops the trace without any record. The kernel keeps one byte
    /// free, and the hardware does not.
    fn fills_ring(&self, tail: u64, head: u64) -> bool {
        let size = self.ring.aux_size() as u64;
        head > tail && (size.saturating_sub(1)..=size).contains(&(head - tail))
    }

    /// Before Linux 6.16 a full ring can leave its event active with the hardware stopped, and
    /// enabling it then does nothing. So it is disabled first.
    fn stop_and_empty(
        &mut self,
        full_at: Option<u64>,
        is_on: bool,
        haul: &mut Haul,
    ) -> Result<(), RecordError> {
        let full = full_at.map(|offset| (offset, self.progress.last_aux));
        self.disable(None)?;
        let head = self.ring.aux_head();
        self.take_reports(haul);
        self.take_trace(head, haul);
        // Another thread's event may have got going again by itself, and we have just cut it off.
        let cut_off = is_on.then_some((head, self.progress.last_aux));
        for (offset, id) in full.into_iter().chain(cut_off) {
            if haul.add_cut(offset, id.time) {
                haul.records.extend(Synthetic(id).truncation(offset));
            }
        }
        Ok(())
    }

    fn take_reports(&mut self, haul: &mut Haul) {
        let mut drained = Vec::new();
        self.ring.drain(&mut drained);
        for record in self.parser.records(&drained) {
            if record.kind == record::AUX {
                self.progress.last_aux = record.id;
            }
            if let Some(Sideband::TraceLoss { truncated_at: Some(offset), .. }) = record.content {
                haul.add_cut(offset, record.id.time);
            }
        }
        haul.records.append(&mut drained);
    }

    fn take_trace(&mut self, head: u64, haul: &mut Haul) {
        let tail = std::mem::replace(&mut self.progress.consumed, head);
        self.ring.copy_aux(tail, head - tail, &mut haul.trace);
        self.ring.release_aux(head);
    }

    /// The loss lasts from the first truncation until now, when the trace is running again.
    fn count_loss(&mut self, is_on: bool, haul: &mut Haul, summary: &mut Summary) {
        let Some(since) = haul.cuts.iter().map(|&(_, time)| time).min() else { return };
        let offsets = haul.cuts.iter().map(|&(offset, _)| Some(offset));
        summary.truncations += offsets.filter(|&at| at > self.progress.last_cut).count() as u64;
        self.progress.last_cut = Some(self.progress.consumed);
        let time = self.now().unwrap_or(since);
        summary.truncated_time += Duration::from_nanos(time.saturating_sub(since));
        if is_on {
            let id = SampleId { time, ..self.progress.last_aux };
            haul.records.extend(Synthetic(id).restart(self.progress.consumed));
        }
    }
}
