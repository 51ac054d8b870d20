//! Runs just enough of x86-64 to follow a coroutine's state: constants, and pointers into the
//! coroutine's frame and into the stack. All else is unknown.

use iced_x86::{
    ConditionCode, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

use crate::image::ElfFile;

const RSP: usize = 4;
/// RAX, RCX, RDX, RSI, RDI and R8 to R11, as a mask.
const CALLER_SAVED: u16 = 0b1111_1100_0111;
/// The numbers of RDI and RSI.
const ARGUMENTS: [usize; 2] = [7, 6];
/// A state takes one or two bytes.
const MAX_STATE_BYTES: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value {
    Unknown,
    Constant(u64),
    /// A number that follows from the state that was assumed.
    OfState(u64),
    /// The first or the second argument, plus an offset.
    Argument(usize, u64),
    Stack(u64),
}

/// Memory that an argument points into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Field {
    pub argument: usize,
    pub offset: u64,
    pub size: usize,
}

impl Field {
    /// What a store to this field leaves in `part`, unless it misses that. Compilers merge the
    /// stores to a state and to the flags beside it.
    pub fn leaves_in(self, part: Self, value: Value) -> Option<Value> {
        let skipped = part.offset.checked_sub(self.offset)?;
        let covers = skipped.saturating_add(part.size as u64) <= self.size as u64;
        let extract = |whole: u64| truncated(whole.unbounded_shr(8 * skipped as u32), part.size);
        (self.argument == part.argument && covers).then(|| value.map(extract))
    }
}

/// An instruction, with what is slow to work out about it.
pub struct Operation {
    pub instruction: Instruction,
    /// A bit for each general register.
    written: u16,
}

impl Operation {
    pub fn new(instruction: Instruction) -> Self {
        let mut factory = InstructionInfoFactory::new();
        let is_read = |access| matches!(access, OpAccess::Read | OpAccess::CondRead);
        let used = factory.info(&instruction).used_registers().iter();
        let written = used.filter(|used| used.register().is_gpr() && !is_read(used.access()));
        let written = written.fold(0, |mask, used| mask | 1 << number(used.register()));
        Self { instruction, written }
    }
}

#[derive(Clone, Copy)]
struct Flags {
    zero: bool,
    carry: bool,
    sign: bool,
}

/// What a field is taken to hold.
pub type Assumption<'a> = &'a dyn Fn(Field) -> Option<u64>;

pub struct Emulator {
    registers: [Value; 16],
    /// The known values on the stack.
    slots: Vec<(u64, Value)>,
    /// Known only if they follow from the state.
    flags: Option<Flags>,
}

fn number(register: Register) -> usize {
    register.full_register().number()
}

fn truncated(value: u64, bytes: usize) -> u64 {
    if bytes < 8 { value & ((1 << (8 * bytes)) - 1) } else { value }
}

fn sign_extended(value: u64, bytes: usize) -> u64 {
    let shift = 64 - 8 * bytes.clamp(1, 8);
    ((value << shift) as i64 >> shift) as u64
}

impl Value {
    pub fn number(self) -> Option<u64> {
        if let Self::Constant(value) | Self::OfState(value) = self { Some(value) } else { None }
    }

    fn combine(self, other: Self, operate: impl Fn(u64, u64) -> u64) -> Self {
        match (self, other, self.number().zip(other.number())) {
            (Self::Constant(left), Self::Constant(right), _) => {
                Self::Constant(operate(left, right))
            }
            (.., Some((left, right))) => Self::OfState(operate(left, right)),
            (Self::Argument(which, offset), Self::Constant(right), _) => {
                Self::Argument(which, operate(offset, right))
            }
            (Self::Stack(offset), Self::Constant(right), _) => Self::Stack(operate(offset, right)),
            _ => Self::Unknown,
        }
    }

    fn map(self, operate: impl Fn(u64) -> u64) -> Self {
        match self.number() {
            Some(_) => self.combine(Self::Constant(0), |value, _| operate(value)),
            None => Self::Unknown,
        }
    }

    fn narrowed(self, bytes: usize) -> Self {
        if bytes >= 8 { self } else { self.map(|value| truncated(value, bytes)) }
    }
}

impl Emulator {
    /// At a function's first instruction.
    pub fn new() -> Self {
        let mut registers = [Value::Unknown; 16];
        registers[RSP] = Value::Stack(0);
        for (which, register) in ARGUMENTS.into_iter().enumerate() {
            registers[register] = Value::Argument(which, 0);
        }
        Self { registers, slots: Vec::new(), flags: None }
    }

    fn register(&self, register: Register) -> Value {
        match register {
            Register::None => Value::Constant(0),
            Register::AH | Register::CH | Register::DH | Register::BH => Value::Unknown,
            _ if register.is_gpr() => self.registers[number(register)].narrowed(register.size()),
            _ => Value::Unknown,
        }
    }

    fn address(&self, instruction: &Instruction) -> Value {
        if instruction.is_ip_rel_memory_operand() {
            return Value::Constant(instruction.ip_rel_memory_address());
        }
        let scale = u64::from(instruction.memory_index_scale());
        let index = self.register(instruction.memory_index()).map(|it| it.wrapping_mul(scale));
        let base = self.register(instruction.memory_base()).combine(index, u64::wrapping_add);
        base.combine(Value::Constant(instruction.memory_displacement64()), u64::wrapping_add)
    }

    fn read(
        &self,
        instruction: &Instruction,
        operand: u32,
        world: (&ElfFile, Assumption),
    ) -> Value {
        let ((elf, assumed), size) = (world, instruction.memory_size().size());
        match instruction.op_kind(operand) {
            OpKind::Register => self.register(instruction.op_register(operand)),
            OpKind::Memory => match self.address(instruction) {
                Value::Stack(place) => self.slot(place).narrowed(size),
                Value::Argument(argument, offset) if size <= MAX_STATE_BYTES => {
                    assumed(Field { argument, offset, size }).map_or(Value::Unknown, Value::OfState)
                }
                // A jump table.
                Value::OfState(address) if size <= 8 => {
                    let bytes = elf.bytes_at(address).and_then(|bytes| bytes.get(..size));
                    let fold = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
                    bytes.map_or(Value::Unknown, |it| Value::OfState(it.iter().rev().fold(0, fold)))
                }
                _ => Value::Unknown,
            },
            _ => instruction.try_immediate(operand).map_or(Value::Unknown, Value::Constant),
        }
    }

    fn slot(&self, place: u64) -> Value {
        self.slots.iter().find(|slot| slot.0 == place).map_or(Value::Unknown, |slot| slot.1)
    }

    /// Where a jump leads, if that follows from the state.
    pub fn destination(&self, jump: &Instruction, world: (&ElfFile, Assumption)) -> Option<u64> {
        if jump.flow_control() == FlowControl::IndirectBranch {
            let Value::OfState(target) = self.read(jump, 0, world) else { return None };
            return Some(target);
        }
        let Flags { zero, carry, sign } = self.flags?;
        // States are small, so a signed comparison does not overflow.
        let is_taken = match jump.condition_code() {
            ConditionCode::e => zero,
            ConditionCode::ne => !zero,
            ConditionCode::b => carry,
            ConditionCode::ae => !carry,
            ConditionCode::be => carry || zero,
            ConditionCode::a => !carry && !zero,
            ConditionCode::s | ConditionCode::l => sign,
            ConditionCode::ns | ConditionCode::ge => !sign,
            ConditionCode::le => sign || zero,
            ConditionCode::g => !sign && !zero,
            _ => return None,
        };
        Some(if is_taken { jump.near_branch_target() } else { jump.next_ip() })
    }

    /// Gives what it stores through an argument. A call is taken to have returned.
    pub fn run(
        &mut self,
        Operation { instruction, written }: &Operation,
        world: (&ElfFile, Assumption),
    ) -> Option<(Field, Value)> {
        if matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall) {
            self.forget(CALLER_SAVED);
            self.flags = None;
            return None;
        }
        let size = operand_size(instruction, 0);
        let (result, flags) = self.evaluate(instruction, world);
        let (result, stack) = (result.narrowed(size), self.registers[RSP]);
        let address = (instruction.op0_kind() == OpKind::Memory).then(|| self.address(instruction));
        if instruction.rflags_modified() != 0 {
            self.flags = flags;
        }
        self.forget(*written);
        if instruction.is_stack_instruction() {
            let step = Value::Constant(i64::from(instruction.stack_pointer_increment()) as u64);
            self.registers[RSP] = stack.combine(step, u64::wrapping_add);
            return None;
        }
        match (instruction.mnemonic(), address) {
            (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Jmp | Mnemonic::Nop, _) => {}
            (Mnemonic::Cdqe, _) => self.registers[0] = result,
            (_, Some(Value::Argument(argument, offset))) => {
                return Some((Field { argument, offset, size }, result));
            }
            (_, Some(Value::Stack(place))) => {
                self.slots.retain(|slot| slot.0.wrapping_sub(place) >= size as u64);
                self.slots.extend((result != Value::Unknown).then_some((place, result)));
            }
            (_, None) if instruction.op0_register().is_gpr() => {
                let register = number(instruction.op0_register());
                if written >> register & 1 != 0 {
                    self.registers[register] = result;
                }
            }
            _ => {}
        }
        None
    }

    fn forget(&mut self, mask: u16) {
        let registers = self.registers.iter_mut().enumerate();
        registers.filter(|(at, _)| mask >> at & 1 != 0).for_each(|(_, it)| *it = Value::Unknown);
    }

    fn evaluate(&self, it: &Instruction, world: (&ElfFile, Assumption)) -> (Value, Option<Flags>) {
        let (read, size) = (|operand| self.read(it, operand, world), operand_size(it, 0));
        let (right, operate): (_, fn(u64, u64) -> u64) = match it.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movzx => return (read(1), None),
            Mnemonic::Movsx | Mnemonic::Movsxd => {
                return (read(1).map(|value| sign_extended(value, operand_size(it, 1))), None);
            }
            Mnemonic::Cdqe => {
                return (self.registers[0].map(|value| sign_extended(value, 4)), None);
            }
            Mnemonic::Lea => return (self.address(it), None),
            Mnemonic::Xor
                if it.op1_register().is_gpr() && it.op0_register() == it.op1_register() =>
            {
                return (Value::Constant(0), None);
            }
            Mnemonic::Add => (read(1), u64::wrapping_add),
            Mnemonic::Inc => (Value::Constant(1), u64::wrapping_add),
            Mnemonic::Sub | Mnemonic::Cmp => (read(1), u64::wrapping_sub),
            Mnemonic::Dec => (Value::Constant(1), u64::wrapping_sub),
            Mnemonic::And | Mnemonic::Test => (read(1), |left, right| left & right),
            Mnemonic::Xor => (read(1), |left, right| left ^ right),
            Mnemonic::Shl => (read(1), |left, right| left << (right % 64)),
            Mnemonic::Shr => (read(1), |left, right| left >> (right % 64)),
            _ => return (Value::Unknown, None),
        };
        let (left, right) = (read(0), right.narrowed(size));
        let result = left.combine(right, operate).narrowed(size);
        let Value::OfState(value) = result else { return (result, None) };
        let subtracts = matches!(it.mnemonic(), Mnemonic::Sub | Mnemonic::Cmp);
        let adds = it.mnemonic() == Mnemonic::Add;
        let carry =
            (subtracts && left.number() < right.number()) || (adds && Some(value) < left.number());
        let sign = (sign_extended(value, size) as i64) < 0;
        (result, Some(Flags { zero: value == 0, carry, sign }))
    }
}

fn operand_size(instruction: &Instruction, operand: u32) -> usize {
    match instruction.op_kind(operand) {
        _ if operand >= instruction.op_count() => 8,
        OpKind::Register => instruction.op_register(operand).size(),
        OpKind::Memory => instruction.memory_size().size(),
        _ => 8,
    }
}
