//! The table of strings that records refer to by index.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::calls::Category;

/// They follow the categories at the start of every table.
const COMMON: [&str; 18] = [
    "loop",
    "count",
    "file",
    "line",
    "instructions",
    "cycles",
    "ipc",
    "ptwrite",
    "value",
    "ip",
    "period",
    "process",
    "incoming_weight",
    "outgoing_weight",
    "waker",
    "wakeup",
    "evidence",
    "kind",
];
const LAST_INDEX: usize = 0x7fff;
pub const ROOM_FOR_STRINGS: usize = LAST_INDEX - Category::ALL.len() - COMMON.len();

pub struct StringTable {
    /// From index 1 on.
    pub texts: Vec<Arc<str>>,
    indices: FxHashMap<Arc<str>, u16>,
}

impl StringTable {
    /// Takes each text with how often it is used. Those that do not fit are spelt out at each use.
    pub fn new(wanted: Vec<(Arc<str>, u64)>) -> Self {
        let mut uses = BTreeMap::<Arc<str>, u64>::new();
        wanted.into_iter().for_each(|(text, count)| *uses.entry(text).or_default() += count);
        let mut wanted = Vec::from_iter(uses);
        if wanted.len() > ROOM_FOR_STRINGS {
            wanted.sort_by_key(|&(_, uses)| Reverse(uses));
            wanted.truncate(ROOM_FOR_STRINGS);
        }
        let fixed = Category::ALL.map(Category::name).into_iter().chain(COMMON).map(Arc::from);
        let texts = Vec::from_iter(fixed.chain(wanted.into_iter().map(|(text, _)| text)));
        Self { indices: texts.iter().cloned().zip(1..).collect(), texts }
    }

    pub fn index(&self, text: &str) -> Option<u16> {
        self.indices.get(text).copied()
    }
}
