//! The safe wrapper over libipt, splitting at PSBs, and trace time.

mod clock;
mod errata;
mod libipt;
mod oracle;
mod packet;
mod packets;
mod psb;
mod segments;

pub use clock::Clock;
pub use errata::Errata;
pub use oracle::{OracleCode, Section, decode_blocks};
pub use packet::{Mode, Packet, PacketError};
pub use packets::{Packets, Short};
pub use psb::Psb;
pub use segments::{Segment, Segments, SyncPoint};
