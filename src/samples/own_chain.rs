//! The chain that a sample carries, by whichever means it was recorded, turned into functions.

use rustc_hash::FxHashMap;

use super::limits::StackLimits;
use super::site::Site;
use super::unwind::Unwinder;
use crate::calls::{Label, Name};
use crate::flow::{Detail, Place};
use crate::image::{Images, Location, is_kernel_address};
use crate::recording::{Capture, Sample};

/// Outermost first.
pub type Chain = Vec<Name>;

pub struct Symbolizer<'a> {
    capture: &'a Capture,
    images: &'a Images,
    detail: Detail,
    unwinder: Unwinder<'a>,
    /// An instruction's function, and the inlined ones in that. Empty for a stub.
    frames: FxHashMap<Location, Chain>,
}

impl<'a> Symbolizer<'a> {
    pub fn new(capture: &'a Capture, images: &'a Images, detail: Detail) -> Self {
        Self {
            capture,
            images,
            detail,
            unwinder: Unwinder::new(images),
            frames: FxHashMap::default(),
        }
    }

    fn locator(&self, sample: &Sample) -> impl Fn(u64) -> Location + use<'a> {
        let (tasks, images, time) = (&self.capture.history.tasks, self.images, sample.time);
        let (space, _) = tasks.space_at(sample.thread, time);
        move |address| images.code(&tasks.spaces, space, address, time).location
    }

    /// The sampled instruction.
    pub fn place(&self, sample: &Sample) -> Place {
        let location = self.locator(sample)(sample.ip);
        let function = self.images.function(location, self.detail.plumbing);
        Place { address: sample.ip, location, function: function.start, role: function.role }
    }

    /// `open_calls` are the call instructions in the CPU's branch registers, outermost first.
    /// A chain that lacks its outer callers starts with [`Label::TruncatedStack`].
    pub fn chain(&mut self, sample: &Sample, open_calls: &[u64], limits: &StackLimits) -> Chain {
        let (fields, locate) = (self.capture.fields(sample), self.locator(sample));
        let (kernel, user): (Vec<u64>, Vec<u64>) =
            fields.call_chain().partition(|&address| is_kernel_address(address));
        let walked = |addresses: Vec<u64>| {
            let site = |(index, address)| {
                if index == 0 { Site::Instruction(address) } else { Site::ReturnAddress(address) }
            };
            addresses.into_iter().enumerate().map(site).collect::<Vec<_>>()
        };
        let (mut user, is_truncated) = if fields.stack.is_empty() {
            let is_full = limits.is_chain_full(sample, kernel.len() + user.len());
            (walked(user), is_full && open_calls.is_empty())
        } else {
            let unwound = self.unwinder.unwind(&fields, &locate);
            (unwound.sites, unwound.ran_out && limits.is_copy_full(sample, fields.stack))
        };
        if !open_calls.is_empty() {
            user.truncate(1);
        }
        // Interrupts wait while a breakpoint is handled, so its time is sampled at its instruction.
        let user_ip = user.first().map_or(sample.ip, |site| site.inside());
        let is_at_breakpoint = self.capture.history.breakpoints.contains(&user_ip);
        let kernel_sites = kernel.len();
        let mut sites = walked(kernel);
        sites.append(&mut user);
        // A precise event's address is earlier than the one that the registers hold.
        match sites.first_mut() {
            Some(first) if is_kernel_address(first.inside()) == is_kernel_address(sample.ip) => {
                *first = Site::Instruction(sample.ip)
            }
            Some(_) if self.capture.events[sample.event].hides_kernel_address() => {}
            _ => sites.insert(0, Site::Instruction(sample.ip)),
        }
        let addresses = open_calls.iter().copied().chain(sites.into_iter().rev().map(Site::inside));
        let mut chain = Chain::new();
        let addresses = Vec::from_iter(addresses);
        let (outer, in_kernel) = addresses.split_at(addresses.len() - kernel_sites);
        outer.iter().for_each(|&address| chain.extend(self.frames_at(locate(address))));
        chain.extend(is_at_breakpoint.then(|| Name::from(Label::Breakpoint)));
        in_kernel.iter().for_each(|&address| chain.extend(self.frames_at(locate(address))));
        if chain.is_empty() {
            chain.push(self.place(sample).function.into());
        }
        if is_truncated {
            chain.insert(0, Label::TruncatedStack.into());
        }
        chain
    }

    fn frames_at(&mut self, location: Location) -> &[Name] {
        self.frames.entry(location).or_insert_with(|| {
            let function = self.images.function(location, self.detail.plumbing);
            let mut frames =
                Chain::from_iter((!function.role.is_plumbing()).then(|| function.start.into()));
            if self.detail.inlines {
                let scopes = self.images.scopes.chain(self.images.scope(location, function.start));
                frames.extend(scopes.into_iter().map(|scope| Name::from(Label::Inlined(scope))));
            }
            frames
        })
    }
}
