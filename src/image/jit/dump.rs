//! `jit-PID.dump`: the name and the bytes of each function that a JIT has made, and when.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::recording::Cursor;

const MAGIC: u32 = 0x4a69_5444;
const STAMPS_ARE_TICKS: u64 = 1;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;

#[derive(Clone)]
pub struct Load {
    pub stamp: u64,
    pub address: u64,
    pub name: String,
    /// Where the code is in the file.
    pub code: Range<usize>,
}

pub struct Dump {
    /// Otherwise they are on the monotonic clock.
    pub stamps_are_ticks: bool,
    pub loads: Vec<Load>,
}

/// A JIT that was still running leaves its last record unfinished, so reading just stops there.
pub fn parse(file: &[u8]) -> Option<Dump> {
    Cursor(file).u32().filter(|&magic| magic == MAGIC)?;
    let flags = Cursor::at(file, 32)?.u64()?;
    let mut rest = Cursor::at(file, Cursor::at(file, 8)?.u32()?.into())?;
    let (mut loads, mut by_index) = (Vec::<Load>::new(), FxHashMap::default());
    let mut read_record = || {
        let (kind, size, stamp) = (rest.u32()?, rest.u32()?, rest.u64()?);
        let mut fields = Cursor(rest.bytes(size.checked_sub(16)?.into())?);
        let end = file.len() - rest.0.len();
        if kind == CODE_LOAD {
            let (_task, _mapped_at, address) = (fields.u64()?, fields.u64()?, fields.u64()?);
            let (size, index) = (fields.u64()?, fields.u64()?);
            let name = Cursor(fields.0).text();
            fields.bytes(fields.until_nul().len() as u64 + 1)?;
            let start = end - fields.0.len();
            by_index.insert(index, loads.len());
            loads.push(Load {
                stamp,
                address,
                name,
                code: start..start + fields.bytes(size)?.len(),
            });
        } else if kind == CODE_MOVE {
            fields.bytes(24)?;
            let (address, _size, index) = (fields.u64()?, fields.u64()?, fields.u64()?);
            let moved =
                by_index.get(&index).map(|&load| Load { stamp, address, ..loads[load].clone() });
            loads.extend(moved);
        }
        Some(())
    };
    while read_record().is_some() {}
    Some(Dump { stamps_are_ticks: flags & STAMPS_ARE_TICKS != 0, loads })
}
