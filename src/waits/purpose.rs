//! What a library's or the kernel's function is for, going by its name.

use crate::image::runtimes::is_runtimes_own;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaitKind {
    Preempted,
    Mutex,
    RwLock,
    Condition,
    Semaphore,
    Barrier,
    Channel,
    Join,
    /// Any of those from `Mutex` to here, or another primitive of the kind.
    Futex,
    Sleep,
    Read,
    Write,
    Poll,
    Accept,
    Child,
    Signal,
    Disk,
    Fault,
    Other,
}

impl WaitKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Preempted => "preempted",
            Self::Mutex => "mutex",
            Self::RwLock => "reader-writer lock",
            Self::Condition => "condition variable",
            Self::Semaphore => "semaphore",
            Self::Barrier => "barrier",
            Self::Channel => "channel",
            Self::Join => "join",
            Self::Futex => "futex",
            Self::Sleep => "sleep",
            Self::Read => "read",
            Self::Write => "write",
            Self::Poll => "poll",
            Self::Accept => "accept",
            Self::Child => "child process",
            Self::Signal => "signal",
            Self::Disk => "disk",
            Self::Fault => "page fault",
            Self::Other => "other",
        }
    }

    pub(super) fn is_futex(self) -> bool {
        (Self::Mutex..=Self::Futex).contains(&self)
    }
}

/// Whose code a frame is, from the least to the most the user's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Kernel,
    System,
    /// A library's function in the user's file, into which the user's code may be inlined.
    Library,
    User,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Unknown,
    Waits,
    Wakes,
    /// It has a name, but not that of a way to wait or to wake.
    Other,
}

/// For [`Action::Wakes`], the kind is that of the waits which it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Purpose {
    pub kind: WaitKind,
    pub action: Action,
    /// It never wakes several threads.
    pub wakes_one: bool,
}

impl Purpose {
    pub const UNKNOWN: Self = Self::new(WaitKind::Other, Action::Unknown);

    pub const fn new(kind: WaitKind, action: Action) -> Self {
        Self { kind, action, wakes_one: false }
    }

    /// With what a function that it has called adds.
    pub fn refined(self, inner: Self) -> Self {
        let kind = match (self.kind, inner.kind) {
            (WaitKind::Fault, _) | (_, WaitKind::Other) => self.kind,
            (outer, WaitKind::Futex) if outer.is_futex() => outer,
            (_, kind) => kind,
        };
        let action = match inner.action {
            Action::Unknown if kind != self.kind => Action::Unknown,
            Action::Unknown => self.action,
            Action::Other if self.action != Action::Unknown => self.action,
            action => action,
        };
        Self { kind, action, wakes_one: self.wakes_one || inner.wakes_one }
    }
}

const SYSTEM_FILES: &str = "libc.so libc- libpthread ld-linux ld-musl ld-2. libstdc++ libc++ \
    libgcc_s librt libgomp libomp libtbb libjemalloc libtcmalloc libstd- [vdso]";
const LIBRARY_PREFIXES: &str = "ptrace_rs_mark ptrace_rs_emulate \
    std:: core:: alloc:: __ _IO_ _int_ _start pthread_ sem_ parking_lot \
    lock_api:: crossbeam rayon_core:: tokio:: mio:: absl:: boost:: folly:: runtime. runtime/ sync. \
    syscall. internal/ time. os. io. net. net/ fmt. bufio. sort. slices. context. \
    start_thread clone futex_ do_futex_ execute_native_thread_routine";

/// The C library's functions and the kernel's, without decorations.
const FUNCTIONS: &[(WaitKind, Action, &str)] = &[
    (WaitKind::Futex, Action::Unknown, "syscall"),
    (WaitKind::Sleep, Action::Waits, "sleep usleep nanosleep clock_nanosleep do_nanosleep"),
    (
        WaitKind::Read,
        Action::Waits,
        "read readv pread recv recvfrom recvmsg recvmmsg msgrcv mq_timedreceive eventfd_read \
         vfs_read sock_recvmsg",
    ),
    (
        WaitKind::Write,
        Action::Waits,
        "write writev pwrite send sendto sendmsg sendmmsg sendfile splice msgsnd mq_timedsend \
         eventfd_write connect vfs_write sock_sendmsg",
    ),
    (WaitKind::Read, Action::Wakes, "close shutdown"),
    (
        WaitKind::Poll,
        Action::Waits,
        "poll ppoll select pselect epoll_wait epoll_pwait epoll_pwait2 do_epoll_wait do_sys_poll \
         do_select io_cqring_wait",
    ),
    (WaitKind::Accept, Action::Waits, "accept accept4 do_accept"),
    (WaitKind::Child, Action::Waits, "wait wait4 waitpid waitid vfork posix_spawn do_wait"),
    (WaitKind::Child, Action::Wakes, "exit Exit"),
    (
        WaitKind::Signal,
        Action::Waits,
        "pause sigsuspend sigwait sigwaitinfo sigtimedwait do_sigtimedwait do_signal_stop",
    ),
    (WaitKind::Signal, Action::Wakes, "kill tgkill sigqueue pthread_kill"),
    (
        WaitKind::Disk,
        Action::Waits,
        "fsync fdatasync msync sync io_schedule io_schedule_timeout vfs_fsync",
    ),
];

/// Parts of names in lower case. The first that fits counts.
const OBJECTS: &[(WaitKind, &str)] = &[
    (WaitKind::RwLock, "rwlock shared_mutex rwmutex rwsem"),
    (WaitKind::Mutex, "mutex lll_lock"),
    (WaitKind::Condition, "condvar condition_variable pthread_cond"),
    (WaitKind::Semaphore, "sem_ semaphore"),
    (WaitKind::Barrier, "barrier latch"),
    (WaitKind::Channel, "mpsc mpmc channel"),
    (WaitKind::Join, "pthread_join clockjoin timedjoin ::join"),
    (WaitKind::Futex, "futex park"),
    (WaitKind::Sleep, "::sleep .usleep"),
    (WaitKind::Poll, ".netpoll"),
];
const ACTIONS: &[(Action, &str)] = &[
    (Action::Wakes, "wake unlock notify signal broadcast post unpark release send"),
    (Action::Waits, "wait lock park recv join sleep acquire contended"),
];

/// Without parameters and generic arguments. A Rust method goes by its type, if that is named.
fn path_of(name: &str) -> String {
    let name = name.trim_start_matches(['<', '&']).trim_start_matches("mut ");
    let name = match name.split_once(" as ") {
        Some((type_name, rest)) if !type_name.contains("::") => rest,
        _ => name,
    };
    let mut depth = 0_u32;
    let is_outside = |&character: &char| {
        let was_inside = depth > 0;
        depth = (depth + u32::from(character == '<')).saturating_sub(u32::from(character == '>'));
        !was_inside && depth == 0
    };
    let mut path: String = name.chars().filter(is_outside).collect();
    // Go has parentheses in its methods' names.
    path.truncate(path.replace(".(", "..").find('(').unwrap_or(path.len()));
    path
}

/// `__GI___libc_pread64.cold` is `pread`.
fn undecorated(name: &str) -> &str {
    let name = name.split('.').next().unwrap_or(name).trim_start_matches("__GI_");
    let name = name.trim_start_matches('_').trim_start_matches("libc_");
    name.trim_end_matches("_nocancel").trim_end_matches("64")
}

/// `file` is `None` for the kernel.
pub(super) fn read_name(name: &str, file: Option<&str>) -> (Owner, Purpose) {
    let starts = |text: &str, list: &str| list.split(' ').any(|prefix| text.starts_with(prefix));
    let (path, bare) = (path_of(name), undecorated(name));
    // In the kernel these are too common, and in Go `syscall` is a package.
    let is_c = file.map_or(bare.contains('_'), |_| !name.contains('.') || name.starts_with('_'));
    let function =
        FUNCTIONS.iter().find(|(.., names)| is_c && names.split(' ').any(|known| known == bare));
    let owner = match file {
        None => Owner::Kernel,
        Some(file) if function.is_some() || starts(file, SYSTEM_FILES) => Owner::System,
        Some(file) if starts(&path, LIBRARY_PREFIXES) || is_runtimes_own(name, file) => {
            Owner::Library
        }
        Some(_) => return (Owner::User, Purpose::UNKNOWN),
    };
    if let Some(&(kind, action, _)) = function {
        return (owner, Purpose::new(kind, action));
    }
    let path = path.to_lowercase();
    let verb = path.rsplit([':', '.']).next().unwrap_or_default().replace("rwlock", "");
    let has = |text: &str, parts: &str| parts.split(' ').any(|part| text.contains(part));
    let action = ACTIONS.iter().find(|(_, parts)| has(&verb, parts));
    let purpose = match OBJECTS.iter().find(|(_, parts)| has(&path, parts)) {
        Some(&(kind, _)) => {
            let action = action.map_or(Action::Unknown, |found| found.0);
            let is_single = kind == WaitKind::Mutex || has(&verb, "signal _one post unpark");
            Purpose { kind, action, wakes_one: action == Action::Wakes && is_single }
        }
        // Such a wrapper does nothing but its system call, which no list above has.
        None if owner == Owner::System && !name.contains("+0x") && !is_start_up(bare) => {
            Purpose::new(WaitKind::Other, Action::Other)
        }
        None => Purpose::UNKNOWN,
    };
    (owner, purpose)
}

/// These are below all else, and so say nothing.
fn is_start_up(name: &str) -> bool {
    name.starts_with("start") || name.starts_with("clone")
}

#[cfg(test)]
mod tests {
    use super::WaitKind::*;
    use super::*;

    /// Takes `file name` for each frame, outermost first.
    fn purpose(stack: &[&str]) -> (WaitKind, Action) {
        let read = stack.iter().map(|frame| {
            let (file, name) = frame.split_once(' ').unwrap();
            read_name(name, Some(file).filter(|&file| file != "kernel"))
        });
        let purpose = read.fold(Purpose::UNKNOWN, |outer, (owner, inner)| match owner {
            Owner::User => inner,
            _ => outer.refined(inner),
        });
        (purpose.kind, purpose.action)
    }

    #[test]
    fn the_innermost_primitive_names_a_wait() {
        let (waits, wakes) = (Action::Waits, Action::Wakes);
        let wait = "libstdc++.so.6 std::condition_variable::wait(std::unique_lock<std::mutex>&)";
        for (stack, expected) in [
            (&["libc.so.6 pthread_mutex_lock", "libc.so.6 libc.so.6+0x85f0"][..], (Mutex, waits)),
            (&[wait, "libc.so.6 __futex_abstimed_wait_common"], (Condition, waits)),
            (&[wait, "libc.so.6 __GI___lll_lock_wake"], (Mutex, wakes)),
            (&["libc.so.6 pthread_rwlock_rdlock", "kernel futex_wait"], (RwLock, waits)),
            (
                &["app std::sys::sync::condvar::futex::Condvar::notify_one", "app syscall"],
                (Condition, wakes),
            ),
            (
                &["app std::sync::mpmc::list::Channel<T>::recv", "app std::thread::park"],
                (Channel, waits),
            ),
            (&["app <&std::fs::File as std::io::Read>::read", "app __libc_read"], (Read, waits)),
            (&["libc.so.6 usleep", "libc.so.6 clock_nanosleep"], (Sleep, waits)),
            (&["app runtime.futexwakeup", "app runtime.futex"], (Futex, wakes)),
            (&["libc.so.6 write", "kernel io_schedule"], (Disk, waits)),
            (&["libc.so.6 mmap64"], (Other, Action::Other)),
            (&["libc.so.6 pthread_join", "app wait_for_mutex(int)"], (Other, Action::Unknown)),
            (
                &["app std::thread::_State_impl<lock<std::mutex> >::_M_run()"],
                (Other, Action::Unknown),
            ),
        ] {
            assert_eq!(purpose(stack), expected, "{stack:?}");
        }
    }

    #[test]
    fn a_users_function_is_the_users_whatever_it_is_like() {
        for name in
            ["read_prices", "read(Book&)", "<shop::Cart as std::io::Read>::read", "main.wait"]
        {
            assert_eq!(read_name(name, Some("app")).0, Owner::User, "{name}");
        }
        assert_eq!(read_name("<F as core::ops::Fn>::call", Some("app")).0, Owner::Library);
    }
}
