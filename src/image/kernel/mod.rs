//! The kernel's code as it ran: a copy of its memory, and the changes made during the trace.

pub mod its_thunks;
mod patches;
pub(super) mod symbol_table;

use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use self::patches::PatchSites;
use self::symbol_table::{Boot, SymbolTable};
use super::binary::Extent;
use super::elf::ElfFile;
use super::kallsyms;
use super::location::Location;
use super::role::{Handled, Role};
use super::search::{SearchPaths, has_build_id};
use super::shared::Shared;
use super::symbols::Symbols;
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
    /// Which boot kallsyms is from.
    boot: Boot,
    modules: Vec<Range<u64>>,
    symbols: OnceLock<SymbolTable>,
    has_presumed_thunks: AtomicBool,
}

impl Kernel {
    pub fn open(
        paths: &SearchPaths,
        history: &KernelHistory,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        // A recording of samples may have only the names.
        let has_only_names = |directory: &Path| {
            directory.join("kallsyms").exists() && !directory.join("kcore").exists()
        };
        let text = if let Some(directory) = paths
            .kcore_dir
            .as_ref()
            .filter(|directory| directory.exists() && !has_only_names(directory))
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
        let boot = match &text {
            Text::Kcore { kcore, kallsyms: Some((names, _)) } => boot_of(names, kcore, history),
            _ => Boot::Same,
        };
        Ok(Self {
            text,
            sites,
            boot,
            modules: history.modules.clone(),
            symbols: OnceLock::new(),
            has_presumed_thunks: AtomicBool::new(false),
        })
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

    /// For want of the kernel's code, looks for the names of the same build, best of the same boot.
    pub fn find_names(&mut self, paths: &SearchPaths, history: &KernelHistory) {
        let (Text::Absent, Some((name, address))) = (&self.text, &history.reference) else {
            return;
        };
        let id = history.build_id.as_ref();
        let has = |bytes: &[u8], part: &[u8]| memchr::memmem::find(bytes, part).is_some();
        let caches = paths.build_id_dirs.iter();
        let folders = caches.filter_map(|cache| Some(super::search::build_id_link(cache, id?)));
        let folders = paths.kcore_dir.iter().cloned().chain(folders);
        let cached = folders.filter_map(|folder| map_file(&folder.join("kallsyms")).ok());
        let running = || {
            std::fs::read("/sys/kernel/notes")
                .ok()
                .filter(|notes| id.is_some_and(|id| has(notes, id)))
                .and_then(|_| std::fs::read("/proc/kallsyms").ok())
        };
        let copies =
            cached.map(|copy| copy.to_vec()).chain(std::iter::once_with(running).flatten());
        for copy in copies {
            // Hidden addresses are zero.
            let listed =
                kallsyms::address_of(&copy, name).filter(|&listed| listed != 0 && *address != 0);
            let Some(slide) = listed.map(|listed| address.wrapping_sub(listed)) else { continue };
            self.boot = if slide == 0 { Boot::Same } else { Boot::Moved(slide) };
            self.text = Text::Names(Shared::Owned(copy.into()));
            if self.boot == Boot::Same {
                break;
            }
        }
    }

    pub fn bare_names(&self) -> Option<&[u8]> {
        let Text::Names(kallsyms) = &self.text else { return None };
        Some(kallsyms)
    }

    fn symbols(&self) -> &SymbolTable {
        let of_kallsyms = |text| SymbolTable::of_kallsyms(text, self.boot, &self.modules);
        self.symbols.get_or_init(|| match &self.text {
            Text::Vmlinux { elf, slide } => SymbolTable::whole(Symbols::of_elf([elf], |address| {
                Some(address.wrapping_add(*slide) & Location::MAX_OFFSET)
            })),
            Text::Kcore { kallsyms: Some((text, _)), .. } | Text::Names(text) => {
                of_kallsyms(text.clone())
            }
            _ => of_kallsyms(Shared::Owned(Default::default())),
        })
    }

    pub fn extent(&self, offset: u64) -> Extent {
        let address = offset | !Location::MAX_OFFSET;
        let is_thunk = self.text.bytes_at(address).is_some_and(|code| {
            its_thunks::is_thunk(address, code) && !self.symbols().has_symbol_in_page_of(offset)
        });
        if is_thunk || self.may_lack_thunk_at(address) {
            return Extent::new(offset..offset + its_thunks::MAX_SIZE, Role::Stub);
        }
        let extent = self.symbols().extent(offset);
        let Range { start, end } = extent.offsets;
        let limit = self.end_of_allocation(start | !Location::MAX_OFFSET) & Location::MAX_OFFSET;
        match extent.role {
            Role::Unnamed => extent,
            _ if offset > limit => Extent::new(limit + 1..end, Role::Unnamed),
            _ => Extent { offsets: start..end.min(limit + 1), ..extent },
        }
    }

    /// The last address that a function at `start` can have. kallsyms gives no sizes, so the last
    /// function of a module would otherwise take in whatever nameless code lies beyond it.
    fn end_of_allocation(&self, start: u64) -> u64 {
        let module = self.modules.iter().find(|module| module.contains(&start));
        let mut last_copied = None;
        if let Text::Kcore { kcore, .. } = &self.text {
            let mut next = Some(start);
            while let Some(address) = next
                && let Some(bytes) = kcore.bytes_at(address).filter(|bytes| !bytes.is_empty())
            {
                last_copied = Some(address + (bytes.len() as u64 - 1));
                next = address.checked_add(bytes.len() as u64);
            }
        }
        module.map(|module| module.end - 1).into_iter().chain(last_copied).min().unwrap_or(u64::MAX)
    }

    /// Copies of the kernel go by its symbols, so they often leave the thunks' pages out.
    fn may_lack_thunk_at(&self, address: u64) -> bool {
        its_thunks::could_start_at(address)
            && matches!(&self.text, Text::Kcore { kcore, .. } if !kcore.is_cut_short())
            && self.boot == Boot::Same
            && self.code(address, 0).bytes.is_empty()
            && !self.modules.iter().any(|module| module.contains(&address))
            && !self.symbols().has_symbol_in_page_of(address & Location::MAX_OFFSET)
    }

    /// Code for the missing target of a direct branch, if that can only be a thunk.
    pub fn presume_thunk(&self, address: u64) -> Option<&'static [u8]> {
        self.may_lack_thunk_at(address).then(|| {
            self.has_presumed_thunks.store(true, Relaxed);
            its_thunks::PRESUMED_CODE
        })
    }

    pub fn handled_by(&self, function: u64) -> Option<Handled> {
        Handled::by_kernel_function(self.symbols().name(function)?)
    }

    pub fn name(&self, offset: u64) -> Option<String> {
        self.symbols().name(offset).map(super::demangle)
    }

    /// As they are in the list of symbols.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.symbols().names()
    }

    /// For samples, which need no code.
    pub fn explain_nameless(&self) -> Option<String> {
        matches!(self.text, Text::Absent).then(|| {
            "the recorded kernel's kallsyms was not found; record with kcore (`perf record --kcore`), \
             or pass --buildid-dir DIR with a copy of the recording machine's ~/.debug, or --vmlinux FILE"
                .into()
        })
    }

    pub fn explain_missing(&self) -> String {
        match &self.text {
            Text::Kcore { kcore, .. } if kcore.is_cut_short() => "kcore is cut short; copy it again",
            Text::Kcore { .. } if self.boot == Boot::Other => "kernel code that is not in kcore ran, and kcore_dir is from another boot; \
                pass --kcore-dir DIR with the files that were saved with this recording",
            Text::Names(_) | Text::Absent => "the kernel's code is not in the recording; record with kcore (`perf record --kcore`), \
                or pass --kcore-dir DIR or --vmlinux FILE",
            Text::Vmlinux { .. } => "kernel code outside vmlinux ran; pass --kcore-dir DIR",
            Text::Kcore { .. } => "kernel code that is not in kcore ran; if a module was loaded while recording, record again",
        }
        .into()
    }

    pub fn explain_mismatch(&self) -> &'static str {
        match &self.text {
            Text::Vmlinux { .. } => "record with kcore (`perf record --kcore`)",
            _ if self.boot == Boot::Other => {
                "pass --kcore-dir DIR with the files that were saved with this recording"
            }
            _ => {
                "the kernel may have patched itself after kcore was copied; record as root, with Linux 5.9 or later, \
                so that its patches are recorded too"
            }
        }
    }

    /// What has turned out to be wrong with the code and the names that were asked for.
    pub fn warnings(&self) -> Vec<String> {
        let symbols = self.symbols.get().filter(|_| !matches!(self.text, Text::Absent));
        let thunks = self.has_presumed_thunks.load(Relaxed).then_some(
            "the kernel branched to nameless code that is not in kcore, which was presumed to be ITS thunks \
             of one indirect jump each; boot with indirect_target_selection=off to have none",
        );
        symbols.and_then(SymbolTable::warning).into_iter().chain(thunks).map(String::from).collect()
    }
}

/// Holds a kallsyms to where the recording says that the kernel was, or else to the kcore beside it.
fn boot_of(names: &[u8], kcore: &ElfFile, history: &KernelHistory) -> Boot {
    const PAGE: u64 = 4096;
    let starts_a_segment = |address: u64| {
        kcore.segments().iter().any(|segment| segment.addresses.start / PAGE == address / PAGE)
    };
    let is_same = match history
        .reference
        .as_ref()
        .filter(|(name, address)| !name.is_empty() && *address != 0)
    {
        Some((name, address)) => kallsyms::address_of(names, name) == Some(*address),
        None => kallsyms::address_of(names, "_text").is_none_or(starts_a_segment),
    };
    if is_same { Boot::Same } else { Boot::Other }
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
