//! Gathers a dump's lines into pieces that are worth compressing.

use crate::error::Result;
use crate::output::Output;

/// Each piece is compressed by itself, so small ones would make the file larger.
const COMPRESSED_PIECE: usize = 1 << 20;
/// A pipe's capacity, so that a pager has its first page soon.
const PLAIN_PIECE: usize = 64 << 10;

pub struct Buffer {
    output: Output,
    pub text: Vec<u8>,
}

impl Buffer {
    pub fn new(output: Output) -> Self {
        Self { output, text: Vec::new() }
    }

    pub fn write_if_full(&mut self) -> Result<()> {
        let piece = if self.output.is_compressed() { COMPRESSED_PIECE } else { PLAIN_PIECE };
        if self.text.len() >= piece {
            self.output.append(&self.text)?;
            self.text.clear();
        }
        Ok(())
    }

    pub fn commit(self) -> Result<()> {
        self.output.append(&self.text)?;
        self.output.commit()
    }
}
