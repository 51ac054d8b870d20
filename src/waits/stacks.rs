//! Numbers the stacks in which threads wait and wake others, and says what each is for.

use rustc_hash::FxHashMap;

use super::purpose::{Action, Owner, Purpose, WaitKind, read_name};
use crate::calls::{Label, Name, Names, Subject};
use crate::image::{ImageId, Images};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(u32);

impl StackId {
    pub(super) const EMPTY: Self = Self(0);
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub parent: StackId,
    pub name: Name,
    /// The function that was called, and has jumped to this one.
    pub entry: Name,
    pub purpose: Purpose,
    /// The innermost of the frames that are most the user's own.
    pub own_frame: Option<(Owner, Name)>,
}

pub(super) struct Stacks<'r> {
    pub names: Names<'r>,
    images: &'r Images,
    nodes: Vec<Node>,
    ids: FxHashMap<(StackId, Name, Name), StackId>,
    readings: FxHashMap<Name, (Owner, Purpose)>,
}

fn read(name: Name, names: &Names, images: &Images) -> (Owner, Purpose) {
    let image = match name.subject() {
        Subject::Function(start) => start.image(),
        Subject::Label(Label::Inlined(scope)) => match images.scopes.get(scope) {
            scope if scope.is_from_system_header && !scope.name.starts_with("std::") => {
                return (Owner::Library, Purpose::UNKNOWN);
            }
            scope => scope.image,
        },
        Subject::Label(_) => ImageId::KERNEL,
    };
    let file = (image != ImageId::KERNEL).then(|| images.file_name(image));
    read_name(&names.of(name), file.as_deref())
}

/// False for a label, and for a function of the kernel, the system or a language's library.
pub fn is_own_frame(name: Name, names: &Names, images: &Images) -> bool {
    read(name, names, images).0 == Owner::User
}

/// The same for a row of a report, by its name and its file's.
pub fn is_own_function(name: &str, file: &str) -> bool {
    read_name(name, Some(file).filter(|&file| file != "kernel")).0 == Owner::User
}

impl std::ops::Index<StackId> for Stacks<'_> {
    type Output = Node;

    fn index(&self, id: StackId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl<'r> Stacks<'r> {
    pub fn new(names: Names<'r>, images: &'r Images) -> Self {
        let (name, entry, purpose) = (Name::NONE, Name::NONE, Purpose::UNKNOWN);
        let empty = Node { parent: StackId::EMPTY, name, entry, purpose, own_frame: None };
        let (ids, readings) = Default::default();
        Self { names, images, nodes: vec![empty], ids, readings }
    }

    pub fn child(&mut self, parent: StackId, name: Name, entry: Name) -> StackId {
        if let Some(&id) = self.ids.get(&(parent, name, entry)) {
            return id;
        }
        let mut node = Node { parent, name, entry, ..self[parent] };
        for name in [entry, name] {
            self.enter(&mut node, name);
        }
        let id = StackId(self.nodes.len() as u32);
        self.nodes.push(node);
        self.ids.insert((parent, name, entry), id);
        id
    }

    fn enter(&mut self, node: &mut Node, name: Name) {
        match name.subject() {
            Subject::Function(_) | Subject::Label(Label::Inlined(_)) => {}
            Subject::Label(Label::Fault) => {
                return node.purpose = Purpose::new(WaitKind::Fault, Action::Waits);
            }
            // What the interrupted code was doing says nothing about this.
            Subject::Label(
                Label::Interrupt | Label::Untraced | Label::Signal | Label::Breakpoint,
            ) => {
                return node.purpose = Purpose::UNKNOWN;
            }
            Subject::Label(_) => return,
        }
        let read = || read(name, &self.names, self.images);
        let (owner, purpose) = *self.readings.entry(name).or_insert_with(read);
        node.purpose = if owner == Owner::User { purpose } else { node.purpose.refined(purpose) };
        if node.own_frame.is_none_or(|(best, _)| owner >= best) {
            node.own_frame = Some((owner, name));
        }
    }

    /// Outermost first.
    pub fn frames(&self, id: StackId) -> Vec<Name> {
        let outwards = std::iter::successors(Some(id), |&id| Some(self[id].parent));
        let outwards = outwards.take_while(|&id| id != StackId::EMPTY);
        let mut frames = Vec::from_iter(outwards.map(|id| self[id].name));
        frames.reverse();
        frames
    }
}
