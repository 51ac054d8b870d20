//! The functions whose every block a pass reports, and the edges that it has seen them take.

use std::sync::{Mutex, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::event::{BranchKind, Place};
use super::instructions::{Decoded, InstructionReader};
use crate::image::{Images, Location};
use crate::parallel::lock;
use crate::pt::Mode;

/// An index into a watch's edges. Numbers differ from run to run.
pub type EdgeId = u32;

type NameTest = dyn Fn(&str, Location, &Images) -> bool + Send + Sync;

/// Which functions to watch.
pub enum Watched {
    All,
    Named(Box<NameTest>),
    /// By their starts.
    Functions(Vec<Location>),
}

impl Watched {
    pub fn by_name(is_watched: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self::Named(Box::new(move |name, _, _| is_watched(name)))
    }

    /// Those that a user's query names.
    pub fn matching(query: &str) -> Self {
        let query = query.to_owned();
        Self::Named(Box::new(move |name, start, images| images.is_named(&query, name, start)))
    }
}

/// Where a taken branch led.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    pub location: Location,
    pub function: Location,
}

/// A block, or as much of it as ran, and the way in which it was left.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Edge {
    pub start: Location,
    pub function: Location,
    /// It is in a stub, which runs in its caller's frame.
    pub is_stub: bool,
    /// The run-time address of code that is in no file. Otherwise zero.
    pub address: u64,
    pub mode: Mode,
    pub code: Box<[u8]>,
    /// Zero marks an interrupt or a PSB that came just before `start`.
    pub instructions: u16,
    /// The taken branch that ends it. The target is `None` outside the traced code.
    pub branch: Option<(BranchKind, Option<Target>)>,
}

/// One way in which a block's last instruction went, whichever instruction the block began at.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Outcome {
    pub instruction: Location,
    pub function: Location,
    /// `None` if it did not branch.
    pub target: Option<Target>,
}

impl From<Place> for Target {
    fn from(place: Place) -> Self {
        Self { location: place.location, function: place.entered_function() }
    }
}

impl Edge {
    /// `None` if it was cut short, returned, or left the traced code.
    pub fn outcome(&self) -> Option<Outcome> {
        let last = self.decode(0).last().filter(|_| self.instructions > 0)?.instruction;
        let target = match self.branch {
            Some((BranchKind::Return { .. }, _)) => return None,
            Some((_, target)) => Some(target?),
            None => None,
        };
        let (instruction, function) = (self.start.plus(last.ip()), self.function);
        (last.next_ip() == self.code.len() as u64).then_some(Outcome {
            instruction,
            function,
            target,
        })
    }

    /// Its instructions as if it started at `address`. A marker has the one that it came before.
    pub fn decode(&self, address: u64) -> impl Iterator<Item = Decoded> {
        decode(&self.code, address, self.mode).take(self.instructions.max(1).into())
    }
}

/// Straight-line code, up to the first instruction that cannot be decoded.
pub fn decode(code: &[u8], address: u64, mode: Mode) -> impl Iterator<Item = Decoded> {
    InstructionReader::new(code, address, mode)
}

#[derive(Default)]
struct Edges {
    ids: FxHashMap<Edge, EdgeId>,
    list: Vec<Edge>,
}

/// Shared by all workers, so that they number edges alike.
pub struct Watch {
    watched: Watched,
    verdicts: RwLock<FxHashMap<Location, bool>>,
    edges: Mutex<Edges>,
}

impl Watch {
    pub fn new(watched: Watched) -> Self {
        Self { watched, verdicts: RwLock::default(), edges: Mutex::default() }
    }

    pub fn covers(&self, function: Location, images: &Images) -> bool {
        let is_watched = match &self.watched {
            Watched::All => return true,
            Watched::Functions(starts) => return starts.contains(&function),
            Watched::Named(is_watched) => is_watched,
        };
        let known =
            self.verdicts.read().unwrap_or_else(PoisonError::into_inner).get(&function).copied();
        known.unwrap_or_else(|| {
            let verdict = is_watched(&images.function_name(function), function, images);
            self.verdicts.write().unwrap_or_else(PoisonError::into_inner).insert(function, verdict);
            verdict
        })
    }

    /// The functions that it has met and whose names it does not watch, in order.
    pub fn passed_over(&self) -> Vec<Location> {
        let verdicts = self.verdicts.read().unwrap_or_else(PoisonError::into_inner);
        let others = verdicts.iter().filter(|(_, is_named)| !**is_named);
        let mut functions = Vec::from_iter(others.map(|(&function, _)| function));
        functions.sort_by_key(|function| function.to_bits());
        functions
    }

    pub(super) fn number(&self, edge: Edge) -> EdgeId {
        let Edges { ids, list } = &mut *lock(&self.edges);
        *ids.entry(edge).or_insert_with_key(|edge| {
            list.push(edge.clone());
            list.len() as EdgeId - 1
        })
    }

    /// Gives `read` the edges so far, by id. Workers that meet a new edge wait meanwhile.
    pub fn with_edges<T>(&self, read: impl FnOnce(&[Edge]) -> T) -> T {
        read(&lock(&self.edges).list)
    }
}
