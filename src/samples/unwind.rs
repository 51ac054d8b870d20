//! Unwinds a sample's copy of the user stack with the binaries' call frame information.

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _};
use rustc_hash::FxHashMap;

use super::site::Site;
use crate::image::{ElfFile, ImageId, Images, Location, RbxRule};
use crate::recording::Fields;
use crate::recording::format::register;

/// Each frame takes a word of the copy, which a record's size keeps below 64 KiB.
const MAX_FRAMES: usize = 8192;
/// The usual limit of a stack. An address further above the stack pointer is not on it.
const MAX_STACK_SIZE: u64 = 8 << 20;

pub struct Unwound {
    /// Innermost first.
    pub sites: Vec<Site>,
    /// The stack goes on beyond the end of the copy.
    pub ran_out: bool,
}

/// Each file has an unwinder of its own, at its link-time addresses, so one serves every process.
pub struct Unwinder<'a> {
    images: &'a Images,
    by_image: FxHashMap<ImageId, UnwinderX86_64<&'a [u8]>>,
    cache: CacheX86_64,
    /// framehop follows only rsp and rbp.
    rbx_rules: FxHashMap<Location, RbxRule>,
}

fn module(elf: &ElfFile) -> Option<Module<&[u8]>> {
    let start = elf.segments().iter().map(|segment| segment.addresses.start).min()?;
    let end = elf.segments().iter().map(|segment| segment.addresses.end).max()?;
    let bytes = |name| elf.section(name).map(|section| section.bytes);
    let range = |name| {
        elf.section(name).map(|section| {
            section.address..section.address.saturating_add(section.bytes.len() as u64)
        })
    };
    let sections = ExplicitModuleSectionInfo {
        base_svma: start,
        text_svma: range(".text"),
        got_svma: range(".got"),
        eh_frame_svma: range(".eh_frame"),
        eh_frame: bytes(".eh_frame"),
        eh_frame_hdr_svma: range(".eh_frame_hdr"),
        eh_frame_hdr: bytes(".eh_frame_hdr"),
        debug_frame: bytes(".debug_frame"),
        ..Default::default()
    };
    Some(Module::new(String::new(), start..end, start, sections))
}

impl<'a> Unwinder<'a> {
    pub fn new(images: &'a Images) -> Self {
        let (by_image, rbx_rules) = Default::default();
        Self { images, by_image, cache: CacheX86_64::new(), rbx_rules }
    }

    /// Code without frame information is taken to keep a frame pointer.
    pub fn unwind(&mut self, fields: &Fields, locate: impl Fn(u64) -> Location) -> Unwound {
        let [Some(ip), Some(sp), bp] =
            [register::IP, register::SP, register::BP].map(|number| fields.register(number))
        else {
            return Unwound { sites: Vec::new(), ran_out: false };
        };
        let mut registers = UnwindRegsX86_64::new(ip, sp, bp.unwrap_or(0));
        let (mut rbx, mut ran_out) = (fields.register(register::BX), false);
        let mut read = |address: u64| {
            let word = usize::try_from(address.wrapping_sub(sp))
                .ok()
                .and_then(|offset| fields.stack.get(offset..)?.first_chunk());
            ran_out |= word.is_none() && address.wrapping_sub(sp) < MAX_STACK_SIZE;
            word.map(|&word| u64::from_le_bytes(word)).ok_or(())
        };
        let mut sites = vec![Site::Instruction(ip)];
        while let Some(&site) = sites.last().filter(|_| sites.len() < MAX_FRAMES) {
            let location = locate(site.inside());
            if location.image() == ImageId::UNMAPPED && sites.len() > 1 {
                sites.pop();
                break;
            }
            let elf = self.images.elf(location.image());
            let unwinder = self.by_image.entry(location.image()).or_insert_with(|| {
                let mut unwinder = UnwinderX86_64::new();
                elf.and_then(module).into_iter().for_each(|module| unwinder.add_module(module));
                unwinder
            });
            let address =
                elf.and_then(|elf| elf.address(location.offset())).unwrap_or(site.inside());
            let frame = match site {
                Site::Instruction(_) => Some(FrameAddress::from_instruction_pointer(address)),
                Site::ReturnAddress(_) => {
                    FrameAddress::from_return_address(address.wrapping_add(1))
                }
            };
            let rule =
                *self.rbx_rules.entry(location).or_insert_with(|| self.images.rbx_rule(location));
            let caller = match rule.frame_offset.zip(rbx) {
                Some((offset, rbx)) => {
                    let frame_address = rbx.wrapping_add_signed(offset);
                    registers.set_sp(frame_address);
                    read(frame_address.wrapping_sub(8)).ok().inspect(|&ip| registers.set_ip(ip))
                }
                None => frame.and_then(|frame| {
                    unwinder.unwind_frame(frame, &mut registers, &mut self.cache, &mut read).ok()?
                }),
            };
            let Some(caller) = caller else { break };
            sites.push(Site::ReturnAddress(caller));
            let saved =
                rule.saved_at.and_then(|at| read(registers.sp().wrapping_add_signed(at)).ok());
            rbx = saved.or(rbx);
        }
        Unwound { sites, ran_out }
    }
}
