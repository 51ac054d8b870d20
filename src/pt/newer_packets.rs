//! The packets that the linked libipt does not know: PEBS records in the trace, and TRIG.
//!
//! A PEBS record is a *block*: a BBP, items (BIPs), and a BEP. An item starts like a short TNT, so
//! only a reader that knows that it is in a block can tell the two apart.

use super::packet::{EXTENDED, Packet, PacketError};

const BBP: u8 = 0x63;
const BEP: u8 = 0x33;
const TRIG: u8 = 0xd9;
/// In a BEP and in a TRIG: a FUP follows.
const HAS_FUP: u8 = 0x80;
const HAS_INSTRUCTION_COUNT: u8 = 0x40;
const HAS_SHORT_ITEMS: u8 = 0x80;

/// The size of an item's value, while a block is open.
pub(super) type ItemSize = Option<u8>;

/// The packet that `bytes` start with and its size, or `None` if it is none of these.
pub(super) fn read(bytes: &[u8], items: ItemSize) -> Option<Result<(Packet, usize), PacketError>> {
    // Bytes beyond the end read as zero, and the size is checked last.
    let byte = |index: usize| bytes.get(index).copied().unwrap_or(0);
    let value = |from: usize, size: usize| {
        (from..from + size).rev().fold(0, |value, index| value << 8 | u64::from(byte(index)))
    };
    let (packet, size) = match (byte(0), byte(1), items) {
        (header, _, Some(size)) if header & 7 == 4 => {
            (Packet::Bip { id: header >> 3, value: value(1, size.into()) }, 1 + usize::from(size))
        }
        (EXTENDED, BBP, _) => {
            let item_size = if byte(2) & HAS_SHORT_ITEMS == 0 { 8 } else { 4 };
            (Packet::Bbp { kind: byte(2) & 0x1f, item_size }, 3)
        }
        (EXTENDED, second, _) if second & !HAS_FUP == BEP => {
            (Packet::Bep { has_fup: second & HAS_FUP != 0 }, 2)
        }
        (TRIG, flags, _) => {
            let instructions = (flags & HAS_INSTRUCTION_COUNT != 0).then(|| value(3, 2) as u16);
            let has_fup = flags & HAS_FUP != 0;
            let size = if instructions.is_some() { 5 } else { 3 };
            (Packet::Trig { triggers: byte(2), instructions, has_fup }, size)
        }
        _ => return None,
    };
    Some(if size <= bytes.len() { Ok((packet, size)) } else { Err(PacketError::End) })
}

/// Timing and power packets may come within a block. Any other ends it, as an OVF must.
pub(super) fn items_after(packet: Packet, items: ItemSize) -> ItemSize {
    use Packet::{Bbp, Bip, Cbr, Cyc, Exstop, Fup, Mnt, Mtc, Pad, Pwre, Pwrx, Tma, Tsc};
    match packet {
        Bbp { item_size, .. } => Some(item_size),
        Bip { .. } | Pad | Tsc(_) | Tma { .. } | Mtc(_) | Cyc(_) | Cbr(_) | Mnt(_) => items,
        Fup(_) | Exstop { .. } | Pwre { .. } | Pwrx { .. } => items,
        _ => None,
    }
}
