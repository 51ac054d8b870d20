//! The `ptrace-rs` command.

/// It reuses large buffers across threads and asks for huge pages, which saves most page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    ptrace_rs::cli::run()
}
