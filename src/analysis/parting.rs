//! Finds the first branch that two calls of one function take differently.

use super::calls::Call;
use crate::flow::{Branch, BranchKind, Event, FlowSink, Place};

/// The taken branches of the selected threads and times.
#[derive(Default)]
pub struct BranchLog(pub Vec<(u64, Branch)>);

impl FlowSink<'_> for BranchLog {
    const DETAILED: bool = true;

    fn event(&mut self, _: u64, _: Event) {}

    fn branch(&mut self, time: u64, branch: Branch) {
        self.0.push((time, branch));
    }
}

/// A call's own branches, from source to target, without those of whatever interrupted it.
pub struct Path {
    branches: Vec<(Place, Option<Place>)>,
    is_whole: bool,
}

pub enum Parting {
    At(Place),
    Never,
    /// They agree as far as they are known.
    Unknown,
}

impl BranchLog {
    /// The log must start with the call's first timestamp.
    pub fn path_of(&self, call: &Call) -> Option<Path> {
        let mut branches = self.0.iter().map(|(_, branch)| branch);
        let enters = |branch: &Branch| {
            let is_step = matches!(
                branch.kind,
                BranchKind::Call | BranchKind::Jump | BranchKind::Conditional
            );
            branch.to.filter(|to| {
                is_step && to.is_entry() && call.function == to.entered_function().into()
            })
        };
        let mut next_path =
            || branches.find_map(enters).map(|entry| follow(&mut branches, entry.is_kernel()));
        std::iter::from_fn(&mut next_path).nth(call.ties)
    }
}

fn follow<'a>(branches: &mut impl Iterator<Item = &'a Branch>, is_kernel: bool) -> Path {
    let (mut path, mut depth, mut interrupts) =
        (Path { branches: Vec::new(), is_whole: false }, 0_usize, 0_usize);
    for &Branch { kind, from, to } in branches {
        let Some(from) = from.filter(|from| from.is_kernel() == is_kernel) else { continue };
        match kind {
            BranchKind::Interrupt => interrupts += usize::from(is_kernel),
            BranchKind::TrapReturn => interrupts = interrupts.saturating_sub(1),
            _ if interrupts > 0 => {}
            BranchKind::Return { .. } if depth == 0 => {
                path.branches.push((from, None));
                return Path { is_whole: true, ..path };
            }
            _ => {
                depth = depth + usize::from(kind == BranchKind::Call)
                    - usize::from(matches!(kind, BranchKind::Return { .. }));
                path.branches.push((from, to));
            }
        }
    }
    path
}

impl Path {
    pub fn parting(&self, other: &Self) -> Parting {
        let ends = |(from, to): &(Place, Option<Place>)| (from.location, to.map(|to| to.location));
        match self
            .branches
            .iter()
            .zip(&other.branches)
            .find(|(one, other)| ends(one) != ends(other))
        {
            // One took this branch, and the other went past it to a later one.
            Some(((one, _), (other, _))) => {
                Parting::At(*if one.location.offset() <= other.location.offset() {
                    one
                } else {
                    other
                })
            }
            None if self.is_whole && other.is_whole => Parting::Never,
            None => Parting::Unknown,
        }
    }
}
