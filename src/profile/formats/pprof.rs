//! pprof's `profile.proto`. Its few messages are less code by hand than with a protobuf compiler.

use crate::profile::{Metric, Profile};

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn number(mut self, field: u64, value: u64) -> Self {
        self.varint(field << 3);
        self.varint(value);
        self
    }

    fn bytes(mut self, field: u64, bytes: &[u8]) -> Self {
        self.varint(field << 3 | 2);
        self.varint(bytes.len() as u64);
        self.0.extend(bytes);
        self
    }

    fn packed(self, field: u64, values: impl Iterator<Item = u64>) -> Self {
        let mut packed = Self::default();
        values.for_each(|value| packed.varint(value));
        self.bytes(field, &packed.0)
    }
}

/// The fields of the outermost message.
mod field {
    pub const SAMPLE_TYPE: u64 = 1;
    pub const SAMPLE: u64 = 2;
    pub const LOCATION: u64 = 4;
    pub const FUNCTION: u64 = 5;
    pub const STRING: u64 = 6;
    pub const DEFAULT_SAMPLE_TYPE: u64 = 14;
}

/// Not yet compressed.
pub fn render(profile: &Profile) -> Vec<u8> {
    let mut strings = vec![""];
    let mut string = |text| {
        strings.push(text);
        strings.len() as u64 - 1
    };
    let (new, mut whole) = (Message::default, Message::default());

    let mut metrics = vec![
        (Metric::Time, "time", "nanoseconds"),
        (Metric::Calls, "calls", "count"),
        (Metric::Instructions, "instructions", "count"),
        (Metric::Events, profile.event.as_deref().unwrap_or_default(), "count"),
    ];
    metrics.retain(|&(metric, ..)| profile.measures(metric));
    for &(_, name, unit) in &metrics {
        whole = whole
            .bytes(field::SAMPLE_TYPE, &new().number(1, string(name)).number(2, string(unit)).0);
    }
    whole = whole.number(field::DEFAULT_SAMPLE_TYPE, 1);

    for (id, function) in (1..).zip(&profile.functions) {
        let described =
            new().number(1, id).number(2, string(&function.name)).number(4, string(&function.file));
        let location = new().number(1, id).bytes(4, &new().number(1, id).0);
        whole = whole.bytes(field::FUNCTION, &described.0).bytes(field::LOCATION, &location.0);
    }

    let tree = profile.shallow_tree();
    for (id, _) in tree.preorder(|id| tree.nodes[id].key) {
        let values =
            metrics.iter().map(|&(metric, ..)| tree.nodes[id].own[metric].min(i64::MAX as u64));
        let sample =
            new().packed(1, tree.keys_outwards(id).map(|key| key as u64 + 1)).packed(2, values);
        whole = whole.bytes(field::SAMPLE, &sample.0);
    }
    strings.iter().fold(whole, |whole, text| whole.bytes(field::STRING, text.as_bytes())).0
}
