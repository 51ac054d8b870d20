//! Gathers a profile from the threads' costs, trees or samples.

use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::functions::{Function, FunctionId, Functions, Kind};
use super::model::{Costs, Profile, RowKey};
use super::tree::{CallTree, Cost, NodeId, ROOT};
use crate::calls::{Histogram, Name};
use crate::recording::ThreadId;

/// Stands in for an empty stack, such as that of a stub at the trace's start.
const NO_FUNCTION: &str = "[no function]";

pub struct ProfileBuilder<'a> {
    functions: &'a Functions<'a>,
    by_thread: bool,
    costs: FxHashMap<RowKey, Costs>,
    tree: CallTree<FunctionId>,
    durations: FxHashMap<RowKey, Histogram>,
}

impl<'a> ProfileBuilder<'a> {
    /// `by_thread` keeps the threads' rows apart, and puts each stack under a frame that names its thread.
    pub fn new(functions: &'a Functions<'a>, by_thread: bool) -> Self {
        let (costs, durations) = Default::default();
        Self { functions, by_thread, costs, tree: CallTree::new(FunctionId::MAX), durations }
    }

    fn thread(&self, thread: ThreadId) -> Option<FunctionId> {
        self.by_thread.then(|| self.functions.id_of_thread(thread))
    }

    fn root(&mut self, thread: ThreadId) -> NodeId {
        self.thread(thread).map_or(ROOT, |thread| self.tree.child(ROOT, thread))
    }

    fn nowhere(&mut self, root: NodeId) -> NodeId {
        self.tree.child(root, self.functions.intern(Function::label(NO_FUNCTION)))
    }

    /// Charges `cost` to the last frame of a chain, which goes from the outermost frame inwards.
    pub fn add_chain(
        &mut self,
        thread: ThreadId,
        chain: impl IntoIterator<Item = Name>,
        cost: Cost,
    ) {
        let root = self.root(thread);
        let top = chain
            .into_iter()
            .fold(root, |parent, name| self.tree.child(parent, self.functions.id_of(name)));
        let top = if top == root { self.nowhere(root) } else { top };
        self.tree.nodes[top].own += cost;
    }

    /// Nodes that have no name dissolve into their parents.
    pub fn add_tree<K: Copy + Eq + Hash>(
        &mut self,
        thread: ThreadId,
        tree: &CallTree<K>,
        name_of: impl Fn(K) -> Option<Name>,
    ) {
        let root = self.root(thread);
        self.tree.absorb(root, tree, |whole, parent, node| {
            name_of(node.key).map_or(parent, |name| whole.child(parent, self.functions.id_of(name)))
        });
        // The time between a thread's outermost slices was not traced.
        let outside = Cost { time: 0, ..std::mem::take(&mut self.tree.nodes[root].own) };
        if outside != Cost::default() {
            let nowhere = self.nowhere(root);
            self.tree.nodes[nowhere].own += outside;
        }
    }

    /// `outside` is the instructions that ran in no frame.
    pub fn add_flat(
        &mut self,
        thread: ThreadId,
        functions: FxHashMap<FunctionId, Costs>,
        outside: u64,
    ) {
        let own = Cost { instructions: outside, ..Cost::default() };
        let nowhere = (outside > 0).then(|| {
            (self.functions.intern(Function::label(NO_FUNCTION)), Costs { own, total: own })
        });
        let thread = self.thread(thread);
        for (function, added) in functions.into_iter().chain(nowhere) {
            *self.costs.entry((thread, function)).or_default() += added;
        }
    }

    pub fn add_durations(
        &mut self,
        thread: Option<ThreadId>,
        function: FunctionId,
        added: &Histogram,
    ) {
        let key = (thread.and_then(|thread| self.thread(thread)), function);
        self.durations.entry(key).or_default().merge(added);
    }

    /// The caller sets [`Profile::resolution`] or [`Profile::event`].
    pub fn finish(self) -> Profile {
        let (functions, places) = self.functions.sorted();
        let place =
            |(thread, function): RowKey| (thread.map(|thread| places[thread]), places[function]);
        let mut tree = CallTree::new(FunctionId::MAX);
        tree.absorb(ROOT, &self.tree, |tree, parent, node| tree.child(parent, places[node.key]));
        let mut costs = costs_in(&tree, &functions);
        costs.extend(self.costs.into_iter().map(|(key, costs)| (place(key), costs)));
        let durations = self.durations.into_iter().map(|(key, histogram)| (place(key), histogram));
        Profile {
            functions,
            costs,
            tree,
            durations: durations.collect(),
            resolution: None,
            event: None,
            is_sampled: false,
        }
    }
}

fn costs_in(tree: &CallTree<FunctionId>, functions: &[Function]) -> BTreeMap<RowKey, Costs> {
    let totals = tree.totals();
    let mut rows = BTreeMap::<RowKey, Costs>::new();
    let (mut thread, mut stack) = (None, Vec::new());
    let mut times_on_stack = vec![0_usize; functions.len()];
    for (node, depth) in tree.preorder(|_| ()) {
        let id = tree.nodes[node].key;
        stack.drain(depth..).for_each(|left: FunctionId| times_on_stack[left] -= 1);
        stack.push(id);
        times_on_stack[id] += 1;
        if matches!(functions[id].kind, Kind::Thread { .. }) {
            thread = Some(id);
            continue;
        }
        let total = if times_on_stack[id] == 1 { totals[node] } else { Cost::default() };
        *rows.entry((thread, id)).or_default() += Costs { own: tree.nodes[node].own, total };
    }
    rows
}
