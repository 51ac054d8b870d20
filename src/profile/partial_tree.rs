//! The call tree of some consecutive runs, made without knowing the stack that they start on.
//!
//! Like any sequence of parentheses, their events reduce to a forest, an unmatched end, a forest,
//! and so on, and then the frames left open. Two neighbours join into one of the same form.

use super::tree::{CallTree, Cost, NodeId, ROOT};
use crate::calls::{Category, FrameEvent, Name, Run};

/// What a node of a partial tree stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum NodeKey {
    Frame(Name),
    /// A watched function that has left the stack by a tail call. What took its place is below it.
    Jumper(Name),
    /// A function that began before the runs did and has left by a tail call, watched or not.
    EarlierJumper,
}

/// What a partial tree needs from whoever feeds it.
pub trait Observer {
    /// A slice was seen whole, from its entry to its exit.
    fn timed(&mut self, name: Name, duration: u64);
    fn watches(&mut self, name: Name) -> bool;
}

struct OpenFrame {
    node: NodeId,
    name: Name,
    start: u64,
    is_timed: bool,
}

/// A forest that ran in a frame from before the runs. Its nodes are those up to the next root.
struct Level {
    root: NodeId,
    has_gap: bool,
    /// The end of that frame. The last level has none.
    end: Option<FrameEvent>,
}

pub struct PartialTree {
    pub tree: CallTree<NodeKey>,
    levels: Vec<Level>,
    open: Vec<OpenFrame>,
    /// The node of the innermost open frame, or else the last level's root.
    top: NodeId,
    /// The node of the frame that ended last, if it began in these runs.
    ended: Option<NodeId>,
    /// So many of the open frames, outermost first, have a gap in them.
    gapped: usize,
    /// The times of the first event and the last.
    times: Option<(u64, u64)>,
}

impl Default for PartialTree {
    fn default() -> Self {
        Self {
            tree: CallTree::new(NodeKey::Frame(Name::NONE)),
            levels: vec![Level { root: ROOT, has_gap: false, end: None }],
            open: Vec::new(),
            top: ROOT,
            ended: None,
            gapped: 0,
            times: None,
        }
    }
}

impl PartialTree {
    pub fn of(run: &Run, observer: &mut impl Observer) -> Self {
        let mut this = Self::default();
        this.fold(run, observer);
        this
    }

    fn fold(&mut self, run: &Run, observer: &mut impl Observer) {
        let mut now = run.events.first().map_or(0, |first| first.time);
        self.times = run.events.last().map(|last| (now, last.time));
        for (&event, &work) in run.events.iter().zip(run.work.as_deref().unwrap_or_default()) {
            let own = &mut self.tree.nodes[self.top].own;
            own.time = own.time.saturating_add(event.time.saturating_sub(now));
            own.instructions += u64::from(work);
            now = event.time;
            match event.begins() {
                Some((name, category)) => self.begin(event, name, category, observer),
                None => self.end(event, observer),
            }
        }
        self.tree.nodes[self.top].own.instructions += run.trailing_work;
    }

    #[inline(always)]
    fn begin(
        &mut self,
        event: FrameEvent,
        name: Name,
        category: Category,
        observer: &mut impl Observer,
    ) {
        let parent = match category {
            Category::Tail => self.tail_parent(observer),
            Category::Gap => {
                self.note_gap();
                self.top
            }
            _ => self.top,
        };
        self.top = self.tree.child(parent, NodeKey::Frame(name));
        let is_call = matches!(category, Category::Call | Category::Tail);
        self.tree.nodes[self.top].own.calls += u64::from(is_call);
        let (start, is_timed) = (event.time, event.is_seen_entry());
        self.open.push(OpenFrame { node: self.top, name, start, is_timed });
        self.ended = None;
    }

    #[inline(always)]
    fn end(&mut self, event: FrameEvent, observer: &mut impl Observer) {
        let Some(frame) = self.open.pop() else { return self.end_level(event) };
        if self.open.len() < self.gapped {
            self.gapped = self.open.len();
        } else if frame.is_timed && event.is_return() {
            observer.timed(frame.name, event.time.saturating_sub(frame.start));
        }
        self.ended = Some(frame.node);
        self.top = match self.open.last() {
            Some(caller) => caller.node,
            None => self.level().root,
        };
    }

    fn level(&mut self) -> &mut Level {
        let last = self.levels.len() - 1;
        &mut self.levels[last]
    }

    #[cold]
    fn end_level(&mut self, event: FrameEvent) {
        self.level().end = Some(event);
        (self.top, self.ended) = (self.tree.add_root(), None);
        self.levels.push(Level { root: self.top, has_gap: false, end: None });
    }

    #[cold]
    fn note_gap(&mut self) {
        self.gapped = self.open.len();
        self.level().has_gap = true;
    }

    /// Where a function goes that takes the place of the one that has just ended.
    fn tail_parent(&mut self, observer: &mut impl Observer) -> NodeId {
        let Some(ended) = self.ended else {
            let follows_end = self.open.is_empty();
            return if follows_end {
                self.tree.child(self.top, NodeKey::EarlierJumper)
            } else {
                self.top
            };
        };
        let jumper = &self.tree.nodes[ended];
        match jumper.key {
            NodeKey::Frame(name) if observer.watches(name) => self.jumper(jumper.parent, name),
            _ => jumper.parent,
        }
    }

    /// Each jumper is noted once in a run of tail calls, which may go round for ever.
    fn jumper(&mut self, parent: NodeId, name: Name) -> NodeId {
        let mut node = &self.tree.nodes[parent];
        while let NodeKey::Jumper(earlier) = node.key {
            if earlier == name {
                return parent;
            }
            node = &self.tree.nodes[node.parent];
        }
        self.tree.child(parent, NodeKey::Jumper(name))
    }

    /// Appends the tree that comes next, in time that depends only on that one's size.
    pub fn join(&mut self, next: Self, observer: &mut impl Observer) {
        if let Some((next_start, next_now)) = next.times {
            let (start, now) = self.times.unwrap_or((next_start, next_start));
            let time = next_start.saturating_sub(now);
            self.tree.nodes[self.top].own += Cost { time, ..Cost::default() };
            self.times = Some((start, next_now));
        }
        let mut placed: Vec<NodeId> = Vec::with_capacity(next.tree.nodes.len());
        for (index, level) in next.levels.iter().enumerate() {
            let end = next.levels.get(index + 1).map_or(next.tree.nodes.len(), |level| level.root);
            for node in &next.tree.nodes[level.root..end] {
                let id = match (placed.get(node.parent), node.key) {
                    (None, _) => self.top,
                    (Some(&parent), NodeKey::Frame(_)) => self.tree.child(parent, node.key),
                    (Some(&parent), NodeKey::Jumper(name)) => self.jumper(parent, name),
                    (Some(_), NodeKey::EarlierJumper) => self.tail_parent(observer),
                };
                self.tree.nodes[id].own += node.own;
                placed.push(id);
            }
            if level.has_gap {
                self.note_gap();
            }
            if let Some(event) = level.end {
                self.end(event, observer);
            }
        }
        if next.gapped > 0 {
            self.gapped = self.open.len() + next.gapped;
        }
        if next.ended.is_some() || !next.open.is_empty() {
            self.ended = next.ended.map(|node| placed[node]);
        }
        for frame in next.open {
            self.top = placed[frame.node];
            self.open.push(OpenFrame { node: self.top, ..frame });
        }
    }
}
