//! Text from a recording, made safe to show.

/// Names come from the recording, and must not reach a terminal as control characters.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
