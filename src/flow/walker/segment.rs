//! The walk from one PSB to the next: its start, its main loop and its end.

use rustc_hash::FxHashMap;

use super::state::{Horizon, Pending, State, Walk, Walker, WindowPhase};
use crate::flow::attribution::Attribution;
use crate::flow::event::{Cause, Event, Note};
use crate::flow::graph::Graph;
use crate::flow::mapped::MappedBlock;
use crate::flow::returns::{NO_CALLERS, ReturnStack};
use crate::flow::sink::FlowSink;
use crate::flow::tally::{Executed, Tally};
use crate::flow::trail::Trail;
use crate::pt::{
    BranchQueue, Mode, PacketError, PacketStream, Packets, QueuePosition, Segment, SyncPoint, Zeros,
};
use crate::recording::SpanEnd;

/// Walks one segment, up to the instruction at which the next one starts.
pub fn walk<'code, S: FlowSink<'code>>(
    trail: &Trail,
    segment: &Segment,
    graph: &mut Graph<'code>,
    sink: &mut S,
    tally: &mut Tally,
) {
    let psb = &segment.start.psb;
    let timing = trail.timing(segment);
    let start = timing.start;
    let history = &trail.capture.history;
    let attribution = Attribution::new(&history.schedule, trail.source, start);

    graph.trim();
    let mut packets = Packets::new(segment.intact_bytes(), trail.segments.errata);
    packets.offset = psb.size;
    let mut callers = NO_CALLERS;
    let mut walker = Walker {
        trail,
        segment,
        errata: trail.segments.errata,
        packets,
        view: graph.view(
            trail.space_at(attribution.thread, start).0,
            psb.mode.unwrap_or(Mode::Bits64),
            start,
        ),
        graph,
        sink,
        tally,
        executed: Executed::default(),
        reported: 0,
        state: State::Off { filtered: false },
        pending: Pending::default(),
        block: MappedBlock::default(),
        last_ip: psb.last_ip,
        returns: ReturnStack::new(&mut callers),
        in_transaction: psb.in_transaction,
        has_deferred_tips: false,
        aftermath: None,
        reports_next_jump: true,
        attribution,
        resumptions: FxHashMap::default(),
        horizon: Horizon::default(),
        clock: psb.clock.clone(),
        timing,
        stamp: start,
        offset: psb.size,
        now: start,
        phase: WindowPhase::at(start, &trail.selected.times),
        is_selected: false,
    };
    let mut queue = walker.graph.take_queue();
    walker.run(segment, &mut queue);
    walker.graph.put_back(queue);
}

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    fn run(&mut self, segment: &Segment, queue: &mut BranchQueue) {
        let start = self.now;
        self.tally.trace_bytes += segment.bytes.len() as u64;
        self.tally.decoded_bytes += segment.bytes.len() as u64;
        self.refresh_view();
        self.start_at(segment.start.psb.ip);
        if segment.start.psb.is_in_guest() {
            self.enter_guest();
        }
        if let Some(ratio) = segment.start.psb.core_ratio {
            self.emit(Event::Note(Note::CoreRatio(ratio)));
        }

        let error = loop {
            match self.follow_packets(queue) {
                Ok(Ok(())) => {}
                Ok(Err(cause)) => self.lose(cause),
                Err(error) => break error,
            }
        };
        // A span may stop in the middle of a packet, but a PSB never starts in one.
        let is_cut = self.packets.offset < segment.bytes.len() && segment.next.is_some();
        // Tracing is turned off before a ring is copied, so blanks that follow running code hide trace.
        let is_zeroed = match segment.zeros {
            Some(Zeros::Overwritten(_)) => true,
            Some(Zeros::MaybeUnwritten) => self.state == State::On,
            None => false,
        };
        if error == PacketError::Invalid || is_cut || is_zeroed || self.trail.goes_back(segment) {
            self.lose(Cause::Damage);
        }
        self.finish(segment.next.as_ref());
        if S::STEPS {
            self.close_steps();
        }

        self.settle_counts();
        self.count_guest_bytes(segment.bytes.len());
        if let State::Lost(since, cause) = self.state {
            self.tally.lose_bytes(cause, segment.bytes.len() - since);
        }
        let times = &self.trail.selected.times;
        let clamp = |time: u64| time.clamp(*times.start(), *times.end());
        self.tally.cover((clamp(start), clamp(self.now)));
    }

    fn finish(&mut self, next: Option<&SyncPoint>) {
        let reached = match (self.state, next.map(|next| &next.psb)) {
            (State::Lost(..), _) => Ok(()),
            (_, Some(psb)) if psb.overflowed && psb.ip.is_none() => Ok(()),
            (State::On, Some(psb)) => psb.ip.ok_or(Cause::Damage).and_then(|ip| self.walk_to(ip)),
            (State::Guest(_), Some(_)) => Err(Cause::Damage),
            (State::Off { .. }, Some(psb)) if psb.ip.is_some() => Err(Cause::Damage),
            _ => Ok(()),
        };
        if let Err(cause) = reached {
            self.lose(cause);
        }
        if next.is_none() {
            self.now = self.now.max(self.timing.estimate(&self.clock, self.offset));
            self.report_gap(match self.trail.segments.span.ending {
                SpanEnd::Stopped => Cause::NotRecorded,
                SpanEnd::Truncated => Cause::LostData,
            });
        }
    }

    /// Follows a queue's worth of common packets, or one other packet.
    fn follow_packets(&mut self, queue: &mut BranchQueue) -> Result<Walk, PacketError> {
        if self.state == State::On && self.pending == Pending::default() {
            let Self { packets, clock, last_ip, .. } = self;
            let stream =
                PacketStream { packets, clock, last_ip, timing: self.timing, now: self.now };
            queue.refill(self.graph.scanner, stream);
            if queue.end() != QueuePosition::default() {
                return Ok(self.follow_queue(queue));
            }
        }
        let packet = self.read_packet()?;
        Ok(self.follow(packet))
    }
}
