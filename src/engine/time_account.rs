//! Splits a thread's time by its innermost slice: its code, the kernel, off the CPU, or a gap.
//!
//! Only the stitch makes slices that change the account, so this reads the outline of each run
//! and never a chunk's own events.

use crate::calls::{FrameEvent, Label, Subject};
use crate::flow::Cause;
use crate::image::ImageId;

type Account = &'static str;

const CODE: Account = "code";
const KERNEL: Account = "kernel";
pub const GUEST: Account = "guest";
pub const NOT_SELECTED: Account = "not_selected";

pub fn account_of(cause: Cause) -> Account {
    match cause {
        Cause::Overflow => "overflow",
        Cause::LostData => "lost_data",
        Cause::NotRecorded => "not_recorded",
        Cause::MissingCode(_) => "missing_code",
        Cause::Mismatch(_) => "decode_error",
        Cause::UnknownInstruction(_) => "unknown_instruction",
        Cause::Damage => "damage",
    }
}

fn account_under(subject: Subject, is_kernel_only: bool) -> Account {
    match subject {
        Subject::Function(start) if start.image() == ImageId::KERNEL => KERNEL,
        Subject::Label(Label::Untraced) if is_kernel_only => CODE,
        Subject::Label(Label::SystemCall | Label::Interrupt | Label::Fault | Label::Untraced) => {
            KERNEL
        }
        Subject::Label(Label::Preempted | Label::Blocked) => "off_cpu",
        Subject::Label(Label::Breakpoint) => KERNEL,
        Subject::Label(Label::Guest) => GUEST,
        Subject::Label(Label::Filtered) => "filtered_out",
        Subject::Label(Label::Gap(cause)) => account_of(cause),
        _ => CODE,
    }
}

/// The time in some consecutive runs, which may end slices that began before them.
#[derive(Default)]
pub struct TimeAccount {
    /// The first time and the last.
    pub times: Option<(u64, u64)>,
    spent: Vec<(Account, u64)>,
    /// The time directly in each of those earlier slices, up to its end.
    in_ended: Vec<u64>,
    /// The time directly in whichever slice is below the open ones.
    below: u64,
    open: Vec<Account>,
}

impl TimeAccount {
    pub fn of(outline: impl Iterator<Item = FrameEvent>, is_kernel_only: bool) -> Self {
        let mut account = Self::default();
        for event in outline {
            account.advance((event.time, event.time));
            if let Some((name, _)) = event.begins() {
                account.open.push(account_under(name.subject(), is_kernel_only));
            } else if event.is_end() {
                account.end();
            }
        }
        account
    }

    pub fn join(&mut self, later: Self) {
        later.times.into_iter().for_each(|times| self.advance(times));
        for time in later.in_ended {
            self.charge_top(time);
            self.end();
        }
        self.charge_top(later.below);
        later.spent.into_iter().for_each(|(account, time)| self.charge(account, time));
        self.open.extend(later.open);
    }

    /// For a whole track. Time outside all slices was spent in stubs, or else on CPUs that are
    /// not selected.
    pub fn finish(mut self, has_cpus: bool) -> Vec<(Account, u64)> {
        self.charge(if has_cpus { NOT_SELECTED } else { CODE }, self.below);
        self.spent
    }

    /// Charges the time up to `first`, and moves on to `last`.
    fn advance(&mut self, (first, last): (u64, u64)) {
        let (start, now) = self.times.unwrap_or((first, first));
        // A switch of fibers ends and begins many slices at one time.
        if first > now {
            self.charge_top(first - now);
        }
        self.times = Some((start, now.max(last)));
    }

    fn end(&mut self) {
        if self.open.pop().is_none() {
            self.in_ended.push(std::mem::take(&mut self.below));
        }
    }

    fn charge_top(&mut self, time: u64) {
        match self.open.last() {
            Some(&account) => self.charge(account, time),
            None => self.below += time,
        }
    }

    fn charge(&mut self, account: Account, time: u64) {
        match self.spent.iter_mut().find(|(known, _)| *known == account) {
            Some((_, spent)) => *spent += time,
            None => self.spent.push((account, time)),
        }
    }
}
