//! What the walk reports: the control transfers that bear on a call stack.

use serde::{Deserialize, Serialize};

use crate::image::{ImageId, Location, Role, is_kernel_address};
use crate::pt::Mode;
use crate::recording::{SpaceId, ThreadId};

/// An instruction's address, and what is known about it.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub address: u64,
    pub location: Location,
    /// The start of its function.
    pub function: Location,
    pub role: Role,
}

impl Place {
    #[inline]
    pub fn is_entry(&self) -> bool {
        self.location == self.function
    }

    pub fn is_kernel(&self) -> bool {
        is_kernel_address(self.address)
    }

    /// The function that control enters by going here. Where functions are unknown, one is taken
    /// to start here.
    #[inline]
    pub fn entered_function(&self) -> Location {
        if self.role == Role::Unnamed { self.location } else { self.function }
    }

    /// The place `bytes` further on in the same function.
    pub fn plus(self, bytes: u64) -> Self {
        let location = Location::new(self.location.image(), self.location.offset() + bytes);
        Self { address: self.address.wrapping_add(bytes), location, ..self }
    }
}

/// Who is running. A thread gets a new address space at each exec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Runner {
    pub thread: ThreadId,
    pub space: SpaceId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallStyle {
    Normal,
    /// To a label in the calling function, and returned from.
    Internal,
    /// A retpoline's: the callee replaces the return address, so its return is a jump.
    Redirect,
    /// Never returned from: it fetches the instruction pointer, or fills the return predictor.
    Frameless,
}

/// A change to the stack that stays within one thread and one privilege level.
#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    Call {
        to: Place,
        return_to: u64,
        style: CallStyle,
    },
    Return(Place),
    /// A direct jump, a conditional branch or a fall-through into another function.
    Jump(Place),
    /// Those that stay in their function are reported only if the stack may have been switched.
    IndirectJump {
        to: Place,
        leaves_function: bool,
    },
    /// The stack pointer was loaded with a value from elsewhere.
    LoadStack,
    /// An OCaml `try` began, with its handler at this address.
    PushHandler(u64),
    PopHandler,
}

/// An entry into the kernel, and where it will come back to.
#[derive(Clone, Copy, Debug)]
pub struct Trap {
    pub kind: TrapKind,
    pub resume: u64,
    /// It came before a function's first instruction.
    pub at_entry: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TrapKind {
    SystemCall,
    /// The system call that ends a signal handler.
    SignalReturn,
    /// Or a fault, or tracing being turned off.
    Interrupt,
}

/// How control left the traced code.
#[derive(Clone, Copy, Debug)]
pub enum Exit {
    Trap(Trap),
    /// From a traced kernel to an untraced program.
    TrapReturn,
    /// Out of an address filter's range, by a call.
    Call {
        return_to: u64,
    },
    /// Out of an address filter's range, by a return or a jump.
    Branch,
}

/// Why a part of the trace is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cause {
    /// The CPU made packets faster than it could write them.
    Overflow,
    /// The ring was full.
    LostData,
    /// Outside the recording, the snapshot or the selection.
    NotRecorded,
    MissingCode(ImageId),
    /// The packets cannot have come from this image's code.
    Mismatch(ImageId),
    /// An instruction in this image cannot be decoded.
    UnknownInstruction(ImageId),
    /// The bytes are no packets, or are packets in an impossible order.
    Damage,
}

impl Cause {
    /// The trace is there, but could not be decoded.
    pub fn is_error(self) -> bool {
        !matches!(self, Self::Overflow | Self::LostData | Self::NotRecorded)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Transfer(Transfer),
    /// Where the walk stands: after each PSB and each gap. `at` is `None` while tracing is off.
    Sync {
        runner: Runner,
        at: Option<Place>,
    },
    Gap(Cause),
    Leave(Exit),
    Enter {
        runner: Runner,
        to: Place,
    },
    Trap {
        trap: Trap,
        to: Place,
    },
    TrapReturn {
        runner: Runner,
        to: Place,
        from_system_call: bool,
    },
    /// The kernel changed threads.
    Switch {
        runner: Runner,
        to: Place,
    },
    /// A guest runs, until the next [`Self::Enter`] or [`Self::GuestExit`].
    GuestEntry(Runner),
    /// To host code that is not traced.
    GuestExit,
    TransactionBegin,
    /// All since the transaction began was undone.
    TransactionAbort(Place),
    Note(Note),
    /// A value from a PTWRITE whose code is not being followed.
    WrittenBy(Runner, u64),
    /// A value begins, which an emulated PTWRITE sends as 64 branches.
    WriteBegins,
    WrittenBit(bool),
}

/// What the trace says besides control flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    /// A value from PTWRITE.
    Written(u64),
    Abort,
    /// The CPU entered this C-state.
    Sleep(u8),
    /// The core's frequency, as a multiple of the bus's.
    CoreRatio(u8),
}

impl Event {
    /// Who runs from here on, if the event says.
    pub fn runner(&self) -> Option<Runner> {
        match *self {
            Self::Sync { runner, .. }
            | Self::Enter { runner, .. }
            | Self::TrapReturn { runner, .. }
            | Self::GuestEntry(runner)
            | Self::WrittenBy(runner, _)
            | Self::Switch { runner, .. } => Some(runner),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BranchKind {
    Conditional,
    Jump,
    Call,
    Return { is_compressed: bool },
    SystemCall,
    Interrupt,
    TrapReturn,
    Abort,
    TraceStart,
}

/// A taken branch. An end that is outside the traced code is `None`.
pub struct Branch {
    pub kind: BranchKind,
    pub from: Option<Place>,
    pub to: Option<Place>,
}

/// Instructions that ran one after another.
pub struct Instructions<'code> {
    pub start: Place,
    pub count: usize,
    pub mode: Mode,
    /// The code from `start` on.
    pub code: &'code [u8],
}
