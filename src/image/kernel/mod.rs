//! The kernel's code as it ran: a copy of its memory, and the changes made during the trace.

mod patches;

use std::path::Path;
use std::sync::OnceLock;

use self::patches::PatchSites;
use super::binary::Extent;
use super::elf::ElfFile;
use super::kallsyms;
use super::location::Location;
use super::role::Role;
use super::search::{SearchPaths, has_build_id};
use super::shared::Shared;
use super::symbols::{Symbol, Symbols};
use crate::error::{Error, Result};
use crate::recording::{FileVersion, KernelHistory, map_file, map_with_version, stable_hash};

enum Text {
    Kcore {
        kcore: ElfFile,
        kallsyms: Option<(Shared, FileVersion)>,
    },
    /// `slide` is what KASLR added to each linked address.
    Vmlinux {
        elf: ElfFile,
        slide: u64,
    },
    /// A copy of kallsyms, which is all that samples need.
    Names(Shared),
    Absent,
}

impl Text {
    fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        match self {
            Self::Kcore { kcore, .. } => kcore.bytes_at(address),
            Self::Vmlinux { elf, slide } => elf.bytes_at(address.wrapping_sub(*slide)),
            Self::Names(_) | Self::Absent => None,
        }
    }
}

pub struct KernelCode<'a> {
    pub bytes: &'a [u8],
    /// Instructions that start this many bytes on, or further, must be looked up again.
    pub limit: u64,
    /// For code that changed: the start of its site, and its version.
    pub patched: Option<(u64, usize)>,
}

pub struct Kernel {
    text: Text,
    sites: PatchSites,
    symbols: OnceLock<Symbols>,
}

impl Kernel {
    pub fn open(
        paths: &SearchPaths,
        history: &KernelHistory,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let text = if let Some(directory) =
            paths.kcore_dir.as_ref().filter(|directory| directory.exists())
        {
            let path = directory.join("kcore");
            match ElfFile::open(&path) {
                Ok(kcore) => Text::Kcore {
                    kcore,
                    kallsyms: map_with_version(&directory.join("kallsyms"))
                        .ok()
                        .map(|(text, version)| (Shared::Mapped(text.into()), version)),
                },
                Err(cause) => {
                    warnings.push(Error::reading(&path)(cause).to_string());
                    Text::Absent
                }
            }
        } else if let Some(path) = &paths.vmlinux {
            warnings.push(
                "vmlinux is not the code that ran, because the kernel patches itself at boot: expect \
                 decode errors and no modules. A recording with kcore has neither problem"
                    .into(),
            );
            open_vmlinux(path, history)?
        } else {
            Text::Absent
        };
        let sites = PatchSites::new(&history.patches, |address| text.bytes_at(address));
        Ok(Self { text, sites, symbols: OnceLock::new() })
    }

    pub fn fingerprint(&self) -> u64 {
        match &self.text {
            Text::Kcore { kcore, kallsyms } => stable_hash((
                "kcore",
                kcore.version(),
                kallsyms.as_ref().map(|(_, version)| version),
            )),
            Text::Vmlinux { elf, .. } => stable_hash(("vmlinux", elf.version())),
            Text::Names(kallsyms) => stable_hash(("names", &kallsyms[..])),
            Text::Absent => 0,
        }
    }

    pub fn code(&self, address: u64, time: u64) -> KernelCode<'_> {
        match self.sites.find(address) {
            Ok(site) => {
                let (version, bytes) = site.at(time);
                KernelCode {
                    bytes: &bytes[(address - site.addresses.start) as usize..],
                    limit: site.addresses.end - address,
                    patched: Some((site.addresses.start, version)),
                }
            }
            Err(next) => KernelCode {
                bytes: self.text.bytes_at(address).unwrap_or_default(),
                limit: next - address,
                patched: None,
            },
        }
    }

    /// For want of the kernel's code, looks for the names that it had in the recorded boot.
    pub fn find_names(&mut self, paths: &SearchPaths, history: &KernelHistory) {
        let (Text::Absent, Some(id), Some((name, address))) =
            (&self.text, &history.build_id, &history.reference)
        else {
            return;
        };
        let has = |bytes: &[u8], part: &[u8]| memchr::memmem::find(bytes, part).is_some();
        let cached = paths.build_id_dirs.iter().filter_map(|cache| {
            map_file(&super::search::build_id_link(cache, id).join("kallsyms")).ok()
        });
        let running = || {
            std::fs::read("/sys/kernel/notes")
                .ok()
                .filter(|notes| has(notes, id))
                .and_then(|_| std::fs::read("/proc/kallsyms").ok())
        };
        let anchor = format!("{address:016x} T {name}\n");
        let mut copies =
            cached.map(|copy| copy.to_vec()).chain(std::iter::once_with(running).flatten());
        self.text = copies
            .find(|copy| has(copy, anchor.as_bytes()))
            .map_or(Text::Absent, |copy| Text::Names(Shared::Owned(copy.into())));
    }

    pub fn bare_names(&self) -> Option<&[u8]> {
        let Text::Names(kallsyms) = &self.text else { return None };
        Some(kallsyms)
    }

    fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| match &self.text {
            Text::Vmlinux { elf, slide } => Symbols::of_elf([elf], |address| {
                Some(address.wrapping_add(*slide) & Location::MAX_OFFSET)
            }),
            Text::Kcore { kallsyms: Some((text, _)), .. } | Text::Names(text) => {
                kallsyms_symbols(text.clone())
            }
            _ => kallsyms_symbols(Shared::Owned(Default::default())),
        })
    }

    pub fn extent(&self, offset: u64) -> Extent {
        let (symbol, offsets) = self.symbols().around(offset);
        let Some(name) = symbol.map(|symbol| self.symbols().name(symbol)) else {
            return Extent::new(offsets, Role::Unnamed);
        };
        let role = Role::of_kernel_function(name);
        let parent = (role == Role::Fragment).then(|| self.symbols().parent(name));
        Extent { offsets, role, parent: parent.flatten() }
    }

    pub fn name(&self, offset: u64) -> Option<String> {
        Some(super::demangle(self.symbols().name(self.symbols().starting_at(offset)?)))
    }

    pub fn explain_missing(&self) -> String {
        match self.text {
            Text::Names(_) | Text::Absent => "the kernel's code is not in the recording; record with kcore (`perf record --kcore`), \
                or pass --kcore-dir DIR or --vmlinux FILE",
            Text::Vmlinux { .. } => "kernel code outside vmlinux ran; pass --kcore-dir DIR",
            Text::Kcore { .. } => "kernel code that is not in kcore ran; if a module was loaded while recording, record again",
        }
        .into()
    }

    /// Set once kernel code has turned out to have no names.
    pub fn warning(&self) -> Option<String> {
        (matches!(self.text, Text::Kcore { .. }) && self.symbols.get()?.is_empty()).then(|| {
            "kallsyms is missing or its addresses are hidden, so kernel functions have no names; \
             record as root, after `sysctl kernel.kptr_restrict=0`"
                .into()
        })
    }
}

/// The kernel's functions. A list whose addresses were hidden gives none.
pub(super) fn kallsyms_symbols(text: Shared) -> Symbols {
    // A section's bounds share an address with a function, and would hide its name.
    let is_bound = |name: &[u8]| {
        name.starts_with(b"_") && (name.ends_with(b"text_start") || name.ends_with(b"text_end"))
    };
    let mut symbols = Vec::with_capacity(text.len() / 32);
    for kallsyms::Entry { address, is_code, is_local, name } in kallsyms::entries(&text) {
        if is_code && address >= !Location::MAX_OFFSET && !is_bound(name) {
            symbols.push(Symbol::new(&text, name, address & Location::MAX_OFFSET, 0, is_local));
        }
    }
    Symbols::new(vec![text], *b"\t\n", symbols)
}

fn open_vmlinux(path: &Path, history: &KernelHistory) -> Result<Text> {
    let elf = ElfFile::open(path).map_err(Error::reading(path))?;
    if history.build_id.as_ref().is_some_and(|id| !has_build_id(&elf, id)) {
        return Err(Error::format(
            path,
            "its build id is not the recorded kernel's; pass the vmlinux of the kernel that ran",
        ));
    }
    let slide = history.reference.as_ref().map_or(0, |(name, address)| {
        let symbol = elf
            .functions()
            .find(|symbol| symbol.name() == name.as_bytes())
            .map(|symbol| symbol.address);
        symbol
            .or_else(|| Some(elf.section(".text")?.address))
            .map_or(0, |linked| address.wrapping_sub(linked))
    });
    Ok(Text::Vmlinux { elf, slide })
}
