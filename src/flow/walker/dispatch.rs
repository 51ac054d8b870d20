//! What each packet does to the walk.

use super::state::{State, Walk, Walker};
use crate::flow::event::{Cause, Event, Note};
use crate::flow::sink::FlowSink;
use crate::flow::terminator::Terminator;
use crate::pt::Packet;
use crate::recording::Branches;

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    pub(super) fn follow(&mut self, packet: Packet) -> Walk {
        match packet {
            Packet::Pip { non_root: true, .. } => self.enter_guest(),
            Packet::Pip { .. } if matches!(self.state, State::Guest(_)) => self.exit_guest(),
            _ if self.clock.is_in_guest => self.follow_in_guest(packet),
            Packet::Psb => self.follow_inner_psb()?,
            _ if self.trail.capture.parameters.settings.branches != Branches::All => {
                self.follow_without_flow(packet)
            }
            _ => self.follow_flow(packet)?,
        }
        Ok(())
    }

    /// With branches or their outcomes left out, tracing counts as off throughout.
    fn follow_without_flow(&mut self, packet: Packet) {
        match packet {
            Packet::Ptw { payload, .. } => self.note_write(payload),
            Packet::Ovf => {
                self.lose(Cause::Overflow);
                self.recover_off();
            }
            _ => self.note_power(packet),
        }
    }

    fn follow_flow(&mut self, packet: Packet) -> Walk {
        let is_off = matches!(self.state, State::Off { .. });
        match packet {
            Packet::Tip(ip) if self.pending.exits_guest => self.follow_flow(Packet::TipPge(ip))?,
            Packet::Tnt { .. } | Packet::Tip(_) if is_off => return Err(Cause::Damage),
            Packet::Tnt { .. } if self.pending.interrupted => return Err(Cause::Damage),
            Packet::Tnt { bits, count } => self.follow_tnt(bits, count)?,
            Packet::Tip(ip) => {
                let target = ip.expand(&mut self.last_ip).ok_or(Cause::Damage)?;
                if self.state == State::On && self.pending.interrupted {
                    self.take_interrupt(target);
                } else {
                    self.follow_target(target);
                }
            }
            Packet::Fup(ip) => {
                let address = ip.expand(&mut self.last_ip);
                self.follow_fup(address)?;
            }
            Packet::TipPge(_) if self.state == State::On => return Err(Cause::Damage),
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
            Packet::Ptw { payload, has_fup: true } if !is_off => {
                (self.pending.position, self.pending.written) = (true, Some(payload));
            }
            Packet::Ptw { payload, .. } => {
                if self.state == State::On {
                    self.pass_instruction(Terminator::WriteValue);
                }
                self.note_write(payload);
            }
            Packet::Exstop { has_fup }
            | Packet::Cfe { has_fup, .. }
            | Packet::Bep { has_fup }
            | Packet::Trig { has_fup, .. } => {
                self.pending.position |= has_fup;
            }
            // So that a later TIP.PGD cannot be taken for the write's doing.
            Packet::Pip { .. } if self.state == State::On && !self.pending.interrupted => {
                self.pass_instruction(Terminator::WriteCr3)
            }
            Packet::PsbEnd => return Err(Cause::Damage),
            _ => self.note_power(packet),
        }
        Ok(())
    }

    fn note_write(&mut self, value: u64) {
        self.take_stamp();
        if self.state == State::On {
            return self.emit(Event::Note(Note::Written(value)));
        }
        self.catch_up_with_switches();
        self.doubt_thread_if_it_may_change();
        self.emit(Event::WrittenBy(self.runner(), value));
    }

    /// While code runs, only branches move time on: the walk may not have caught up with the packet.
    pub(super) fn note_power(&mut self, packet: Packet) {
        let note = match packet {
            Packet::Cbr(ratio) => Note::CoreRatio(ratio),
            Packet::Pwre { state, .. } => Note::Sleep((state + 1) & 15),
            _ => return,
        };
        if matches!(self.state, State::Off { .. } | State::Guest(_)) {
            self.take_stamp();
        }
        self.emit(Event::Note(note));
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
        if let Some(value) = self.pending.written.take() {
            self.note_write(value);
        }
        if begins_transaction && self.state == State::On {
            self.emit(Event::TransactionBegin);
        }
        Ok(())
    }
}
