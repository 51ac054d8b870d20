//! Takes a finished perf.data file apart into its records, to be changed and put together again.

use super::packets::PSB;

pub const AUXTRACE: u32 = 71;
/// Types from here on are perf's own, and not the kernel's.
const FIRST_OF_PERFS_OWN: u32 = 64;

#[derive(Clone)]
pub struct Record {
    pub bytes: Vec<u8>,
    /// What follows an `AUXTRACE` record.
    pub trace: Vec<u8>,
}

#[derive(Clone)]
pub struct Records {
    before: Vec<u8>,
    pub list: Vec<Record>,
    after: Vec<u8>,
}

fn word(bytes: &[u8], at: usize) -> usize {
    usize::from_le_bytes(bytes[at..at + 8].try_into().unwrap())
}

fn set_word(bytes: &mut [u8], at: usize, value: usize) {
    bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
}

impl Record {
    pub fn kind(&self) -> u32 {
        word(&self.bytes, 0) as u32
    }

    pub fn is_sideband(&self) -> bool {
        self.kind() < FIRST_OF_PERFS_OWN
    }

    pub fn psb_offsets(&self) -> Vec<usize> {
        (0..self.trace.len()).filter(|&at| self.trace[at..].starts_with(&PSB)).collect()
    }
}

impl Records {
    pub fn parse(file: &[u8]) -> Self {
        let (before, rest) = file.split_at(word(file, 40));
        let (mut data, after) = rest.split_at(word(file, 48));
        let mut list = Vec::new();
        while !data.is_empty() {
            let bytes = data.split_off(..word(data, 0) >> 48).unwrap().to_vec();
            let size = if word(&bytes, 0) as u32 == AUXTRACE { word(&bytes, 8) } else { 0 };
            list.push(Record { bytes, trace: data.split_off(..size).unwrap().to_vec() });
        }
        Self { before: before.to_vec(), list, after: after.to_vec() }
    }

    /// The places of the `AUXTRACE` records in the list.
    pub fn buffers(&self) -> Vec<usize> {
        (0..self.list.len()).filter(|&at| self.list[at].kind() == AUXTRACE).collect()
    }

    /// The records' bytes are all of the file's `data` section.
    pub fn data_range(&self) -> std::ops::Range<usize> {
        self.before.len()..self.before.len() + word(&self.before, 48)
    }

    /// Corrects every size and offset, so that only the contents can give a change away.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = self.before.clone();
        for Record { mut bytes, mut trace } in self.list.iter().cloned() {
            if word(&bytes, 0) as u32 == AUXTRACE {
                trace.resize(trace.len().next_multiple_of(8), 0);
                set_word(&mut bytes, 8, trace.len());
            }
            file.extend([bytes, trace].concat());
        }
        let (end, old_end) = (file.len(), self.data_range().end);
        set_word(&mut file, 48, end - self.before.len());
        file.extend(&self.after);
        let features: u32 = self.before[72..104].iter().map(|bits| bits.count_ones()).sum();
        for at in (end..).step_by(16).take(features as usize) {
            let moved = word(&file, at) + end - old_end;
            set_word(&mut file, at, moved);
        }
        file
    }
}
