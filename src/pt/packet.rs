//! Intel PT packets, under the names that Intel's manual gives them.

/// The first byte of every packet with a two-byte header.
pub(super) const EXTENDED: u8 = 0x02;

/// An IP payload: the low bits of an address, and how to complete them from the last one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompressedIp {
    /// The packet's `IPBytes` field.
    pub form: u8,
    pub bits: u64,
}

impl CompressedIp {
    /// It does not depend on the last address.
    pub fn is_whole(self) -> bool {
        matches!(self.form, 3 | 6)
    }

    /// The full address, which also becomes `last`. `None` if the packet suppresses it.
    #[inline(always)]
    pub fn expand(self, last: &mut u64) -> Option<u64> {
        (self.form != 0).then(|| {
            *last = Self::complete(self.form, self.bits, *last);
            *last
        })
    }

    /// Ignores any `bits` beyond the form's. It has no branch, since forms follow no pattern.
    #[inline(always)]
    pub(super) fn complete(form: u8, bits: u64, last: u64) -> u64 {
        const LOW_48: u64 = (1 << 48) - 1;
        /// The bits that come from the payload, its sign bit, and the bits from the last address.
        const PARTS: [[u64; 3]; 8] = [
            [0, 0, 0],
            [0xffff, 0, !0xffff],
            [0xffff_ffff, 0, !0xffff_ffff],
            [LOW_48, 1 << 47, 0],
            [LOW_48, 0, !LOW_48],
            [0, 0, 0],
            [u64::MAX, 0, 0],
            [0, 0, 0],
        ];
        let [given, sign, kept] = PARTS[usize::from(form & 7)];
        (bits & given ^ sign).wrapping_sub(sign) | last & kept
    }
}

/// The processor's mode, which decides how code bytes are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Bits16 = 16,
    Bits32 = 32,
    Bits64 = 64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    Pad,
    Psb,
    PsbEnd,
    /// `count` branch outcomes, the oldest in the highest bit.
    Tnt {
        bits: u64,
        count: u8,
    },
    Tip(CompressedIp),
    TipPge(CompressedIp),
    TipPgd(CompressedIp),
    Fup(CompressedIp),
    ModeExec(Mode),
    ModeTsx {
        in_transaction: bool,
        aborted: bool,
    },
    Tsc(u64),
    Tma {
        crystal: u16,
        fast: u16,
    },
    Mtc(u8),
    Cyc(u64),
    Cbr(u8),
    Pip {
        cr3: u64,
        non_root: bool,
    },
    Vmcs(u64),
    Ovf,
    TraceStop,
    Mnt(u64),
    /// `has_fup`, here and below, says that the next FUP is this packet's address and no branch.
    Ptw {
        payload: u64,
        has_fup: bool,
    },
    Exstop {
        has_fup: bool,
    },
    Cfe {
        kind: u8,
        vector: u8,
        has_fup: bool,
    },
    Evd {
        kind: u8,
        payload: u64,
    },
    Mwait {
        hints: u32,
        extensions: u32,
    },
    Pwre {
        state: u8,
        sub_state: u8,
    },
    Pwrx {
        last: u8,
        deepest: u8,
    },
    /// These three make up a PEBS record.
    Bbp {
        kind: u8,
        item_size: u8,
    },
    Bip {
        id: u8,
        value: u64,
    },
    Bep {
        has_fup: bool,
    },
    /// A counter or a debug register has fired, this many instructions after the last known address.
    Trig {
        triggers: u8,
        instructions: Option<u16>,
        has_fup: bool,
    },
}

impl Packet {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pad => "PAD",
            Self::Psb => "PSB",
            Self::PsbEnd => "PSBEND",
            Self::Tnt { .. } => "TNT",
            Self::Tip(_) => "TIP",
            Self::TipPge(_) => "TIP.PGE",
            Self::TipPgd(_) => "TIP.PGD",
            Self::Fup(_) => "FUP",
            Self::ModeExec(_) => "MODE.Exec",
            Self::ModeTsx { .. } => "MODE.TSX",
            Self::Tsc(_) => "TSC",
            Self::Tma { .. } => "TMA",
            Self::Mtc(_) => "MTC",
            Self::Cyc(_) => "CYC",
            Self::Cbr(_) => "CBR",
            Self::Pip { .. } => "PIP",
            Self::Vmcs(_) => "VMCS",
            Self::Ovf => "OVF",
            Self::TraceStop => "TraceSTOP",
            Self::Mnt(_) => "MNT",
            Self::Ptw { .. } => "PTWRITE",
            Self::Exstop { .. } => "EXSTOP",
            Self::Cfe { .. } => "CFE",
            Self::Evd { .. } => "EVD",
            Self::Mwait { .. } => "MWAIT",
            Self::Pwre { .. } => "PWRE",
            Self::Pwrx { .. } => "PWRX",
            Self::Bbp { .. } => "BBP",
            Self::Bip { .. } => "BIP",
            Self::Bep { .. } => "BEP",
            Self::Trig { .. } => "TRIG",
        }
    }

    /// True for the packets that describe the processor's mode.
    pub fn is_state(self) -> bool {
        matches!(self, Self::Pip { .. } | Self::Vmcs(_) | Self::ModeExec(_) | Self::ModeTsx { .. })
    }

    /// True for the packets that say nothing about control flow and bind to no other.
    pub fn is_incidental(self) -> bool {
        use Packet::{Bbp, Bep, Bip, Cbr, Cyc, Mnt, Mtc, Pad, Tma, Trig, Tsc};
        match self {
            Pad | Tsc(_) | Tma { .. } | Mtc(_) | Cyc(_) | Cbr(_) | Mnt(_) => true,
            Bbp { .. } | Bip { .. } => true,
            Bep { has_fup } | Trig { has_fup, .. } => !has_fup,
            _ => false,
        }
    }

    /// The payload of a packet that names an address.
    pub fn ip(self) -> Option<CompressedIp> {
        match self {
            Self::Tip(ip) | Self::TipPge(ip) | Self::TipPgd(ip) | Self::Fup(ip) => Some(ip),
            _ => None,
        }
    }

    /// Keeps up the last address, which the next is compressed against. Gives this packet's own.
    pub fn follow_ip(self, last: &mut u64) -> Option<u64> {
        if matches!(self, Self::Psb | Self::Ovf) {
            *last = 0;
        }
        self.ip()?.expand(last)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketError {
    /// The bytes end here, or in the middle of this packet.
    End,
    Invalid,
}
