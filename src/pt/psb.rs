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
    pub mode: Option<Mode>,
    pub in_transaction: bool,
    /// It was cut short by an overflow, so an absent `ip` means nothing.
    pub overflowed: bool,
    pub tsc: Option<u64>,
    /// The clock at its end.
    pub clock: Clock,
}

impl Psb {
    /// `None` unless `bytes` start with a whole, valid PSB+.
    pub fn parse(bytes: &[u8], errata: Errata, clock: Clock) -> Option<Self> {
        let mut packets = Packets::new(bytes, errata);
        packets.read().ok().filter(|&packet| packet == Packet::Psb)?;
        let mut psb = Self {
            size: 0,
            ip: None,
            mode: None,
            in_transaction: false,
            overflowed: false,
            tsc: None,
            clock,
        };
        loop {
            psb.size = packets.offset;
            let packet = packets.read().ok()?;
            psb.clock.apply(packet);
            match packet {
                Packet::PsbEnd => break,
                Packet::Ovf => return Some(Self { overflowed: true, ..psb }),
                Packet::Fup(ip) => psb.ip = ip.expand(&mut 0),
                Packet::ModeExec(mode) => psb.mode = Some(mode),
                Packet::ModeTsx { in_transaction, .. } => psb.in_transaction = in_transaction,
                Packet::Tsc(_) => psb.tsc = Some(psb.clock.ticks()),
                Packet::Pip { .. } | Packet::Vmcs(_) => {}
                _ if packet.is_incidental() => {}
                _ => return None,
            }
        }
        psb.size = packets.offset;
        if errata.bdm70() {
            let is_state = |packet: &Packet| {
                matches!(
                    packet,
                    Packet::Pip { .. }
                        | Packet::Vmcs(_)
                        | Packet::ModeExec(_)
                        | Packet::ModeTsx { .. }
                )
            };
            if matches!(packets.ahead().find(|packet| !is_state(packet)), Some(Packet::TipPge(_))) {
                psb.ip = None;
            }
        }
        Some(psb)
    }
}
