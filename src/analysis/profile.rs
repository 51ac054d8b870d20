//! A call tree with names, which every report is made from.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::histogram::Histogram;
use super::tree::{CallTree, Cost, Metric, NodeId, ROOT};
use crate::calls::Names;
use crate::calls::{Category, Label, Name, Subject, Track};
use crate::image::Images;
use crate::recording::ThreadId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Function,
    Inline,
    Context,
    Gap,
    /// The outermost frame of a profile by thread.
    Thread {
        pid: u32,
        tid: u32,
    },
}

/// A function or a label. Those that agree in name and file are one, so that builds compare.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    pub name: Arc<str>,
    /// Without its directory. Empty for a label.
    pub file: Arc<str>,
    pub kind: Kind,
}

impl Function {
    pub fn label(name: &str) -> Self {
        Self { name: name.into(), file: "".into(), kind: Kind::Context }
    }
}

/// An index into [`Profile::functions`].
pub type FunctionId = usize;

pub struct Profile {
    /// Sorted, so that ids do not depend on how the work was split.
    pub functions: Vec<Function>,
    pub tree: CallTree<FunctionId>,
    /// Of whole calls: by thread, in a profile by thread, and function.
    pub durations: BTreeMap<(Option<FunctionId>, FunctionId), Histogram>,
    /// The timer's step in nanoseconds, if the trace has a timer.
    pub resolution: Option<u64>,
    /// Set if the costs are [`Cost::events`] of this sampled event, and nothing else.
    pub event: Option<String>,
    /// It comes from samples, so its times are estimates and it counts nothing else.
    pub is_sampled: bool,
}

impl Profile {
    /// What functions are ranked by unless the user says otherwise.
    pub fn main_metric(&self) -> Metric {
        if self.event.is_some() { Metric::Events } else { Metric::Time }
    }

    pub fn measures(&self, metric: Metric) -> bool {
        match metric {
            Metric::Time | Metric::Events => metric == self.main_metric(),
            Metric::Calls | Metric::Instructions => !self.is_sampled,
        }
    }

    /// The tree for formats that spell out every stack, whose size is the square of the depth.
    /// Deeper frames count towards the last one that is kept.
    pub fn shallow_tree(&self) -> CallTree<FunctionId> {
        const MAX_DEPTH: usize = 1024;
        let (mut tree, mut depths) = (CallTree::new(FunctionId::MAX), vec![0]);
        tree.absorb(ROOT, &self.tree, |tree, parent, node| {
            if depths[parent] == MAX_DEPTH {
                return parent;
            }
            let child = tree.child(parent, node.key);
            depths.resize(tree.nodes.len(), depths[parent] + 1);
            child
        });
        tree
    }

    pub fn total(&self) -> Cost {
        let mut total = Cost::default();
        self.tree.nodes.iter().for_each(|node| total += node.own);
        total
    }
}

pub struct ProfileBuilder<'a> {
    names: &'a Names<'a>,
    images: &'a Images,
    by_thread: bool,
    ids: BTreeMap<Function, FunctionId>,
    known: FxHashMap<Name, FunctionId>,
    tree: CallTree<FunctionId>,
    durations: FxHashMap<(Option<FunctionId>, FunctionId), Histogram>,
}

impl<'a> ProfileBuilder<'a> {
    /// `by_thread` puts each stack under a frame that names its thread.
    pub fn new(names: &'a Names<'a>, images: &'a Images, by_thread: bool) -> Self {
        Self {
            names,
            images,
            by_thread,
            ids: BTreeMap::new(),
            known: FxHashMap::default(),
            tree: CallTree::new(FunctionId::MAX),
            durations: FxHashMap::default(),
        }
    }

    fn intern(&mut self, function: Function) -> FunctionId {
        let next = self.ids.len();
        *self.ids.entry(function).or_insert(next)
    }

    fn function(&mut self, name: Name) -> FunctionId {
        if let Some(&id) = self.known.get(&name) {
            return id;
        }
        let (file, kind) = match name.subject() {
            Subject::Function(start) => (self.images.file_name(start.image()), Kind::Function),
            Subject::Label(Label::Inlined(scope)) => {
                (self.images.file_name(self.images.scopes.get(scope).image), Kind::Inline)
            }
            Subject::Label(label) if label.category() == Category::Gap => {
                (String::new(), Kind::Gap)
            }
            Subject::Label(_) => (String::new(), Kind::Context),
        };
        let id = self.intern(Function { name: self.names.of(name), file: file.into(), kind });
        self.known.insert(name, id);
        id
    }

    fn thread(&mut self, thread: ThreadId) -> FunctionId {
        let track = self.names.of_track(Track::Thread(thread));
        let name = format!("{} {}", track.thread, track.tid);
        let kind = Kind::Thread { pid: track.pid, tid: track.tid };
        self.intern(Function { kind, ..Function::label(&name) })
    }

    fn root(&mut self, thread: ThreadId) -> NodeId {
        let thread = self.by_thread.then(|| self.thread(thread));
        thread.map_or(ROOT, |thread| self.tree.child(ROOT, thread))
    }

    /// Stands in for an empty stack, such as that of a stub at the trace's start.
    fn nowhere(&mut self, root: NodeId) -> NodeId {
        let function = self.intern(Function::label("[no function]"));
        self.tree.child(root, function)
    }

    /// Charges `cost` to the last frame of a chain, which goes from the outermost frame inwards.
    pub fn add_chain(
        &mut self,
        thread: ThreadId,
        chain: impl IntoIterator<Item = Name>,
        cost: Cost,
    ) {
        let root = self.root(thread);
        let top = chain.into_iter().fold(root, |parent, name| {
            let function = self.function(name);
            self.tree.child(parent, function)
        });
        let top = if top == root { self.nowhere(root) } else { top };
        self.tree.nodes[top].own += cost;
    }

    /// Nodes that have no name dissolve into their parents.
    pub(super) fn add_tree<K: Copy + Eq + Hash>(
        &mut self,
        thread: ThreadId,
        tree: &CallTree<K>,
        name_of: impl Fn(K) -> Option<Name>,
    ) {
        let root = self.root(thread);
        let mut whole = std::mem::replace(&mut self.tree, CallTree::new(FunctionId::MAX));
        whole.absorb(root, tree, |whole, parent, node| {
            name_of(node.key).map_or(parent, |name| whole.child(parent, self.function(name)))
        });
        self.tree = whole;
        let outside = std::mem::take(&mut self.tree.nodes[root].own);
        if outside != Cost::default() {
            let nowhere = self.nowhere(root);
            self.tree.nodes[nowhere].own += outside;
        }
    }

    pub(super) fn add_durations(
        &mut self,
        thread: Option<ThreadId>,
        name: Name,
        added: &Histogram,
    ) {
        let key = (thread.map(|thread| self.thread(thread)), self.function(name));
        self.durations.entry(key).or_default().merge(added);
    }

    /// The caller sets [`Profile::resolution`] or [`Profile::event`].
    pub fn finish(self) -> Profile {
        let mut sorted = vec![0; self.ids.len()];
        self.ids.values().enumerate().for_each(|(rank, &id)| sorted[id] = rank);
        let mut tree = CallTree::new(FunctionId::MAX);
        tree.absorb(ROOT, &self.tree, |tree, parent, node| tree.child(parent, sorted[node.key]));
        let durations = self.durations.into_iter().map(|((thread, function), histogram)| {
            ((thread.map(|thread| sorted[thread]), sorted[function]), histogram)
        });
        Profile {
            functions: self.ids.into_keys().collect(),
            tree,
            durations: durations.collect(),
            resolution: None,
            event: None,
            is_sampled: false,
        }
    }
}
