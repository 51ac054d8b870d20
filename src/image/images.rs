//! All of a recording's code, loaded when it is first needed.

use std::ops::Range;
use std::sync::OnceLock;

use memmap2::Mmap;

use super::binary::{Binary, Extent};
use super::code::Code;
use super::debug::files::DebugFiles;
use super::elf::ElfFile;
use super::jit::Jit;
use super::kernel::{Kernel, KernelCode};
use super::location::{ImageId, Location, is_kernel_address};
use super::role::{Handled, Role};
use super::scopes::Scopes;
use super::search::{Missing, SearchPaths};
use super::unwind::RbxRule;
use crate::error::Result;
use crate::recording::memory::is_anonymous;
use crate::recording::{
    Capture, FileId, FileVersion, KernelSymbol, MappedFile, SpaceId, Spaces, map_with_version,
    stable_hash,
};

pub(super) enum Contents {
    Elf(Box<Binary>),
    /// Machine code and nothing else, for bare traces.
    Plain(Mmap, FileVersion),
    Missing(Missing),
}

pub(super) struct File {
    pub(super) recorded: MappedFile,
    pub(super) is_anonymous: bool,
    pub(super) contents: OnceLock<Contents>,
}

pub(super) enum Image<'a> {
    Kernel,
    Unmapped,
    Jit,
    File(&'a File),
    /// One function that the kernel made while it ran.
    Generated(&'a KernelSymbol),
}

/// The function that an instruction belongs to.
pub struct Function {
    /// Its first instruction, which identifies it.
    pub start: Location,
    /// How many bytes of it are left, from the instruction on.
    pub remaining: u64,
    pub role: Role,
}

pub struct Images {
    pub(super) paths: SearchPaths,
    pub(super) is_raw: bool,
    pub(super) is_self_contained: bool,
    pub(super) files: Vec<File>,
    pub(super) kernel: Kernel,
    /// In address order, then in time order.
    generated: Vec<KernelSymbol>,
    jit: Jit,
    pub scopes: Scopes,
}

impl Images {
    pub fn open(capture: &Capture, paths: SearchPaths, warnings: &mut Vec<String>) -> Result<Self> {
        let paths = paths.with_defaults(capture);
        let history = &capture.history;
        let files = history.tasks.spaces.files.iter();
        let mut generated = history.kernel.symbols.clone();
        generated.sort_by_key(|symbol| symbol.address);
        generated.truncate(
            ((1 << Location::IMAGE_BITS) - ImageId::FIRST_FILE as usize)
                .saturating_sub(files.len()),
        );
        let mut kernel = Kernel::open(&paths, &history.kernel, warnings)?;
        if history.samples.iter().any(|sample| is_kernel_address(sample.ip)) {
            kernel.find_names(&paths, &history.kernel);
        }
        Ok(Self {
            kernel,
            files: files
                .map(|file| File {
                    recorded: file.clone(),
                    is_anonymous: is_anonymous(&file.path),
                    contents: OnceLock::new(),
                })
                .collect(),
            is_raw: capture.is_raw,
            is_self_contained: capture.is_self_contained(),
            generated,
            jit: Jit::load(capture, &paths),
            scopes: Scopes::default(),
            paths,
        })
    }

    pub(super) fn image(&self, id: ImageId) -> Image<'_> {
        match id {
            ImageId::KERNEL => Image::Kernel,
            ImageId::UNMAPPED => Image::Unmapped,
            ImageId::JIT => Image::Jit,
            ImageId(id) => {
                let index = (id - ImageId::FIRST_FILE) as usize;
                self.files.get(index).map_or_else(
                    || Image::Generated(&self.generated[index - self.files.len()]),
                    Image::File,
                )
            }
        }
    }

    pub(super) fn contents<'a>(&self, file: &'a File) -> &'a Contents {
        file.contents.get_or_init(|| self.find(&file.recorded))
    }

    fn find(&self, file: &MappedFile) -> Contents {
        let path = &file.path;
        let elf = if self.is_raw {
            ElfFile::open(path).or(Err(Missing::NotFound))
        } else {
            self.paths.find(file)
        };
        match elf {
            Ok(elf) => {
                Contents::Elf(Box::new(Binary::new(elf, DebugFiles::new(path, &self.paths))))
            }
            Err(missing) if self.is_raw => map_with_version(path)
                .map_or(Contents::Missing(missing), |(bytes, version)| {
                    Contents::Plain(bytes, version)
                }),
            Err(missing) => Contents::Missing(missing),
        }
    }

    /// The images that results so far may depend on, in order: the kernel and JIT code, which are
    /// found at the start, and each file whose code or symbols have been asked for.
    pub fn used(&self) -> Vec<ImageId> {
        let files = (0..).zip(&self.files).filter(|(_, file)| file.contents.get().is_some());
        let files = files.map(|(index, _)| ImageId::of_file(FileId(index)));
        [ImageId::KERNEL, ImageId::JIT].into_iter().chain(files).collect()
    }

    /// Changes with anything that could alter the image's code, functions or debug information.
    /// It is the same in every process, parses no symbols, and does not count as using the image.
    ///
    /// Using the image changes it only through debuginfod: when a download succeeds or fails.
    pub fn fingerprint(&self, image: ImageId) -> u64 {
        let of_contents = |contents: &Contents| match contents {
            Contents::Elf(binary) => binary.fingerprint(),
            Contents::Plain(_, version) => stable_hash(version),
            Contents::Missing(missing) => stable_hash(missing),
        };
        // The id may come from a damaged cache, so it need not name anything.
        let file = image.file().and_then(|file| self.files.get(file.0 as usize));
        match (image, file) {
            (_, Some(File { recorded, contents, .. })) => {
                contents.get().map_or_else(|| of_contents(&self.find(recorded)), of_contents)
            }
            (ImageId::JIT, _) => self.jit.fingerprint(),
            (ImageId::UNMAPPED, _) => 0,
            _ => self.kernel.fingerprint(),
        }
    }

    pub(super) fn binary(&self, image: ImageId) -> Option<&Binary> {
        let Image::File(file) = self.image(image) else { return None };
        let Contents::Elf(binary) = self.contents(file) else { return None };
        Some(binary)
    }

    /// Every mapped file that can be found.
    pub(super) fn binaries(&self) -> impl Iterator<Item = &Binary> {
        (0..self.files.len() as u32)
            .filter_map(|index| self.binary(ImageId::of_file(FileId(index))))
    }

    /// The names of the code that JITs and the kernel made while they ran.
    pub(super) fn generated_names(&self) -> impl Iterator<Item = String> {
        self.jit.names().chain(self.generated.iter().map(|symbol| symbol.name.clone()))
    }

    /// The bytes of a file from `location` on. Empty if they are missing.
    pub fn file_code(&self, location: Location) -> &[u8] {
        let Image::File(file) = self.image(location.image()) else { return &[] };
        let bytes = match self.contents(file) {
            Contents::Elf(binary) => binary.elf.bytes(),
            Contents::Plain(bytes, _) => bytes,
            Contents::Missing(_) => &[][..],
        };
        bytes.get(location.offset() as usize..).unwrap_or_default()
    }

    pub fn code(&self, spaces: &Spaces, space: SpaceId, address: u64, time: u64) -> Code<'_> {
        if is_kernel_address(address) && !self.is_raw {
            return self.kernel_code(address, time);
        }
        let Some(mapping) = spaces.find(space, address, time) else {
            let location = Location::new(ImageId::UNMAPPED, address);
            return Code { location, bytes: &[], limit: 0, patched: None };
        };
        if self.files[mapping.file.0 as usize].is_anonymous
            && let Some(code) = self.jit.code(spaces.lineage(space), address, time)
        {
            return code;
        }
        let offset = mapping.offset.wrapping_add(address - mapping.addresses.start);
        let location = Location::new(ImageId::of_file(mapping.file), offset);
        let bytes = self.file_code(location);
        // A stripped V8 has no symbols for its builtins, but names them like the code that it makes.
        if let Some((builtin, within)) = self.jit.builtin(spaces.lineage(space), address, time)
            && self.function(location, true).start.offset() != offset.wrapping_sub(within)
        {
            return Code { bytes, ..builtin };
        }
        Code { location, bytes, limit: mapping.addresses.end - address, patched: None }
    }

    fn kernel_code(&self, address: u64, time: u64) -> Code<'_> {
        let before =
            &self.generated[..self.generated.partition_point(|symbol| symbol.address <= address)];
        let nearest = before.iter().enumerate().rev().take_while(|(_, symbol)| {
            Some(symbol.address) == before.last().map(|last| last.address)
        });
        let covering = nearest.filter(|(_, symbol)| address - symbol.address < symbol.size.into());
        let latest =
            covering.reduce(|later, earlier| if later.1.time <= time { later } else { earlier });
        let image = latest.map_or(ImageId::KERNEL, |(index, _)| {
            ImageId(ImageId::FIRST_FILE + (self.files.len() + index) as u32)
        });
        let KernelCode { bytes, limit, patched } = self.kernel.code(address, time);
        Code { location: Location::new(image, address), bytes, limit, patched }
    }

    /// For the target of a direct branch in the kernel's own code: `code`, or else a thunk that
    /// is presumed to be there.
    pub fn or_kernel_thunk<'a>(&self, code: Code<'a>) -> Code<'a> {
        let is_missing = code.location.image() == ImageId::KERNEL && code.bytes.is_empty();
        let thunk = is_missing.then(|| self.kernel.presume_thunk(code.location.kernel_address()));
        thunk.flatten().map_or(code, |bytes| Code { bytes, limit: bytes.len() as u64, ..code })
    }

    /// Whether a program, or a dynamic linker, starts here.
    pub fn is_entry_point(&self, location: Location) -> bool {
        self.elf(location.image()).and_then(ElfFile::entry_point) == Some(location.offset())
    }

    pub fn handled_by(&self, function: Location) -> Option<Handled> {
        (function.image() == ImageId::KERNEL).then(|| self.kernel.handled_by(function.offset()))?
    }

    /// With `show_plumbing`, stubs and fragments count as functions of their own.
    pub fn function(&self, location: Location, show_plumbing: bool) -> Function {
        let offset = location.offset();
        let mut extent = match (self.image(location.image()), self.binary(location.image())) {
            (_, Some(binary)) => binary.extent(offset),
            (Image::Kernel, _) => self.kernel.extent(offset),
            (Image::Jit, _) => self.jit.extent(offset),
            (Image::Generated(symbol), _) => {
                let start = symbol.address & Location::MAX_OFFSET;
                Extent::new(start..start + u64::from(symbol.size), Role::Plain)
            }
            _ => Extent::new(0..u64::MAX, Role::Unnamed),
        };
        if show_plumbing && extent.role.is_plumbing() {
            extent = Extent::new(extent.offsets, Role::Plain);
        }
        Function {
            start: Location::new(location.image(), extent.parent.unwrap_or(extent.offsets.start)),
            remaining: extent.offsets.end.saturating_sub(offset),
            role: extent.role,
        }
    }

    /// The name of the function that starts at `start`, or else its file and linked address.
    pub fn function_name(&self, start: Location) -> String {
        let (image, offset) = (start.image(), start.offset());
        let (name, address) = match (self.image(image), self.binary(image)) {
            (_, Some(binary)) => {
                (binary.name(offset), binary.elf.address(offset).unwrap_or(offset))
            }
            // All that no symbol covers is one function, whose start means nothing.
            (Image::Kernel, _) if offset == 0 => return "[kernel]".into(),
            (Image::Kernel, _) => (self.kernel.name(offset), start.kernel_address()),
            (Image::Jit, _) => return self.jit.name(offset),
            (Image::Generated(symbol), _) => return symbol.name.clone(),
            _ => (None, offset),
        };
        name.unwrap_or_else(|| format!("{}+{address:#x}", self.file_name(image)))
    }

    /// Whether a JIT made the function from the user's code, or from a library's.
    pub fn is_managed(&self, start: Location) -> bool {
        start.image() == ImageId::JIT && self.jit.is_managed(start.offset())
    }

    pub fn has_managed_code(&self) -> bool {
        self.jit.has_managed_code()
    }

    pub fn is_kernel(&self, image: ImageId) -> bool {
        matches!(self.image(image), Image::Kernel | Image::Generated(_))
    }

    /// The address that a disassembler shows for it, or else its offset.
    pub fn linked_address(&self, location: Location) -> u64 {
        let in_file = || self.elf(location.image())?.address(location.offset());
        match self.is_kernel(location.image()) {
            true => location.kernel_address(),
            false => in_file().unwrap_or(location.offset()),
        }
    }

    /// The start and the mangled name of each of a file's functions, without their fragments.
    pub fn symbols(&self, image: ImageId) -> impl Iterator<Item = (Location, String)> {
        let symbols = self.binary(image).into_iter().flat_map(|binary| binary.symbols().all());
        symbols
            .map(move |(offset, name)| {
                (Location::new(image, offset), String::from_utf8_lossy(name).into())
            })
            .filter(|&(start, _)| self.function(start, false).start == start)
    }

    pub fn path(&self, image: ImageId) -> String {
        match self.image(image) {
            Image::Kernel | Image::Generated(_) => "[kernel.kallsyms]".into(),
            Image::Unmapped => "[unmapped]".into(),
            Image::Jit => "[jit]".into(),
            Image::File(file) => file.recorded.path.to_string_lossy().into_owned(),
        }
    }

    pub fn file_name(&self, image: ImageId) -> String {
        match self.image(image) {
            Image::Kernel | Image::Generated(_) => "kernel".into(),
            _ => self.path(image).rsplit('/').next().unwrap_or_default().into(),
        }
    }

    /// The offsets of the calls whose exceptions land at `pad`. Empty if it is no landing pad.
    pub fn calls_landing_at(&self, pad: Location) -> Vec<Range<u64>> {
        self.binary(pad.image())
            .and_then(|binary| binary.calls_landing_at(pad.offset()))
            .unwrap_or_default()
    }

    pub fn rbx_rule(&self, instruction: Location) -> RbxRule {
        let binary = self.binary(instruction.image());
        binary.and_then(|binary| binary.rbx_rule(instruction.offset())).unwrap_or_default()
    }

    /// The file that a mapping stood for, if it was found.
    pub fn elf(&self, image: ImageId) -> Option<&ElfFile> {
        self.binary(image).map(|binary| &binary.elf)
    }
}
