//! The walk through one PSB segment, driven by its packets.
//!
//! The walker stands at the start of a block that has not run yet, and moves only when a packet
//! proves that it did. It never runs ahead, because the next packet may be an interrupt.
//! Nothing but decoded blocks carries over from one segment to the next, so a segment gives the
//! same events in whichever chunk it lies.

mod branches;
mod dispatch;
mod fast;
mod items;
mod path;
mod recovery;
mod report;
mod traps;

use std::ops::RangeInclusive;

use self::report::Window;
use super::attribution::Attribution;
use super::event::{Cause, Event, FlowSink, Note, Runner};
use super::graph::{BlockId, Graph, View};
use super::queue::Queue;
use super::returns::ReturnStack;
use super::tally::{Executed, Tally};
use crate::pt::{Clock, Errata, Mode, Packet, PacketError, Packets, Segment, Segments, SyncPoint};
use crate::recording::{Capture, Ending, Source, ThreadId, TimeScale};

/// Later times come from damaged timestamps. Perfetto's times are signed, and this leaves them room.
pub const END_OF_TIME: u64 = 1 << 62;

/// The times and threads whose instructions are counted and listed.
pub struct Selected {
    pub times: RangeInclusive<u64>,
    /// Indexed by thread.
    pub threads: Vec<bool>,
}

/// What the segments of one span have in common.
pub struct Trail<'a> {
    pub capture: &'a Capture,
    pub segments: Segments<'a>,
    pub source: Source,
    pub selected: &'a Selected,
}

impl Trail<'_> {
    /// `None` for a PSB+ that lacks its timestamp.
    pub fn time_of(&self, point: &SyncPoint) -> Option<u64> {
        match self.capture.parameters.time_scale {
            Some(scale) => {
                Some(scale.nanoseconds(point.psb.tsc?)).filter(|&time| time < END_OF_TIME)
            }
            None => Some(self.segments.span.stream_offset + point.offset as u64),
        }
    }

    pub fn timing(&self, segment: &Segment) -> Timing {
        let next = segment.next.as_ref().and_then(|next| self.time_of(next));
        let start = self.time_of(&segment.start).or(next).unwrap_or(0);
        let latest = next.filter(|&next| next >= start).unwrap_or(END_OF_TIME);
        Timing { scale: self.capture.parameters.time_scale, start, latest }
    }

    /// Whose trace it is at `time`, going by the switch records alone.
    pub fn thread_at(&self, time: u64) -> ThreadId {
        Attribution::new(&self.capture.history.schedule, self.source, time).thread
    }
}

/// How a segment's packets get their times.
#[derive(Clone, Copy)]
pub struct Timing {
    /// `None` for a trace without timestamps, in which each byte takes a nanosecond.
    scale: Option<TimeScale>,
    pub start: u64,
    /// The next PSB's time, which no estimate may pass.
    latest: u64,
}

impl Timing {
    /// It can step back, so the caller keeps the maximum.
    #[inline(always)]
    pub fn estimate(&self, clock: &Clock, offset: usize) -> u64 {
        self.scale
            .map_or(self.start + offset as u64, |scale| scale.nanoseconds(clock.ticks()))
            .min(self.latest)
    }
}

/// The walk has lost its way.
type Walk<T = ()> = Result<T, Cause>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    On,
    /// `filtered` says that control left an address filter's range.
    Off {
        filtered: bool,
    },
    /// Since this offset the walk has been waiting for a packet that says where it is.
    Lost(usize),
}

/// What earlier packets have said about the next FUP or TIP.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Pending {
    mode: Option<Mode>,
    /// The next FUP is a position, and no branch.
    position: bool,
    transaction_begins: bool,
    /// A PTWRITE's value, which waits for its FUP.
    written: Option<u64>,
    abort: bool,
    /// A FUP has named the instruction before which control was taken away.
    interrupted: bool,
}

struct Walker<'a, 'code, S> {
    trail: &'a Trail<'a>,
    errata: Errata,
    packets: Packets<'a>,
    graph: &'a mut Graph<'code>,
    sink: &'a mut S,
    tally: &'a mut Tally,
    executed: Executed,
    /// How many of those instructions the sink has been told of.
    reported: u64,

    state: State,
    pending: Pending,
    /// Meaningful while the state is `On`.
    block: BlockId,
    last_ip: u64,
    returns: ReturnStack,
    in_transaction: bool,
    has_deferred_tips: bool,
    is_on_at_next_psb: bool,
    /// The stack may have been switched since the last indirect jump.
    reports_next_jump: bool,

    attribution: Attribution<'a>,
    view: View,

    clock: Clock,
    timing: Timing,
    /// The time of the packet in hand, and the offset after it.
    stamp: u64,
    offset: usize,
    /// The time of the last packet that moved the walk.
    now: u64,
    window: Window,
    is_selected: bool,
}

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
    let mut packets = Packets::new(&segment.bytes, trail.segments.errata);
    packets.offset = psb.size;
    let mut walker = Walker {
        trail,
        errata: trail.segments.errata,
        packets,
        view: graph.view(
            history.tasks.space_at(attribution.thread, start).0,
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
        block: 0,
        last_ip: psb.ip.unwrap_or(0),
        returns: ReturnStack::new(),
        in_transaction: psb.in_transaction,
        has_deferred_tips: false,
        is_on_at_next_psb: segment.next.as_ref().is_none_or(|next| next.psb.ip.is_some()),
        reports_next_jump: true,
        attribution,
        clock: psb.clock.clone(),
        timing,
        stamp: start,
        offset: psb.size,
        now: start,
        window: Window::at(start, &trail.selected.times),
        is_selected: false,
    };
    walker.run(segment);
}

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    fn run(&mut self, segment: &Segment) {
        let start = self.now;
        self.tally.decoded_bytes += segment.bytes.len() as u64;
        self.refresh_view();
        self.start_at(segment.start.psb.ip);
        if let Some(ratio) = segment.start.psb.core_ratio {
            self.emit(Event::Note(Note::CoreRatio(ratio)));
        }

        let mut queue = Queue::new();
        let error = loop {
            match self.follow_packets(&mut queue) {
                Ok(Ok(())) => {}
                Ok(Err(cause)) => self.lose(cause),
                Err(error) => break error,
            }
        };
        // A span may stop in the middle of a packet, but a PSB never starts in one.
        let is_cut = self.packets.offset < segment.bytes.len() && segment.next.is_some();
        if error == PacketError::Invalid || is_cut {
            self.lose(Cause::Damage);
        }
        self.finish(segment.next.as_ref());

        self.settle_counts();
        if let State::Lost(since) = self.state {
            self.tally.decoded_bytes -= (segment.bytes.len() - since) as u64;
        }
        let times = &self.trail.selected.times;
        let clamp = |time: u64| time.clamp(*times.start(), *times.end());
        self.tally.cover((clamp(start), clamp(self.now)));
    }

    fn finish(&mut self, next: Option<&SyncPoint>) {
        let reached = match (self.state, next.map(|next| &next.psb)) {
            (State::Lost(_), _) => Ok(()),
            (_, Some(psb)) if psb.overflowed && psb.ip.is_none() => Ok(()),
            (State::On, Some(psb)) => psb.ip.ok_or(Cause::Damage).and_then(|ip| self.walk_to(ip)),
            (State::Off { .. }, Some(psb)) if psb.ip.is_some() => Err(Cause::Damage),
            _ => Ok(()),
        };
        if let Err(cause) = reached {
            self.lose(cause);
        }
        if next.is_none() {
            self.now = self.now.max(self.timing.estimate(&self.clock, self.offset));
            self.report_gap(match self.trail.segments.span.ending {
                Ending::Stopped => Cause::NotRecorded,
                Ending::Truncated => Cause::LostData,
            });
        }
    }

    /// Follows a queue's worth of short packets, or one other packet.
    fn follow_packets(&mut self, queue: &mut Queue) -> Result<Walk, PacketError> {
        if self.state == State::On && self.pending == Pending::default() {
            let fill = self.read_short_packets(queue);
            if fill.items > Queue::FIRST {
                return Ok(self.follow_items(queue, fill));
            }
        }
        let packet = self.read_packet()?;
        Ok(self.follow(packet, queue))
    }

    fn read_packet(&mut self) -> Result<Packet, PacketError> {
        self.offset = self.packets.offset;
        let packet = self.packets.read()?;
        self.clock.apply(packet);
        self.offset = self.packets.offset;
        self.stamp = self.now.max(self.timing.estimate(&self.clock, self.offset));
        Ok(packet)
    }

    /// Moves time on to that of the packet in hand. What ran before its branch has the earlier time.
    fn take_stamp(&mut self) {
        self.report_scope();
        self.now = self.now.max(self.stamp);
    }

    fn runner(&self) -> Runner {
        Runner { thread: self.attribution.thread, space: self.view.space }
    }

    /// Takes up the current thread's mappings, and any new mode.
    #[inline(never)]
    fn refresh_view(&mut self) {
        let time = self.now;
        let (space, next_exec) =
            self.trail.capture.history.tasks.space_at(self.attribution.thread, time);
        self.view =
            self.graph.view(space, self.pending.mode.take().unwrap_or(self.view.mode), time);
        self.view.until = self.view.until.min(next_exec);
        self.settle_counts();
    }

    /// The block at the target of a branch that a packet has named.
    fn find(&mut self, address: u64) -> BlockId {
        let time = self.now;
        if time >= self.view.until || self.pending.mode.is_some() {
            self.refresh_view();
        }
        self.graph.find(address, &self.view, time)
    }

    /// The same, at a point where another thread may have taken over.
    fn find_for_any_thread(&mut self, address: u64) -> BlockId {
        let (time, thread) = (self.now, self.attribution.thread);
        self.attribution.catch_up(time);
        if self.attribution.thread != thread {
            self.refresh_view();
        }
        self.reports_next_jump = true;
        self.find(address)
    }

    fn mismatch(&self) -> Cause {
        self.graph[self.block].block.mismatch()
    }
}
