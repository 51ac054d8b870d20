//! What the page opens on, if its own address does not say.

use serde_json::{Value, json};

use crate::engine::Recording;
use crate::explain::Call;

/// A call as the page has it. Times are text, since JavaScript's numbers end at 2^53.
pub fn call_json(recording: &Recording, call: &Call) -> Value {
    json!({
        "tid": recording.names().ids(call.track).1,
        "start": call.start.to_string(),
        "end": call.end().to_string(),
    })
}

pub struct Address(pub(super) Value);

impl Address {
    /// With no `function`, it is among those that fired the trigger.
    pub fn of_call(recording: &Recording, function: Option<String>, call: &Call) -> Self {
        Self(json!({ "function": function, "call": call_json(recording, call) }))
    }
}
