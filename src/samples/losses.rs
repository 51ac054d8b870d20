//! What the chains of a sampled recording lack: outer callers, and names.

use rustc_hash::FxHashMap;

use super::own_chain::Chain;
use crate::calls::{Label, Name, Subject};
use crate::image::{ImageId, Images};
use crate::recording::{Capture, Sample};
use crate::units::grouped;

#[derive(Default)]
pub struct Losses {
    samples: u64,
    /// Chains that were cut by the size of the stack's copy, and the largest such size.
    cut_copies: (u64, usize),
    /// Chains that were cut by the kernel's limit on frames, and that limit.
    cut_walks: (u64, usize),
    /// For each image, how many samples have it in their chain, and the number of the last.
    images: FxHashMap<ImageId, (u64, u64)>,
}

impl Losses {
    pub fn add(&mut self, capture: &Capture, sample: &Sample, chain: &Chain) {
        self.samples += 1;
        if chain.first() == Some(&Name::from(Label::TruncatedStack)) {
            let fields = capture.fields(sample);
            let (cut, limit) = match fields.stack.len() {
                0 => (&mut self.cut_walks, fields.call_chain().count()),
                size => (&mut self.cut_copies, size),
            };
            *cut = (cut.0 + 1, cut.1.max(limit));
        }
        for name in chain {
            let Subject::Function(function) = name.subject() else { continue };
            // An interrupt that comes late lands in the kernel, whose names nobody asked for.
            if function.image() == ImageId::KERNEL && capture.events[sample.event].excludes_kernel()
            {
                continue;
            }
            let (count, last) = self.images.entry(function.image()).or_default();
            *count += u64::from(std::mem::replace(last, self.samples) != self.samples);
        }
    }

    pub fn warnings(&self, images: &Images) -> Vec<String> {
        /// What `record` allows.
        const LARGEST_COPY: usize = 60 << 10;
        let share = |count| format!("{} of {} samples", grouped(count), grouped(self.samples));
        let truncated = |count, cause: String| {
            format!(
                "{} lack their outer callers, and are under [truncated stack]: {cause}",
                share(count)
            )
        };
        let mut warnings = Vec::new();
        if let (count @ 1.., size) = self.cut_copies {
            let larger = if size < LARGEST_COPY { "--call-graph dwarf,60K, or with " } else { "" };
            let size = if size % 1024 == 0 {
                format!("{} KiB", size / 1024)
            } else {
                format!("{size} bytes")
            };
            warnings.push(truncated(count, format!(
                "only {size} of each stack was copied; record with {larger}frame pointers and --call-graph fp"
            )));
        }
        if let (count @ 1.., frames) = self.cut_walks {
            warnings.push(truncated(count, format!(
                "the kernel walks only {frames} frames; raise kernel.perf_event_max_stack, or record with --call-graph dwarf,60K"
            )));
        }
        let mut by_count =
            Vec::from_iter(self.images.iter().map(|(&image, &(count, _))| (count, image)));
        by_count.sort_by_key(|&(count, image)| (std::cmp::Reverse(count), image.0));
        warnings.extend(by_count.into_iter().filter_map(|(count, image)| {
            let cause = images.explain_nameless(image)?;
            Some(format!("{} lack names, and perhaps callers: {cause}", share(count)))
        }));
        warnings
    }
}
