//! What a slice stands for, packed into one word. `Names` turns it into text.

use serde::{Deserialize, Serialize};

use super::category::Category;
use crate::flow::Cause;
use crate::image::{ImageId, Location, ScopeId};
use crate::recording::ThreadId;

/// What a slice that is no function stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Label {
    SystemCall,
    Interrupt,
    Fault,
    Signal,
    Untraced,
    Filtered,
    /// A virtual machine's code, which the recording does not have.
    Guest,
    Preempted,
    Blocked,
    Gap(Cause),
    /// On a CPU's track: who ran.
    Thread(ThreadId),
    Inlined(ScopeId),
    /// In a sample's chain: the outer callers, for which the sample had no room.
    TruncatedStack,
    /// The exception of one of the recorder's own breakpoints.
    Breakpoint,
    /// In an explanation: the time between two pieces of a task or a request.
    Await,
    /// In an explanation: the time for which a call's fiber was parked.
    Parked,
}

impl Label {
    pub fn category(self) -> Category {
        match self {
            Self::Gap(_) => Category::Gap,
            Self::Inlined(_) => Category::Inline,
            _ => Category::Context,
        }
    }

    pub fn off_cpu(preempted: bool) -> Self {
        if preempted { Self::Preempted } else { Self::Blocked }
    }
}

/// A function or a label, in 61 bits.
///
/// ```text
///            60  59          40 39        32 31                    0
/// function  | 0 |    image     |       offset of its start          |
/// label     | 1 |              |    which   | image, thread or scope |
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name(pub(super) u64);

pub enum Subject {
    Function(Location),
    Label(Label),
}

const IS_LABEL: u64 = 1 << Location::BITS;

/// Each label at the index that encodes it.
fn labels(payload: u32) -> [Label; 22] {
    use Label::{
        Blocked, Fault, Filtered, Gap, Interrupt, Preempted, Signal, SystemCall, Thread, Untraced,
    };
    let image = ImageId(payload);
    [
        SystemCall,
        Interrupt,
        Fault,
        Signal,
        Untraced,
        Filtered,
        Preempted,
        Blocked,
        Gap(Cause::Overflow),
        Gap(Cause::LostData),
        Gap(Cause::NotRecorded),
        Gap(Cause::Damage),
        Gap(Cause::MissingCode(image)),
        Gap(Cause::Mismatch(image)),
        Thread(ThreadId(payload)),
        Label::Inlined(ScopeId(payload)),
        Label::TruncatedStack,
        Label::Guest,
        Gap(Cause::UnknownInstruction(image)),
        Label::Breakpoint,
        Label::Await,
        Label::Parked,
    ]
}

impl From<Location> for Name {
    #[inline(always)]
    fn from(function: Location) -> Self {
        Self(function.to_bits())
    }
}

impl From<Label> for Name {
    fn from(label: Label) -> Self {
        let payload = match label {
            Label::Gap(
                Cause::MissingCode(image)
                | Cause::Mismatch(image)
                | Cause::UnknownInstruction(image),
            ) => image.0,
            Label::Thread(thread) => thread.0,
            Label::Inlined(scope) => scope.0,
            _ => 0,
        };
        let index = labels(payload).into_iter().take_while(|&other| other != label).count();
        Self(IS_LABEL | (index as u64) << 32 | u64::from(payload))
    }
}

impl Name {
    pub(super) const BITS: u32 = Location::BITS + 1;
    /// For frames that never get a slice.
    pub const NONE: Self = Self(IS_LABEL | u32::MAX as u64);

    #[inline(always)]
    pub fn is_function(self) -> bool {
        self.0 & IS_LABEL == 0
    }

    pub fn subject(self) -> Subject {
        if self.is_function() {
            Subject::Function(Location::from_bits(self.0))
        } else {
            Subject::Label(labels(self.0 as u32)[usize::from((self.0 >> 32) as u8)])
        }
    }
}
