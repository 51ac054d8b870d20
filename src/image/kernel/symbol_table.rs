//! The kernel's functions, as far as its list of symbols can be believed.
//!
//! kallsyms gives no sizes, so a function reaches to the next symbol. Where a list lacks symbols or
//! has those of another boot, that would give wrong names. Such places get no names instead.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::image::binary::Extent;
use crate::image::kallsyms::{self, Entry};
use crate::image::location::Location;
use crate::image::role::Role;
use crate::image::shared::Shared;
use crate::image::symbols::{Symbol, Symbols};

/// Where the kernel was in the boot that a list is from, compared with the recorded one.
#[derive(Clone, Copy, Hash, PartialEq, Eq)]
pub enum Boot {
    Same,
    /// The same build, which KASLR put this much higher in the recorded boot.
    Moved(u64),
    /// Elsewhere, and perhaps another build.
    Other,
}

#[derive(Clone, Copy)]
enum Flaw {
    Empty,
    OtherBoot,
    ModulesOfOtherBoot,
    CutShort,
    LacksModule,
}

pub struct SymbolTable {
    symbols: Symbols,
    /// The offsets that the list says nothing true about, in order, and why.
    holes: Option<(Vec<Range<u64>>, Flaw)>,
    was_hole_reached: AtomicBool,
}

fn offset(address: u64) -> u64 {
    address & Location::MAX_OFFSET
}

/// Where a list has data symbols, each module has a `__this_module`, after its local symbols.
fn ends_inside_a_module(text: &[u8]) -> bool {
    const MARK: &[u8] = b" __this_module";
    let tag = text.trim_ascii_end().rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
    let is_module = tag.starts_with(b"[") && tag != b"[bpf]" && !tag.starts_with(b"[__builtin__");
    let after_last_mark =
        || Some(text[memchr::memmem::rfind(text, MARK)? + MARK.len()..].trim_ascii_start());
    is_module && !after_last_mark().is_some_and(|rest| rest.starts_with(tag))
}

impl SymbolTable {
    pub fn whole(symbols: Symbols) -> Self {
        Self { symbols, holes: None, was_hole_reached: AtomicBool::new(false) }
    }

    /// `modules` are the addresses of those that were loaded in the recorded boot.
    pub fn of_kallsyms(text: Shared, boot: Boot, modules: &[Range<u64>]) -> Self {
        // A section's bounds share an address with a function, and would hide its name.
        let is_bound = |name: &[u8]| {
            name.starts_with(b"_") && (name.ends_with(b"text_start") || name.ends_with(b"text_end"))
        };
        let slide = if let Boot::Moved(slide) = boot { slide } else { 0 };
        let (mut symbols, mut end_of_text) = (Vec::with_capacity(text.len() / 32), None);
        let mut lists_data = false;
        for Entry { address, is_code, is_local, name } in kallsyms::entries(&text) {
            let start = offset(address.wrapping_add(slide));
            match name {
                b"_etext" => end_of_text = Some(start),
                b"_edata" => lists_data = true,
                _ => {}
            }
            if is_code && address >= !Location::MAX_OFFSET && !is_bound(name) {
                symbols.push(Symbol::new(&text, name, start, 0, is_local));
            }
        }
        let symbols = Symbols::new(vec![text.clone()], kallsyms::name_length, symbols);
        let last_start = symbols.around(u64::MAX).1.start;
        let from = |start: u64, flaw| Some((std::iter::once(start..u64::MAX).collect(), flaw));
        // The kernel's own symbols come first and in order. A module's are in no order, so after
        // a cut among those, nothing beyond the kernel's text is safe.
        let ends_inside_a_line = !text.ends_with(b"\n") && !text.ends_with(b"]");
        let is_cut = ends_inside_a_line || (lists_data && ends_inside_a_module(&text));
        let holes = match (boot, end_of_text) {
            _ if symbols.is_empty() => from(0, Flaw::Empty),
            (Boot::Other, _) => from(0, Flaw::OtherBoot),
            (_, None) => from(last_start, Flaw::CutShort),
            (Boot::Moved(_), Some(end)) => from(end, Flaw::ModulesOfOtherBoot),
            (_, Some(end)) if is_cut => from(end, Flaw::CutShort),
            _ => {
                let modules = modules.iter().filter(|module| module.start >= !Location::MAX_OFFSET);
                let modules = modules.map(|module| offset(module.start)..offset(module.end));
                let is_unlisted = |module: &Range<u64>| {
                    !module.is_empty() && symbols.around(module.end - 1).1.start < module.start
                };
                let mut unlisted: Vec<_> = modules.filter(is_unlisted).collect();
                unlisted.sort_by_key(|module| module.start);
                Some((unlisted, Flaw::LacksModule))
            }
        };
        Self { holes, ..Self::whole(symbols) }
    }

    /// The hole that `offset` is in, or else where the next one starts.
    fn hole(&self, offset: u64) -> Result<Range<u64>, u64> {
        let mut holes = self.holes.iter().flat_map(|(holes, _)| holes);
        match holes.find(|hole| offset < hole.end) {
            Some(hole) if hole.start <= offset => {
                self.was_hole_reached.store(true, Relaxed);
                Ok(hole.clone())
            }
            next => Err(next.map_or(u64::MAX, |hole| hole.start)),
        }
    }

    pub fn extent(&self, offset: u64) -> Extent {
        let next_hole = match self.hole(offset) {
            Ok(hole) => return Extent::new(hole, Role::Unnamed),
            Err(next) => next,
        };
        let (symbol, offsets) = self.symbols.around(offset);
        let offsets = offsets.start..offsets.end.min(next_hole);
        let Some(name) = symbol.and_then(|symbol| self.function_name(symbol)) else {
            return Extent::new(offsets, Role::Unnamed);
        };
        let role = Role::of_kernel_function(name);
        let parent = (role == Role::Fragment).then(|| self.symbols.parent(name));
        Extent { offsets, role, parent: parent.flatten() }
    }

    pub fn name(&self, offset: u64) -> Option<&[u8]> {
        self.hole(offset).err()?;
        self.function_name(self.symbols.starting_at(offset)?)
    }

    pub fn has_symbol_in_page_of(&self, offset: u64) -> bool {
        const IN_PAGE: u64 = 0xfff;
        self.symbols
            .around(offset | IN_PAGE)
            .0
            .is_some_and(|symbol| symbol.start >= offset & !IN_PAGE)
    }

    /// The end of the kernel's text is listed as code, but what follows it is not its body.
    fn function_name(&self, symbol: &Symbol) -> Option<&[u8]> {
        Some(self.symbols.name(symbol)).filter(|name| !matches!(*name, b"_etext" | b"_einittext"))
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.symbols.names()
    }

    /// Set once code has turned out to have no name because of the list.
    pub fn warning(&self) -> Option<&'static str> {
        let (_, flaw) = self.holes.as_ref().filter(|_| self.was_hole_reached.load(Relaxed))?;
        Some(match flaw {
            Flaw::Empty => {
                "kallsyms is missing, unreadable or has its addresses hidden, so kernel functions have no names; \
                 record as root, after `sysctl kernel.kptr_restrict=0`"
            }
            Flaw::OtherBoot => {
                "kallsyms is from another boot or has lost its start, so kernel functions have no names; \
                 pass --kcore-dir DIR with the files that were saved with this recording"
            }
            Flaw::ModulesOfOtherBoot => {
                "kallsyms is from another boot, so functions in kernel modules have no names; \
                 record with kcore (`perf record --kcore`)"
            }
            Flaw::CutShort => {
                "kallsyms is cut short, so some kernel functions have no names; copy it again"
            }
            Flaw::LacksModule => {
                "kallsyms lacks a module that ran, so its functions have no names: it is cut short or from \
                 another boot; copy it again"
            }
        })
    }
}
