//! How late a packet can really be. Without CYCs, time stands still from one MTC or TSC to the next.

use super::state::{Horizon, Walker};
use crate::flow::sink::FlowSink;
use crate::image::is_kernel_address;
use crate::pt::Packet;

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    pub(super) fn has_coarse_clock(&self) -> bool {
        !self.trail.capture.parameters.settings.has_cyc && self.timing.scale.is_some()
    }

    /// The latest that the packet in hand can really have been written.
    pub(super) fn latest_time(&mut self) -> u64 {
        match self.trail.capture.parameters.mtc_period_ns() {
            _ if !self.has_coarse_clock() => self.now,
            Some(period) => self.now.saturating_add(period),
            None => self.horizon().time.max(self.now),
        }
    }

    pub(super) fn horizon(&mut self) -> Horizon {
        if self.packets.offset >= self.horizon.offset {
            self.horizon = self.find_horizon();
        }
        self.horizon
    }

    fn find_horizon(&self) -> Horizon {
        let (mut clock, mut last_ip, mut last_exit) = (self.clock.clone(), self.last_ip, 0);
        for (packet, offset) in self.packets.starting_at(self.packets.offset) {
            let before = clock.ticks();
            clock.apply(packet);
            let enters_kernel = packet.follow_ip(&mut last_ip).is_some_and(is_kernel_address);
            if enters_kernel || matches!(packet, Packet::TipPgd(_) | Packet::Ovf) {
                last_exit = offset;
            } else if clock.ticks() != before {
                return Horizon { offset, time: self.timing.estimate(&clock, offset), last_exit };
            }
        }
        let copied =
            self.timing.scale.map(|scale| scale.nanoseconds(self.trail.segments.span.reference));
        let (time, last_exit) = match self.segment.next {
            Some(_) if self.packets.bytes.len() == self.segment.bytes.len() => {
                (self.timing.latest, last_exit)
            }
            _ => (
                copied
                    .filter(|&copied| copied > self.now)
                    .unwrap_or(u64::MAX)
                    .min(self.timing.latest),
                usize::MAX,
            ),
        };
        Horizon { offset: usize::MAX, time, last_exit }
    }
}
