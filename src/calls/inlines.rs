//! Turns a run's moves between inlined functions into slices that nest within its frames.

use rustc_hash::FxHashMap;

use super::category::Category;
use super::event::FrameEvent;
use super::name::{Label, Name};
use super::run::Run;
use crate::image::{Images, ScopeId};

/// One for each worker, since it caches.
pub struct InlineExpander<'a> {
    images: &'a Images,
    /// The inlined functions down to each scope, outermost first.
    chains: FxHashMap<ScopeId, Vec<(ScopeId, Name)>>,
    /// The open slices. A real frame is [`ScopeId::NONE`].
    open: Vec<ScopeId>,
}

impl<'a> InlineExpander<'a> {
    pub fn new(images: &'a Images) -> Self {
        Self { images, chains: FxHashMap::default(), open: Vec::new() }
    }

    pub fn expand(&mut self, run: &mut Run) -> Run {
        let mut expanded = run.take_outset();
        self.open.clear();
        // Each frame on the stack has at most one move, so these only begin slices.
        for &event in &run.stack {
            self.follow(event, |event| expanded.stack.push(event));
        }
        run.copy_into(&mut expanded, |expanded, event| self.follow(event, |it| expanded.push(it)));
        expanded
    }

    #[inline(always)]
    fn follow(&mut self, event: FrameEvent, mut put: impl FnMut(FrameEvent)) {
        let open = &mut self.open;
        if event.is_begin() {
            open.push(ScopeId::NONE);
            return put(event);
        }
        let frame = open.iter().rposition(|&scope| scope == ScopeId::NONE);
        let first_inline = frame.map_or(0, |frame| frame + 1);
        let Some(scope) = event.moves_to() else {
            // A frame's inlined functions end with it.
            (first_inline..=open.len()).for_each(|_| put(event));
            return open.truncate(frame.unwrap_or(0));
        };
        if open[first_inline..].last().copied().unwrap_or(ScopeId::NONE) == scope {
            return;
        }
        let chain = self.chains.entry(scope).or_insert_with(|| {
            let scopes = self.images.scopes.chain(scope).into_iter();
            scopes.map(|scope| (scope, Label::Inlined(scope).into())).collect()
        });
        let pairs = open[first_inline..].iter().zip(chain.iter());
        let kept = pairs.take_while(|(old, (new, _))| *old == new).count();
        open.drain(first_inline + kept..).for_each(|_| put(FrameEvent::end(event.time)));
        for &(scope, name) in &chain[kept..] {
            put(FrameEvent::begin(event.time, name, Category::Inline));
            open.push(scope);
        }
    }
}
