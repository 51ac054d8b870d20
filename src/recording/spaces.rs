//! Address spaces over time: which file was mapped where.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::intervals::Intervals;

/// One program's memory, from the fork or exec that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpaceId(u32);

/// An index into [`Spaces::files`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(pub u32);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MappedFile {
    pub path: PathBuf,
    pub build_id: Option<Vec<u8>>,
}

pub struct Mapping {
    pub addresses: Range<u64>,
    pub file: FileId,
    /// The file offset of the first address.
    pub offset: u64,
    pub time: u64,
}

#[derive(Default)]
struct Space {
    /// In time order. Nothing reports an unmap, so a later mapping hides what it overlaps.
    mappings: Vec<Mapping>,
    places: Intervals,
    pid: u32,
    /// The parent's space and the time of the fork. A child gets no records for what it inherits.
    forked_from: Option<(SpaceId, u64)>,
}

impl Space {
    fn made_by(&self, time: u64) -> usize {
        self.mappings.partition_point(|mapping| mapping.time <= time)
    }
}

#[derive(Default)]
pub struct Spaces {
    spaces: Vec<Space>,
    pub files: Vec<MappedFile>,
}

impl Spaces {
    pub(super) fn create(&mut self, pid: u32, forked_from: Option<(SpaceId, u64)>) -> SpaceId {
        self.spaces.push(Space { pid, forked_from, ..Space::default() });
        SpaceId(self.spaces.len() as u32 - 1)
    }

    pub(super) fn map(&mut self, space: SpaceId, mapping: Mapping) {
        let space = &mut self.spaces[space.0 as usize];
        space.places.push(mapping.addresses.clone());
        space.mappings.push(mapping);
    }

    pub(super) fn mapping_count(&self) -> usize {
        self.spaces.iter().map(|space| space.mappings.len()).sum()
    }

    /// The mapping that holds `address` at `time`. Times in the trace run a little behind, so code
    /// can seem to run before it is mapped; it then gets the next mapping.
    pub fn find(&self, space: SpaceId, address: u64, time: u64) -> Option<&Mapping> {
        let past = self.ancestry(space, time).find_map(|(space, time)| {
            Some(&space.mappings[space.places.last_before(address, space.made_by(time))?])
        });
        let space = &self.spaces[space.0 as usize];
        past.or_else(|| {
            Some(&space.mappings[space.places.first_after(address, space.made_by(time))?])
        })
    }

    /// Those made by `time`, the newest first.
    pub fn mappings(&self, space: SpaceId, time: u64) -> impl Iterator<Item = &Mapping> {
        let spaces = self.ancestry(space, time);
        spaces.flat_map(|(space, time)| space.mappings[..space.made_by(time)].iter().rev())
    }

    /// The space, and then those that it was forked from, each with the time of the fork.
    fn ancestry(&self, space: SpaceId, time: u64) -> impl Iterator<Item = (&Space, u64)> {
        std::iter::successors(Some((&self.spaces[space.0 as usize], time)), |(space, _)| {
            space.forked_from.map(|(parent, forked)| (&self.spaces[parent.0 as usize], forked))
        })
    }

    /// The process whose space it is, and then those that it has inherited memory from.
    pub fn lineage(&self, space: SpaceId) -> impl Iterator<Item = u32> {
        self.ancestry(space, 0).map(|(space, _)| space.pid)
    }

    /// The processes that have mapped or inherited such a file.
    pub fn owners(&self, is_wanted: impl Fn(&MappedFile) -> bool) -> BTreeSet<u32> {
        let is_wanted: Vec<bool> = self.files.iter().map(is_wanted).collect();
        let mut has_one: Vec<bool> = Vec::new();
        for space in &self.spaces {
            let inherits = space.forked_from.is_some_and(|(parent, _)| has_one[parent.0 as usize]);
            has_one.push(
                inherits || space.mappings.iter().any(|mapping| is_wanted[mapping.file.0 as usize]),
            );
        }
        self.spaces
            .iter()
            .zip(has_one)
            .filter_map(|(space, has_one)| has_one.then_some(space.pid))
            .collect()
    }

    /// The first file that was mapped during `times` where another one had been.
    pub fn replacement(&self, space: SpaceId, times: RangeInclusive<u64>) -> Option<FileId> {
        let space = &self.spaces[space.0 as usize];
        let first = space.mappings.partition_point(|mapping| mapping.time < *times.start());
        (first..space.made_by(*times.end())).find_map(|index| {
            let Mapping { addresses, file, .. } = &space.mappings[index];
            let earlier = space.places.last_before(addresses.start, index)?;
            (space.mappings[earlier].file != *file).then_some(*file)
        })
    }

    /// The same for any space and any time.
    pub(super) fn any_replacement(&self) -> Option<&MappedFile> {
        let mut spaces = (0..self.spaces.len() as u32).map(SpaceId);
        let file = spaces.find_map(|space| self.replacement(space, 0..=u64::MAX))?;
        Some(&self.files[file.0 as usize])
    }

    /// The times around `time` during which [`Self::find`] gives the same answers.
    pub fn stable_period(&self, space: SpaceId, time: u64) -> Range<u64> {
        let space = &self.spaces[space.0 as usize];
        let (past, future) = space.mappings.split_at(space.made_by(time));
        past.last().map_or(0, |mapping| mapping.time)
            ..future.first().map_or(u64::MAX, |mapping| mapping.time)
    }
}
