//! Finds the instructions at which a function is left, through its cold parts and its tail calls.

use std::ops::Range;
use std::rc::Rc;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::site::CodeSite;
use super::target_file::TargetFile;

/// How many instructions before its jump a `switch` may work out the target.
const SWITCH_DISTANCE: usize = 8;

/// A jump that leaves the return to another function.
#[derive(Clone)]
pub(in crate::record) struct TailCall {
    /// An instruction that runs just if the jump is taken.
    pub site: CodeSite,
    pub callee: Callee,
}

#[derive(Clone)]
pub(in crate::record) enum Callee {
    /// In the same file.
    Local(CodeSite),
    Imported(String),
    Unknown,
}

/// The ways out of one function.
#[derive(Clone, Default)]
pub(in crate::record) struct Exits {
    pub returns: Vec<CodeSite>,
    pub tail_calls: Vec<TailCall>,
    /// It jumps back to its own first instruction.
    pub loops_to_entry: bool,
}

impl Exits {
    /// `None` if the function's extent is not known, or its code cannot be read.
    pub fn of(function: &CodeSite) -> Option<Self> {
        let file = function.binary.as_ref().filter(|file| file.code.elf.is_64_bit())?;
        let by_symbol =
            (function.size > 0).then(|| function.offset..function.offset + function.size);
        let body = by_symbol.or_else(|| Some(file.code.unwound_part(function.offset)?.0))?;
        let mut walk =
            Walk { file, entry: function.offset, parts: vec![body], exits: Self::default() };
        let mut next = 0;
        while let Some(part) = walk.parts.get(next).cloned() {
            walk.read(part)?;
            next += 1;
        }
        // Go jumps there only to start the call afresh, perhaps on a new stack.
        walk.exits.loops_to_entry &= file.code.elf.section(".go.buildinfo").is_none();
        Some(walk.exits)
    }
}

struct Walk<'a> {
    file: &'a Rc<TargetFile>,
    entry: u64,
    /// The function's body, and then the cold parts that it jumps to, as file offsets.
    parts: Vec<Range<u64>>,
    exits: Exits,
}

impl Walk<'_> {
    fn site(&self, address: u64) -> Option<CodeSite> {
        CodeSite::linked(&format!("{address:#x}"), self.file, address, 0)
    }

    fn read(&mut self, part: Range<u64>) -> Option<()> {
        let elf = &self.file.code.elf;
        let code = elf.bytes().get(part.start as usize..part.end as usize)?;
        let decoder = Decoder::with_ip(64, code, elf.address(part.start)?, DecoderOptions::NONE);
        let instructions = Vec::from_iter(decoder);
        for (index, instruction) in instructions.iter().enumerate() {
            match instruction.flow_control() {
                _ if instruction.is_invalid() => return None,
                FlowControl::Return => self.exits.returns.push(self.site(instruction.ip())?),
                FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                    self.follow_jump(instruction)?;
                }
                FlowControl::IndirectBranch => {
                    let before = &instructions[index.saturating_sub(SWITCH_DISTANCE)..index];
                    if !self.is_switch(instruction, before) {
                        let slot = instruction.is_ip_rel_memory_operand();
                        let slot = slot.then(|| instruction.ip_rel_memory_address());
                        let callee = imported(slot.and_then(|slot| elf.import_at(slot)));
                        let site = self.site(instruction.ip())?;
                        self.exits.tail_calls.push(TailCall { site, callee });
                    }
                }
                _ => {}
            }
        }
        Some(())
    }

    fn is_own(&self, offset: u64) -> bool {
        self.parts.iter().any(|part| part.contains(&offset))
    }

    fn follow_jump(&mut self, jump: &Instruction) -> Option<()> {
        let target = self.site(jump.near_branch_target())?;
        self.exits.loops_to_entry |= target.offset == self.entry;
        if self.is_own(target.offset) {
            return Some(());
        }
        let code = &self.file.code;
        let callee =
            match (code.import_through_plt(target.offset), code.unwound_part(target.offset)) {
                (Some(name), _) => imported(name),
                // Only a cold part has its frame already, or is entered in the middle.
                (None, Some((part, has_frame))) if has_frame || part.start != target.offset => {
                    self.parts.push(part);
                    return Some(());
                }
                (None, _) => Callee::Local(target.as_entry().unwrap_or(target.clone())),
            };
        let is_conditional = jump.flow_control() == FlowControl::ConditionalBranch;
        let site = if is_conditional { target } else { self.site(jump.ip())? };
        self.exits.tail_calls.push(TailCall { site, callee });
        Some(())
    }

    /// Whether an indirect jump goes through a table of the function's own labels. One that is
    /// wrongly taken for a tail call wastes a breakpoint, and ends a span only if there is no frame.
    fn is_switch(&self, jump: &Instruction, before: &[Instruction]) -> bool {
        let elf = &self.file.code.elf;
        if jump.op0_kind() == OpKind::Memory {
            let is_table = jump.memory_base() == Register::None && jump.memory_index_scale() == 8;
            let first = elf.bytes_at(jump.memory_displacement64()).and_then(<[u8]>::first_chunk);
            let first = first.and_then(|&word| self.site(u64::from_le_bytes(word)));
            let is_label =
                |first: CodeSite| self.is_own(first.offset) || first.as_entry().is_none();
            return is_table && first.is_some_and(is_label);
        }
        // Position-independent code adds an entry of 32 bits to the table's own address.
        let writes_target = |step: &&Instruction| step.op0_register() == jump.op0_register();
        let last_write = before.iter().rfind(writes_target);
        let has_notrack = jump.segment_prefix() == Register::DS;
        has_notrack
            || last_write.is_some_and(|step| {
                step.mnemonic() == Mnemonic::Add && step.op1_kind() == OpKind::Register
            })
    }
}

fn imported(name: Option<&[u8]>) -> Callee {
    let name = name.filter(|name| !name.is_empty());
    name.map_or(Callee::Unknown, |name| {
        Callee::Imported(String::from_utf8_lossy(name).into_owned())
    })
}
