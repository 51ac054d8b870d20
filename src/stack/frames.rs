//! A stack of frames, and the rules that need only its top: calls, returns, tail calls, plumbing.
//!
//! Chunks and the stitch both use these rules, so it makes no difference which of them applies one.

use serde::{Deserialize, Serialize};

use crate::calls::{Category, Name};
use crate::flow::{CallStyle, Place, Transfer, TrapKind};
use crate::image::Role;

/// The return address of a frame whose call was not seen.
pub const UNKNOWN: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Function,
    /// A function whose return leaves a [`Kind::Anchor`] behind.
    Setjmp,
    /// A JavaScript or Python function.
    Script,
    /// These are functions of a runtime. [`Role`] describes them.
    ChangesTier,
    LeavesScript,
    RunsGoroutine,
    Preempts,
    /// A stub that has not reached the real callee yet, or a call within a function.
    Plumbing,
    /// A retpoline's inner call.
    Redirect,
    /// Where a `longjmp` may land, in the function below.
    Anchor,
    /// Where an OCaml exception will land, in the function below.
    Handler,
    /// In the kernel, or seeming to be.
    Trap {
        kind: TrapKind,
        at_entry: bool,
    },
    /// Below a signal's handler. `at_entry`, here and above, is that of the interrupted code.
    Signal {
        at_entry: bool,
    },
    Filtered,
    OffCpu,
    Guest,
}

impl Kind {
    pub fn is_function(self) -> bool {
        matches!(
            self,
            Self::Function
                | Self::Setjmp
                | Self::Script
                | Self::ChangesTier
                | Self::LeavesScript
                | Self::RunsGoroutine
                | Self::Preempts
        )
    }

    pub fn is_context(self) -> bool {
        matches!(
            self,
            Self::Trap { .. } | Self::Signal { .. } | Self::Filtered | Self::OffCpu | Self::Guest
        )
    }

    /// It marks a place in a frame, and is no frame itself.
    pub fn is_landing(self) -> bool {
        matches!(self, Self::Anchor | Self::Handler)
    }

    fn of(role: Role) -> Self {
        match role {
            Role::Stub | Role::LazyBinder => Self::Plumbing,
            Role::SavesContext => Self::Setjmp,
            Role::Script => Self::Script,
            Role::ChangesTier | Role::EndsDeoptimisation => Self::ChangesTier,
            Role::LeavesScript => Self::LeavesScript,
            Role::Preempts => Self::Preempts,
            Role::RunsGoroutine => Self::RunsGoroutine,
            _ => Self::Function,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Where control goes on when it ends.
    pub return_to: u64,
    pub name: Name,
    pub start: u64,
    pub kind: Kind,
    /// It has moved to another stack, and not back.
    pub has_switched: bool,
    /// Its next jump is into the dynamic linker, which will go on to the real callee.
    pub is_binding: bool,
}

impl Frame {
    #[inline(always)]
    pub fn new(kind: Kind, name: impl Into<Name>, return_to: u64) -> Self {
        Self {
            return_to,
            name: name.into(),
            start: 0,
            kind,
            has_switched: false,
            is_binding: false,
        }
    }

    /// The frame of the function that `place` is in.
    pub fn around(place: Place) -> Self {
        Self::new(Kind::of(place.role), place.function, UNKNOWN)
    }

    /// The frame that is entered by going to `place`.
    #[inline(always)]
    pub fn entering(place: Place, return_to: u64) -> Self {
        Self::new(Kind::of(place.role), place.entered_function(), return_to)
    }

    /// Plumbing and landings have none.
    #[inline(always)]
    pub fn has_slice(&self) -> bool {
        self.kind.is_function() || self.kind.is_context()
    }

    /// A function or a stub, with nothing about it that a jump would have to mind.
    #[inline(always)]
    pub fn is_ordinary(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::Plumbing)
            && !self.has_switched
            && !self.is_binding
    }

    /// Its category when it was not seen entered.
    pub fn unseen_category(&self) -> Category {
        if self.kind.is_context() { Category::Context } else { Category::Inferred }
    }
}

/// Where the slices of a stack go.
pub trait Canvas {
    fn now(&self) -> u64;
    fn begin(&mut self, name: Name, category: Category);
    fn end(&mut self);
}

/// Outermost first.
#[derive(Default, Serialize, Deserialize)]
pub struct Frames(pub Vec<Frame>);

impl Frames {
    #[inline(always)]
    pub fn push(&mut self, frame: Frame, category: Category, canvas: &mut impl Canvas) {
        if frame.has_slice() {
            canvas.begin(frame.name, category);
        }
        self.0.push(Frame { start: canvas.now(), ..frame });
    }

    #[inline(always)]
    pub fn pop(&mut self, canvas: &mut impl Canvas) -> Option<Frame> {
        self.0.pop().inspect(|frame| {
            if frame.has_slice() {
                canvas.end();
            }
        })
    }

    /// The topmost frame that is no landing.
    pub fn running(&mut self) -> Option<&mut Frame> {
        self.0.iter_mut().rfind(|frame| !frame.kind.is_landing())
    }

    /// Whether a return to `address` would end the top frame and do nothing else.
    #[inline(always)]
    pub fn expects_return_to(&self, address: u64) -> bool {
        self.0.last().is_some_and(|top| {
            top.return_to == address
                && (top.kind.is_function() || top.kind == Kind::Plumbing)
                && top.kind != Kind::Setjmp
                && !top.has_switched
        })
    }

    /// Applies a transfer if the top of the stack settles it. Otherwise gives back what is left to do.
    #[inline(always)]
    pub fn apply(&mut self, transfer: Transfer, canvas: &mut impl Canvas) -> Option<Transfer> {
        match transfer {
            Transfer::Call { to, .. }
                if matches!(to.role, Role::GivesUpGoroutine | Role::EndsGoroutine) =>
            {
                Some(transfer)
            }
            Transfer::Call { to, return_to, style } => {
                let frame = Frame::entering(to, return_to);
                let kind = match style {
                    CallStyle::Normal => frame.kind,
                    CallStyle::Internal => Kind::Plumbing,
                    CallStyle::Redirect => Kind::Redirect,
                    CallStyle::Frameless => return None,
                };
                self.push(Frame { kind, ..frame }, Category::Call, canvas);
                None
            }
            Transfer::Return(to) if self.expects_return_to(to.address) => {
                self.pop(canvas);
                None
            }
            _ => self.apply_rare(transfer, canvas),
        }
    }

    #[inline(never)]
    fn apply_rare(&mut self, transfer: Transfer, canvas: &mut impl Canvas) -> Option<Transfer> {
        let top = self.0.last().map(|top| top.kind);
        let is_settled = match transfer {
            Transfer::Return(to) if top == Some(Kind::Redirect) => {
                self.pop(canvas);
                return self
                    .apply_rare(Transfer::IndirectJump { to, leaves_function: true }, canvas);
            }
            Transfer::Jump(to) => self.jump(to, canvas),
            Transfer::IndirectJump { to, leaves_function } => match self.running() {
                Some(frame) if frame.kind == Kind::ChangesTier && to.role == Role::Script => false,
                Some(frame) if !frame.has_switched => {
                    let is_plain = to.is_entry()
                        || to.role == Role::Script
                        || to.role.is_plumbing()
                        || frame.kind == Kind::Plumbing;
                    !leaves_function
                        || ((is_plain || frame.name == to.function.into()) && self.jump(to, canvas))
                }
                _ => false,
            },
            Transfer::LoadStack => self.running().map(|frame| frame.has_switched ^= true).is_some(),
            Transfer::PushHandler(address) => {
                self.push_landing(Kind::Handler, address);
                true
            }
            Transfer::PopHandler => self.0.pop_if(|top| top.kind == Kind::Handler).is_some(),
            Transfer::Call { .. } | Transfer::Return(_) => false,
        };
        (!is_settled).then_some(transfer)
    }

    pub fn push_landing(&mut self, kind: Kind, address: u64) {
        self.0.push(Frame::new(kind, Name::NONE, address));
    }

    /// A jump into another function. False if there is no frame for it to take the place of.
    pub fn jump(&mut self, to: Place, canvas: &mut impl Canvas) -> bool {
        let Some(frame) = self.running().filter(|frame| !frame.kind.is_context()) else {
            return false;
        };
        if to.role == Role::LazyBinder {
            frame.is_binding = true;
            return true;
        }
        // A script's function jumps to itself only to change its tier.
        let is_homecoming =
            frame.name == to.function.into() && (!to.is_entry() || to.role == Role::Script);
        if std::mem::take(&mut frame.is_binding)
            || to.role.is_plumbing()
            || is_homecoming
            || frame.kind == Kind::Redirect
        {
            return true;
        }
        let jumper = *frame;
        while self.pop(canvas).is_some_and(|frame| frame.kind.is_landing()) {}
        let entered = Frame::entering(to, jumper.return_to);
        let kind = if jumper.kind == Kind::Setjmp { Kind::Setjmp } else { entered.kind };
        let category = if jumper.kind == Kind::Plumbing { Category::Call } else { Category::Tail };
        self.push(Frame { kind, has_switched: jumper.has_switched, ..entered }, category, canvas);
        true
    }
}

pub fn count_slices(frames: &[Frame]) -> usize {
    frames.iter().filter(|frame| frame.has_slice()).count()
}
