//! How a slice is known.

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
