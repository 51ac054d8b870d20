//! Numbers the functions of a profile.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::calls::{Category, Label, Name, Names, Subject, Track};
use crate::image::Images;
use crate::parallel::lock;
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

pub type FunctionId = usize;

/// Ids are given as workers ask, so they differ from run to run until a profile sorts them.
pub struct Functions<'a> {
    names: &'a Names<'a>,
    images: &'a Images,
    ids: Mutex<BTreeMap<Function, FunctionId>>,
    by_name: Mutex<FxHashMap<Name, FunctionId>>,
}

impl<'a> Functions<'a> {
    pub fn new(names: &'a Names<'a>, images: &'a Images) -> Self {
        Self { names, images, ids: Mutex::default(), by_name: Mutex::default() }
    }

    pub fn intern(&self, function: Function) -> FunctionId {
        let mut ids = lock(&self.ids);
        let next = ids.len();
        *ids.entry(function).or_insert(next)
    }

    pub fn id_of(&self, name: Name) -> FunctionId {
        if let Some(&id) = lock(&self.by_name).get(&name) {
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
        lock(&self.by_name).insert(name, id);
        id
    }

    pub fn id_of_thread(&self, thread: ThreadId) -> FunctionId {
        let track = self.names.of_track(Track::Thread(thread));
        let name = track.to_string();
        let kind = Kind::Thread { pid: track.pid, tid: track.tid };
        self.intern(Function { kind, ..Function::label(&name) })
    }

    /// All the functions in order, and for each id its place among them.
    pub fn sorted(&self) -> (Vec<Function>, Vec<FunctionId>) {
        let ids = lock(&self.ids);
        let mut places = vec![0; ids.len()];
        ids.values().enumerate().for_each(|(place, &id)| places[id] = place);
        (ids.keys().cloned().collect(), places)
    }
}
