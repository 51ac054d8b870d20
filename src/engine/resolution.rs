//! How fine the trace's timer is. The packets say so, even where there is no perf.data to ask.

use super::recording::Recording;
use crate::pt::{Packet, Packets, Segments};
use crate::recording::TimeScale;

/// Every kind of timing packet that is enabled turns up in this many bytes.
const LOOK: usize = 64 << 10;

impl Recording {
    /// The timer's step in nanoseconds, at least 1. `None` if time never moves.
    pub(crate) fn timer_resolution(&self) -> Option<u64> {
        let capture = &self.capture;
        let ratios = capture.parameters.ratios;
        let (numerator, denominator) = ratios.tsc_per_crystal;
        let mtc_ticks = (u64::from(numerator) << ratios.mtc_period).checked_div(denominator.into());
        let (mut has_mtc, mut tsc_steps, mut looked) = (false, Vec::new(), 0);
        for span in capture.streams.iter().flat_map(|stream| &stream.spans) {
            let segments = Segments::new(capture, span);
            let mut last_tsc = None;
            for segment in segments.within(0..LOOK.saturating_sub(looked)) {
                let bytes = &segment.bytes[..segment.bytes.len().min(LOOK)];
                looked += bytes.len();
                let mut packets = Packets::new(bytes, segments.errata);
                while let Ok(packet) = packets.read() {
                    match packet {
                        Packet::Cyc(_) => return Some(1),
                        Packet::Mtc(_) => has_mtc = true,
                        Packet::Tsc(ticks) => {
                            let step =
                                last_tsc.replace(ticks).and_then(|last| ticks.checked_sub(last));
                            tsc_steps.extend(step.filter(|&step| step > 0));
                        }
                        _ => {}
                    }
                }
            }
        }
        tsc_steps.sort_unstable();
        let typical_tsc_step = tsc_steps.get(tsc_steps.len() / 2).copied();
        let ticks = mtc_ticks.filter(|&ticks| has_mtc && ticks > 0).or(typical_tsc_step)?;
        let scale = capture.parameters.time_scale.unwrap_or(TimeScale::TICKS);
        Some(scale.nanoseconds(ticks).wrapping_sub(scale.nanoseconds(0)).max(1))
    }
}
