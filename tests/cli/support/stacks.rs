//! Slices in forms that are easy to compare.

use ptrace_rs::{Category, Slice};

/// `main?(f g^) | worker?` is two threads. In the first, `main` is inferred and calls `f`, which
/// jumps to `g`. The system call that ends a thread is left out.
pub fn outline(slices: &[Slice]) -> String {
    let thread = |slices: &[Slice]| {
        let is_exit = slices.last().is_some_and(|last| &*last.name == "[system call]");
        let slices = &slices[..slices.len() - usize::from(is_exit)];
        let mut text = String::new();
        for (index, slice) in slices.iter().enumerate() {
            text += &slice.name;
            text += match slice.category {
                Category::Inferred => "?",
                Category::Tail => "^",
                _ => "",
            };
            let next = slices.get(index + 1).map_or(0, |next| next.depth);
            match slice.depth.checked_sub(next) {
                Some(closed) => text += &(")".repeat(closed) + " "),
                None => text += "(",
            }
        }
        text.trim_end().to_owned()
    };
    slices.chunk_by(|one, other| one.tid == other.tid).map(thread).collect::<Vec<_>>().join(" | ")
}

/// Calls `visit` with each slice and those around it, outermost first and itself last.
pub fn visit_stacks<'a>(slices: &'a [Slice], mut visit: impl FnMut(&[&'a Slice])) {
    let mut stack = Vec::new();
    for slice in slices {
        stack.truncate(slice.depth);
        stack.push(slice);
        visit(&stack);
    }
}
