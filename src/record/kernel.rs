//! The running kernel's code and symbols. Its file on disk will not do, since it patches itself.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::elf::{FileHeader64, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};

use super::RecordError;
use super::machine::Obstacle;
use super::sys::PAGE_SIZE;
use crate::image::{demangle, its_thunks, kallsyms};
use crate::recording::write::{CodeSegment, RecordingDirectory, Synthetic, write_kcore};

const PAGE: u64 = PAGE_SIZE as u64;
/// No function is this long. It bounds the search for the end of one that nothing follows.
const MAX_FUNCTION_SIZE: u64 = 16 << 20;
const INT3: u8 = 0xcc;

/// The symbols of a kallsyms file, by address.
struct KernelSymbols<'a>(Vec<kallsyms::Entry<'a>>);

impl<'a> KernelSymbols<'a> {
    fn parse(text: &'a [u8]) -> Self {
        let mut symbols: Vec<_> = kallsyms::entries(text).collect();
        symbols.sort_by_key(|symbol| symbol.address);
        Self(symbols)
    }

    fn address_of(&self, name: &str) -> Option<u64> {
        let symbol = self.0.iter().find(|symbol| symbol.name == name.as_bytes())?;
        Some(symbol.address)
    }

    fn between(&self, first: &str, last: &str) -> Option<Range<u64>> {
        Some(self.address_of(first)?..self.address_of(last)?)
    }

    /// From a symbol to the next higher one.
    fn extent(&self, address: u64) -> Range<u64> {
        let next = self.0.partition_point(|symbol| symbol.address <= address);
        let limit = address.saturating_add(MAX_FUNCTION_SIZE).min(u64::MAX - PAGE);
        address..self.0.get(next).map_or(limit, |next| next.address.min(limit))
    }
}

pub(super) struct RunningKernel {
    proc: PathBuf,
    /// Samples can do without it.
    kcore: Option<File>,
    /// Addresses, and where they start in `kcore`.
    segments: Vec<(Range<u64>, u64)>,
}

impl RunningKernel {
    pub fn open(needs_code: bool) -> Result<Self, Obstacle> {
        Self::open_in(Path::new("/proc"), needs_code)
    }

    pub fn check_symbols_visible() -> Result<(), Obstacle> {
        check_symbols_visible(Path::new("/proc"))
    }

    pub fn check_code_readable() -> Result<(), Obstacle> {
        read_segments(Path::new("/proc")).map(drop).map_err(Obstacle::KcoreHidden)
    }

    fn open_in(proc: &Path, needs_code: bool) -> Result<Self, Obstacle> {
        let kernel = match read_segments(proc) {
            Ok(kernel) => kernel,
            Err(error) if needs_code => return Err(Obstacle::KcoreHidden(error)),
            Err(_) => Self { proc: proc.to_owned(), kcore: None, segments: Vec::new() },
        };
        check_symbols_visible(proc)?;
        Ok(kernel)
    }

    pub fn read(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let end = address.checked_add(length)?;
        let holds = |(range, _): &&(Range<u64>, u64)| range.start <= address && end <= range.end;
        let (range, offset) = self.segments.iter().find(holds)?;
        let mut bytes = vec![0; length as usize];
        let position = offset + (address - range.start);
        self.kcore.as_ref()?.read_exact_at(&mut bytes, position).ok()?;
        Some(bytes)
    }

    fn kallsyms(&self) -> Result<Vec<u8>, RecordError> {
        fs::read(self.proc.join("kallsyms"))
            .map_err(RecordError::while_trying_to("read /proc/kallsyms"))
    }

    /// Where the functions with this name lie.
    pub fn functions(&self, name: &str) -> Result<Vec<Range<u64>>, RecordError> {
        let kallsyms = self.kallsyms()?;
        let symbols = KernelSymbols::parse(&kallsyms);
        // Only Rust's names are mangled here.
        let is_named = |symbol: &[u8]| {
            symbol == name.as_bytes() || (symbol.starts_with(b"_R") && demangle(symbol) == name)
        };
        let named = symbols.0.iter().filter(|symbol| symbol.is_code && is_named(symbol.name));
        Ok(named.map(|symbol| symbols.extent(symbol.address)).collect())
    }

    /// Writes `kcore_dir`, and gives the records that place the kernel and its modules.
    pub fn save(&self, directory: &RecordingDirectory) -> Result<Vec<u8>, RecordError> {
        let kallsyms = self.kallsyms()?;
        // A kernel built without modules has no such file.
        let modules = fs::read_to_string(self.proc.join("modules")).unwrap_or_default();
        let symbols = KernelSymbols::parse(&kallsyms);
        let text = symbols.between("_text", "_etext").ok_or(Obstacle::KallsymsHidden)?;
        let code = self.kcore.as_ref().map(|_| self.read_code(&symbols, &text)).transpose()?;

        let write = || {
            directory.create_file("kcore_dir/kallsyms")?.write_all(&kallsyms)?;
            directory.create_file("kcore_dir/modules")?.write_all(modules.as_bytes())?;
            code.iter()
                .try_for_each(|code| write_kcore(directory.create_file("kcore_dir/kcore")?, code))
        };
        write().map_err(RecordError::Write)?;
        let (start, length) = (text.start, text.end.saturating_sub(text.start));
        let mut records = Synthetic::kernel_mapping("[kernel.kallsyms]_text", start, length, start);
        records.extend(modules.lines().filter_map(module_mapping).flatten());
        Ok(records)
    }

    /// The main text, and the pages of every other function: modules, BPF, trampolines and thunks.
    fn read_code(
        &self,
        symbols: &KernelSymbols<'_>,
        text: &Range<u64>,
    ) -> Result<Vec<CodeSegment>, Obstacle> {
        let address = text.start - text.start % PAGE;
        let bytes = self.read(address, text.end.next_multiple_of(PAGE).saturating_sub(address));
        let unreadable = || Obstacle::KcoreHidden(io::Error::other("it lacks the kernel's text"));
        let bytes = bytes.ok_or_else(unreadable)?;
        let main = CodeSegment { address, bytes };
        let main_pages = main.address..main.address + main.bytes.len() as u64;
        // Boot-time code was freed long ago, and its pages may hold anybody's data by now.
        let freed = symbols.between("__init_begin", "__init_end");
        let freed = freed.or(symbols.between("_sinittext", "_einittext")).unwrap_or(0..0);
        let is_wanted = |symbol: &&kallsyms::Entry| {
            let is_freed = (freed.start..=freed.end).contains(&symbol.address);
            symbol.is_code && !is_freed && !main_pages.contains(&symbol.address)
        };

        let mut others: Vec<CodeSegment> = Vec::new();
        let mut next_page = 0;
        for symbol in symbols.0.iter().filter(is_wanted) {
            let extent = symbols.extent(symbol.address);
            let first_page = (extent.start - extent.start % PAGE).max(next_page);
            for page in (first_page..extent.end).step_by(PAGE_SIZE) {
                // Each allocation ends in a guard page, which reads as zeros, or in INT3 filler.
                let is_code = |bytes: &Vec<u8>| bytes.iter().any(|&byte| byte != 0 && byte != INT3);
                let bytes = self.read(page, PAGE).filter(is_code);
                let Some(bytes) = bytes.filter(|_| !main_pages.contains(&page)) else {
                    break;
                };
                match others.last_mut() {
                    Some(last) if page == next_page => last.bytes.extend(bytes),
                    _ => others.push(CodeSegment { address: page, bytes }),
                }
                next_page = page + PAGE;
            }
        }
        others.push(main);
        if symbols.0.iter().any(|symbol| symbol.name.starts_with(b"__x86_indirect_its_thunk")) {
            others.extend(self.read_its_thunks(&others));
        }
        others.sort_by_key(|segment| segment.address);
        Ok(others)
    }

    /// Their pages have no symbols, so only the branches of the `copied` code lead to them.
    fn read_its_thunks(&self, copied: &[CodeSegment]) -> Vec<CodeSegment> {
        let is_copied = |address: u64| {
            copied.iter().any(|code| address.wrapping_sub(code.address) < code.bytes.len() as u64)
        };
        let mut pages = BTreeSet::new();
        for target in
            copied.iter().flat_map(|code| its_thunks::possible_targets(code.address, &code.bytes))
        {
            let page = target - target % PAGE;
            let is_thunk = |code: Vec<u8>| its_thunks::is_thunk(target, &code);
            if !pages.contains(&page)
                && !is_copied(target)
                && self.read(target, its_thunks::MAX_SIZE + 1).is_some_and(is_thunk)
            {
                pages.insert(page);
            }
        }
        let read = |address| Some(CodeSegment { address, bytes: self.read(address, PAGE)? });
        pages.into_iter().filter_map(read).collect()
    }
}

fn read_segments(proc: &Path) -> io::Result<RunningKernel> {
    let kcore = File::open(proc.join("kcore"))?;
    let cache = ReadCache::new(&kcore);
    // Containers cover the file with /dev/null.
    let not_elf = |_| io::Error::other("it is masked, or is not an ELF file");
    let header = FileHeader64::<LittleEndian>::parse(&cache).map_err(not_elf)?;
    let headers = header.program_headers(LittleEndian, &cache).map_err(not_elf)?;
    let loads = headers.iter().filter(|load| load.p_type(LittleEndian) == PT_LOAD);
    let segments = loads.map(|load| {
        let start = load.p_vaddr(LittleEndian);
        let end = start.saturating_add(load.p_filesz(LittleEndian));
        (start..end, load.p_offset(LittleEndian))
    });
    Ok(RunningKernel { proc: proc.to_owned(), segments: segments.collect(), kcore: Some(kcore) })
}

/// Reads only as far as the first function, since the whole file takes a while.
fn check_symbols_visible(proc: &Path) -> Result<(), Obstacle> {
    let file = File::open(proc.join("kallsyms")).map_err(|_| Obstacle::KallsymsHidden)?;
    let mut lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    let address =
        |line: Vec<u8>| Some(kallsyms::entries(&line).find(|entry| entry.is_code)?.address);
    match lines.find_map(address) {
        None | Some(0) => Err(Obstacle::KallsymsHidden),
        Some(_) => Ok(()),
    }
}

/// From a line of /proc/modules: name, size, users, dependants, state, address.
fn module_mapping(line: &str) -> Option<Vec<u8>> {
    let fields: Vec<_> = line.split(' ').collect();
    let [name, size, _, _, _, address, ..] = fields[..] else {
        return None;
    };
    let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
    Some(Synthetic::kernel_mapping(&format!("[{name}]"), address, size.parse().ok()?, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: u64 = 0xffff_ffff_8100_0000;

    /// One page for each byte of `pages`, and symbols placed by page number.
    fn fake_proc(pages: &[u8], symbols: &[(u64, &str)]) -> tempfile::TempDir {
        let proc = tempfile::tempdir().unwrap();
        let memory = CodeSegment {
            address: BASE,
            bytes: pages.iter().flat_map(|&byte| [byte; PAGE_SIZE]).collect(),
        };
        write_kcore(File::create(proc.path().join("kcore")).unwrap(), &[memory]).unwrap();
        let line = |(page, rest): &(u64, &str)| format!("{:x} {rest}\n", BASE + page * PAGE + 16);
        let kallsyms: String = symbols.iter().map(line).collect();
        fs::write(proc.path().join("kallsyms"), kallsyms).unwrap();
        proc
    }

    #[test]
    fn all_code_is_copied_and_no_data() {
        let proc = fake_proc(
            b"TTdi\0MMd\0BBB\xcc?\0F\0?",
            &[
                (0, "T _text"),
                (1, "T _etext"),
                (2, "D data"),
                (3, "T _sinittext"),
                (3, "T _einittext"),
                (5, "t first\t[module]"),
                (6, "t last\t[module]"),
                (9, "t bpf_prog_long\t[bpf]"),
                (15, "t ftrace_trampoline\t[__builtin__ftrace]"),
            ],
        );
        let kernel = RunningKernel::open_in(proc.path(), true).unwrap();
        let module_data = format!("{:x} d table\t[module]\n", BASE + 7 * PAGE);
        let kallsyms = [kernel.kallsyms().unwrap(), module_data.into_bytes()].concat();
        let symbols = KernelSymbols::parse(&kallsyms);
        let text = symbols.between("_text", "_etext").unwrap();
        let describe = |segment: &CodeSegment| {
            let pages = segment.bytes.iter().step_by(PAGE_SIZE).map(|&byte| char::from(byte));
            format!("{} {}", (segment.address - BASE) / PAGE, String::from_iter(pages))
        };
        let copied: Vec<_> =
            kernel.read_code(&symbols, &text).unwrap().iter().map(describe).collect();
        assert_eq!(copied, ["0 TT", "5 MM", "9 BBB", "15 F"]);
    }

    #[test]
    fn the_pages_of_its_thunks_are_copied_too() {
        const THUNKS: u64 = 0xffff_ffff_c000_0000;
        let proc = fake_proc(
            b"T",
            &[(0, "T _text"), (0, "T __x86_indirect_its_thunk_rax"), (1, "T _etext")],
        );
        let mut text = vec![INT3; 2 * PAGE_SIZE];
        for (at, target) in [(16, THUNKS + 32), (21, THUNKS + PAGE + 32)] {
            let distance = (target - (BASE + at as u64 + 5)) as u32;
            text[at..at + 5].copy_from_slice(&[&[0xe8][..], &distance.to_le_bytes()].concat());
        }
        let mut thunks = vec![INT3; 2 * PAGE_SIZE];
        thunks[32..34].copy_from_slice(&[0xff, 0xe0]);
        let memory =
            [(BASE, text), (THUNKS, thunks)].map(|(address, bytes)| CodeSegment { address, bytes });
        write_kcore(File::create(proc.path().join("kcore")).unwrap(), &memory).unwrap();

        let kernel = RunningKernel::open_in(proc.path(), true).unwrap();
        let kallsyms = kernel.kallsyms().unwrap();
        let copied =
            kernel.read_code(&KernelSymbols::parse(&kallsyms), &(BASE..BASE + PAGE)).unwrap();
        let extents = Vec::from_iter(copied.iter().map(|code| (code.address, code.bytes.len())));
        assert_eq!(extents, [(BASE, PAGE_SIZE), (THUNKS, PAGE_SIZE)]);
    }

    #[test]
    fn a_hidden_kernel_is_explained() {
        let proc = fake_proc(b"T", &[]);
        fs::write(proc.path().join("kallsyms"), "0000000000000000 T _text\n").unwrap();
        assert!(matches!(RunningKernel::open_in(proc.path(), true), Err(Obstacle::KallsymsHidden)));
        fs::write(proc.path().join("kcore"), "").unwrap();
        assert!(matches!(RunningKernel::open_in(proc.path(), true), Err(Obstacle::KcoreHidden(_))));
        fs::write(proc.path().join("kallsyms"), "ffffffff81000000 T _text\n").unwrap();
        assert!(RunningKernel::open_in(proc.path(), false).is_ok());
    }
}
