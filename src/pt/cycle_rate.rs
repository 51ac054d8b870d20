//! Measures a cycle against the TSC, for a trace that has CYCs but no MTCs to correct them.
//!
//! The ratio in a CBR is only nominal: the bus clock that it multiplies is a little off the TSC's.

use super::errata::Errata;
use super::packet::Packet;
use super::packets::Packets;

/// The cycles from the TSC of the PSB+ that `bytes` start with to that of the next PSB+. `None`
/// unless the core counted all of them, at `ratio`.
pub(super) fn cycles_between_psbs(bytes: &[u8], errata: Errata, ratio: u8) -> Option<u64> {
    let mut packets = Packets::new(bytes, errata);
    let (mut cycles, mut psbs, mut is_up_to_date) = (None::<u64>, 0, false);
    loop {
        let packet = packets.read().ok()?;
        match packet {
            Packet::Pad => continue,
            Packet::Psb => psbs += 1,
            Packet::Cyc(more) => cycles = cycles.map(|cycles| cycles.saturating_add(more)),
            Packet::Tsc(_) if cycles.is_none() => cycles = Some(0),
            // Any other TSC says that the core has slept, or that tracing was off.
            Packet::Tsc(_) => return cycles.filter(|_| psbs == 2 && is_up_to_date),
            Packet::Cbr(new) if new != ratio => return None,
            Packet::Ovf | Packet::Exstop { .. } | Packet::Pwre { .. } => return None,
            _ => {}
        }
        is_up_to_date = matches!(packet, Packet::Cyc(_));
    }
}
