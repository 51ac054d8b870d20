//! A line per packet. It needs no code.

use super::line::{Field, Format, Lines, Value};
use crate::flow::{Cause, Tally, Trail};
use crate::pt::{Packet, PacketError, Packets, Segment};
use crate::recording::{Source, SpanEnd};

fn payload(packet: Packet, ip: Option<u64>) -> Option<String> {
    let fup = |has_fup: bool| if has_fup { " fup" } else { "" };
    Some(match packet {
        Packet::Pad | Packet::Psb | Packet::PsbEnd | Packet::Ovf | Packet::TraceStop => {
            return None;
        }
        Packet::Tnt { bits, count } => {
            (0..count).rev().map(|bit| if bits >> bit & 1 == 0 { 'N' } else { 'T' }).collect()
        }
        Packet::Tip(_) | Packet::TipPge(_) | Packet::TipPgd(_) | Packet::Fup(_) => {
            format!("{:x}", ip?)
        }
        Packet::ModeExec(mode) => (mode as u32).to_string(),
        Packet::ModeTsx { aborted: true, .. } => "abort".into(),
        Packet::ModeTsx { in_transaction, .. } => {
            if in_transaction { "inside" } else { "outside" }.into()
        }
        Packet::Tsc(value) | Packet::Cyc(value) | Packet::Vmcs(value) | Packet::Mnt(value) => {
            format!("{value:#x}")
        }
        Packet::Mtc(value) | Packet::Cbr(value) => format!("{value:#x}"),
        Packet::Tma { crystal, fast } => format!("ctc={crystal:#x} fc={fast:#x}"),
        Packet::Pip { cr3, non_root } => {
            format!("{cr3:#x}{}", if non_root { " non-root" } else { "" })
        }
        Packet::Ptw { payload, has_fup } => format!("{payload:#x}{}", fup(has_fup)),
        Packet::Exstop { has_fup } | Packet::Bep { has_fup } => has_fup.then(|| "fup".into())?,
        Packet::Cfe { kind, vector, has_fup } => {
            format!("type={kind} vector={vector}{}", fup(has_fup))
        }
        Packet::Evd { kind, payload } => format!("type={kind} {payload:#x}"),
        Packet::Mwait { hints, extensions } => {
            format!("hints={hints:#x} extensions={extensions:#x}")
        }
        Packet::Pwre { state, sub_state } => format!("state={state} sub-state={sub_state}"),
        Packet::Pwrx { last, deepest } => format!("last={last} deepest={deepest}"),
        Packet::Bbp { kind, item_size } => format!("type={kind} size={item_size}"),
        Packet::Bip { id, value } => format!("id={id} {value:#x}"),
        Packet::Trig { triggers, instructions, has_fup } => {
            let count = instructions.map_or(String::new(), |count| format!(" icnt={count}"));
            format!("{triggers:#x}{count}{}", fup(has_fup))
        }
    })
}

pub fn dump_packets(
    trail: &Trail,
    segment: &Segment,
    format: &Format,
    lines: &mut Lines,
    tally: &mut Tally,
) {
    let (capture, origin) =
        (trail.capture, trail.segments.span.stream_offset + segment.start.offset as u64);
    let timing = trail.timing(segment);
    let mut now = timing.start;
    let mut clock = trail.segments.clock();
    let mut packets = Packets::new(&segment.bytes, trail.segments.errata);
    let mut last_ip = 0;
    let error = loop {
        let offset = packets.offset;
        let packet = match packets.read() {
            Ok(packet) => packet,
            Err(error) => break error,
        };
        clock.apply(packet);
        if packets.offset == segment.start.psb.size {
            clock = segment.start.psb.clock.clone();
        }
        if offset >= segment.start.psb.size {
            now = now.max(timing.estimate(&clock, offset));
        }
        let ip = packet.follow_ip(&mut last_ip);
        if packet == Packet::Ovf {
            *tally.gaps.entry(Cause::Overflow).or_default() += 1;
        }
        let thread = trail.thread_at(now);
        if !trail.selected.times.contains(&now) || !trail.selected.threads[thread.0 as usize] {
            continue;
        }
        let thread = &capture.history.tasks[thread];
        lines.push(format, now, |field, cell| match (field, trail.source, payload(packet, ip)) {
            (Field::Comm, ..) => cell.put(Value::Text(&thread.name)),
            (Field::Pid, ..) => cell.put(Value::Number((thread.pid as i32).into())),
            (Field::Tid, ..) => cell.put(Value::Number((thread.tid as i32).into())),
            (Field::Cpu, Source::Cpu(cpu), _) => cell.put(Value::Number(cpu.into())),
            (Field::Time, ..) => cell.put(Value::Time(now)),
            (Field::Tsc, ..) => cell.put(Value::Number(clock.ticks().into())),
            (Field::Ip, ..) => cell.put(ip.map_or(Value::Absent, Value::Address)),
            (Field::Offset, ..) => cell.put(Value::Number((origin + offset as u64).into())),
            (Field::Packet, ..) => cell.put(Value::Text(&packet.name())),
            (Field::Payload, _, Some(payload)) => cell.put(Value::Text(&payload)),
            _ => cell.put(Value::Absent),
        });
    };

    tally.cover((timing.start, now));
    // A span may stop in the middle of a packet, but a PSB never starts in one.
    let is_broken = error == PacketError::Invalid || segment.next.is_some();
    let read = if is_broken { packets.offset } else { segment.bytes.len() };
    let damaged = segment.bytes.len() - read.min(segment.intact_bytes().len());
    tally.trace_bytes += segment.bytes.len() as u64;
    tally.decoded_bytes += segment.bytes.len() as u64;
    if damaged > 0 {
        tally.lose_bytes(Cause::Damage, damaged);
    }
    let is_truncated = segment.next.is_none() && trail.segments.span.ending == SpanEnd::Truncated;
    for (cause, has_gap) in [(Cause::Damage, damaged > 0), (Cause::LostData, is_truncated)] {
        if has_gap {
            *tally.gaps.entry(cause).or_default() += 1;
        }
    }
}
