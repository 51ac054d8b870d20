//! Names as the text gives them.

use std::ops::Deref;

use crate::calls::{Name, Names};
use crate::text::NameStyle;

pub struct Wording<'a> {
    pub names: &'a Names<'a>,
    pub style: NameStyle,
}

impl<'a> Deref for Wording<'a> {
    type Target = Names<'a>;

    fn deref(&self) -> &Names<'a> {
        self.names
    }
}

pub fn brief(name: Name, wording: &Wording) -> String {
    wording.style.apply(&wording.of(name))
}
