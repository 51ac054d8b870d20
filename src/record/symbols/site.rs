//! A place in a program's code, apart from where any process has mapped it.

use std::rc::Rc;

use super::target_file::TargetFile;
use crate::image::{Downloads, demangle};
use crate::recording::write::ProcessMapping;

/// One instruction or function.
#[derive(Clone)]
pub(in crate::record) struct CodeSite {
    pub name: String,
    /// `None` for code with no file, whose `offset` is then its address.
    pub binary: Option<Rc<TargetFile>>,
    pub offset: u64,
    pub size: u64,
}

impl CodeSite {
    /// `address` is as `nm` prints it.
    pub fn linked(name: &str, binary: &Rc<TargetFile>, address: u64, size: u64) -> Option<Self> {
        let offset = binary.code_offset(address)?;
        Some(Self { name: name.to_owned(), binary: Some(binary.clone()), offset, size })
    }

    /// The function that holds this instruction, by its symbol or else by its unwind entry.
    pub fn function(&self) -> Option<Self> {
        let binary = self.binary.as_ref()?;
        let address = binary.code.elf.address(self.offset)?;
        let mut symbols = binary.code.functions(Downloads::Forbidden);
        match symbols.find(|symbol| address.wrapping_sub(symbol.address) < symbol.size) {
            Some(symbol) => {
                Self::linked(&demangle(symbol.name()), binary, symbol.address, symbol.size)
            }
            None => {
                let (part, _) = binary.code.unwound_part(self.offset)?;
                let start = binary.code.elf.address(part.start)?;
                Self::linked(&format!("{start:#x}"), binary, start, part.end - part.start)
            }
        }
    }

    /// The function that starts at this instruction.
    pub fn as_entry(&self) -> Option<Self> {
        self.function().filter(|function| function.offset == self.offset)
    }

    pub fn address_in(&self, mapping: &ProcessMapping) -> Option<u64> {
        match &self.binary {
            Some(binary) => {
                mapping.address_of(self.offset).filter(|_| binary.is_mapped_by(mapping))
            }
            None => mapping.contains(self.offset).then_some(self.offset),
        }
    }

    pub fn is_in_same_file(&self, other: &Self) -> bool {
        match (&self.binary, &other.binary) {
            (Some(own), Some(other)) => own.is_same_file(other),
            (own, other) => own.is_none() && other.is_none(),
        }
    }

    pub fn is_same_code(&self, other: &Self) -> bool {
        self.offset == other.offset && self.is_in_same_file(other)
    }
}
