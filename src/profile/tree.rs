//! A calling-context tree: one node per distinct stack, with what was spent at its top.
//!
//! Stacks can be 100,000 frames deep, so nothing here recurses.

use std::hash::Hash;
use std::ops::{AddAssign, Index};

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Nanoseconds.
    pub time: u64,
    pub instructions: u64,
    pub calls: u64,
    /// The weight of samples, in a profile of a sampled event.
    pub events: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Time,
    Calls,
    Instructions,
    Events,
}

impl Metric {
    pub fn name(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Calls => "calls",
            Self::Instructions => "instructions",
            Self::Events => "events",
        }
    }
}

impl Index<Metric> for Cost {
    type Output = u64;

    fn index(&self, metric: Metric) -> &u64 {
        match metric {
            Metric::Time => &self.time,
            Metric::Calls => &self.calls,
            Metric::Instructions => &self.instructions,
            Metric::Events => &self.events,
        }
    }
}

impl AddAssign for Cost {
    /// A damaged recording can claim any time or weight.
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.time = self.time.saturating_add(other.time);
        self.instructions += other.instructions;
        self.calls += other.calls;
        self.events = self.events.saturating_add(other.events);
    }
}

/// A parent's id is lower than its children's.
pub type NodeId = usize;

/// The empty stack.
pub const ROOT: NodeId = 0;

pub struct Node<K> {
    /// A root is its own parent.
    pub parent: NodeId,
    pub key: K,
    /// Without that of its children.
    pub own: Cost,
}

pub struct CallTree<K> {
    pub nodes: Vec<Node<K>>,
    children: FxHashMap<(u32, K), u32>,
}

impl<K: Copy + Eq + Hash> CallTree<K> {
    /// `root` is the key of the empty stack, and stands for nothing.
    pub fn new(root: K) -> Self {
        let nodes = vec![Node { parent: ROOT, key: root, own: Cost::default() }];
        Self { nodes, children: FxHashMap::default() }
    }

    /// Finds or makes a child.
    #[inline(always)]
    pub fn child(&mut self, parent: NodeId, key: K) -> NodeId {
        match self.children.get(&(parent as u32, key)) {
            Some(&id) => id as NodeId,
            None => self.add_child(parent, key),
        }
    }

    pub fn find(&self, parent: NodeId, key: K) -> Option<NodeId> {
        self.children.get(&(parent as u32, key)).map(|&id| id as NodeId)
    }

    #[inline(never)]
    fn add_child(&mut self, parent: NodeId, key: K) -> NodeId {
        let id = self.children.entry((parent as u32, key)).or_insert_with(|| {
            self.nodes.push(Node { parent, key, own: Cost::default() });
            self.nodes.len() as u32 - 1
        });
        *id as NodeId
    }

    /// Starts another tree among the same nodes.
    pub fn add_root(&mut self) -> NodeId {
        let id = self.nodes.len();
        self.nodes.push(Node { parent: id, key: self.nodes[ROOT].key, own: Cost::default() });
        id
    }

    /// Adds another tree's costs under `under`. `place` is given where a node's parent went, and the
    /// node; it says where that node goes.
    pub fn absorb<L>(
        &mut self,
        under: NodeId,
        other: &CallTree<L>,
        mut place: impl FnMut(&mut Self, NodeId, &Node<L>) -> NodeId,
    ) {
        let mut placed = Vec::with_capacity(other.nodes.len());
        for node in &other.nodes {
            let id = placed.get(node.parent).map_or(under, |&parent| place(self, parent, node));
            self.nodes[id].own += node.own;
            placed.push(id);
        }
    }

    /// A node's key, then its parent's, and so on.
    pub fn keys_outwards(&self, id: NodeId) -> impl Iterator<Item = K> {
        let ids = std::iter::successors(Some(id), |&id| Some(self.nodes[id].parent));
        ids.take_while(|&id| id != ROOT).map(|id| self.nodes[id].key)
    }

    /// The same stacks from the top down. A branch goes on only while its cost is worth following.
    pub fn inverted(&self, is_worth: impl Fn(Cost) -> bool) -> Self {
        let mut inverted = Self::new(self.nodes[ROOT].key);
        // For each stack: its cost, its next frame, and where it has got to in the inverted tree.
        let mut stacks: Vec<_> =
            (self.nodes.iter().enumerate()).map(|(id, node)| (node.own, id, ROOT)).collect();
        let mut passing = vec![Cost::default()];
        while !stacks.is_empty() {
            stacks.retain(|&(cost, frame, at)| {
                let goes_on = frame != ROOT && (at == ROOT || is_worth(passing[at]));
                if !goes_on {
                    inverted.nodes[at].own += cost;
                }
                goes_on
            });
            for (cost, frame, at) in &mut stacks {
                (*at, *frame) =
                    (inverted.child(*at, self.nodes[*frame].key), self.nodes[*frame].parent);
                passing.resize(inverted.nodes.len(), Cost::default());
                passing[*at] += *cost;
            }
        }
        inverted
    }

    /// By node: its cost with that of all below it.
    pub fn totals(&self) -> Vec<Cost> {
        let mut totals: Vec<Cost> = self.nodes.iter().map(|node| node.own).collect();
        for (id, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let total = totals[id];
            totals[node.parent] += total;
        }
        totals
    }

    /// Every node but the root, each before its children, with how many frames it is nested in.
    /// Siblings come in the order of their `rank`.
    pub fn preorder<R: Ord>(&self, rank: impl Fn(NodeId) -> R) -> Vec<(NodeId, usize)> {
        let mut by_parent: Vec<NodeId> = (1..self.nodes.len()).collect();
        by_parent.sort_by_cached_key(|&id| (self.nodes[id].parent, rank(id)));
        let mut starts = vec![0; self.nodes.len() + 1];
        self.nodes[1..].iter().for_each(|node| starts[node.parent + 1] += 1);
        (1..starts.len()).for_each(|id| starts[id] += starts[id - 1]);
        let children = |id: NodeId, depth| {
            by_parent[starts[id]..starts[id + 1]].iter().rev().map(move |&child| (child, depth))
        };
        let mut order = Vec::with_capacity(by_parent.len());
        let mut pending: Vec<_> = children(ROOT, 0).collect();
        while let Some((id, depth)) = pending.pop() {
            order.push((id, depth));
            pending.extend(children(id, depth + 1));
        }
        order
    }
}
