//! Sorts a function's instructions by source line, with inlined code under the line that called it.

use iced_x86::Mnemonic;

use super::figures::Meter;
use super::listing::{Instruction, Listing};
use crate::image::is_library_source;
use crate::image::{Images, Location, ScopeId, SourceLine};

/// A line of the function, or of one copy of an inlined function.
pub struct LineNode {
    /// [`ScopeId::NONE`] for the function's own lines.
    pub scope: ScopeId,
    pub line: SourceLine,
    /// Indices into the listing, in order: the instructions that come from this very line.
    pub own: Vec<usize>,
    /// Those, the inlined ones, and any that follow them and have no line.
    pub all: Vec<usize>,
    pub inlined: Vec<LineNode>,
}

impl LineNode {
    /// It ran as often as its busiest instruction, or as control came to it or to what it inlines.
    pub fn count(&self, meter: &Meter, column: usize) -> u64 {
        let mut known = Vec::new();
        self.visit(&mut |node| known.extend(&node.own));
        known.sort_unstable();
        match meter.count(&known, column) {
            0 => 0,
            _ => meter.count(&self.own, column).max(meter.graph.arrivals(&known, column)).max(1),
        }
    }

    /// Itself and all the lines below it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.inlined.iter().for_each(|node| node.visit(visit));
    }
}

/// The lines that an instruction comes from, outermost first, and whether the innermost is known.
pub fn origin(
    images: &Images,
    instruction: Location,
    function: Location,
) -> (Vec<(ScopeId, SourceLine)>, bool) {
    let chain = images.scopes.chain(images.scope(instruction, function));
    let call_sites = chain.iter().map(|&scope| images.scopes.get(scope).call_site);
    let scopes = [ScopeId::NONE].into_iter().chain(chain.iter().copied());
    let lines = scopes.zip(call_sites.chain([images.line(instruction)]));
    let known: Vec<_> = lines
        .filter_map(|(scope, line)| Some((scope, line.filter(|line| line.line > 0)?)))
        .collect();
    let is_whole = known
        .last()
        .is_some_and(|&(scope, _)| scope == chain.last().copied().unwrap_or(ScopeId::NONE));
    (known, is_whole)
}

/// The innermost of those that is the user's, or else the outermost.
pub fn own_line(images: &Images, instruction: Location, function: Location) -> Option<SourceLine> {
    let (lines, _) = origin(images, instruction, function);
    let own = lines.iter().rposition(|(_, line)| !is_library_source(&line.file)).unwrap_or(0);
    lines.into_iter().nth(own).map(|(_, line)| line)
}

/// Empty without debug information.
pub fn line_tree(listing: &Listing, images: &Images) -> Vec<LineNode> {
    let (mut roots, mut last_path) = (Vec::new(), Vec::new());
    let mut unplaced = Vec::new();
    for (index, instruction) in listing.instructions.iter().enumerate() {
        if is_padding(instruction) {
            continue;
        }
        let (path, is_whole) = origin(images, instruction.location, listing.function);
        if !path.is_empty() {
            last_path = path;
        }
        unplaced.push(index);
        if !last_path.is_empty() {
            let place = |index_placed| {
                place(&mut roots, &last_path, index_placed, is_whole && index_placed == index)
            };
            unplaced.drain(..).for_each(place);
        }
    }
    sort(&mut roots);
    roots
}

/// A one-byte `nop` is not: compilers give that to a statement which has no other code.
fn is_padding(instruction: &Instruction) -> bool {
    let code = &instruction.decoded.instruction;
    let is_filler =
        code.mnemonic() == Mnemonic::Int3 || (code.mnemonic() == Mnemonic::Nop && code.len() > 1);
    is_filler && instruction.columns.iter().all(|activity| activity.count == 0)
}

fn place(nodes: &mut Vec<LineNode>, path: &[(ScopeId, SourceLine)], index: usize, is_own: bool) {
    let Some(((scope, line), rest)) = path.split_first() else { return };
    let known = nodes.iter().rposition(|node| {
        node.scope == *scope && node.line.line == line.line && node.line.file == line.file
    });
    let position = known.unwrap_or_else(|| {
        nodes.push(LineNode {
            scope: *scope,
            line: line.clone(),
            own: Vec::new(),
            all: Vec::new(),
            inlined: Vec::new(),
        });
        nodes.len() - 1
    });
    let node = &mut nodes[position];
    node.all.push(index);
    node.own.extend((is_own && rest.is_empty()).then_some(index));
    place(&mut node.inlined, rest, index, is_own);
}

/// Keeps each copy's and each file's lines together, in the order in which their code starts.
fn sort(nodes: &mut [LineNode]) {
    let mut firsts: Vec<(ScopeId, String)> = Vec::new();
    nodes.sort_by_cached_key(|node| {
        let known =
            firsts.iter().position(|(scope, file)| *scope == node.scope && *file == node.line.file);
        let rank = known.unwrap_or_else(|| {
            firsts.push((node.scope, node.line.file.clone()));
            firsts.len() - 1
        });
        (rank, node.line.line)
    });
    nodes.iter_mut().for_each(|node| sort(&mut node.inlined));
}
