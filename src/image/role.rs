//! What a function means to a call stack, as far as its name or its first bytes tell.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// Code that neither a symbol nor an unwind table divides into functions.
    Unnamed,
    /// It passes control on to the real target: a PLT entry, a thunk, or the padding before a
    /// kernel function.
    Stub,
    /// The first PLT entry, which jumps to the dynamic linker to have the real target looked up.
    LazyBinder,
    /// A part of another function that the compiler moved away, such as `.cold`.
    Fragment,
    /// `setjmp` and its kin: a later jump may land on their return address.
    SavesContext,
    /// The kernel function that is entered as one thread and left as the next.
    SwitchesThreads,
    SystemCallEntry,
    FaultEntry,
    /// With FRED, all events enter here, and only the handler that follows tells them apart.
    EventEntry,
    /// A JavaScript or Python function, in any of its tiers.
    Script,
    /// V8's way from one tier of a call to another.
    ChangesTier,
    /// The last step of that from optimised code, after which inlined functions have frames.
    EndsDeoptimisation,
    /// V8's way into C++, which comes back to a handler if that has thrown.
    LeavesScript,
    /// Go's scheduler, which is entered with the goroutine that is to wait.
    GivesUpGoroutine,
    EndsGoroutine,
    /// A call that Go's signal handler plants, and that returns to the interrupted instruction.
    Preempts,
    /// Go's jump from the system stack to a goroutine.
    RunsGoroutine,
}

/// What a kernel function that FRED's entry code dispatches to deals with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handled {
    Fault,
    SystemCall,
}

impl Handled {
    pub(super) fn by_kernel_function(name: &[u8]) -> Option<Self> {
        match name.strip_prefix(b"fred_").unwrap_or(name) {
            b"do_syscall_64" | b"do_fast_syscall_32" | b"int80_emulation" => Some(Self::SystemCall),
            name => (name.starts_with(b"exc_") && name != b"exc_nmi").then_some(Self::Fault),
        }
    }
}

impl Role {
    pub(super) fn of_user_function(name: &[u8]) -> Self {
        match without_underscores(name) {
            b"setjmp" | b"sigsetjmp" | b"getcontext" => Self::SavesContext,
            name if is_thunk(name) => Self::Stub,
            _ if parent_of_fragment(name).is_some() => Self::Fragment,
            _ => Self::Plain,
        }
    }

    pub(super) fn of_kernel_function(name: &[u8]) -> Self {
        let starts = |prefix: &str| name.starts_with(prefix.as_bytes());
        let ends = |suffix: &str| name.ends_with(suffix.as_bytes());
        if name == b"__switch_to" {
            Self::SwitchesThreads
        } else if is_padding(name) || starts("__bhi_args") || name == b"__x86_return_skl" {
            Self::Stub
        } else if starts("asm_fred_entrypoint") {
            Self::EventEntry
        } else if starts("entry_SYS") || starts("entry_INT80") || starts("asm_int80") {
            Self::SystemCallEntry
        } else if starts("asm_exc_") && name != b"asm_exc_nmi" {
            Self::FaultEntry
        } else if starts("__SCT__") || ends("_thunk") || ends("_safe_ret") || ends("_untrain_ret") {
            Self::Stub
        } else {
            Self::of_user_function(name)
        }
    }

    pub fn is_plumbing(self) -> bool {
        matches!(self, Self::Stub | Self::LazyBinder | Self::Fragment)
    }
}

pub(super) fn without_underscores(name: &[u8]) -> &[u8] {
    &name[name.iter().take_while(|&&byte| byte == b'_').count()..]
}

/// Call depth tracking and FineIBT put code before a function, which runs on into it.
fn is_padding(name: &[u8]) -> bool {
    let is_old_cfi_helper = name.starts_with(b"__cfi_slowpath") || name == b"__cfi_check";
    name.starts_with(b"__pfx_") || (name.starts_with(b"__cfi_") && !is_old_cfi_helper)
}

fn is_thunk(name: &[u8]) -> bool {
    ["x86_indirect_", "x86_return_thunk", "indirect_thunk_", "llvm_retpoline_"]
        .iter()
        .any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// `parse` for `parse.cold` or `parse.cold.7`.
pub(super) fn parent_of_fragment(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let stem = &name[..name.len() - digits];
    stem.strip_suffix(if digits == 0 { b".cold".as_slice() } else { b".cold." })
}

/// `pause; lfence`: where a retpoline parks speculative execution.
pub const SPECULATION_TRAP: [u8; 5] = [0xf3, 0x90, 0x0f, 0xae, 0xe8];

/// Knows a stripped thunk by its opening call, which returns into a speculation trap.
pub(super) fn starts_like_a_thunk(code: &[u8]) -> bool {
    matches!(code, [0xe8, _, 0, 0, 0, rest @ ..] if rest.starts_with(&SPECULATION_TRAP))
}
