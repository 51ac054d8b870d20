//! What the walker knows as it goes, and the small steps that all its parts share.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use crate::flow::attribution::Attribution;
use crate::flow::block::Block;
use crate::flow::event::{Cause, Runner};
use crate::flow::graph::{Graph, View};
use crate::flow::mapped::MappedBlock;
use crate::flow::returns::ReturnStack;
use crate::flow::sink::FlowSink;
use crate::flow::tally::{Executed, Tally};
use crate::flow::trail::Trail;
use crate::pt::{Clock, Errata, Mode, Packet, PacketError, Packets, Segment, Timing};

/// The walk has lost its way.
pub type Walk<T = ()> = Result<T, Cause>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    On,
    /// `filtered` says that control left an address filter's range.
    Off {
        filtered: bool,
    },
    /// Since this offset the walk has been waiting for a packet that says where it is.
    Lost(usize, Cause),
    /// Since this offset the packets have been a guest's.
    Guest(usize),
}

/// What earlier packets have said about the next FUP or TIP.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Pending {
    pub mode: Option<Mode>,
    /// The next FUP is a position, and no branch.
    pub position: bool,
    pub transaction_begins: bool,
    /// A PTWRITE's value, which waits for its FUP.
    pub written: Option<u64>,
    pub abort: bool,
    /// A FUP has named the instruction before which control was taken away.
    pub interrupted: bool,
    /// The next TIP is where the host goes on.
    pub exits_guest: bool,
}

/// The next packet that moves the clock on.
#[derive(Clone, Copy, Default)]
pub struct Horizon {
    pub offset: usize,
    pub time: u64,
    /// The offset after the last packet before it that leaves user code.
    pub last_exit: usize,
}

/// What an earlier loss in this segment has left in doubt.
#[derive(Clone, Copy)]
pub struct Aftermath {
    /// It is to blame if the CPU compresses the return from a call that the walk did not see.
    pub cause: Cause,
    /// The offset after the TIP at which the walk went on, which may have been a deferred one.
    pub resumed_at: Option<usize>,
}

/// Where the walk is with respect to the selected times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WindowPhase {
    Before,
    Until(u64),
    After,
}

impl WindowPhase {
    /// Whether the walk stays on the same side of each edge up to `time`.
    #[inline]
    pub fn lasts_until(self, time: u64, times: &RangeInclusive<u64>) -> bool {
        self == Self::at(time, times)
    }

    #[inline]
    pub fn at(time: u64, times: &RangeInclusive<u64>) -> Self {
        if time < *times.start() {
            Self::Before
        } else if time <= *times.end() {
            Self::Until(*times.end())
        } else {
            Self::After
        }
    }
}

pub struct Walker<'a, 'code, S> {
    pub trail: &'a Trail<'a>,
    pub segment: &'a Segment<'a>,
    pub errata: Errata,
    pub packets: Packets<'a>,
    pub graph: &'a mut Graph<'code>,
    pub sink: &'a mut S,
    pub tally: &'a mut Tally,
    pub executed: Executed,
    /// How many of those instructions the sink has been told of.
    pub reported: u64,

    pub state: State,
    pub pending: Pending,
    /// Meaningful while the state is `On`.
    pub block: MappedBlock,
    pub last_ip: u64,
    pub returns: ReturnStack<'a>,
    pub in_transaction: bool,
    pub has_deferred_tips: bool,
    pub aftermath: Option<Aftermath>,
    /// The stack may have been switched since the last indirect jump.
    pub reports_next_jump: bool,

    pub attribution: Attribution<'a>,
    pub view: View,
    /// These two are kept only for a coarse clock: where each thread will go on, and when it left.
    pub resumptions: FxHashMap<Runner, (u64, u64)>,
    pub horizon: Horizon,

    pub clock: Clock,
    pub timing: Timing,
    /// The time of the packet in hand, and the offset after it.
    pub stamp: u64,
    pub offset: usize,
    /// The time of the last packet that moved the walk.
    pub now: u64,
    pub phase: WindowPhase,
    pub is_selected: bool,
}

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// The block that has not run yet.
    #[inline(always)]
    pub fn current(&self) -> Block {
        self.graph.block(self.block)
    }

    pub fn read_packet(&mut self) -> Result<Packet, PacketError> {
        self.offset = self.packets.offset;
        let packet = self.packets.read()?;
        self.clock.apply(packet);
        self.offset = self.packets.offset;
        self.stamp = self.now.max(self.timing.estimate(&self.clock, self.offset));
        Ok(packet)
    }

    /// Moves time on to that of the packet in hand. What ran before its branch has the earlier time.
    pub fn take_stamp(&mut self) {
        self.report_scope();
        self.now = self.now.max(self.stamp);
    }

    pub fn runner(&self) -> Runner {
        Runner { thread: self.attribution.thread, space: self.view.space }
    }

    /// Takes up the current thread's mappings, and any new mode.
    #[inline(never)]
    pub fn refresh_view(&mut self) {
        let time = self.now;
        let (space, next_exec) = self.trail.space_at(self.attribution.thread, time);
        self.view =
            self.graph.view(space, self.pending.mode.take().unwrap_or(self.view.mode), time);
        self.view.until = self.view.until.min(next_exec);
        self.settle_counts();
    }

    /// The block at the target of a branch that a packet has named.
    pub fn find(&mut self, address: u64) -> MappedBlock {
        let time = self.now;
        if time >= self.view.until || self.pending.mode.is_some() {
            self.refresh_view();
        }
        self.graph.find(address, &self.view, time)
    }

    /// The same, at a point where another thread may have taken over.
    pub fn find_for_any_thread(&mut self, address: u64) -> MappedBlock {
        self.catch_up_with_switches();
        self.reports_next_jump = true;
        self.find(address)
    }

    pub fn catch_up_with_switches(&mut self) {
        let thread = self.attribution.thread;
        self.attribution.catch_up(self.now);
        if self.attribution.thread != thread {
            self.refresh_view();
        }
    }

    pub fn mismatch(&self) -> Cause {
        self.current().mismatch()
    }
}
