//! What to tell the user about each gap and each guess of the walk.

use super::recording::Recording;
use crate::flow::{Cause, Doubt, Tally};
use crate::recording::{GUESSED_CODE, GUESSED_THREAD};

/// In order, and without repeats.
pub fn warnings(recording: &Recording, tally: &Tally) -> Vec<String> {
    let has_guessed = tally.doubts.keys().any(|doubt| !matches!(doubt, Doubt::Rounds(_)))
        || recording
            .capture
            .losses
            .iter()
            .any(|(gap, _)| [GUESSED_CODE, GUESSED_THREAD].contains(gap));
    let remedies = tally.gaps.keys().filter_map(|&cause| match cause {
        Cause::Mismatch(_) | Cause::UnknownInstruction(_) if has_guessed => {
            Some("parts of the trace do not fit the code that was guessed for them; see the other warnings".into())
        }
        _ => remedy(recording, cause),
    });
    let doubts = tally.doubts.keys().map(|&doubt| explain(recording, doubt));
    let mut warnings = Vec::from_iter(remedies.chain(doubts));
    warnings.sort();
    warnings.dedup();
    warnings
}

fn explain(Recording { images, .. }: &Recording, doubt: Doubt) -> String {
    match doubt {
        Doubt::Thread => "the trace's clock is too coarse to place every context switch, so some code may be shown \
            on the wrong thread; record with cyc=1, a smaller mtc_period, or --per-thread"
            .into(),
        Doubt::Code(image) => format!(
            "{} was mapped over other code, and the trace's clock is too coarse to tell which of them ran when; \
             record with cyc=1, or a smaller mtc_period",
            images.path(image)
        ),
        Doubt::Rounds(function) => format!(
            "{} has a loop that makes no packets, so its rounds cannot be counted: its time is right, \
             but its instructions are too few",
            images.function_name(function)
        ),
    }
}

fn remedy(Recording { capture, images, .. }: &Recording, cause: Cause) -> Option<String> {
    let mut spans = capture.streams.iter().flat_map(|stream| &stream.spans);
    let has_filled_ring = spans.any(|span| span.lost_at.is_some());
    Some(match cause {
        Cause::MissingCode(image) => images.explain_missing(image),
        Cause::Mismatch(image) => images.explain_mismatch(image),
        Cause::UnknownInstruction(image) => format!(
            "the walk met an unknown instruction in {}, and went on at the next address that the trace names; \
             if the CPU is newer than this ptrace-rs, please report it",
            images.path(image)
        ),
        Cause::Damage => "parts of the trace are damaged, and decoding went on at the next PSB; if the file was copied, copy it again".into(),
        Cause::Overflow if capture.parameters.settings.has_cyc => {
            "the CPU dropped packets; record with --timer-resolution low, or with --filter, to make fewer".into()
        }
        Cause::Overflow => "the CPU dropped packets; record with --filter to make fewer".into(),
        // The recording's own warning explains trace that the file lacks.
        Cause::LostData if !has_filled_ring => return None,
        Cause::LostData => "the ring filled up faster than it was read; record with a larger ring, or take snapshots".into(),
        Cause::NotRecorded => return None,
    })
}
