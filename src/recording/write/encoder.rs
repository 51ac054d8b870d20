//! Builds little-endian structures field by field.

#[derive(Default)]
pub(super) struct Encoder(pub Vec<u8>);

impl Encoder {
    /// Starts a record. [`Encoder::end_record`] fills in its size.
    pub fn record(kind: u32, misc: u16) -> Self {
        Self::default().u32(kind).u16(misc).u16(0)
    }

    pub fn end_record(mut self) -> Vec<u8> {
        let size = u16::try_from(self.0.len()).expect("callers bound every variable field");
        self.0[6..8].copy_from_slice(&size.to_le_bytes());
        self.0
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn u16(self, value: u16) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    pub fn u32(self, value: u32) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    pub fn u64(self, value: u64) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    pub fn u64s(self, values: impl IntoIterator<Item = u64>) -> Self {
        values.into_iter().fold(self, Self::u64)
    }

    /// `bytes`, cut or padded with zeros to `length`.
    pub fn fixed(mut self, bytes: &[u8], length: usize) -> Self {
        let end = self.0.len() + length;
        self.0.extend_from_slice(&bytes[..bytes.len().min(length)]);
        self.0.resize(end, 0);
        self
    }

    pub fn align(mut self, alignment: usize) -> Self {
        self.0.resize(self.0.len().next_multiple_of(alignment), 0);
        self
    }

    /// A string in a record: cut to the kernel's longest path, terminated, and padded.
    pub fn c_string(self, text: &[u8]) -> Self {
        self.bytes(&text[..text.len().min(4095)]).bytes(&[0]).align(8)
    }

    /// A string in a feature section, which starts with its padded length.
    pub fn counted_string(self, text: &str) -> Self {
        let length = (text.len() + 1).next_multiple_of(8);
        self.u32(length as u32).fixed(text.as_bytes(), length)
    }
}
