//! What each packet does to the walk.

use super::{State, Walk, Walker};
use crate::flow::event::{Cause, Event, FlowSink};
use crate::pt::{Packet, Short, outcomes};

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// The hot loop. It returns at the first packet that is not short.
    #[inline(never)]
    pub(super) fn follow_short_packets(&mut self) -> Walk {
        let bytes = self.packets.bytes;
        let mut offset = self.packets.offset;
        while let Some((packet, size)) = Short::read(bytes, offset) {
            offset += size;
            match packet {
                Short::Pad => {}
                Short::Cyc(cycles) => self.clock.cyc(cycles),
                Short::Mtc(crystal) => self.clock.mtc(crystal),
                Short::Tnt(outcomes) => {
                    self.packets.offset = offset;
                    self.follow_outcomes(outcomes)?;
                    offset = self.packets.offset;
                }
                Short::Tip(ip) => {
                    self.packets.offset = offset;
                    let target = ip.expand(&mut self.last_ip).ok_or(Cause::Damage)?;
                    self.follow_target(target)?;
                }
            }
        }
        self.packets.offset = offset;
        Ok(())
    }

    #[inline(never)]
    pub(super) fn follow(&mut self, packet: Packet) -> Walk {
        self.clock.apply(packet);
        let is_off = matches!(self.state, State::Off { .. });
        match packet {
            Packet::Tnt { .. } | Packet::Tip(_) if is_off => return Err(Cause::Damage),
            Packet::Tnt { .. } if self.pending.interrupted => return Err(Cause::Damage),
            Packet::Tnt { bits, count } if self.state == State::On && count > 0 => {
                self.follow_outcomes(outcomes(bits, count))?;
            }
            Packet::Tip(ip) => {
                let target = ip.expand(&mut self.last_ip).ok_or(Cause::Damage)?;
                match self.state {
                    State::On if self.pending.interrupted => self.take_interrupt(target),
                    State::On => self.follow_target(target)?,
                    _ => self.recover_at_target(target),
                }
            }
            Packet::Fup(ip) => {
                let address = ip.expand(&mut self.last_ip);
                self.follow_fup(address)?;
            }
            Packet::TipPge(ip) => {
                let address = ip.expand(&mut self.last_ip).ok_or(Cause::Damage)?;
                self.enable(address);
            }
            Packet::TipPgd(ip) => {
                let target = ip.expand(&mut self.last_ip);
                self.disable(target);
            }
            Packet::Ovf => self.overflow(),
            Packet::ModeExec(mode) => self.pending.mode = Some(mode),
            Packet::ModeTsx { in_transaction, aborted } => {
                if !is_off {
                    self.pending.abort = aborted;
                    self.pending.position = !aborted;
                    self.pending.transaction_begins = in_transaction && !self.in_transaction;
                }
                self.in_transaction = in_transaction;
            }
            Packet::Ptw { has_fup, .. }
            | Packet::Exstop { has_fup }
            | Packet::Cfe { has_fup, .. } => {
                self.pending.position |= has_fup;
            }
            Packet::Pip { .. } if self.state == State::On && !self.pending.interrupted => {
                self.pass_cr3_write()
            }
            // A segment holds a second PSB only if that one is damaged.
            Packet::Psb | Packet::PsbEnd => return Err(Cause::Damage),
            _ => {}
        }
        Ok(())
    }

    fn follow_fup(&mut self, address: Option<u64>) -> Walk {
        // A MODE.Exec directly before a FUP reports a change of the interrupt flag.
        let is_position = std::mem::take(&mut self.pending.position) || self.pending.mode.is_some();
        let begins_transaction = std::mem::take(&mut self.pending.transaction_begins);
        if matches!(self.state, State::Off { .. }) {
            return Ok(());
        }
        let address = address.ok_or(Cause::Damage)?;
        if self.state == State::On
            && let Err(cause) = self.walk_to(address)
        {
            if self.pending.abort && self.errata.bdm64() {
                self.block = self.find(address);
            } else {
                self.lose(cause);
            }
        }
        if self.state != State::On {
            self.recover_at(address);
        } else if self.pending.mode.is_some() {
            self.block = self.find(address);
        }
        self.pending.interrupted = !is_position;
        if begins_transaction && self.state == State::On {
            self.emit(Event::TransactionBegin);
        }
        Ok(())
    }

    /// Reads on to the TIP of a branch that comes before outcomes that are already in hand.
    #[cold]
    pub(super) fn read_deferred_target(&mut self) -> Walk<u64> {
        if !matches!(
            self.packets.ahead().find(|packet| !matches!(packet, Packet::ModeExec(_))),
            Some(Packet::Tip(_))
        ) {
            return Err(self.mismatch());
        }
        self.has_deferred_tips = true;
        loop {
            match self.packets.read().or(Err(Cause::Damage))? {
                Packet::Tip(ip) => return ip.expand(&mut self.last_ip).ok_or(Cause::Damage),
                Packet::ModeExec(mode) => self.pending.mode = Some(mode),
                packet => self.clock.apply(packet),
            }
        }
    }
}
