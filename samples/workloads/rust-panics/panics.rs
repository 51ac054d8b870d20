//! Panics that unwind through `Drop` guards to `catch_unwind`, in a loop and in a recursion.
#![no_main]

use std::arch::asm;
use std::hint::black_box;
use std::panic;

const ROUNDS: u32 = 10;

/// Defines functions that keep their frame and their plain name.
macro_rules! frames {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty)?) $body:block)*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        #[inline(never)]
        fn $name($($argument: $type)?) {
            $body
            // SAFETY: it is only a comment. It prevents a tail call, and merging with a twin.
            unsafe { asm!(concat!("/* ", stringify!($name), " */")) }
        }
    )*};
}

/// Calls its marker from the cleanup pad of the function that holds it.
struct Guard(fn());

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        self.0();
    }
}

frames! {
    fn mark_inner_dropped() {}
    fn mark_outer_dropped() {}
    fn mark_caught() {}
    fn mark_dropped_at_depth_3() {}
    fn mark_dropped_at_depth_4() {}
    fn mark_caught_at_depth_2() {}
    fn mark_after_recursion() {}
    fn mark_before_resume() {}
    fn mark_caught_resumed() {}

    fn fail() {
        assert!(black_box(false), "on purpose");
    }

    fn inner_guarded() {
        let _guard = Guard(mark_inner_dropped);
        fail();
    }

    fn unguarded() {
        inner_guarded();
    }

    fn outer_guarded() {
        let _guard = Guard(mark_outer_dropped);
        unguarded();
    }

    fn run_guards() {
        if panic::catch_unwind(outer_guarded).is_err() {
            mark_caught();
        }
    }

    /// Five frames: the second catches, and the third and fourth hold guards.
    fn recurse(depth: u32) {
        match black_box(depth) {
            1 => recurse(depth + 1),
            2 => {
                if panic::catch_unwind(|| recurse(depth + 1)).is_err() {
                    mark_caught_at_depth_2();
                }
            }
            3 | 4 => {
                let markers = [mark_dropped_at_depth_3, mark_dropped_at_depth_4];
                let _guard = Guard(markers[depth as usize - 3]);
                recurse(depth + 1);
            }
            _ => fail(),
        }
    }

    fn run_recursion() {
        recurse(1);
        mark_after_recursion();
    }

    fn resumer() {
        if let Err(payload) = panic::catch_unwind(fail) {
            mark_before_resume();
            panic::resume_unwind(payload);
        }
    }

    fn run_resume() {
        if panic::catch_unwind(resumer).is_err() {
            mark_caught_resumed();
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    panic::set_hook(Box::new(|_| {}));
    for _ in 0..ROUNDS {
        run_guards();
        run_recursion();
        run_resume();
    }
    0
}
