//! How a compiler has laid out an async function: which argument points at its frame, and where in
//! that it keeps the number of the await that it stopped at.
//!
//! | Compiler | Polled function | Not started | Suspended | Finished |
//! |---|---|---|---|---|
//! | rustc | `f::{{closure}}` | 0 | from 3 | 1, or 2 after a panic |
//! | GCC | `f [clone .actor]` | 0, then 2 | even; odd to destroy it | a null first word |
//! | Clang | `f [clone .resume]` | 0 | any | a null first word, or no new state |

use std::cell::Cell;

use iced_x86::{Decoder, DecoderOptions, FlowControl};

use super::emulator::{Emulator, Field, Operation, Value};
use crate::image::query::owner_of_closure;
use crate::image::{ElfFile, Images, Location};

/// The state is read right after the prologue, which may probe a large stack frame.
const MAX_PROLOGUE_INSTRUCTIONS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    Rustc,
    Gcc,
    Clang,
}

impl Compiler {
    /// That of a function which may be the body of an async one, by its demangled name.
    pub fn of(name: &str) -> Option<Self> {
        let has_mark = |mark: &str| name.contains(&format!("[clone .{mark}"));
        match () {
            () if has_mark("actor") => Some(Self::Gcc),
            () if has_mark("resume") => Some(Self::Clang),
            () => owner_of_closure(name).map(|_| Self::Rustc),
        }
    }
}

/// Whether the way from a task down to its await may lead through a function of this name. A
/// library's future, such as a timeout, may have the async function that it wraps inlined.
pub(super) fn may_await(name: &str) -> bool {
    Compiler::of(name).is_some() || name.contains("Future>::poll")
}

#[derive(Clone, Copy)]
pub struct StateMachine {
    pub(super) compiler: Compiler,
    /// Clang keeps none for a coroutine with one place to resume at.
    pub(super) state: Option<Field>,
}

/// How a poll left its task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Suspended(u64),
    Finished,
    /// It stored a state that it had computed without a branch, so the trace does not show which.
    Hidden,
    Unknown,
}

impl StateMachine {
    /// `None` unless this function of a recording is the body of an async one.
    pub fn at(function: Location, images: &Images) -> Option<Self> {
        let (name, elf) = (images.function_name(function), images.elf(function.image())?);
        Self::read(&name, elf, images.linked_address(function))
    }

    /// `None` unless the function at this linked address is the body of an async one.
    pub fn read(name: &str, elf: &ElfFile, address: u64) -> Option<Self> {
        let compiler = Compiler::of(name).filter(|_| elf.is_64_bit())?;
        let state = find_state(elf, address);
        // Rust passes the place for a large result first, and Clang's states are single bytes.
        let state = state.filter(|field| match compiler {
            Compiler::Rustc => true,
            Compiler::Gcc => field.argument == 0,
            Compiler::Clang => field.argument == 0 && field.size == 1,
        });
        (state.is_some() || compiler == Compiler::Clang).then_some(Self { compiler, state })
    }

    /// Which of the first two registers for arguments points at the frame.
    pub(super) fn frame_argument(&self) -> usize {
        self.state.map_or(0, |field| field.argument)
    }

    pub(super) fn first_states(&self) -> &'static [u64] {
        if self.compiler == Compiler::Gcc { &[0, 2] } else { &[0] }
    }

    /// What a store through an argument says about the task.
    pub(super) fn outcome_of(&self, field: Field, value: Value) -> Option<Outcome> {
        let is_zero = field.argument == 0 && value.number() == Some(0);
        if self.compiler != Compiler::Rustc && is_zero && (field.offset, field.size) == (0, 8) {
            return Some(Outcome::Finished);
        }
        let state = match self.state {
            Some(state) => field.leaves_in(state, value)?,
            None => (is_zero && field.size == 1).then_some(value)?,
        };
        Some(match (self.compiler, state.number()) {
            (Compiler::Rustc, Some(1 | 2)) => Outcome::Finished,
            (_, state) => state.map_or(Outcome::Hidden, Outcome::Suspended),
        })
    }

    /// That of a whole poll that stores nothing of the kind.
    pub(super) fn silent_outcome(&self) -> Outcome {
        if self.compiler == Compiler::Rustc { Outcome::Unknown } else { Outcome::Finished }
    }
}

/// The small field that decides the function's first branch.
fn find_state(elf: &ElfFile, address: u64) -> Option<Field> {
    let (mut emulator, last_read) = (Emulator::new(), Cell::new(None));
    let assume = |field| {
        last_read.set(Some(field));
        Some(0)
    };
    let code = Decoder::with_ip(64, elf.bytes_at(address)?, address, DecoderOptions::NONE);
    for instruction in code.into_iter().take(MAX_PROLOGUE_INSTRUCTIONS) {
        let is_probe_loop = instruction.near_branch_target() < instruction.ip();
        match instruction.flow_control() {
            FlowControl::Next => drop(emulator.run(&Operation::new(instruction), (elf, &assume))),
            FlowControl::ConditionalBranch if last_read.get().is_none() && is_probe_loop => {}
            FlowControl::UnconditionalBranch
                if instruction.near_branch_target() == instruction.next_ip() => {}
            FlowControl::ConditionalBranch | FlowControl::IndirectBranch => {
                return emulator.destination(&instruction, (elf, &assume)).and(last_read.get());
            }
            _ => return None,
        }
    }
    None
}
