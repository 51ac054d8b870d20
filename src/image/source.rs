//! From places in the code to places in the source.

use super::debug::{DebugInfo, SourceLine};
use super::images::Images;
use super::location::Location;
use super::scopes::ScopeId;

impl Images {
    /// The debug information for an instruction, and its address there.
    fn debug_info(&self, location: Location) -> Option<(&DebugInfo, u64)> {
        let binary = self.binary(location.image())?;
        Some((binary.debug_info()?, binary.elf.address(location.offset())?))
    }

    pub fn line(&self, instruction: Location) -> Option<SourceLine> {
        self.debug_info(instruction).and_then(|(info, address)| info.line(address))
    }

    /// The first line of the function that starts here.
    pub fn definition(&self, function: Location) -> Option<SourceLine> {
        self.debug_info(function).and_then(|(info, address)| info.outer_line(address))
    }

    /// `function` is the start of the instruction's function.
    pub fn scope(&self, instruction: Location, function: Location) -> ScopeId {
        let mut scope = ScopeId::NONE;
        if let Some((info, address)) = self.debug_info(instruction) {
            info.visit_inlined(address, |inlined| {
                scope = self.scopes.child(function, scope, &inlined)
            });
        }
        self.scopes.note_origin(scope, (instruction, function));
        scope
    }

    /// An instruction and its function for which [`Self::scope`] gives this scope, also in another
    /// process, where it has another number. `None` unless [`Self::scope`] has returned it, and
    /// for [`ScopeId::NONE`].
    pub fn scope_origin(&self, scope: ScopeId) -> Option<(Location, Location)> {
        self.scopes.origin(scope)
    }
}
