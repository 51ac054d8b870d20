//! Reads branch packets into the queue, and follows them out of it.

use super::{State, Walk, Walker};
use crate::flow::classify::Ending;
use crate::flow::event::{Cause, FlowSink};
use crate::flow::queue::{Fill, Queue};
use crate::pt::{Packet, Short};

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// Reads until the queue is full, or up to the first packet that is not short.
    #[inline(never)]
    pub(super) fn read_short_packets(&mut self, queue: &mut Queue) -> Fill {
        let mut fill = queue.restart(self.now);
        let (bytes, timing) = (self.packets.bytes, self.timing);
        let (mut offset, mut clock, mut last_ip, mut time) =
            (self.packets.offset, self.clock.clone(), self.last_ip, self.now);
        while !fill.is_full()
            && let Some((packet, size)) = Short::read(bytes, offset)
        {
            offset += size;
            match packet {
                Short::Pad => {}
                Short::Cyc(cycles) => clock.cyc(cycles),
                Short::Mtc(crystal) => clock.mtc(crystal),
                Short::Tnt(payload) => {
                    time = time.max(timing.estimate(&clock, offset));
                    queue.push_short_outcomes(&mut fill, payload, time, offset);
                }
                Short::Tip(ip) => {
                    time = time.max(timing.estimate(&clock, offset));
                    ip.expand(&mut last_ip);
                    queue.push_target(&mut fill, last_ip, time, offset);
                }
            }
        }
        (self.packets.offset, self.clock, self.last_ip) = (offset, clock, last_ip);
        fill
    }

    pub(super) fn follow_items(&mut self, queue: &mut Queue, fill: Fill) -> Walk {
        let last = fill.items - 1;
        let last_time = queue.time(queue.item(last));
        let mut index = Queue::FIRST;
        while index <= last {
            if S::TAKES_PLAIN_CALLS && self.is_steady_until(last_time) {
                index = self.follow_plain_items(queue, index, last);
            }
            let item = queue.item(index);
            (self.stamp, self.offset) = (queue.time(item), queue.offset(item));
            if self.state != State::On {
                if item.is_target() {
                    self.recover_at_target(queue.target(item));
                }
                index += 1;
                continue;
            }
            match self.follow_item(queue, index, fill) {
                Ok(is_used) => index += usize::from(is_used),
                Err(Cause::Damage) => return Err(Cause::Damage),
                Err(cause) => self.lose(cause),
            }
        }
        Ok(())
    }

    /// Neither the mappings nor what is selected will change before `time`.
    fn is_steady_until(&self, time: u64) -> bool {
        self.state == State::On
            && self.window.lasts_until(time, &self.trail.selected.times)
            && time < self.view.until
    }

    /// Passes at least one block. True if that used the item up.
    #[inline(never)]
    fn follow_item(&mut self, queue: &mut Queue, index: usize, fill: Fill) -> Walk<bool> {
        let item = queue.item(index);
        match self.graph[self.block].block.ending {
            ending if ending.needs_no_packet() => return self.pass_direct_blocks().map(|()| false),
            Ending::Missing | Ending::Invalid => return Err(self.mismatch()),
            Ending::Conditional if item.is_target() => return Err(self.mismatch()),
            Ending::Conditional => self.pass_conditional(item.edge()),
            _ if item.is_target() => self.pass_to_target(queue.target(item)),
            Ending::Return if self.trail.capture.parameters.compresses_returns => {
                self.pass_compressed_return(item.edge())?
            }
            _ => return self.find_deferred_target(queue, index, fill).map(|()| false),
        }
        Ok(true)
    }

    /// A CPU may hold a TIP back until it has filled the TNT packet that later branches go into.
    #[cold]
    fn find_deferred_target(&mut self, queue: &mut Queue, index: usize, fill: Fill) -> Walk {
        let after = queue.end_of_packet(index, fill);
        let is_next = if after < fill.items {
            queue.item(after).is_target()
        } else {
            matches!(
                self.packets.ahead().find(|packet| !matches!(packet, Packet::ModeExec(_))),
                Some(Packet::Tip(_))
            )
        };
        if !is_next {
            return Err(self.mismatch());
        }
        self.has_deferred_tips = true;
        if after < fill.items {
            queue.bring_forward(index, after);
            return Ok(());
        }
        loop {
            match self.read_packet().or(Err(Cause::Damage))? {
                Packet::ModeExec(mode) => self.pending.mode = Some(mode),
                Packet::Tip(ip) => {
                    let target = ip.expand(&mut self.last_ip).ok_or(Cause::Damage)?;
                    self.pass_to_target(target);
                    queue.delay(index - 1, self.now);
                    queue.delay(index, self.now);
                    return Ok(());
                }
                _ => {}
            }
        }
    }
}
