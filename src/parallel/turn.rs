//! Lets parallel tasks take one short step each in a fixed order.

use std::sync::{Arc, OnceLock};

/// Set when a task's turn is over.
type Signal = Arc<OnceLock<()>>;

/// Hands out turns in order. Tasks must start in that order too, or they could wait for ever.
#[derive(Default)]
pub struct Turns(Option<Signal>);

impl Turns {
    pub fn next(&mut self) -> Turn {
        let own = Signal::default();
        Turn { previous: self.0.replace(own.clone()), own }
    }
}

/// Dropping it lets the next task go on, so one that fails holds nobody up.
#[derive(Default)]
pub struct Turn {
    previous: Option<Signal>,
    own: Signal,
}

impl Turn {
    /// Waits until the task before has taken its step, and then takes this one.
    pub fn take<R>(&self, step: impl FnOnce() -> R) -> R {
        self.previous.as_ref().map(|previous| previous.wait());
        let result = step();
        self.own.get_or_init(|| ());
        result
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.own.get_or_init(|| ());
    }
}
