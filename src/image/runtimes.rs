//! What the names of Go's, V8's and Python's functions tell. `stack/runtimes` has the rules.

use super::role::Role;

/// The marks that V8 puts before a name: for the kind of event, and then for the tier.
pub(super) const FUNCTION_KINDS: [&str; 4] =
    ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:"];
const TOP_LEVEL_KINDS: [&str; 2] = ["Script:", "Eval:"];
const TIER_MARKS: [char; 5] = ['*', '~', '^', '+', '\''];
const V8_CODE_KINDS: [&str; 5] = ["Builtin:", "BytecodeHandler:", "Handler:", "Stub:", "RegExp:"];

/// `None` for a function that is no runtime's, or needs no rule.
pub(super) fn role_of(name: &[u8]) -> Option<Role> {
    match v8_builtin(name) {
        Some(builtin) => role_in_v8(builtin),
        None if name == b"gogo" => Some(Role::RunsGoroutine),
        None => role_in_go(go_runtime_function(name)?),
    }
}

fn go_runtime_function(name: &[u8]) -> Option<&[u8]> {
    let name = name.strip_prefix(b"runtime.")?;
    Some(name.strip_suffix(b".abi0").unwrap_or(name))
}

fn role_in_go(function: &[u8]) -> Option<Role> {
    match function {
        b"gogo" => Some(Role::RunsGoroutine),
        b"asyncPreempt" => Some(Role::Preempts),
        b"goexit0" => Some(Role::EndsGoroutine),
        b"park_m" | b"goschedImpl" | b"goyield_m" | b"preemptPark" | b"exitsyscall0"
        | b"exitsyscallNoP" | b"coroswitch_m" | b"schedule" => Some(Role::GivesUpGoroutine),
        _ => None,
    }
}

/// By its symbol, or by its line in a jitdump or a perf map.
fn v8_builtin(name: &[u8]) -> Option<&[u8]> {
    name.strip_prefix(b"Builtins_").or_else(|| name.strip_prefix(b"Builtin:"))
}

fn role_in_v8(builtin: &[u8]) -> Option<Role> {
    let has = |part: &str| memchr::memmem::find(builtin, part.as_bytes()).is_some();
    let changes_tier = [
        "OnStackReplacement",
        "InterpreterEnterAt",
        "BaselineOutOfLinePrologue",
        "DeoptimizationEntry",
        "ContinueTo",
    ];
    if builtin.starts_with(b"CEntry_") {
        Some(Role::LeavesScript)
    } else if builtin == b"NotifyDeoptimized" {
        Some(Role::EndsDeoptimisation)
    } else if changes_tier.into_iter().any(has) {
        Some(Role::ChangesTier)
    } else {
        matches!(builtin, b"CompileLazy" | b"CompileLazyDeoptimizedCode" | b"BaselineLeaveFrame")
            .then_some(Role::Stub)
    }
}

/// Whether the function loads the stack pointer without leaving its call for another.
pub fn borrows_stack(name: &str) -> bool {
    let name = name.as_bytes();
    match (go_runtime_function(name), v8_builtin(name)) {
        (Some(function), _) => !matches!(function, b"gogo" | b"mcall" | b"morestack"),
        (_, Some(builtin)) => !builtin.starts_with(b"CEntry_"),
        _ => name.starts_with(b"JS:"),
    }
}

/// The one name of a JavaScript or Python function, whichever tier's code `name` is of.
pub(super) fn script_name(name: &str) -> Option<String> {
    if name.starts_with("py::") {
        return Some(name.into());
    }
    let rest = without_marks(name, &FUNCTION_KINDS).or(without_marks(name, &TOP_LEVEL_KINDS))?;
    Some(format!("JS:{rest}"))
}

/// `None` unless the name has one of these `kinds`.
pub(super) fn without_marks<'a>(name: &'a str, kinds: &[&str]) -> Option<&'a str> {
    Some(kinds.iter().find_map(|kind| name.strip_prefix(kind))?.trim_start_matches(TIER_MARKS))
}

/// Whether it belongs to an interpreter or to its standard library. `file` has no directory.
pub fn is_runtimes_own(name: &str, file: &str) -> bool {
    let stem = file.split(['.', '-']).next().unwrap_or_default().trim_end_matches(char::is_numeric);
    matches!(stem, "node" | "nodejs" | "libnode" | "python" | "libpython" | "libjvm")
        || is_v8s_own(name)
        || (name.starts_with("JS:") && name.contains(" node:"))
        || (name.starts_with("py::")
            && (name.contains("/lib/python") || name.contains(":<frozen ")))
}

/// Whether it is a part of V8 that V8 generated itself.
pub(super) fn is_v8s_own(name: &str) -> bool {
    name.starts_with("Builtins_") || V8_CODE_KINDS.iter().any(|kind| name.starts_with(kind))
}
