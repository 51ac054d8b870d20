//! A request as JSON. Its fields are promised to later releases: add, but do not change.

use serde_json::{Value, json};

use super::model::{Await, Instant, Piece, Request};
use crate::calls::Names;

impl Await {
    pub fn to_json(&self, names: &Names) -> Value {
        let spell = |&name: &_| names.of(name).to_string();
        json!({
            "kind": self.kind(),
            "function": self.function().as_ref().map(spell),
            "file": self.source().map(|source| &source.file),
            "line": self.source().map(|source| source.line),
            "stack": Vec::from_iter(self.frames().iter().map(spell)),
        })
    }
}

impl Request {
    pub fn to_json(&self, names: &Names) -> Value {
        let piece = |piece: &Piece| {
            json!({
                "tid": names.ids(piece.track).1,
                "start_ns": piece.times.start,
                "duration_ns": piece.duration(),
                "inferred": piece.is_inferred,
                "waited_at": piece.waited_at.as_ref().map(|place| place.to_json(names)),
            })
        };
        let instant = |instant: &Instant| json!({"name": *instant.name, "tid": names.ids(instant.track).1, "time_ns": instant.time});
        json!({
            "name": *self.name,
            "kind": self.noun(),
            "pid": names.ids(self.last().track).0,
            "id": self.id,
            "number": self.number + 1,
            "start_ns": self.start(),
            "duration_ns": self.duration(),
            "waiting_ns": self.waiting_time(),
            "whole": self.is_whole(),
            "end_inferred": self.is_end_inferred,
            "pieces": Vec::from_iter(self.selected_pieces().map(piece)),
            "instants": Vec::from_iter(self.instants.iter().map(instant)),
        })
    }
}
