//! Finds where trace was overwritten with zeros. They are valid PAD packets, so nothing else would.

use std::ops::Range;

/// A CPU pads to the end of a cache line at most. A payload and a file's padding add a few more.
const MIN_LOSS: usize = 80;

/// On a CPU with one ToPA entry, Linux stops tracing near the end of a region and zeroes up to 512
/// bytes that are left. A file's padding adds a few more.
pub const MAX_DRIVER_FILL: usize = 512 + 8;

/// The first run of zeros that is too long for a CPU to have written.
pub fn find_zeroed(bytes: &[u8]) -> Option<Range<usize>> {
    // Any such run holds a whole word at a multiple of this, so most bytes need no look.
    const STRIDE: usize = MIN_LOSS - 8;
    let is_zero = |byte: &&u8| **byte == 0;
    let zero_words =
        (0..bytes.len()).step_by(STRIDE).filter(|&at| bytes[at..].starts_with(&[0; 8]));
    let run_around = |at: usize| {
        at - bytes[..at].iter().rev().take_while(is_zero).count()
            ..at + bytes[at..].iter().take_while(is_zero).count()
    };
    zero_words.map(run_around).find(|run| run.len() >= MIN_LOSS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_found_wherever_it_lies_and_only_if_it_is_long() {
        for start in 0..=200 {
            let with_zeros =
                |count: usize| [vec![1; start], vec![0; count], vec![1; 200 - start]].concat();
            assert_eq!(find_zeroed(&with_zeros(MIN_LOSS)), Some(start..start + MIN_LOSS));
            assert_eq!(find_zeroed(&with_zeros(MIN_LOSS - 1)), None);
        }
    }
}
