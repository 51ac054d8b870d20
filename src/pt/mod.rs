//! Packets and their times: the safe wrapper over libipt, splitting at PSBs, and the vector scan.

mod branch_times;
mod clock;
mod cycle_rate;
mod errata;
mod guest_time;
mod libipt;
mod newer_packets;
mod oracle;
mod packet;
mod packets;
mod psb;
mod queue;
mod scan;
mod segments;
#[cfg(test)]
mod tests;
mod timing;
mod zeros;

pub use clock::Clock;
pub use errata::Errata;
pub use oracle::{OracleCode, Section, decode_blocks};
pub use packet::{Mode, Packet, PacketError};
pub use packets::Packets;
pub use psb::Psb;
pub use queue::{BranchQueue, NO_TARGET, PacketStream, QueuePosition, WINDOW};
pub use scan::Scanner;
pub use segments::{Segment, Segments, SyncPoint, Zeros};
pub use timing::Timing;
pub use zeros::find_zeroed;
