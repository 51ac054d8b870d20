//! A progress bar, shown only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};

use crate::engine::Progress;

/// Runs `work` with a function to report bytes done and bytes in all.
pub fn with_progress<T>(label: &'static str, work: impl FnOnce(Progress) -> T) -> T {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
    let bar = ProgressBar::no_length()
        .with_message(label)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let result = work(&|done, total| {
        bar.set_length(total);
        bar.set_position(done);
    });
    bar.finish_and_clear();
    result
}
