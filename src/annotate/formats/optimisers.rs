//! One binary's ranges and branches, for `llvm-profgen` and `perf2bolt`.

use std::collections::BTreeMap;

use crate::annotate::counts::{CountedEdge, Counts};
use crate::flow::BranchKind;
use crate::image::{ImageId, Images, Location};

const PAGE: u64 = 4096;

/// By a pair of linked addresses.
type Pairs = BTreeMap<(u64, u64), u64>;

/// An edge that ran in the binary.
struct Ran<'a> {
    counted: &'a CountedEdge,
    first: u64,
    last: u64,
    /// The address after it.
    end: u64,
}

fn edges_in<'a>(
    counts: &'a Counts,
    binary: ImageId,
    images: &Images,
) -> impl Iterator<Item = Ran<'a>> {
    let functions = counts.functions().filter(move |function| function.image() == binary);
    functions.flat_map(|function| counts.edges(function)).filter_map(|counted| {
        let first = images.linked_address(counted.edge.start);
        let last = counted
            .edge
            .decode(first)
            .last()
            .filter(|_| counted.edge.instructions > 0)?
            .instruction;
        Some(Ran { counted, first, last: last.ip(), end: last.next_ip() })
    })
}

impl CountedEdge {
    /// Where its branch led, if that is in `binary`.
    fn target_in(&self, binary: ImageId) -> Option<Location> {
        let (kind, target) = self.edge.branch?;
        let is_near = matches!(
            kind,
            BranchKind::Conditional
                | BranchKind::Jump
                | BranchKind::Call
                | BranchKind::Return { .. }
        );
        target.map(|target| target.location).filter(|to| is_near && to.image() == binary)
    }
}

/// For `--unsymbolized-profile`, whose addresses count from the first page of code.
pub fn llvm_profgen(counts: &Counts, binary: ImageId, images: &Images) -> String {
    let code =
        images.elf(binary).and_then(|elf| elf.segments().iter().find(|segment| segment.is_code));
    let base = code.map_or(0, |segment| segment.addresses.start / PAGE * PAGE);
    let (mut ranges, mut branches) = (Pairs::new(), Pairs::new());
    for Ran { counted, first, last, .. } in edges_in(counts, binary, images) {
        *ranges.entry((first, last)).or_default() += counted.costs[0].count;
        if let Some(to) = counted.target_in(binary) {
            *branches.entry((last, images.linked_address(to))).or_default() +=
                counted.costs[0].count;
        }
    }
    let section = |pairs: Pairs, joint: &str| {
        let line = |(&(from, to), count): (&(u64, u64), &u64)| {
            format!("{:x}{joint}{:x}:{count}\n", from.wrapping_sub(base), to.wrapping_sub(base))
        };
        format!("{}\n{}", pairs.len(), String::from_iter(pairs.iter().map(line)))
    };
    section(ranges, "-") + &section(branches, "->")
}

/// For `--pa`. It counts the edges that a range runs across, so a range includes the instruction
/// that it falls through to. Address 0 stands for other binaries.
pub fn bolt(counts: &Counts, binary: ImageId, images: &Images) -> String {
    let (mut ranges, mut branches) = (Pairs::new(), Pairs::new());
    // BOLT has no blocks for the PLT.
    let edges = edges_in(counts, binary, images).filter(|ran| !ran.counted.edge.is_stub);
    for Ran { counted, first, last, end } in edges {
        let CountedEdge { edge, costs } = counted;
        let next = edge.start.plus(end.wrapping_sub(first));
        let goes_on =
            matches!(edge.branch, None | Some((BranchKind::Call | BranchKind::SystemCall, _)));
        let has_next = counts
            .edges(edge.function)
            .binary_search_by_key(&next.to_bits(), |other| other.edge.start.to_bits())
            .is_ok();
        *ranges.entry((first, if goes_on && has_next { end } else { last })).or_default() +=
            costs[0].count;
        if let Some(to) = counted
            .target_in(binary)
            .filter(|_| !matches!(edge.branch, Some((BranchKind::Return { .. }, _))))
        {
            *branches.entry((last, images.linked_address(to))).or_default() += costs[0].count;
        }
    }
    let outside = counts.functions().filter(|function| function.image() != binary);
    for counted in outside.flat_map(|function| counts.edges(function)) {
        if let Some((_, Some(target))) = counted.edge.branch
            && counted.target_in(binary) == Some(target.function)
        {
            *branches.entry((0, images.linked_address(target.function))).or_default() +=
                counted.costs[0].count;
        }
    }
    let branches =
        branches.iter().map(|((from, to), count)| format!("B {from:x} {to:x} {count} 0\n"));
    branches
        .chain(ranges.iter().map(|((start, end), count)| format!("F {start:x} {end:x} {count}\n")))
        .collect()
}
