//! Places in code, independent of where the code was loaded.

use serde::{Deserialize, Serialize};

use crate::recording::FileId;

/// One body of code with one set of names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ImageId(pub u32);

impl ImageId {
    pub const KERNEL: Self = Self(0);
    /// Addresses at which the recording knows of no mapping.
    pub const UNMAPPED: Self = Self(1);
    /// All code that programs made while they ran.
    pub const JIT: Self = Self(2);
    pub(super) const FIRST_FILE: u32 = 3;

    pub fn of_file(file: FileId) -> Self {
        let id = file.0.checked_add(Self::FIRST_FILE).filter(|id| id >> Location::IMAGE_BITS == 0);
        id.map_or(Self::UNMAPPED, Self)
    }

    /// Ids beyond the recording's files stand for code that the kernel generated.
    pub fn file(self) -> Option<FileId> {
        self.0.checked_sub(Self::FIRST_FILE).map(FileId)
    }
}

/// An image and an offset: into its file, or for kernel code the low bits of the address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location(u64);

impl Location {
    pub(super) const IMAGE_BITS: u32 = 20;
    const OFFSET_BITS: u32 = 40;
    pub(super) const MAX_OFFSET: u64 = (1 << Self::OFFSET_BITS) - 1;
    /// How many bits [`Self::to_bits`] uses.
    pub const BITS: u32 = Self::IMAGE_BITS + Self::OFFSET_BITS;

    pub const fn new(image: ImageId, offset: u64) -> Self {
        Self((image.0 as u64) << Self::OFFSET_BITS | offset & Self::MAX_OFFSET)
    }

    pub fn image(self) -> ImageId {
        ImageId((self.0 >> Self::OFFSET_BITS) as u32)
    }

    pub fn offset(self) -> u64 {
        self.0 & Self::MAX_OFFSET
    }

    /// The place `bytes` further on in the same image, or with wrapping, further back.
    pub fn plus(self, bytes: u64) -> Self {
        Self::new(self.image(), self.offset().wrapping_add(bytes))
    }

    /// Kernel code lies in the top 2 GiB, so the dropped bits are all ones.
    pub fn kernel_address(self) -> u64 {
        self.0 | !Self::MAX_OFFSET
    }

    pub fn to_bits(self) -> u64 {
        self.0
    }

    pub fn from_bits(bits: u64) -> Self {
        Self(bits & ((1 << Self::BITS) - 1))
    }
}

pub fn is_kernel_address(address: u64) -> bool {
    address >> 63 != 0
}
