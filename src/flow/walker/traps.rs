//! Transfers between privilege levels, between threads, and in and out of the traced code.

use super::state::{Pending, State, Walk, Walker};
use crate::flow::block::Block;
use crate::flow::event::{BranchKind, CallStyle, Event, Exit, Place, Transfer, Trap, TrapKind};
use crate::flow::graph::Graph;
use crate::flow::mapped::MappedBlock;
use crate::flow::sink::FlowSink;
use crate::flow::terminator::Terminator;
use crate::image::{Handled, ImageId, Location, Role};
use crate::recording::Capture;

/// The entry into the kernel that the block's last instruction makes, if it makes one.
fn trap_at_end(block: &Block) -> Option<Trap> {
    let kind = match block.terminator {
        Terminator::SystemCall => TrapKind::SystemCall,
        Terminator::SignalReturn => TrapKind::SignalReturn,
        Terminator::SoftwareInterrupt => TrapKind::Interrupt,
        _ => return None,
    };
    Some(Trap { kind, resume: block.end(), at_entry: false })
}

fn branch_kind(terminator: Terminator) -> BranchKind {
    match terminator {
        Terminator::Conditional => BranchKind::Conditional,
        Terminator::Call | Terminator::IndirectCall | Terminator::FarCall => BranchKind::Call,
        Terminator::Return | Terminator::FarReturn => BranchKind::Return { is_compressed: false },
        Terminator::SystemCall | Terminator::SignalReturn => BranchKind::SystemCall,
        Terminator::SoftwareInterrupt => BranchKind::Interrupt,
        Terminator::SystemReturn | Terminator::InterruptReturn => BranchKind::TrapReturn,
        _ => BranchKind::Jump,
    }
}

/// Whether the recording's address filters turn tracing off at the target of a direct branch.
fn leaves_filters(capture: &Capture, block: &Block) -> bool {
    let from = block.start.location;
    let to = Location::new(
        from.image(),
        from.offset().wrapping_add(block.target.wrapping_sub(block.start.address)),
    );
    let path =
        to.image().file().and_then(|file| capture.history.tasks.spaces.files.get(file.0 as usize));
    let filters = &capture.parameters.filters;
    let covering = filters.iter().filter(|filter| match &filter.path {
        Some(filtered) => {
            path.is_some_and(|file| file.path.as_os_str() == filtered.as_str())
                && filter.range.contains(&to.offset())
        }
        None => to.image() == ImageId::KERNEL && filter.range.contains(&block.target),
    });
    covering
        .map(|filter| filter.stops)
        .max()
        .unwrap_or_else(|| filters.iter().any(|filter| !filter.stops))
}

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    #[inline(never)]
    pub(super) fn pass_far_branch(&mut self, target: u64) {
        let from = self.current();
        let returns_from_trap =
            matches!(from.terminator, Terminator::SystemReturn | Terminator::InterruptReturn);
        let returns_to_user = returns_from_trap && !crate::image::is_kernel_address(target);
        if returns_to_user {
            self.place_return_to_user(target);
        }
        let block =
            if returns_to_user { self.find_for_any_thread(target) } else { self.find(target) };
        let to = self.graph.block(block).start;
        self.execute_block(Some((branch_kind(from.terminator), Some(block))));
        self.emit(match (trap_at_end(&from), from.terminator) {
            (Some(trap), _) => Event::Trap { trap, to },
            (_, Terminator::FarCall) => Event::Transfer(Transfer::Call {
                to,
                return_to: from.end(),
                style: CallStyle::Normal,
            }),
            (_, Terminator::FarReturn) => Event::Transfer(Transfer::Return(to)),
            _ => Event::TrapReturn {
                runner: self.runner(),
                to,
                from_system_call: from.terminator == Terminator::SystemReturn
                    || self.is_eretu_after_system_call(target),
            },
        });
        self.block = block;
    }

    /// What took control away before the current block. `INT n` is traced this way too.
    fn interruption(&self) -> Trap {
        let block = &self.current();
        let is_int = block.instructions == 1
            && self
                .graph
                .run(self.block, 1)
                .code
                .first()
                .is_some_and(|byte| matches!(byte, 0xcc | 0xcd));
        trap_at_end(block).filter(|_| is_int).unwrap_or(Trap {
            kind: TrapKind::Interrupt,
            resume: block.start.address,
            at_entry: block.start.is_entry(),
        })
    }

    /// Follows the TIP of a FUP and TIP pair.
    pub(super) fn take_interrupt(&mut self, target: u64) {
        self.take_stamp();
        self.log_interruption();
        let (from, mut trap) = (self.current(), self.interruption());
        let block = self.find(target);
        let mut to = self.graph.block(block).start;
        match (to.role == Role::EventEntry).then(|| self.handled_after(block)).flatten() {
            Some(Handled::Fault) => to.role = Role::FaultEntry,
            Some(Handled::SystemCall) => trap = trap_at_end(&from).unwrap_or(trap),
            None => {}
        }
        let from = from.start;
        if std::mem::take(&mut self.pending).abort && to.is_kernel() == from.is_kernel() {
            self.report_branch(BranchKind::Abort, Some(from), Some(to));
            self.emit(Event::TransactionAbort(to));
        } else {
            self.report_branch(BranchKind::Interrupt, Some(from), Some(to));
            self.emit(Event::Trap { trap, to });
        }
        self.block = block;
    }

    /// Called on entering the kernel function that switches. False if no record says to whom.
    pub(super) fn switch_threads(&mut self, to: Place) -> bool {
        if self.has_coarse_clock() && self.has_seen_scheduler_called() {
            self.attribution.complete_switch();
        }
        let latest = self.latest_time();
        let seen = self.timing.scale.and_then(|_| self.attribution.see_switch(self.now, latest));
        let Some(begun) = seen else { return false };
        self.now = begun.clamp(self.now, latest);
        self.refresh_view();
        self.emit(Event::Switch { runner: self.runner(), to });
        true
    }

    /// A PSB can fall between a switch's two records, before or after the switch itself. If it is
    /// before, the only call that is open since then is the scheduler's, to the code that switches.
    fn has_seen_scheduler_called(&self) -> bool {
        let functions =
            self.returns.callers().map(|caller| self.graph.block(caller).start.function);
        // That code also makes calls that never return, to fill the return predictor.
        let mut others = functions.filter(|&function| function != self.current().start.function);
        others.next().is_some_and(|first| others.any(|other| other != first))
    }

    pub(super) fn enable(&mut self, address: u64) {
        self.take_stamp();
        self.recover_off();
        self.place_trace_start(address);
        // The return from a call that left the filters' range was not traced.
        if self.state == (State::Off { filtered: true })
            && self
                .returns
                .peek()
                .is_some_and(|caller| self.graph.block(caller.block()).end() == address)
        {
            self.returns.pop();
        }
        let block = self.find_for_any_thread(address);
        let to = self.graph.block(block).start;
        self.emit(Event::Enter { runner: self.runner(), to });
        self.report_branch(BranchKind::TraceStart, None, Some(to));
        (self.state, self.block, self.pending) = (State::On, block, Pending::default());
    }

    pub(super) fn disable(&mut self, target: Option<u64>) {
        if self.state == State::On {
            match self.find_exit(target) {
                Ok(None) => {
                    self.emit(Event::GuestEntry(self.runner()));
                    self.state = State::Off { filtered: false };
                }
                Ok(Some(exit)) => {
                    if let Exit::Trap(trap) = exit {
                        self.expect_return(trap);
                    }
                    self.emit(Event::Leave(exit));
                    self.state =
                        State::Off { filtered: matches!(exit, Exit::Call { .. } | Exit::Branch) };
                }
                Err(cause) => self.lose(cause),
            }
        }
        self.recover_off();
        self.pending = Pending { mode: self.pending.mode, ..Pending::default() };
    }

    /// Runs up to and including the instruction that a TIP.PGD belongs to. `None` for the entry into
    /// a guest that is not traced.
    fn find_exit(&mut self, target: Option<u64>) -> Walk<Option<Exit>> {
        let here = self.current();
        let is_vm_entry = self.errata.skd022()
            && here.terminator == Terminator::VmEntry
            && here.instructions == 1;
        if self.pending.interrupted && !is_vm_entry {
            self.take_stamp();
            self.log_interruption();
            self.report_branch(BranchKind::Interrupt, Some(here.start), None);
            return Ok(Some(Exit::Trap(self.interruption())));
        }

        let capture = self.trail.capture;
        let may_lack_target = self.errata.skl014();
        let is_exit = |graph: &Graph, id: MappedBlock| {
            let block = &graph.block(id);
            let is_branch = matches!(block.terminator, Terminator::Jump | Terminator::Call);
            match target {
                Some(target) if graph.instructions_before(id, target).is_some() => true,
                Some(target) => target == if is_branch { block.target } else { block.end() },
                None if is_branch => may_lack_target && leaves_filters(capture, block),
                None => block.terminator == Terminator::WriteCr3,
            }
        };
        let (distance, _) = self.search_path(is_exit).ok_or_else(|| self.mismatch())?;
        self.pass_blocks(distance);
        self.take_stamp();
        if let Some(count) =
            target.and_then(|target| self.graph.instructions_before(self.block, target))
        {
            self.execute_part(count);
            return Ok(Some(Exit::Branch));
        }

        let block = self.current();
        if !block.has_code() {
            return Err(self.mismatch());
        }
        // Only listings and steps need to look up code that is not traced.
        let is_direct = matches!(block.terminator, Terminator::Jump | Terminator::Call);
        let target =
            target.or(is_direct.then_some(block.target)).filter(|_| S::DETAILED || S::STEPS);
        let to = target.map(|target| self.graph.find(target, &self.view, self.now));
        self.execute_block(Some((branch_kind(block.terminator), to)));
        let is_call = matches!(block.terminator, Terminator::Call | Terminator::IndirectCall);
        if is_call {
            self.returns.push(self.block, self.view.id);
        }
        self.executed.calls += u64::from(is_call);
        self.executed.returns += u64::from(block.terminator == Terminator::Return);
        if block.terminator == Terminator::VmEntry {
            return Ok(None);
        }
        Ok(Some(match (trap_at_end(&block), branch_kind(block.terminator)) {
            (Some(trap), _) => Exit::Trap(trap),
            (_, BranchKind::Call) => Exit::Call { return_to: block.end() },
            (_, BranchKind::TrapReturn) => Exit::TrapReturn,
            _ => Exit::Branch,
        }))
    }
}
