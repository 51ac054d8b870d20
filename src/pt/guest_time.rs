//! The host's time at a PSB+ that was written within a guest, whose TSC is the guest's own.

use super::errata::Errata;
use super::packet::Packet;
use super::packets::Packets;
use super::psb::Psb;

/// Runs the clock on through `following`, the bytes after the PSB+, up to the host's first TSC, and
/// reckons back from that. `host_tsc` is the one after those bytes, for want of any within them.
pub(super) fn in_host_time(
    mut psb: Psb,
    following: &[u8],
    errata: Errata,
    host_tsc: Option<u64>,
) -> Psb {
    let (mut packets, mut clock) = (Packets::new(following, errata), psb.clock.clone());
    let offset = loop {
        let guest_ticks = clock.ticks();
        let Ok(packet) = packets.read() else {
            break host_tsc.map(|host| host.wrapping_sub(guest_ticks));
        };
        clock.apply(packet);
        if matches!(packet, Packet::Tsc(_)) && !clock.is_in_guest {
            break Some(clock.ticks().wrapping_sub(guest_ticks));
        }
    };
    psb.clock.shift(offset.unwrap_or(psb.clock.ticks().wrapping_neg()));
    psb.tsc = offset.map(|_| psb.clock.ticks());
    psb
}
