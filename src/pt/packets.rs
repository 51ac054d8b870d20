//! Reads packets in order: the common ones inline, and the others through libipt, if it knows them.

use super::errata::Errata;
use super::libipt::PacketDecoder;
use super::newer_packets::{self, ItemSize};
use super::packet::{CompressedIp, EXTENDED, Packet, PacketError};

pub(super) const MTC: u8 = 0x59;
/// The second bytes of two packets with a two-byte header.
pub(super) const OVF: u8 = 0xf3;
const LONG_TNT: u8 = 0xa3;
/// A TIP's first byte is its `IPBytes` field above these five bits.
pub(super) const TIP: u8 = 0x0d;
/// The size of a TIP's payload, by its `IPBytes` field.
const IP_SIZES: [u8; 8] = [0, 2, 4, 6, 6, 0, 8, 0];

/// The packets that make up nearly all of a trace. Calling into C would cost more than they do.
#[derive(Clone, Copy)]
pub(super) enum Common {
    Pad,
    /// The outcomes, oldest first, below a leading 1.
    Tnt(u64),
    /// Of one or two bytes.
    Cyc(u16),
    Mtc(u8),
    /// With an address.
    Tip(CompressedIp),
}

impl Common {
    /// The size of the longest. Packets nearer to the end than this are left to libipt.
    pub const MAX_SIZE: usize = 9;

    /// The packet at `offset` and its size, or `None` if it is for libipt to read.
    #[inline(always)]
    pub fn read(bytes: &[u8], offset: usize) -> Option<(Self, usize)> {
        let [first, rest @ ..] = *bytes.get(offset..)?.first_chunk::<{ Self::MAX_SIZE }>()?;
        let payload = u64::from_le_bytes(rest);
        if first & 3 == 3 {
            // A CYC has a second byte if bit 2 is set. If that byte is odd, it has a third. If it is
            // 2, it may be an OVF that has cut the CYC short (SKD007).
            let is_long = u16::from(first >> 2 & 1);
            let more = payload as u16 & is_long.wrapping_neg();
            let cycles = u16::from(first >> 3) | (more & 0xff) << 4;
            (more & 1 == 0 && more != u16::from_le_bytes([EXTENDED, OVF]))
                .then_some((Self::Cyc(cycles), 1 + usize::from(is_long)))
        } else if first & 1 == 0 {
            match first {
                0 => Some((Self::Pad, 1)),
                EXTENDED => {
                    let outcomes = payload << 8 >> 16;
                    (rest[0] == LONG_TNT && outcomes > 1).then_some((Self::Tnt(outcomes), 8))
                }
                _ => Some((Self::Tnt(u64::from(first >> 1)), 1)),
            }
        } else if first == MTC {
            Some((Self::Mtc(rest[0]), 2))
        } else {
            let (form, size) = (first >> 5, IP_SIZES[usize::from(first >> 5)]);
            (first & 0x1f == TIP && size != 0).then(|| {
                let bits = payload & u64::MAX >> (64 - 8 * size);
                (Self::Tip(CompressedIp { form, bits }), 1 + usize::from(size))
            })
        }
    }

    #[inline(always)]
    fn widen(self) -> Packet {
        match self {
            Self::Pad => Packet::Pad,
            Self::Tnt(payload) => {
                let count = payload.ilog2();
                Packet::Tnt { bits: payload ^ 1 << count, count: count as u8 }
            }
            Self::Cyc(cycles) => Packet::Cyc(cycles.into()),
            Self::Mtc(crystal) => Packet::Mtc(crystal),
            Self::Tip(ip) => Packet::Tip(ip),
        }
    }
}

pub struct Packets<'a> {
    pub bytes: &'a [u8],
    /// Where the next packet starts.
    pub offset: usize,
    items: ItemSize,
    libipt: PacketDecoder<'a>,
}

impl<'a> Packets<'a> {
    pub fn new(bytes: &'a [u8], errata: Errata) -> Self {
        Self { bytes, offset: 0, items: None, libipt: PacketDecoder::new(bytes, errata) }
    }

    /// Within a PEBS record, what looks like a common packet may be none.
    pub fn is_in_block(&self) -> bool {
        self.items.is_some()
    }

    /// Reads the packet at `offset`, and moves that and `items` on.
    fn decode(&self, offset: &mut usize, items: &mut ItemSize) -> Result<Packet, PacketError> {
        let (packet, size) = match Common::read(self.bytes, *offset).filter(|_| items.is_none()) {
            Some((common, size)) => (common.widen(), size),
            None => newer_packets::read(self.bytes.get(*offset..).unwrap_or_default(), *items)
                .unwrap_or_else(|| {
                    self.libipt.decode(*offset).map(|(packet, end)| (packet, end - *offset))
                })?,
        };
        (*offset, *items) = (*offset + size, newer_packets::items_after(packet, *items));
        Ok(packet)
    }

    pub fn read(&mut self) -> Result<Packet, PacketError> {
        let (mut offset, mut items) = (self.offset, self.items);
        let packet = self.decode(&mut offset, &mut items)?;
        (self.offset, self.items) = (offset, items);
        Ok(packet)
    }

    /// The packets from `offset` on, each with the offset after it. It stops at any damage.
    pub fn starting_at(&self, mut offset: usize) -> impl Iterator<Item = (Packet, usize)> {
        let mut items = self.items.filter(|_| offset == self.offset);
        std::iter::from_fn(move || Some((self.decode(&mut offset, &mut items).ok()?, offset)))
    }

    /// The coming packets that are not incidental, without reading them.
    pub fn ahead(&self) -> impl Iterator<Item = Packet> {
        self.starting_at(self.offset)
            .map(|(packet, _)| packet)
            .filter(|packet| !packet.is_incidental())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Skylake has the erratum that changes how a CYC is read.
    fn agrees_with_libipt(bytes: &[u8]) -> bool {
        let Some((common, size)) = Common::read(bytes, 0) else { return false };
        for model in [None, "6/78".parse().ok()] {
            let expected = PacketDecoder::new(bytes, Errata::of(model)).decode(0);
            assert_eq!(Ok((common.widen(), size)), expected, "{bytes:x?}");
        }
        true
    }

    #[test]
    fn every_two_byte_opening_is_read_as_libipt_reads_it() {
        let openings = (0..=u16::MAX)
            .flat_map(|opening| [0, 0x81, 0xf3].map(|third| (opening.to_le_bytes(), third)));
        let inline = openings.filter(|&([a, b], c)| {
            agrees_with_libipt(&[a, b, c, 0x91, 0xa2, 0xb3, 0xc4, 0xd5, 0xe6])
        });
        assert!(inline.count() > 100_000);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn random_bytes_are_read_as_libipt_reads_them(bytes: [u8; 12]) {
            agrees_with_libipt(&bytes);
        }
    }
}
