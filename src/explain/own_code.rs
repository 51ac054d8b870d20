//! Tells the user's own frames from the kernel's and the runtime's.

use rustc_hash::FxHashMap;

use super::call_tree::is_code;
use crate::calls::{Name, Names, Subject};
use crate::image::Images;

pub struct OwnCode<'a> {
    names: &'a Names<'a>,
    images: &'a Images,
    known: std::sync::Mutex<FxHashMap<Name, bool>>,
}

impl<'a> OwnCode<'a> {
    pub fn new(names: &'a Names<'a>, images: &'a Images) -> Self {
        Self { names, images, known: Default::default() }
    }

    pub fn has(&self, name: Name) -> bool {
        *crate::parallel::lock(&self.known).entry(name).or_insert_with(|| {
            let file = match name.subject() {
                Subject::Function(start) => self.images.file_name(start.image()),
                Subject::Label(_) => String::new(),
            };
            let starts = |text: &str, list: &str| list.split(' ').any(|it| text.starts_with(it));
            is_code(name)
                && !starts(&file, "kernel libc.so libstdc++ ld-linux [vdso]")
                && !starts(&self.names.of(name), "std:: core:: alloc:: __ pthread_")
        })
    }
}
