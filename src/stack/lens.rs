//! Narrows one track, in its true order, down to the calls that were asked for.

use crate::calls::Track;
use crate::calls::{Category, FrameEvent, Name};

/// Which slices open a window onto the track, and which close it.
pub trait Focus {
    /// Whether a window shows the callers too, and lasts until [`Self::closes`].
    fn spans_calls(&self) -> bool;
    fn opens(&mut self, name: Name) -> bool;
    fn closes(&mut self, name: Name) -> bool;
    fn shows(&self, track: Track, window: u64) -> bool;
}

impl<F: Focus> Focus for Option<F> {
    fn spans_calls(&self) -> bool {
        self.as_ref().is_some_and(F::spans_calls)
    }

    fn opens(&mut self, name: Name) -> bool {
        self.as_mut().is_some_and(|focus| focus.opens(name))
    }

    fn closes(&mut self, name: Name) -> bool {
        self.as_mut().is_some_and(|focus| focus.closes(name))
    }

    fn shows(&self, track: Track, window: u64) -> bool {
        self.as_ref().is_none_or(|focus| focus.shows(track, window))
    }
}

/// What a lens lets through.
#[derive(Clone, Copy)]
pub enum Seen {
    /// A window opens. They are numbered from 0 on each track.
    Opening(u64),
    FrameEvent(FrameEvent),
}

struct Window {
    /// The outermost slice that it shows.
    base: usize,
    /// The slice whose end closes it.
    last: Option<usize>,
}

pub struct Lens {
    track: Track,
    max_depth: usize,
    /// How many levels of the current window are shown.
    depth: usize,
    stack: Vec<(Name, Category)>,
    window: Option<Window>,
    windows: u64,
    /// The track has no focus, so nothing closes its window.
    is_whole: bool,
    /// The last mark closed a window, so a tail call would go on with the same call.
    has_just_closed: bool,
}

impl Lens {
    /// With `is_open`, the whole track is one window.
    pub fn new(track: Track, is_open: bool, max_depth: usize) -> Self {
        let window = is_open.then_some(Window { base: 0, last: None });
        Self {
            track,
            max_depth,
            depth: max_depth,
            stack: Vec::new(),
            window,
            windows: 0,
            is_whole: is_open,
            has_just_closed: false,
        }
    }

    pub fn is_open(&self) -> bool {
        self.window.is_some() && self.depth > 0
    }

    /// Whether the innermost slice, seen or not, stands for code that was followed.
    pub fn is_in_code(&self) -> bool {
        self.stack.last().is_some_and(|(_, category)| category.is_code())
    }

    #[inline(always)]
    pub fn look(&mut self, mark: FrameEvent, focus: &mut impl Focus, mut see: impl FnMut(Seen)) {
        let follows_window = std::mem::take(&mut self.has_just_closed);
        let Some((name, category)) = mark.begins() else { return self.end(mark, see) };
        let index = self.stack.len();
        let goes_on = follows_window && category == Category::Tail && !focus.spans_calls();
        if goes_on {
            self.window = Some(Window { base: index, last: Some(index) });
        } else if self.window.is_none() && focus.opens(name) {
            self.depth = if focus.shows(self.track, self.windows) { self.max_depth } else { 0 };
            if self.depth > 0 {
                see(Seen::Opening(self.windows));
            }
            self.windows += 1;
            let base = if focus.spans_calls() { 0 } else { index };
            self.window = Some(Window { base, last: (!focus.spans_calls()).then_some(index) });
            for &(name, category) in self.stack[base..].iter().take(self.depth) {
                let was_called = matches!(category, Category::Call | Category::Tail);
                see(Seen::FrameEvent(FrameEvent::begin(
                    mark.time,
                    name,
                    if was_called { Category::Inferred } else { category },
                )));
            }
        }
        self.stack.push((name, category));
        if let Some(window) = &mut self.window {
            if window.last.is_none() && !self.is_whole && focus.spans_calls() && focus.closes(name)
            {
                window.last = Some(index);
            }
            if index - window.base < self.depth {
                see(Seen::FrameEvent(mark));
            }
        }
    }

    #[inline(always)]
    fn end(&mut self, mark: FrameEvent, mut see: impl FnMut(Seen)) {
        let (Some(_), Some(Window { base, last })) = (self.stack.pop(), &self.window) else {
            return;
        };
        let depth = self.stack.len() - base;
        if depth < self.depth {
            see(Seen::FrameEvent(mark));
        }
        if *last == Some(self.stack.len()) {
            (0..depth.min(self.depth))
                .for_each(|_| see(Seen::FrameEvent(FrameEvent::cut(mark.time))));
            (self.window, self.has_just_closed) = (None, true);
        }
    }
}
