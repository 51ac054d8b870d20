//! The consumer that makes a call tree of each chosen call.

use std::collections::BTreeMap;

use super::ranking::Call;
use crate::calls::{
    CallFilter, Consumer, FrameEvent, Item, Label, Name, Needs, Position, Run, Subject, Track,
};
use crate::profile::{CallTree, NodeId, ROOT};

/// A name, and for a slice that may yet turn out to be a page fault, its start.
pub type NodeKey = (Name, Option<u64>);

/// The root is the function itself. Each slice counts as a call.
pub type Trees = BTreeMap<(Track, Position), CallTree<NodeKey>>;

pub struct CallTrees<'a> {
    /// It lets just the chosen calls through.
    pub filter: CallFilter<'a>,
    pub calls: BTreeMap<(Track, Position), Call>,
    /// Samples can tell page faults from interrupts, so each `[untraced]` slice gets a node.
    pub has_fault_samples: bool,
}

impl CallTrees<'_> {
    #[inline(always)]
    fn node_for(
        &self,
        tree: &mut CallTree<NodeKey>,
        parent: Option<NodeId>,
        begin: FrameEvent,
        call: &Call,
    ) -> NodeId {
        let name = begin.begins().map_or(Name::NONE, |(name, _)| name);
        match parent {
            None if name == call.function => ROOT,
            // A lone call is compared with none, so its callees need not be told apart.
            Some(parent)
                if parent != ROOT
                    && self.calls.len() == 1
                    && is_code(name)
                    && !is_inlined(tree.nodes[parent].key.0) =>
            {
                parent
            }
            _ => {
                let may_be_fault = self.has_fault_samples && name == Label::Untraced.into();
                tree.child(parent.unwrap_or(ROOT), (name, may_be_fault.then_some(begin.time)))
            }
        }
    }
}

#[inline(always)]
fn is_code(name: Name) -> bool {
    name.is_function() || is_inlined(name)
}

#[inline(always)]
fn is_inlined(name: Name) -> bool {
    !name.is_function() && matches!(name.subject(), Subject::Label(Label::Inlined(_)))
}

impl Consumer for CallTrees<'_> {
    type Part = Trees;

    fn needs(&self) -> Needs {
        Needs { callers: true, work: false }
    }

    fn map(&self, run: &Run) -> Trees {
        let (mut cursor, mut trees) = (self.filter.enter(run), Trees::new());
        // The chosen call that began last, as of an event.
        let latest =
            |index: usize| self.calls.range(..(run.track, run.position(index))).next_back();
        let new_tree = || CallTree::new((Name::NONE, None));
        let mut current =
            latest(0).filter(|_| cursor.is_inside()).map(|(id, call)| (id, call, new_tree()));
        if current.is_none()
            && latest(0).map(|(id, _)| id) == latest(run.events.len()).map(|(id, _)| id)
        {
            return trees;
        }
        let (mut open, mut now) = (Vec::<NodeId>::new(), run.since);
        if let Some((_, call, tree)) = &mut current {
            for &begin in cursor.shown_stack() {
                open.push(self.node_for(tree, open.last().copied(), begin, call));
            }
        }
        run.visit(|item| {
            let time = match item {
                Item::Event(_, event, _) => event.time,
                Item::Remark(time, remark) if remark.moves_track_on() => time,
                Item::Remark(..) => return,
            };
            if let (Some((.., tree)), Some(&top)) = (&mut current, open.last()) {
                tree.nodes[top].own.time += time.saturating_sub(now);
            }
            now = now.max(time);
            let Item::Event(index, event, _) = item else { return };
            cursor.look(index, event, |event| {
                if !event.is_begin() {
                    open.pop();
                    return;
                }
                if open.is_empty()
                    && let Some((id, call)) =
                        self.calls.get_key_value(&(run.track, run.position(index)))
                {
                    trees.extend(
                        current.replace((id, call, new_tree())).map(|(&id, _, tree)| (id, tree)),
                    );
                }
                if let Some((_, call, tree)) = &mut current {
                    let node = self.node_for(tree, open.last().copied(), event, call);
                    tree.nodes[node].own.calls += 1;
                    open.push(node);
                }
            });
        });
        trees.extend(current.map(|(&id, _, tree)| (id, tree)));
        trees
    }

    fn join(&self, earlier: &mut Trees, later: Trees) {
        for (id, tree) in later {
            match earlier.get_mut(&id) {
                Some(whole) => {
                    whole.absorb(ROOT, &tree, |whole, parent, node| whole.child(parent, node.key))
                }
                None => drop(earlier.insert(id, tree)),
            }
        }
    }
}
