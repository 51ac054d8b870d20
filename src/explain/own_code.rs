//! Remembers which frames are the user's own, since reading a name is slow.

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::calls::{Name, Names};
use crate::image::Images;
use crate::parallel::lock;
use crate::waits::is_own_frame;

pub struct OwnCode<'a> {
    names: &'a Names<'a>,
    images: &'a Images,
    known: Mutex<FxHashMap<Name, bool>>,
}

impl<'a> OwnCode<'a> {
    pub fn new(names: &'a Names<'a>, images: &'a Images) -> Self {
        Self { names, images, known: Mutex::default() }
    }

    pub fn has(&self, name: Name) -> bool {
        let look_up = || is_own_frame(name, self.names, self.images);
        *lock(&self.known).entry(name).or_insert_with(look_up)
    }
}
