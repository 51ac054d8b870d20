//! The `ptrace-rs` command.

/// It reuses large buffers across threads and asks for huge pages, which saves most page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    use_built_in_resolver();
    ptrace_rs::cli::run()
}

/// A static glibc would otherwise load the host's NSS modules, which are built for another version.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn use_built_in_resolver() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // SAFETY: both are C strings, and no other thread runs yet.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}
