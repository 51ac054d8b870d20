//! Address spaces over time: which file was mapped where.

use std::ops::Range;
use std::path::PathBuf;

/// One program's memory, from the fork or exec that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// The parent's space and the time of the fork. A child gets no records for what it inherits.
    forked_from: Option<(SpaceId, u64)>,
}

impl Space {
    fn split_at_time(&self, time: u64) -> (&[Mapping], &[Mapping]) {
        self.mappings.split_at(self.mappings.partition_point(|mapping| mapping.time <= time))
    }
}

#[derive(Default)]
pub struct Spaces {
    spaces: Vec<Space>,
    pub files: Vec<MappedFile>,
}

impl Spaces {
    pub(super) fn create(&mut self, forked_from: Option<(SpaceId, u64)>) -> SpaceId {
        self.spaces.push(Space { mappings: Vec::new(), forked_from });
        SpaceId(self.spaces.len() as u32 - 1)
    }

    pub(super) fn map(&mut self, space: SpaceId, mapping: Mapping) {
        self.spaces[space.0 as usize].mappings.push(mapping);
    }

    /// Trace time lags, so code can seem to run before it is mapped. An address that has no
    /// mapping yet gets the next one.
    pub fn find(&self, space: SpaceId, address: u64, time: u64) -> Option<&Mapping> {
        let space = &self.spaces[space.0 as usize];
        let ancestry = std::iter::successors(Some((space, time)), |(space, _)| {
            space.forked_from.map(|(parent, forked)| (&self.spaces[parent.0 as usize], forked))
        });
        let past = ancestry.flat_map(|(space, time)| space.split_at_time(time).0.iter().rev());
        past.chain(space.split_at_time(time).1).find(|mapping| mapping.addresses.contains(&address))
    }

    /// The times around `time` during which [`Self::find`] gives the same answers.
    pub fn stable_period(&self, space: SpaceId, time: u64) -> Range<u64> {
        let (past, future) = self.spaces[space.0 as usize].split_at_time(time);
        past.last().map_or(0, |mapping| mapping.time)
            ..future.first().map_or(u64::MAX, |mapping| mapping.time)
    }
}
