//! A program made from a few lines of assembly.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSymbol};

use super::Run;

/// Where the linker puts the code, and where that is in the file.
pub const TEXT_ADDRESS: u64 = 0x40_1000;
pub const TEXT_OFFSET: u64 = 0x1000;

pub struct Program {
    pub path: PathBuf,
    labels: HashMap<String, u64>,
}

impl Program {
    /// Takes Intel syntax. A label that starts a line begins a function, unless it starts with `@`:
    /// those are places that a script can name, and the decoder never sees them.
    pub fn assemble(path: &Path, assembly: &str) -> Self {
        Self::assemble_at(path, assembly, &[(".text", TEXT_ADDRESS)])
    }

    /// The program starts at the first section's address.
    pub fn assemble_at(path: &Path, assembly: &str, sections: &[(&str, u64)]) -> Self {
        let mut source = String::from(".intel_syntax noprefix\n");
        let mut close = String::new();
        for line in assembly.lines().map(str::trim) {
            let label = line.split_once(": ").map(|(label, _)| label);
            if let Some(name) = label.filter(|label| !label.contains(['@', ' '])) {
                writeln!(source, "{close}\n.type {name}, @function").unwrap();
                close = format!(".size {name}, . - {name}");
            }
            if line.starts_with(".section") {
                writeln!(source, "{}", std::mem::take(&mut close)).unwrap();
            }
            writeln!(source, "{}", line.replace('@', "place.")).unwrap();
        }
        writeln!(source, "{close}").unwrap();
        let (text, object) = (path.with_extension("s"), path.with_extension("o"));
        fs::write(&text, source).unwrap();
        Run::of(Command::new("as").arg("-g").arg(&text).arg("-o").arg(&object)).succeeds();
        let mut link = Command::new("ld");
        link.args(sections.iter().map(|(name, at)| format!("--section-start={name}={at:#x}")));
        link.args([&format!("-e{:#x}", sections[0].1), "--build-id", "-o"]);
        Run::of(link.arg(path).arg(&object)).succeeds();

        let bytes = fs::read(path).unwrap();
        let labels = object::File::parse(&*bytes)
            .unwrap()
            .symbols()
            .map(|symbol| (symbol.name().unwrap().replace("place.", "@"), symbol.address()))
            .collect();
        Run::of(Command::new("objcopy").args(["-w", "-Nplace.*"]).arg(path)).succeeds();
        Self { path: path.to_owned(), labels }
    }

    /// In address order, without the linker's own symbols.
    pub fn functions(&self) -> BTreeSet<(u64, &str)> {
        let is_function = |name: &str| {
            !name.is_empty()
                && !name.contains(['@', '.'])
                && !["_end", "_edata", "__bss_start"].contains(&name)
        };
        let functions = self.labels.iter().filter(|(name, _)| is_function(name));
        functions.map(|(name, &address)| (address, name.as_str())).collect()
    }

    /// Lets a script name the places in `other` too.
    pub fn add_labels(&mut self, other: Self) {
        self.labels.extend(other.labels);
    }

    /// Takes a label or a number, or several with `+` between them.
    #[track_caller]
    pub fn address(&self, place: &str) -> u64 {
        place
            .split('+')
            .map(|term| self.labels.get(term).copied().unwrap_or_else(|| number(term)))
            .sum()
    }
}

#[track_caller]
pub fn number(text: &str) -> u64 {
    let parsed = match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => text.parse(),
    };
    parsed.unwrap_or_else(|_| panic!("{text:?} is no label and no number"))
}
