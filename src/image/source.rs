//! From places in the code to places in the source.

use std::path::PathBuf;

use super::debug::{DebugInfo, SourceLine, fetch_source};
use super::images::Images;
use super::location::Location;
use super::scopes::ScopeId;
use super::search::hex;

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

    /// The MD5 sum of a source file of the unit that `code` is in, if the compiler recorded it.
    pub fn source_checksum(&self, code: Location, file: &str) -> Option<[u8; 16]> {
        self.debug_info(code).and_then(|(info, address)| info.checksum(address, file))
    }

    /// Asks debuginfod for a source file of the binary that `code` is in, and gives the copy's path.
    pub fn download_source(&self, code: Location, file: &str) -> Result<Option<PathBuf>, String> {
        let id = self.elf(code.image()).and_then(|elf| elf.build_id());
        id.map_or(Ok(None), |id| fetch_source(&hex(id), file))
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

    /// For each inlined function around the instruction, outermost first: its name without a path,
    /// as the debug information has it beside the symbol.
    pub fn bare_inlined_names(&self, instruction: Location) -> Vec<Option<String>> {
        let names = |(info, address): (&DebugInfo, u64)| info.bare_inlined_names(address);
        self.debug_info(instruction).map(names).unwrap_or_default()
    }

    /// An instruction and its function for which [`Self::scope`] gives this scope, also in another
    /// process, where it has another number. `None` unless [`Self::scope`] has returned it, and
    /// for [`ScopeId::NONE`].
    pub fn scope_origin(&self, scope: ScopeId) -> Option<(Location, Location)> {
        self.scopes.origin(scope)
    }
}

/// Whether a file belongs to a toolchain or a package, and so is not the user's to change.
pub fn is_library_source(path: &str) -> bool {
    ["/usr/include/", "/usr/lib/", "/usr/local/go/", "/usr/share/go", "/rustc/", "/rust/deps/"]
        .iter()
        .any(|start| path.starts_with(start))
        || ["/.cargo/registry/", "/.rustup/", "/include/c++/", "/go/pkg/mod/"]
            .iter()
            .any(|part| path.contains(part))
}
