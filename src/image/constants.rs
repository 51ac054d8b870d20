//! A process's read-only data. A recording has only its mappings of code, which place the rest.

use super::images::Images;
use super::location::ImageId;
use crate::recording::Mapping;

impl Images {
    /// The bytes from `address` on, if one of the files that are mapped around it has them.
    pub fn constant<'m>(
        &self,
        newest_first: impl Iterator<Item = &'m Mapping>,
        address: u64,
    ) -> Option<&[u8]> {
        let (below, above): (Vec<_>, Vec<_>) =
            newest_first.partition(|mapping| mapping.addresses.start <= address);
        let distance = |mapping: &&Mapping| mapping.addresses.start.abs_diff(address);
        let neighbours = [below, above].map(|side| side.into_iter().min_by_key(distance));
        neighbours.into_iter().flatten().find_map(|mapping| {
            let elf = self.elf(ImageId::of_file(mapping.file))?;
            let code = elf.segments().iter().filter(|segment| segment.is_code);
            let code = code.min_by_key(|segment| segment.offset.abs_diff(mapping.offset))?;
            let offset = address.wrapping_sub(mapping.addresses.start).wrapping_add(mapping.offset);
            elf.bytes_at(offset.wrapping_sub(code.offset).wrapping_add(code.addresses.start))
        })
    }
}
