//! The safe wrapper over libipt's packet decoder.

use std::marker::PhantomData;
use std::mem::{size_of, zeroed};
use std::ptr::NonNull;

use libipt_sys as ipt;

use super::errata::Errata;
use super::packet::{CompressedIp, Mode, Packet, PacketError};

/// A configuration that points into `bytes`. libipt never writes through it when it decodes.
pub(super) fn config(bytes: &[u8], errata: Errata) -> ipt::pt_config {
    // SAFETY: all zeros is libipt's default configuration: null pointers and no flags.
    let mut config: ipt::pt_config = unsafe { zeroed() };
    config.size = size_of::<ipt::pt_config>();
    config.begin = bytes.as_ptr_range().start.cast_mut();
    config.end = bytes.as_ptr_range().end.cast_mut();
    config.errata = errata.0;
    config
}

pub struct PacketDecoder<'a> {
    decoder: NonNull<ipt::pt_packet_decoder>,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> PacketDecoder<'a> {
    pub fn new(bytes: &'a [u8], errata: Errata) -> Self {
        // SAFETY: libipt copies the configuration, and `bytes` outlives the decoder.
        let decoder = unsafe { ipt::pt_pkt_alloc_decoder(&config(bytes, errata)) };
        let decoder = NonNull::new(decoder).unwrap_or_else(|| {
            std::alloc::handle_alloc_error(std::alloc::Layout::new::<ipt::pt_config>())
        });
        Self { decoder, bytes: PhantomData }
    }

    /// The packet at `offset`, and the offset after it.
    pub fn decode(&self, offset: usize) -> Result<(Packet, usize), PacketError> {
        let decoder = self.decoder.as_ptr();
        // SAFETY: `pt_packet` is integers and null pointers. The decoder is live, is used by this
        // thread alone, and checks `offset` against its bytes.
        let (status, packet) = unsafe {
            let mut packet: ipt::pt_packet = zeroed();
            let mut status = ipt::pt_pkt_sync_set(decoder, offset as u64);
            if status >= 0 {
                status = ipt::pt_pkt_next(decoder, &mut packet, size_of::<ipt::pt_packet>());
            }
            (status, packet)
        };
        if status == -(ipt::pt_error_code_pte_eos as i32) {
            return Err(PacketError::End);
        } else if status < 0 {
            return Err(PacketError::Invalid);
        }
        let mut end = 0;
        // SAFETY: the decoder is live, and `end` is a valid place to write.
        unsafe { ipt::pt_pkt_get_offset(decoder, &mut end) };
        Ok((convert(&packet)?, end as usize))
    }
}

impl Drop for PacketDecoder<'_> {
    fn drop(&mut self) {
        // SAFETY: the decoder came from `pt_pkt_alloc_decoder`, and is not used again.
        unsafe { ipt::pt_pkt_free_decoder(self.decoder.as_ptr()) };
    }
}

fn convert(packet: &ipt::pt_packet) -> Result<Packet, PacketError> {
    let payload = &packet.payload;
    // SAFETY: each arm reads the member of the union that libipt fills in for that type.
    Ok(unsafe {
        let ip = || CompressedIp { form: payload.ip.ipc as u8, bits: payload.ip.ip };
        match packet.type_ {
            // An invalid packet without an error is a corrupt TMA that libipt skips (SKZ84).
            ipt::pt_packet_type_ppt_pad | ipt::pt_packet_type_ppt_invalid => Packet::Pad,
            ipt::pt_packet_type_ppt_psb => Packet::Psb,
            ipt::pt_packet_type_ppt_psbend => Packet::PsbEnd,
            ipt::pt_packet_type_ppt_tnt_8 | ipt::pt_packet_type_ppt_tnt_64 => {
                Packet::Tnt { bits: payload.tnt.payload, count: payload.tnt.bit_size }
            }
            ipt::pt_packet_type_ppt_tip => Packet::Tip(ip()),
            ipt::pt_packet_type_ppt_tip_pge => Packet::TipPge(ip()),
            ipt::pt_packet_type_ppt_tip_pgd => Packet::TipPgd(ip()),
            ipt::pt_packet_type_ppt_fup => Packet::Fup(ip()),
            ipt::pt_packet_type_ppt_mode if payload.mode.leaf == ipt::pt_mode_leaf_pt_mol_tsx => {
                let tsx = payload.mode.bits.tsx;
                Packet::ModeTsx { in_transaction: tsx.intx() != 0, aborted: tsx.abrt() != 0 }
            }
            ipt::pt_packet_type_ppt_mode => Packet::ModeExec(
                match (payload.mode.bits.exec.csl(), payload.mode.bits.exec.csd()) {
                    (0, 0) => Mode::Bits16,
                    (0, _) => Mode::Bits32,
                    _ => Mode::Bits64,
                },
            ),
            ipt::pt_packet_type_ppt_tsc => Packet::Tsc(payload.tsc.tsc),
            ipt::pt_packet_type_ppt_tma => {
                Packet::Tma { crystal: payload.tma.ctc, fast: payload.tma.fc }
            }
            ipt::pt_packet_type_ppt_mtc => Packet::Mtc(payload.mtc.ctc),
            ipt::pt_packet_type_ppt_cyc => Packet::Cyc(payload.cyc.value),
            ipt::pt_packet_type_ppt_cbr => Packet::Cbr(payload.cbr.ratio),
            ipt::pt_packet_type_ppt_pip => {
                Packet::Pip { cr3: payload.pip.cr3, non_root: payload.pip.nr() != 0 }
            }
            ipt::pt_packet_type_ppt_vmcs => Packet::Vmcs(payload.vmcs.base),
            ipt::pt_packet_type_ppt_ovf => Packet::Ovf,
            ipt::pt_packet_type_ppt_stop => Packet::TraceStop,
            ipt::pt_packet_type_ppt_mnt => Packet::Mnt(payload.mnt.payload),
            ipt::pt_packet_type_ppt_ptw => {
                Packet::Ptw { payload: payload.ptw.payload, has_fup: payload.ptw.ip() != 0 }
            }
            ipt::pt_packet_type_ppt_exstop => Packet::Exstop { has_fup: payload.exstop.ip() != 0 },
            ipt::pt_packet_type_ppt_cfe => Packet::Cfe {
                kind: payload.cfe.type_ as u8,
                vector: payload.cfe.vector,
                has_fup: payload.cfe.ip() != 0,
            },
            ipt::pt_packet_type_ppt_evd => {
                Packet::Evd { kind: payload.evd.type_ as u8, payload: payload.evd.payload }
            }
            ipt::pt_packet_type_ppt_mwait => {
                Packet::Mwait { hints: payload.mwait.hints, extensions: payload.mwait.ext }
            }
            ipt::pt_packet_type_ppt_pwre => {
                Packet::Pwre { state: payload.pwre.state, sub_state: payload.pwre.sub_state }
            }
            ipt::pt_packet_type_ppt_pwrx => {
                Packet::Pwrx { last: payload.pwrx.last, deepest: payload.pwrx.deepest }
            }
            _ => return Err(PacketError::Invalid),
        }
    })
}
