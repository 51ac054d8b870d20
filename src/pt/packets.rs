//! Reads packets in order: the commonest short ones inline, and all others through libipt.

use super::errata::Errata;
use super::libipt::PacketDecoder;
use super::packet::{CompressedIp, Packet, PacketError};

/// The packets that make up nearly all of a trace. Calling into C would cost more than they do.
#[derive(Clone, Copy)]
pub enum Short {
    Pad,
    /// The outcomes, oldest first, below a leading 1.
    Tnt(u8),
    Cyc(u64),
    Mtc(u8),
    Tip(CompressedIp),
}

impl Short {
    /// The packet at `offset` and its size, or `None` if it is for libipt to read.
    #[inline(always)]
    pub fn read(bytes: &[u8], offset: usize) -> Option<(Self, usize)> {
        let last_start = bytes.len().checked_sub(8)?;
        let word =
            u64::from_le_bytes(*bytes[(offset <= last_start).then_some(offset)?..].first_chunk()?);
        let first = word & 0xff;
        if first & 3 == 3 {
            // A CYC has a second byte if bit 2 is set. If that byte is odd, it has a third. If it is
            // 2, it may be an OVF that has cut the CYC short (SKD007).
            let is_long = first >> 2 & 1;
            let rest = word >> 8 & is_long.wrapping_neg();
            (rest & 1 == 0 && rest as u16 != 0xf302)
                .then_some((Self::Cyc(first >> 3 | (rest & 0xff) << 4), 1 + is_long as usize))
        } else if first & 1 == 0 {
            match first {
                0 => Some((Self::Pad, 1)),
                2 => None,
                _ => Some((Self::Tnt(first as u8 >> 1), 1)),
            }
        } else if first == 0x59 {
            Some((Self::Mtc((word >> 8) as u8), 2))
        } else if matches!(first, 0x2d | 0x4d | 0x6d) {
            let form = first >> 5;
            let bits = word >> 8 & ((1 << (16 * form)) - 1);
            Some((Self::Tip(CompressedIp { form: form as u8, bits }), 1 + 2 * form as usize))
        } else {
            None
        }
    }

    fn widen(self) -> Packet {
        match self {
            Self::Pad => Packet::Pad,
            Self::Tnt(payload) => {
                let count = payload.ilog2();
                Packet::Tnt { bits: u64::from(payload) ^ 1 << count, count: count as u8 }
            }
            Self::Cyc(cycles) => Packet::Cyc(cycles),
            Self::Mtc(crystal) => Packet::Mtc(crystal),
            Self::Tip(ip) => Packet::Tip(ip),
        }
    }
}

pub struct Packets<'a> {
    pub bytes: &'a [u8],
    /// Where the next packet starts.
    pub offset: usize,
    libipt: PacketDecoder<'a>,
}

impl<'a> Packets<'a> {
    pub fn new(bytes: &'a [u8], errata: Errata) -> Self {
        Self { bytes, offset: 0, libipt: PacketDecoder::new(bytes, errata) }
    }

    fn decode(&self, offset: usize) -> Result<(Packet, usize), PacketError> {
        match Short::read(self.bytes, offset) {
            Some((short, size)) => Ok((short.widen(), offset + size)),
            None => self.libipt.decode(offset),
        }
    }

    pub fn read(&mut self) -> Result<Packet, PacketError> {
        let (packet, end) = self.decode(self.offset)?;
        self.offset = end;
        Ok(packet)
    }

    /// The coming packets that are not incidental, without reading them. It stops at any damage.
    pub fn ahead(&self) -> impl Iterator<Item = Packet> {
        let packets =
            std::iter::successors(self.decode(self.offset).ok(), |&(_, end)| self.decode(end).ok());
        packets.map(|(packet, _)| packet).filter(|packet| !packet.is_incidental())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Skylake has the erratum that changes how a CYC is read.
    fn agrees_with_libipt(bytes: &[u8]) -> bool {
        let Some((short, size)) = Short::read(bytes, 0) else { return false };
        for model in [None, "6/78".parse().ok()] {
            let expected = PacketDecoder::new(bytes, Errata::of(model)).decode(0);
            assert_eq!(Ok((short.widen(), size)), expected, "{bytes:x?}");
        }
        true
    }

    #[test]
    fn every_two_byte_opening_is_read_as_libipt_reads_it() {
        let openings = (0..=u16::MAX)
            .flat_map(|opening| [0, 0x81, 0xf3].map(|third| (opening.to_le_bytes(), third)));
        let inline = openings
            .filter(|&([a, b], c)| agrees_with_libipt(&[a, b, c, 0x91, 0xa2, 0xb3, 0xc4, 0xd5]));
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
