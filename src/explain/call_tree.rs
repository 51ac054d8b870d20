//! The tree of what ran in one call, built from its events and joined from its pieces.

use crate::calls::{FrameEvent, Label, Name, Subject};
use crate::profile::{CallTree, Node, NodeId, ROOT};

/// An interpreter can have millions of stacks. Beyond these, a new one counts towards its caller.
const MAX_NODES: usize = 1 << 17;

/// A name, and for a slice that gets a node of its own, its start.
pub type NodeKey = (Name, Option<u64>);

/// Each slice counts as a call, and a function that calls itself stays in its node. The costs'
/// `events` are nanoseconds times the core's ratio.
pub struct Traced {
    pub tree: CallTree<NodeKey>,
    /// For a span: the innermost frame that was open throughout, which the root stands for.
    pub around: Option<Name>,
}

impl Traced {
    fn new(function: Name) -> Self {
        Self { tree: CallTree::new((function, None)), around: None }
    }

    /// Adds the piece that comes next.
    pub fn append(&mut self, later: &Self) {
        let place = |tree: &mut CallTree<NodeKey>, parent, node: &Node<NodeKey>| {
            if tree.nodes.len() < MAX_NODES || !is_code(node.key.0) {
                return tree.child(parent, node.key);
            }
            tree.find(parent, node.key).unwrap_or(parent)
        };
        self.tree.absorb(ROOT, &later.tree, place);
        self.around = later.around;
    }

    /// For a first piece: what it would be if it had come in smaller ones.
    pub fn bounded(self) -> Self {
        if self.tree.nodes.len() <= MAX_NODES {
            return self;
        }
        let mut bounded = Self::new(self.tree.nodes[ROOT].key.0);
        bounded.append(&self);
        bounded
    }
}

pub fn is_inlined(name: Name) -> bool {
    !name.is_function() && matches!(name.subject(), Subject::Label(Label::Inlined(_)))
}

pub fn is_code(name: Name) -> bool {
    name.is_function() || is_inlined(name)
}

/// Follows a call through one run.
pub struct TreeBuilder {
    traced: Traced,
    /// The nodes of the open slices within the call, outermost first.
    open: Vec<NodeId>,
    top: NodeId,
    now: u64,
    /// Samples can tell page faults from interrupts, so each `[untraced]` slice gets a node.
    has_fault_samples: bool,
}

impl TreeBuilder {
    /// `open` are the slices within the call that began before `now`.
    pub fn new(function: Name, now: u64, open: &[FrameEvent], has_fault_samples: bool) -> Self {
        let traced = Traced::new(function);
        let mut builder = Self { traced, open: Vec::new(), top: ROOT, now, has_fault_samples };
        open.iter().for_each(|&begin| builder.enter(begin));
        builder
    }

    #[inline(always)]
    pub fn spend(&mut self, until: u64, instructions: u64, core_ratio: u8) {
        let (own, time) =
            (&mut self.traced.tree.nodes[self.top].own, until.saturating_sub(self.now));
        own.time += time;
        own.instructions += instructions;
        own.events = own.events.wrapping_add(time.wrapping_mul(core_ratio.into()));
        self.now += time;
    }

    #[inline(always)]
    pub fn follow(&mut self, event: FrameEvent) {
        if event.is_begin() {
            self.enter(event);
            self.traced.tree.nodes[self.top].own.calls += 1;
        } else {
            self.open.pop();
            self.top = self.open.last().copied().unwrap_or(ROOT);
        }
    }

    #[inline(always)]
    fn enter(&mut self, begin: FrameEvent) {
        let name = begin.begins().map_or(Name::NONE, |(name, _)| name);
        let key = (name, (!name.is_function() && self.stands_alone(name)).then_some(begin.time));
        if self.traced.tree.nodes[self.top].key != key {
            self.top = self.traced.tree.child(self.top, key);
        }
        self.open.push(self.top);
    }

    #[inline(never)]
    fn stands_alone(&self, label: Name) -> bool {
        match label.subject() {
            Subject::Label(Label::Blocked | Label::Preempted) => true,
            Subject::Label(Label::Untraced) => self.has_fault_samples,
            _ => false,
        }
    }

    pub fn finish(self, around: Option<Name>) -> Traced {
        Traced { around, ..self.traced }
    }
}
