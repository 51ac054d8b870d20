//! What the walk reports: the control transfers that bear on a call stack.

use serde::{Deserialize, Serialize};

use crate::image::{ImageId, Location, Role, ScopeId, is_kernel_address};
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
    pub fn is_entry(&self) -> bool {
        self.location == self.function
    }

    pub fn is_kernel(&self) -> bool {
        is_kernel_address(self.address)
    }

    /// The function that control enters by going here. Where functions are unknown, one is taken
    /// to start here.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// The bytes are no packets, or are packets in an impossible order.
    Damage,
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
    TransactionBegin,
    /// All since the transaction began was undone.
    TransactionAbort(Place),
    Note(Note),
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
            | Self::Switch { runner, .. } => Some(runner),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Receives the walk. Times are nanoseconds, and never fall within a segment.
pub trait FlowSink<'code> {
    /// Whether to call [`Self::run`] and [`Self::branch`], which slows the walk down.
    const DETAILED: bool = false;

    /// Whether ordinary calls and returns may come through [`Self::plain_call`] and
    /// [`Self::plain_return`] instead of as events, which is much faster. Not with `DETAILED`.
    const TAKES_PLAIN_CALLS: bool = false;
    /// Whether to call [`Self::count`].
    const COUNTS: bool = false;
    /// Whether to say which inlined function each block is in.
    const SCOPES: bool = false;

    fn event(&mut self, time: u64, event: Event);

    /// The same as a [`Transfer::Call`] in the normal style to a function with the plain role.
    fn plain_call(&mut self, _time: u64, _function: Location, _return_to: u64) {}

    /// Whether a return to this address, now, would be a plain one.
    fn expects_return_to(&self, _address: u64) -> bool {
        false
    }

    fn plain_return(&mut self, _time: u64) {}

    /// This many more instructions have run. It is told before each event.
    fn count(&mut self, _instructions: u64) {}

    /// Whether [`Self::enter_scope`] would be no news.
    fn is_in_scope(&self, _scope: ScopeId) -> bool {
        true
    }

    fn enter_scope(&mut self, _time: u64, _scope: ScopeId) {}

    fn run(&mut self, _time: u64, _run: Instructions<'code>) {}

    fn branch(&mut self, _time: u64, _branch: Branch) {}
}
