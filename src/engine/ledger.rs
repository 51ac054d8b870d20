//! Where every byte of the trace went, and every nanosecond of each thread.
//!
//! The trust line, `--strict`, `--stats` and the JSON report all read this. Each total is counted
//! apart from its parts, and what the parts do not explain is a gap.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::decoder::Decoder;
use super::time_account::{GUEST, NOT_SELECTED, TimeAccount, account_of};
use crate::calls::Track;
use crate::flow::{Cause, Doubt, Tally};
use crate::recording::{GUESSED_CODE, GUESSED_THREAD, Stream};

pub const ABSENT: &str = "absent";
pub const UNPLACED: &str = "unplaced";

/// Amounts by name. Those that are zero are left out.
pub type Amounts = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// All the trace that the recording holds, or says that the CPU wrote.
    pub recorded_bytes: u64,
    /// They add up to `recorded_bytes`.
    pub bytes: Amounts,
    /// How many there are of each cause. Time that the user chose not to record is no gap.
    pub gaps: Amounts,
    /// How often a ring's trace stops and later goes on, as it does between two snapshots.
    pub breaks: u64,
    /// Every CPU that ran a thread was traced from its start to its end. They start and stop one
    /// after another, so a little can go unrecorded even then.
    #[serde(skip)]
    pub is_continuous: bool,
    /// The recorder says that it stopped the trace and started it again.
    #[serde(skip)]
    pub has_pauses: bool,
    /// Empty for an answer that needs no stacks.
    pub threads: Vec<ThreadTime>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadTime {
    pub pid: u32,
    pub tid: u32,
    /// Its first and last moments in the selected trace.
    pub start_ns: u64,
    pub end_ns: u64,
    /// They add up to the time between those.
    pub time_ns: Amounts,
}

fn add(amounts: &mut Amounts, name: &str, amount: u64) {
    if amount > 0 {
        *amounts.entry(name.into()).or_default() += amount;
    }
}

impl Ledger {
    pub(super) fn new(decoder: &Decoder, tally: &Tally) -> Self {
        let (capture, mut ledger) = (&decoder.recording.capture, Self::default());
        let Self { bytes, gaps, .. } = &mut ledger;
        tally.gaps.iter().for_each(|(&cause, &count)| add(gaps, account_of(cause), count));
        capture.losses.iter().for_each(|&(cause, count)| add(gaps, cause, count));
        for (doubt, &count) in &tally.doubts {
            match doubt {
                Doubt::Thread => add(gaps, GUESSED_THREAD, count),
                Doubt::Code(_) => add(gaps, GUESSED_CODE, 1),
                Doubt::Rounds(_) => add(gaps, "uncounted_loop", 1),
            }
        }

        add(bytes, "decoded", tally.decoded_bytes);
        add(bytes, GUEST, tally.guest_bytes);
        for (&cause, &lost) in &tally.undecoded_bytes {
            let is_overwritten = cause == Cause::NotRecorded;
            add(bytes, if is_overwritten { "before_first_psb" } else { account_of(cause) }, lost);
        }
        let spans = capture.streams.iter().flat_map(|stream| &stream.spans);
        let unique: u64 = spans.map(|span| span.len() as u64).sum();
        if !decoder.selection.is_everything() {
            add(bytes, NOT_SELECTED, unique.saturating_sub(tally.trace_bytes));
        }
        let copies = capture.copies;
        add(bytes, "repeated", copies.repeated_bytes);
        add(bytes, "padding", copies.padding_bytes);
        add(bytes, ABSENT, copies.absent_bytes);
        ledger.recorded_bytes = copies.copied_bytes + copies.absent_bytes;
        let placed: u64 = ledger.bytes.values().sum();
        add(&mut ledger.bytes, UNPLACED, ledger.recorded_bytes.saturating_sub(placed));
        add(&mut ledger.gaps, UNPLACED, u64::from(placed != ledger.recorded_bytes));

        if decoder.selection.is_everything() {
            ledger.count_trackless_losses();
        }

        let pauses = capture.history.pauses.breaks();
        // Within a window, the threads' time says whether it has a break.
        if !decoder.selection.has_window() {
            let selected =
                capture.streams.iter().filter(|stream| decoder.selection.has_stream(stream));
            ledger.breaks = pauses.max(selected.map(Stream::breaks).sum());
        }
        ledger.has_pauses = pauses > 0;
        ledger.is_continuous = capture.is_continuous();
        ledger
    }

    /// Lost bytes are a gap even where no decoded trace lies beside them to show one.
    fn count_trackless_losses(&mut self) {
        let [lost_data, overflow] = [Cause::LostData, Cause::Overflow].map(account_of);
        for (account, cause) in [(ABSENT, lost_data), (lost_data, lost_data), (overflow, overflow)]
        {
            if self.bytes.contains_key(account) {
                self.gaps.entry(cause.into()).or_insert(1);
            }
        }
    }

    pub fn gaps_of(&self, cause: Cause) -> u64 {
        self.gaps.get(account_of(cause)).copied().unwrap_or(0)
    }

    pub(super) fn add_times(&mut self, decoder: &Decoder, tracks: BTreeMap<Track, TimeAccount>) {
        let names = decoder.recording.names();
        for (track, account) in
            tracks.into_iter().filter(|(track, _)| matches!(track, Track::Thread(_)))
        {
            let (Some((start_ns, end_ns)), (pid, tid)) = (account.times, names.ids(track)) else {
                continue;
            };
            let mut time_ns = Amounts::new();
            for (name, time) in account.finish(decoder.selection.has_cpus()) {
                add(&mut time_ns, name, time);
            }
            let unplaced = (end_ns - start_ns).saturating_sub(time_ns.values().sum());
            add(&mut time_ns, UNPLACED, unplaced);
            add(&mut self.gaps, UNPLACED, u64::from(unplaced > 0));
            self.threads.push(ThreadTime { pid, tid, start_ns, end_ns, time_ns });
        }
    }

    /// The most time that any one thread has between snapshots, in pauses or on untraced CPUs.
    pub fn not_recorded_ns(&self) -> u64 {
        let times = self.threads.iter().map(|thread| &thread.time_ns);
        times
            .filter_map(|times| times.get(account_of(Cause::NotRecorded)))
            .copied()
            .max()
            .unwrap_or(0)
    }
}
