//! PSB+, the run of packets that restates the processor's state, so that decoding can start there.

use super::clock::Clock;
use super::errata::Errata;
use super::packet::{Mode, Packet};
use super::packets::Packets;

#[derive(Clone)]
pub struct Psb {
    /// Its size in bytes, without the OVF that it may end in.
    pub size: usize,
    /// The next instruction, if tracing is on.
    pub ip: Option<u64>,
    /// What the next address is compressed against, even if `ip` is not to be followed.
    pub last_ip: u64,
    pub mode: Option<Mode>,
    pub in_transaction: bool,
    /// It was cut short by an overflow, so an absent `ip` means nothing.
    pub overflowed: bool,
    pub tsc: Option<u64>,
    pub core_ratio: Option<u8>,
    /// The clock at its end.
    pub clock: Clock,
}

impl Psb {
    fn empty(clock: Clock) -> Self {
        Self {
            size: 0,
            ip: None,
            last_ip: 0,
            mode: None,
            in_transaction: false,
            overflowed: false,
            tsc: None,
            core_ratio: None,
            clock,
        }
    }

    /// It was written while a guest ran, so its address and its TSC are the guest's.
    pub fn is_in_guest(&self) -> bool {
        self.clock.is_in_guest
    }

    /// When tracing is restarted after a full ring it makes no PSB, but says as much: the time, and
    /// then a whole address. `None` unless `bytes` start that way.
    pub fn parse_restart(bytes: &[u8], errata: Errata, clock: Clock) -> Option<Self> {
        let mut packets = Packets::new(bytes, errata);
        let mut psb = Self::empty(clock);
        while psb.tsc.is_none() {
            let packet = packets.read().ok().filter(|packet| packet.is_incidental())?;
            psb.clock.apply(packet);
            psb.tsc = matches!(packet, Packet::Tsc(_)).then(|| psb.clock.ticks());
        }
        psb.size = packets.offset;
        let first = packets.ahead().find(|packet| !packet.is_state());
        matches!(first, Some(Packet::TipPge(ip)) if ip.is_whole()).then_some(psb)
    }

    /// `None` unless `bytes` start with a whole, valid PSB+.
    pub fn parse(bytes: &[u8], errata: Errata, clock: Clock) -> Option<Self> {
        let mut packets = Packets::new(bytes, errata);
        packets.read().ok().filter(|&packet| packet == Packet::Psb)?;
        let mut psb = Self::empty(clock);
        loop {
            psb.size = packets.offset;
            let packet = packets.read().ok()?;
            psb.clock.apply(packet);
            match packet {
                Packet::PsbEnd => break,
                Packet::Ovf => return Some(Self { overflowed: true, ..psb }),
                Packet::Fup(ip) => psb.ip = ip.expand(&mut psb.last_ip),
                Packet::ModeExec(mode) => psb.mode = Some(mode),
                Packet::ModeTsx { in_transaction, .. } => psb.in_transaction = in_transaction,
                Packet::Tsc(_) => psb.tsc = Some(psb.clock.ticks()),
                Packet::Cbr(ratio) => psb.core_ratio = Some(ratio),
                Packet::Pip { .. } | Packet::Vmcs(_) => {}
                _ if packet.is_incidental() => {}
                _ => return None,
            }
        }
        psb.size = packets.offset;
        // Tracing cannot come on while it is on, so such a FUP is erratum BDM70's.
        let shows_state = |packet: &Packet| {
            packet.ip().is_some()
                || matches!(packet, Packet::Tnt { .. } | Packet::Ovf | Packet::Psb)
        };
        if matches!(packets.ahead().find(shows_state), Some(Packet::TipPge(_))) {
            psb.ip = None;
        }
        Some(psb)
    }
}
