//! Whether a query names a function, where the function's own name is not enough to tell.
//!
//! An `async fn` compiles to a function that only builds the future, and to a closure that does the
//! work. Its name means that closure. The name of any other function never means its closures.

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use memchr::memmem;

use super::binary::{Binary, Downloads};
use super::demangle::demangle;
use super::images::Images;
use super::location::{ImageId, Location};
use super::query::{closeness, literal_part, owner_of_closure};

/// A function that builds a future moves its arguments, and does little else.
const MAX_BUILDER_BYTES: usize = 1024;

impl Images {
    /// `name` is the function's own.
    pub fn is_named(&self, query: &str, name: &str, function: Location) -> bool {
        let Some(binary) = self.binary(function.image()) else {
            return closeness(query, name).is_some();
        };
        binary.is_named(query, name, binary.elf.address(function.offset()))
            || binary.indirect().names_of(function.offset()).any(|ifunc| ifunc == query)
    }

    /// The same for a function of which only the name is at hand.
    pub fn may_mean(&self, query: &str, name: &str) -> bool {
        let is_body_of = |owner: &str| {
            closeness(query, owner).is_some()
                && self.binaries().any(|binary| binary.is_replaced_by_closure(owner) == Some(true))
        };
        closeness(query, name).is_some() || owner_of_closure(name).is_some_and(is_body_of)
    }

    /// The same for a copy that was inlined somewhere in `image`.
    pub fn is_inlined_named(&self, query: &str, name: &str, image: ImageId) -> bool {
        match self.binary(image) {
            Some(binary) => binary.is_named(query, name, None),
            None => closeness(query, name).is_some(),
        }
    }
}

impl Binary {
    /// `address` is the linked address of the function called `name`, if that is known.
    pub(super) fn is_named(&self, query: &str, name: &str, address: Option<u64>) -> bool {
        if closeness(query, name).is_some() {
            let is_rust = name.contains("::") && !name.ends_with([')', '}']);
            let may_build = is_rust && address.is_some_and(|address| self.only_moves(address));
            return !(may_build && self.is_replaced_by_closure(name) == Some(true));
        }
        let owner = owner_of_closure(name).filter(|owner| closeness(query, owner).is_some());
        owner.is_some_and(|owner| self.is_replaced_by_closure(owner) != Some(false))
    }

    /// `None` if neither the function nor a closure of it has a symbol.
    fn is_replaced_by_closure(&self, function: &str) -> Option<bool> {
        let (needle, mut has_closure) = (memmem::Finder::new(literal_part(function)), false);
        let symbols = self.functions(Downloads::Forbidden);
        for symbol in symbols.filter(|symbol| needle.find(symbol.name()).is_some()) {
            let name = demangle(symbol.name());
            if name == function && !self.only_moves(symbol.address) {
                return Some(false);
            }
            has_closure |= owner_of_closure(&name) == Some(function);
        }
        has_closure.then_some(true)
    }

    /// Whether the code runs straight to a return, and calls nothing but `memcpy`.
    fn only_moves(&self, address: u64) -> bool {
        let code = self.elf.bytes_at(address).unwrap_or_default();
        let code = &code[..code.len().min(MAX_BUILDER_BYTES)];
        let copies = |call: &iced_x86::Instruction| {
            let through_plt = || {
                let entry = self.elf.file_offset(call.near_branch_target())?;
                self.plt.target(&self.elf, entry)
            };
            let slot = call.is_ip_rel_memory_operand().then(|| call.ip_rel_memory_address());
            slot.map_or_else(through_plt, |slot| self.elf.import_at(slot)) == Some(b"memcpy")
        };
        let first_branch = Decoder::with_ip(64, code, address, DecoderOptions::NONE)
            .into_iter()
            .find(|it| it.flow_control() != FlowControl::Next && !copies(it));
        first_branch.is_some_and(|branch| branch.flow_control() == FlowControl::Return)
    }
}
