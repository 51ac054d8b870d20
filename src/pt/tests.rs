//! Holds the queue, with each scanner, equal to libipt and a clock that takes one packet at a time.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::libipt::PacketDecoder;
use super::newer_packets;
use super::{
    BranchQueue, Clock, Errata, Packet, PacketStream, Packets, QueuePosition, Scanner, Segments,
    Timing,
};
use crate::recording::{ClockRatios, TimeScale, TscConversion};
use crate::test_samples::open_sample;

#[derive(Debug, PartialEq)]
enum Found {
    Outcome(bool),
    Target(u64),
    Other(Packet),
}

/// What has been read, each with its time and the offset after its packet.
struct Reading {
    found: Vec<(Found, u64, usize)>,
    clock: Clock,
    timing: Timing,
    last_ip: u64,
    now: u64,
}

impl Reading {
    fn new(clock: &Clock, timing: Timing) -> Self {
        Self { found: Vec::new(), clock: clock.clone(), timing, last_ip: 0, now: timing.start }
    }

    fn take_packet(&mut self, packet: Packet, end: usize) {
        self.clock.apply(packet);
        if matches!(packet, Packet::Pad | Packet::Cyc(_) | Packet::Mtc(_)) {
            return;
        }
        self.now = self.now.max(self.timing.estimate(&self.clock, end));
        let mut note = |found| self.found.push((found, self.now, end));
        match packet {
            Packet::Tnt { bits, count } => {
                (0..count).rev().for_each(|bit| note(Found::Outcome(bits >> bit & 1 == 1)))
            }
            Packet::Tip(ip) => {
                note(ip.expand(&mut self.last_ip).map_or(Found::Other(packet), Found::Target))
            }
            _ => note(Found::Other(packet)),
        }
    }

    fn take_queue(&mut self, queue: &BranchQueue, bytes: &[u8]) {
        let mut at = QueuePosition::default();
        while at != queue.end() {
            let before = at;
            let (found, offset) = if queue.is_at_target(at) {
                at.targets += 1;
                (Found::Target(queue.target(before)), queue.target_offset(at, bytes))
            } else {
                at.outcomes += 1;
                (Found::Outcome(queue.is_taken(before)), queue.outcome_offset(at, bytes))
            };
            self.now = queue.time(at);
            self.found.push((found, self.now, offset));
        }
    }
}

/// Gives how many of the bytes went through the queue.
fn assert_all_agree(bytes: &[u8], errata: Errata, clock: &Clock, timing: Timing) -> usize {
    let (libipt, mut expected) = (PacketDecoder::new(bytes, errata), Reading::new(clock, timing));
    let (mut offset, mut items) = (0, None);
    // libipt has no say on the packets that are newer than it.
    while let Ok((packet, end)) = match newer_packets::read(&bytes[offset..], items) {
        Some(newer) => newer.map(|(packet, size)| (packet, offset + size)),
        None => libipt.decode(offset),
    } {
        expected.take_packet(packet, end);
        (offset, items) = (end, newer_packets::items_after(packet, items));
    }

    let queued = Scanner::available().map(|scanner| {
        let (mut packets, mut queue) = (Packets::new(bytes, errata), BranchQueue::new());
        let (mut reading, mut queued) = (Reading::new(clock, timing), 0);
        loop {
            let start = packets.offset;
            let Reading { clock, last_ip, now, .. } = &mut reading;
            let stream = PacketStream { packets: &mut packets, clock, last_ip, timing, now: *now };
            queue.refill(scanner, stream);
            reading.take_queue(&queue, bytes);
            queued += packets.offset - start;
            if packets.offset == start {
                let Ok(packet) = packets.read() else { break };
                reading.take_packet(packet, packets.offset);
            }
        }
        for (found, expected) in reading.found.iter().zip(&expected.found) {
            assert_eq!(found, expected, "{scanner:?}");
        }
        assert_eq!(
            (reading.found.len(), packets.offset, reading.clock.ticks()),
            (expected.found.len(), offset, expected.clock.ticks()),
            "{scanner:?}"
        );
        queued
    });
    queued.min().unwrap()
}

#[test]
fn recorded_traces_are_read_as_libipt_reads_them() {
    for name in ["demo", "processes", "retpoline", "stalls"] {
        let (recording, _folder) = open_sample(name);
        let capture = &recording.capture;
        let (mut all, mut queued) = (0, 0);
        for span in capture.streams.iter().flat_map(|stream| &stream.spans) {
            let segments = Segments::new(capture, span);
            let timing = Timing { scale: capture.parameters.time_scale, start: 0, latest: 1 << 62 };
            for segment in segments.within(0..256 << 10) {
                all += segment.bytes.len();
                queued +=
                    assert_all_agree(&segment.bytes, segments.errata, &segments.clock(), timing);
            }
        }
        assert!(queued > all / 2, "{name}: {queued} of {all}");
    }
}

/// Payload bytes, many of which would start a packet.
fn payload(size: usize) -> impl Strategy<Value = Vec<u8>> {
    let headers = vec![0x00, 0x02, 0x07, 0x2d, 0x4d, 0x59, 0x6d, 0xa3, 0xf3, 0xff];
    vec(prop_oneof![any::<u8>(), prop::sample::select(headers)], size)
}

fn with_payload(header: &'static [u8], size: usize) -> BoxedStrategy<Vec<u8>> {
    payload(size).prop_map(move |payload| [header, &payload].concat()).boxed()
}

/// Packets in a mix of its own, so that some runs lack a kind and some have little else.
fn packet_run() -> impl Strategy<Value = Vec<u8>> {
    let weights = vec(prop::sample::select(vec![0, 1, 1, 30, 1000]), 15);
    weights.prop_flat_map(|weights| {
        let kinds = [
            (2..128_u8).prop_map(|tnt| vec![tnt << 1]).boxed(),
            (0..32_u8).prop_map(|cyc| vec![cyc << 3 | 3]).boxed(),
            (0..32_u8, 0..4_u8).prop_map(|(low, high)| vec![low << 3 | 7, high << 1]).boxed(),
            (0..32_u8, 0..128_u8).prop_map(|(low, high)| vec![low << 3 | 7, high << 1]).boxed(),
            with_payload(&[0x00], 0),
            with_payload(&[0x59], 1),
            with_payload(&[0x2d], 2),
            with_payload(&[0x4d], 4),
            with_payload(&[0x6d], 6),
            with_payload(&[0x8d], 6),
            with_payload(&[0xcd], 8),
            payload(5)
                .prop_map(|outcomes| [&[0x02, 0xa3], &outcomes[..], &[0x95]].concat())
                .boxed(),
            // A CYC of three bytes, a TIP without an address, a FUP, a CYC that an OVF cuts short,
            // and a PEBS record whose items look like TNTs.
            prop::sample::select(vec![
                vec![0x0f, 0x01, 0x02],
                vec![0x0d],
                vec![0x3d, 0x59, 0x2d],
                vec![0x0f, 0x02, 0xf3],
                vec![0x02, 0x63, 0x84, 0x04, 6, 6, 6, 6, 0x0b, 0x0c, 6, 6, 6, 6, 0x02, 0x33],
            ])
            .boxed(),
            // CBR.
            (1..60_u8).prop_map(|ratio| vec![0x02, 0x03, ratio, 0]).boxed(),
            // TSC and TMA.
            (payload(4), payload(2))
                .prop_map(|(tsc, crystal)| {
                    [&[0x19], &tsc[..], &[0, 0, 0, 0x02, 0x73], &crystal[..], &[0, 9, 0]].concat()
                })
                .boxed(),
        ];
        let used = weights.into_iter().zip(kinds).filter(|&(weight, _)| weight != 0);
        let used = Vec::from_iter(used.chain([(1, with_payload(&[0x06], 0))]));
        vec(prop::strategy::Union::new_weighted(used), 0..4000).prop_map(|packets| packets.concat())
    })
}

fn clocks() -> impl Strategy<Value = (ClockRatios, Timing)> {
    let recorded = TscConversion { shift: 31, multiplier: 715_827_882, zero: 77 };
    let scales = vec![None, Some(TimeScale::TICKS), recorded.scale()];
    let ratios = (0..13_u8, prop::sample::select(vec![(0, 0), (2, 1), (250, 3)]), 0..40_u8);
    let latest = prop_oneof![0..1_u64 << 33, Just(1 << 62)];
    (ratios, prop::sample::select(scales), 0..1000_u64, latest).prop_map(
        |((mtc_period, tsc_per_crystal, nominal_ratio), scale, start, latest)| {
            let ratios = ClockRatios { mtc_period, tsc_per_crystal, nominal_ratio };
            (ratios, Timing { scale, start, latest: start + latest })
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        max_shrink_iters: 200,
        rng_seed: RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn any_mix_of_packets_is_read_as_libipt_reads_it(
        bytes in packet_run(),
        tail in payload(40),
        (ratios, timing) in clocks(),
        // Skylake has the erratum that changes how a CYC is read.
        model in prop::sample::select(vec![None, "6/78".parse().ok()]),
    ) {
        let clock = Clock::new(ratios, 0);
        assert_all_agree(&[bytes, tail].concat(), Errata::of(model), &clock, timing);
    }
}
