//! A basic block: straight-line code that is decoded once and walked many times.

use iced_x86::Instruction;

use super::classify::{self, ReturnAddress};
use super::event::{CallStyle, Cause, Place};
use super::instructions::{Decoded, InstructionReader};
use super::terminator::Terminator;
use crate::image::runtimes::borrows_stack;
use crate::image::{Code, Images, Location, Role, SPECULATION_TRAP, ScopeId};
use crate::pt::Mode;

/// Keeps a block's size within 16 bits.
const MAX_BLOCK_BYTES: u64 = 0xff00;

/// How finely the walk divides the code into functions.
#[derive(Clone, Copy, PartialEq)]
pub struct Detail {
    /// Stubs and fragments count as functions of their own.
    pub plumbing: bool,
    /// A block lies within one inlined function.
    pub inlines: bool,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub start: Place,
    /// Where a direct branch goes, or where an OCaml handler is.
    pub target: u64,
    pub size: u16,
    pub instructions: u16,
    last_size: u8,
    pub terminator: Terminator,
    pub mode: Mode,
    return_address: ReturnAddress,
    /// The code after it is not meant to run, so a call that ends it is not returned to.
    precedes_trap: bool,
    pub scope: ScopeId,
    /// Its branch is part of perf's stand-in for PTWRITE: the jump that starts a value, or one bit.
    pub emulates_write: bool,
}

impl Block {
    /// A block never runs on into the next function, so that falling into one can be seen.
    pub fn decode(images: &Images, source: Code, address: u64, mode: Mode, detail: Detail) -> Self {
        let function = images.function(source.location, detail.plumbing);
        let scope_at = |offset: u16| match detail.inlines {
            true if function.role.is_plumbing() => ScopeId::CALLERS,
            true => images.scope(
                Location::new(
                    source.location.image(),
                    source.location.offset() + u64::from(offset),
                ),
                function.start,
            ),
            false => ScopeId::NONE,
        };
        let mut block = Self {
            start: Place {
                address,
                location: source.location,
                function: function.start,
                role: function.role,
            },
            target: 0,
            size: 0,
            instructions: 0,
            last_size: 0,
            terminator: Terminator::FallThrough,
            mode,
            return_address: ReturnAddress::Kept,
            precedes_trap: false,
            scope: scope_at(0),
            emulates_write: false,
        };
        let limit = source.limit.min(function.remaining).clamp(1, MAX_BLOCK_BYTES);
        let mut reader = InstructionReader::new(source.bytes, address, mode);
        while u64::from(block.size) < limit
            && (block.size == 0 || scope_at(block.size) == block.scope)
        {
            let Some(Decoded { instruction, .. }) = reader.next() else {
                if block.instructions == 0 {
                    let is_missing = reader.is_cut_short();
                    block.terminator =
                        if is_missing { Terminator::Missing } else { Terminator::Unknown };
                }
                break;
            };
            if block.instructions == 0 {
                block.return_address = ReturnAddress::after(&instruction);
            }
            block.last_size = instruction.len() as u8;
            block.size += u16::from(block.last_size);
            block.instructions += 1;
            let rest = &source.bytes[block.size.into()..];
            if let Some(terminator) = classify::terminator(&instruction, rest, mode) {
                block.end_with(terminator, &instruction, rest, images);
                break;
            }
        }
        block
    }

    fn end_with(
        &mut self,
        terminator: Terminator,
        last: &Instruction,
        rest: &[u8],
        images: &Images,
    ) {
        self.terminator = terminator;
        self.target = last.near_branch_target();
        self.precedes_trap = rest.starts_with(&[0xcc]) || rest.starts_with(&SPECULATION_TRAP);
        self.emulates_write = classify::emulates_write(terminator, last, rest);
        if terminator == Terminator::PushHandler {
            self.target = last.ip_rel_memory_address();
        } else if terminator == Terminator::LoadStack
            && (classify::ends_alloca_scope(last, images.file_code(self.start.function))
                || borrows_stack(&images.function_name(self.start.function)))
        {
            self.terminator = Terminator::FallThrough;
        } else if terminator == Terminator::SystemCall {
            // Read from the image, because an interrupt can make a block start at the system call.
            let here = self.last().location;
            let before =
                images.file_code(Location::new(here.image(), here.offset().wrapping_sub(5)));
            if before
                .get(..5)
                .is_some_and(|before| classify::selects_signal_return(before, self.mode))
            {
                self.terminator = Terminator::SignalReturn;
            }
        }
    }

    /// The same code, mapped `distance` bytes higher.
    #[inline(always)]
    pub fn moved_by(mut self, distance: u64) -> Self {
        self.start.address = self.start.address.wrapping_add(distance);
        self.target = self.target.wrapping_add(distance);
        self
    }

    /// The address after it.
    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.start.address.wrapping_add(self.size.into())
    }

    pub fn last(&self) -> Place {
        self.start.plus(u64::from(self.size) - u64::from(self.last_size))
    }

    pub fn has_code(&self) -> bool {
        self.instructions != 0
    }

    /// Why the walk cannot get past this block as the packets demand.
    pub fn mismatch(&self) -> Cause {
        let image = self.start.location.image();
        match self.terminator {
            Terminator::Missing => Cause::MissingCode(image),
            Terminator::Unknown => Cause::UnknownInstruction(image),
            _ => Cause::Mismatch(image),
        }
    }

    /// What kind of call it is, when this block ends with a direct one to `callee`.
    pub fn call_style(&self, callee: &Self) -> CallStyle {
        let is_internal = callee.start.function == self.start.function && !callee.start.is_entry();
        let distance = callee.start.address.wrapping_sub(self.end());
        match callee.return_address {
            ReturnAddress::Replaced => CallStyle::Redirect,
            ReturnAddress::Dropped => CallStyle::Frameless,
            _ if is_internal && (distance == 0 || (self.precedes_trap && distance <= 16)) => {
                CallStyle::Frameless
            }
            _ if is_internal && callee.start.role != Role::Unnamed => CallStyle::Internal,
            _ => CallStyle::Normal,
        }
    }
}
