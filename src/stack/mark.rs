//! The beginnings and ends of slices, packed into two words because there are so many.

use crate::flow::Cause;
use crate::image::{ImageId, Location, ScopeId};
use crate::recording::ThreadId;

/// How a slice is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Category {
    /// Seen entered: by a call, as a signal or interrupt handler, or as a fiber's first function.
    Call,
    /// Entered by a jump from another function, whose place it takes.
    Tail,
    /// Not seen entered: open at the start, after a gap, in a resumed fiber or a forked child.
    Inferred,
    /// A system call, interrupt, fault or signal, or time off the CPU or untraced.
    Context,
    /// Lost trace, named after its cause.
    Gap,
    /// A function that the compiler merged into its caller.
    Inline,
}

impl Category {
    pub(crate) const ALL: [Self; 6] =
        [Self::Call, Self::Tail, Self::Inferred, Self::Context, Self::Gap, Self::Inline];

    /// Its name in a timeline.
    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Tail => "tail",
            Self::Inferred => "inferred",
            Self::Context => "context",
            Self::Gap => "gap",
            Self::Inline => "inline",
        }
    }

    /// Whether such a slice stands for code, and not for what kept code from running.
    pub(crate) fn is_code(self) -> bool {
        !matches!(self, Self::Context | Self::Gap)
    }
}

/// What a slice that is no function stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    SystemCall,
    Interrupt,
    Fault,
    Signal,
    Untraced,
    Filtered,
    Preempted,
    Blocked,
    Gap(Cause),
    /// On a CPU's track: who ran.
    Thread(ThreadId),
    Inlined(ScopeId),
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

/// A function or a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(u64);

pub enum Subject {
    Function(Location),
    Label(Label),
}

const IS_LABEL: u64 = 1 << Location::BITS;
const CATEGORY_SHIFT: u32 = Location::BITS + 1;

/// Each label at the index that encodes it.
fn labels(payload: u32) -> [Label; 16] {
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
            Label::Gap(Cause::MissingCode(image) | Cause::Mismatch(image)) => image.0,
            Label::Thread(thread) => thread.0,
            Label::Inlined(scope) => scope.0,
            _ => 0,
        };
        let index = labels(payload).into_iter().take_while(|&other| other != label).count();
        Self(IS_LABEL | (index as u64) << 32 | u64::from(payload))
    }
}

impl Name {
    /// For frames that never get a slice.
    pub const NONE: Self = Self(IS_LABEL | u32::MAX as u64);

    pub fn subject(self) -> Subject {
        if self.0 & IS_LABEL == 0 {
            Subject::Function(Location::from_bits(self.0))
        } else {
            Subject::Label(labels(self.0 as u32)[usize::from((self.0 >> 32) as u8)])
        }
    }
}

/// The beginning of a slice, or the end of the innermost open one.
#[derive(Clone, Copy)]
pub struct Mark {
    pub time: u64,
    /// Equal for marks that differ only in time.
    pub key: u64,
}

impl Mark {
    #[inline(always)]
    pub fn begin(time: u64, name: Name, category: Category) -> Self {
        Self { time, key: (category as u64 + 1) << CATEGORY_SHIFT | name.0 }
    }

    #[inline(always)]
    pub fn end(time: u64) -> Self {
        Self { time, key: 0 }
    }

    /// An end that is not the call's: the trace broke off, or the thread went to another stack.
    pub fn cut(time: u64) -> Self {
        Self { time, key: 1 }
    }

    /// The innermost frame has moved into this inlined function. No consumer sees such a mark.
    pub(super) fn move_to(time: u64, scope: ScopeId) -> Self {
        Self { time, key: 1 << 32 | u64::from(scope.0) }
    }

    pub(super) fn moves_to(self) -> Option<ScopeId> {
        (self.key >> 32 == 1).then_some(ScopeId(self.key as u32))
    }

    #[inline(always)]
    pub fn is_cut(self) -> bool {
        self.key == 1
    }

    #[inline(always)]
    pub fn is_begin(self) -> bool {
        self.key >> CATEGORY_SHIFT != 0
    }

    /// `None` for an end.
    #[inline]
    pub fn begins(self) -> Option<(Name, Category)> {
        let category = (self.key >> CATEGORY_SHIFT).checked_sub(1)?;
        Some((Name(self.key & ((1 << CATEGORY_SHIFT) - 1)), Category::ALL[category as usize]))
    }
}
