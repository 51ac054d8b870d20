//! Narrows runs down to the frames of managed code, whose own time then includes their runtime's.

use super::category::Category;
use super::event::FrameEvent;
use super::key_cache::KeyCache;
use super::name::{Label, Name, Subject};
use super::run::Run;
use crate::image::Images;

/// Labels stay, so that waits and gaps are still seen.
pub fn is_managed(name: Name, images: &Images) -> bool {
    match name.subject() {
        Subject::Function(start) => images.is_managed(start),
        Subject::Label(label) => !matches!(label, Label::Inlined(_)),
    }
}

/// One for each worker, since it caches. It needs whole stacks.
pub struct ManagedFilter<'a> {
    images: &'a Images,
    verdicts: KeyCache<bool>,
    /// For each open slice: whether it was let through.
    open: Vec<bool>,
    /// How many of those were.
    shown: usize,
}

impl<'a> ManagedFilter<'a> {
    pub fn new(images: &'a Images) -> Self {
        Self { images, verdicts: KeyCache::default(), open: Vec::new(), shown: 0 }
    }

    pub fn narrow(&mut self, run: &mut Run) -> Run {
        let mut narrowed = run.take_outset();
        self.open.clear();
        self.shown = 0;
        narrowed.stack.extend(run.stack.iter().filter(|&&begin| self.passes(begin)));
        let mut follows_shown_end = false;
        run.copy_into(&mut narrowed, |narrowed, event| {
            let is_shown = self.passes(event);
            let is_first = !std::mem::replace(&mut follows_shown_end, is_shown && event.is_end());
            match event.begins().filter(|_| is_shown) {
                // It takes the place of a frame that is not shown.
                Some((name, Category::Tail)) if is_first => {
                    narrowed.push(FrameEvent::begin(event.time, name, Category::Call))
                }
                _ if is_shown => narrowed.push(event),
                _ => {}
            }
        });
        narrowed
    }

    fn passes(&mut self, event: FrameEvent) -> bool {
        let Some((name, category)) = event.begins() else {
            let passes = self.open.pop().unwrap_or(false);
            self.shown -= usize::from(passes);
            return passes;
        };
        // The waits of the runtime's own threads would outweigh all else.
        let passes = (category != Category::Context || self.shown > 0)
            && self.verdicts.get_or(event.key, || is_managed(name, self.images));
        self.open.push(passes);
        self.shown += usize::from(passes);
        passes
    }
}
