//! Numbers each copy of an inlined function, so that a block can say in one word where it is.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::debug::{Inlined, SourceLine};
use super::location::{ImageId, Location};

/// The innermost inlined function around an instruction. Numbers differ from run to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ScopeId(pub u32);

impl ScopeId {
    /// Not in any inlined function.
    pub const NONE: Self = Self(0);
    /// In a stub, which has no frame and so leaves its caller's scope as it is.
    pub const CALLERS: Self = Self(u32::MAX);
}

#[derive(Clone)]
pub struct InlineScope {
    pub parent: ScopeId,
    pub image: ImageId,
    pub name: String,
    pub call_site: Option<SourceLine>,
    pub is_from_system_header: bool,
}

#[derive(Default)]
struct Table {
    scopes: Vec<InlineScope>,
    /// For a scope, an instruction directly in it and that instruction's function.
    origins: FxHashMap<ScopeId, (Location, Location)>,
    ids: FxHashMap<(Location, ScopeId, usize), ScopeId>,
}

#[derive(Default)]
pub struct Scopes(RwLock<Table>);

impl Scopes {
    fn table(&self) -> RwLockReadGuard<'_, Table> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn child(&self, function: Location, parent: ScopeId, inlined: &Inlined) -> ScopeId {
        let key = (function, parent, inlined.key());
        if let Some(&id) = self.table().ids.get(&key) {
            return id;
        }
        let Table { scopes, ids, .. } =
            &mut *self.0.write().unwrap_or_else(PoisonError::into_inner);
        *ids.entry(key).or_insert_with(|| {
            let (name, call_site) = (inlined.name(), inlined.call_site());
            let (image, is_from_system_header) =
                (function.image(), inlined.is_from_system_header());
            scopes.push(InlineScope { parent, image, name, call_site, is_from_system_header });
            ScopeId(scopes.len() as u32)
        })
    }

    pub(super) fn note_origin(&self, id: ScopeId, origin: (Location, Location)) {
        if id != ScopeId::NONE && self.origin(id).is_none() {
            self.0.write().unwrap_or_else(PoisonError::into_inner).origins.insert(id, origin);
        }
    }

    pub(super) fn origin(&self, id: ScopeId) -> Option<(Location, Location)> {
        self.table().origins.get(&id).copied()
    }

    /// Not for [`ScopeId::NONE`].
    pub fn get(&self, id: ScopeId) -> InlineScope {
        self.table().scopes[id.0 as usize - 1].clone()
    }

    /// The scopes down to this one, outermost first.
    pub fn chain(&self, id: ScopeId) -> Vec<ScopeId> {
        let table = self.table();
        let parent = |id: &ScopeId| Some(table.scopes[id.0.checked_sub(1)? as usize].parent);
        let mut chain: Vec<_> = std::iter::successors(Some(id), parent).collect();
        chain.pop();
        chain.reverse();
        chain
    }
}
