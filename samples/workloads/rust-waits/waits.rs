//! A server is held up in seven ways, one after another, while four threads are busy with locks of
//! their own. Each `serve_*` function is called 25 times, and every fifth call is the slow one that
//! `../waits/causes.tsv` describes. `waits` is the same program in C++.

use std::arch::asm;
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::parent_id;
use std::process::{self, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, RwLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const CALLS: u32 = 25;
const SLOW_EVERY: u32 = 5;
// A round takes some 130 instructions, so in the emulator these take 1 ms, 200 us and 10 us.
const LONG_WORK: u32 = 24_000;
const SOME_WORK: u32 = 4_800;
const SHORT_WORK: u32 = 240;
const SCHED_FIFO: i32 = 1;

unsafe extern "C" {
    safe fn gettid() -> u32;
    safe fn sched_setaffinity(thread: u32, size: usize, cpus: &u64) -> i32;
    safe fn sched_setscheduler(thread: u32, policy: i32, priority: &i32) -> i32;
}

/// Defines functions that keep their frame.
macro_rules! frames {
    ($($(#[$attribute:meta])* fn $name:ident($($argument:ident: $type:ty)?) $body:block)*) => {$(
        $(#[$attribute])*
        #[inline(never)]
        fn $name($($argument: $type)?) {
            $body
            // SAFETY: it is only a comment. It prevents a tail call, and merging with a twin.
            unsafe { asm!(concat!("/* ", stringify!($name), " */")) }
        }
    )*};
}

/// A counting semaphore.
struct Cue(Mutex<u32>, Condvar);

impl Cue {
    const fn new(count: u32) -> Self {
        Self(Mutex::new(count), Condvar::new())
    }

    #[inline(always)]
    fn give(&self, count: u32) {
        *self.0.lock().unwrap() += count;
        self.1.notify_one();
    }

    #[inline(always)]
    fn take(&self) {
        *self.1.wait_while(self.0.lock().unwrap(), |count| *count == 0).unwrap() -= 1;
    }
}

static BEGIN_JOB: Cue = Cue::new(0);
static JOB_HAS_BEGUN: Cue = Cue::new(0);
static BOOK: Mutex<u64> = Mutex::new(0);
static PRICES: RwLock<u64> = RwLock::new(0);
/// Each batch of jobs runs out just before a slow call.
static JOBS: Cue = Cue::new(SLOW_EVERY - 1);
static INDEX: Mutex<u64> = Mutex::new(0);
static LOG: Mutex<u64> = Mutex::new(0);
static BEGIN_INDEXING: Cue = Cue::new(0);
static INDEXER: AtomicU32 = AtomicU32::new(0);
static IS_SUMMING: AtomicBool = AtomicBool::new(false);
static IS_DONE: AtomicBool = AtomicBool::new(false);
static COUNTERS: Mutex<u64> = Mutex::new(0);
static SETTINGS: RwLock<u64> = RwLock::new(0);
static LETTERS: Cue = Cue::new(0);

#[inline(always)]
fn work(rounds: u32) {
    for _ in 0..rounds {
        // SAFETY: these instructions do nothing.
        unsafe { asm!(".rept 128", "nop", ".endr") }
    }
}

#[inline(always)]
fn nap(microseconds: u64) {
    thread::sleep(Duration::from_micros(microseconds));
}

#[inline(always)]
fn hold_up_server() {
    JOB_HAS_BEGUN.give(1);
    await_sleep(process::id());
    work(LONG_WORK);
}

#[inline(always)]
fn hold<Guard>(_guard: Guard) {
    work(SHORT_WORK);
    nap(100);
}

frames! {
    /// So that a wait is certain, however the threads are scheduled.
    fn await_sleep(thread: u32) {
        while !fs::read_to_string(format!("/proc/{thread}/stat")).unwrap().contains(") S ") {
            nap(50);
        }
    }

    // A mutex.
    fn compact_book() { hold_up_server() }
    fn housekeeping() { let _guard = BOOK.lock(); compact_book() }
    fn update_book() { *BOOK.lock().unwrap() += 1 }
    fn serve_mutex() { update_book() }

    // A reader-writer lock.
    fn recompute_prices() { hold_up_server() }
    fn reprice() { let _guard = PRICES.write(); recompute_prices() }
    fn read_prices() { drop(PRICES.read()) }
    fn serve_rwlock() { read_prices() }

    // A condition variable.
    fn prepare_jobs() { hold_up_server() }
    fn produce() { prepare_jobs(); JOBS.give(SLOW_EVERY) }
    fn take_job() { JOBS.take() }
    fn serve_condvar() { take_job() }

    // A pipe between processes. Each batch of replies runs out just before a slow call.
    fn render_replies() { await_sleep(parent_id()); work(LONG_WORK) }
    fn answer(replies: &mut File) {
        render_replies();
        replies.write_all(&[0; SLOW_EVERY as usize]).unwrap()
    }
    fn read_reply(replies: &mut ChildStdout) { replies.read_exact(&mut [0]).unwrap() }
    fn serve_pipe(replies: &mut ChildStdout) { read_reply(replies) }

    // A chain: the server waits for the indexer, which waits for the archiver.
    fn compress_log() {
        BEGIN_INDEXING.give(1);
        while INDEXER.load(SeqCst) == 0 {
            nap(50);
        }
        await_sleep(INDEXER.swap(0, SeqCst));
        await_sleep(process::id());
        work(LONG_WORK)
    }
    fn rotate_log() { let _guard = LOG.lock(); compress_log() }
    fn write_log() { *LOG.lock().unwrap() += 1 }
    fn reindex() {
        let _guard = INDEX.lock();
        JOB_HAS_BEGUN.give(1);
        INDEXER.store(gettid(), SeqCst);
        write_log()
    }
    fn update_index() { *INDEX.lock().unwrap() += 1 }
    fn serve_chain() { update_index() }

    // A timer.
    fn back_off() { nap(1000) }
    fn serve_timer(call: u32) {
        if is_slow(call) {
            back_off()
        }
    }

    // A neighbour on the server's CPU, which outranks it and wakes up in the middle of a call.
    fn multiply_matrices() { work(LONG_WORK) }
    fn crunch() {
        run_on(0b01);
        assert_eq!(sched_setscheduler(0, SCHED_FIFO, &1), 0);
        JOB_HAS_BEGUN.give(1);
        while !IS_SUMMING.load(SeqCst) {
            nap(50);
        }
        multiply_matrices()
    }
    fn checksum() {
        IS_SUMMING.store(true, SeqCst);
        work(SOME_WORK);
        IS_SUMMING.store(false, SeqCst)
    }
    fn serve_neighbour() { checksum() }

    // The busy threads block and wake one another in all the same ways.
    fn keep_busy(ticks: &mut PipeWriter) {
        while !IS_DONE.load(SeqCst) {
            hold(COUNTERS.lock());
            LETTERS.give(1);
            hold(SETTINGS.write());
            ticks.write_all(&[0]).unwrap();
        }
    }
    fn read_letters() {
        while !IS_DONE.load(SeqCst) {
            LETTERS.take();
        }
    }
    fn count_ticks(ticks: &mut PipeReader) {
        while ticks.read_exact(&mut [0]).is_ok() {
            work(SHORT_WORK);
        }
    }

    #[unsafe(no_mangle)]
    fn mark_done() {}
}

fn is_slow(call: u32) -> bool {
    call % SLOW_EVERY == 0
}

fn run_on(cpus: u64) {
    assert_eq!(sched_setaffinity(0, size_of::<u64>(), &cpus), 0);
}

fn start(name: &str, body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let run = || {
        run_on(0b11);
        body()
    };
    thread::Builder::new().name(name.into()).spawn(run).unwrap()
}

/// A thread that does `job` each time that it is cued.
fn start_helper(name: &str, cue: &'static Cue, job: fn()) -> JoinHandle<()> {
    start(name, move || {
        for _ in 0..CALLS / SLOW_EVERY {
            cue.take();
            job();
        }
    })
}

/// Each slow call comes once the helper has begun its job.
fn serve_against(helper: &str, job: fn(), serve: fn()) {
    let helper = start_helper(helper, &BEGIN_JOB, job);
    for call in 1..=CALLS {
        if is_slow(call) {
            BEGIN_JOB.give(1);
            JOB_HAS_BEGUN.take();
        }
        serve();
    }
    helper.join().unwrap();
}

fn be_backend() -> io::Result<()> {
    let mut replies = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // The server takes the first byte as the sign that the others are there.
    replies.write_all(&[0; SLOW_EVERY as usize])?;
    while io::stdin().read_exact(&mut [0]).is_ok() {
        answer(&mut replies);
    }
    Ok(())
}

fn serve_from_backend() -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut backend =
        command.arg("backend").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut requests, mut replies) = backend.stdin.take().zip(backend.stdout.take()).unwrap();
    replies.read_exact(&mut [0])?;
    for call in 1..=CALLS {
        if is_slow(call) {
            requests.write_all(&[0])?;
        }
        serve_pipe(&mut replies);
    }
    drop(requests);
    backend.wait().map(drop)
}

fn main() -> io::Result<()> {
    let role = std::env::args().nth(1).unwrap_or("server".into());
    fs::write("/proc/self/comm", &role)?;
    if role == "backend" {
        run_on(0b11);
        return be_backend();
    }
    run_on(0b01);

    let (mut reader, mut writer) = io::pipe()?;
    let mut other_writer = writer.try_clone()?;
    let busy = [
        start("letters", read_letters),
        start("ticks", move || count_ticks(&mut reader)),
        start("busy-0", move || keep_busy(&mut writer)),
        start("busy-1", move || keep_busy(&mut other_writer)),
    ];
    serve_against("janitor", housekeeping, serve_mutex);
    serve_against("repricer", reprice, serve_rwlock);
    serve_against("producer", produce, serve_condvar);
    serve_from_backend()?;
    let indexer = start_helper("indexer", &BEGIN_INDEXING, reindex);
    serve_against("archiver", rotate_log, serve_chain);
    (1..=CALLS).for_each(serve_timer);
    serve_against("neighbour", crunch, serve_neighbour);

    IS_DONE.store(true, SeqCst);
    LETTERS.give(1);
    busy.into_iter().chain([indexer]).for_each(|thread| thread.join().unwrap());
    mark_done();
    Ok(())
}
