//! Intel PT packets, encoded as the Intel SDM, volume 3, describes them.

pub const PSB: [u8; 16] = [2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82];
pub const PSB_END: [u8; 2] = [2, 0x23];
pub const OVERFLOW: [u8; 2] = [2, 0xf3];

pub const TIP: u8 = 0x0d;
pub const TIP_PGE: u8 = 0x11;
pub const TIP_PGD: u8 = 0x01;
pub const FUP: u8 = 0x1d;

pub fn ip(opcode: u8, address: Option<u64>) -> Vec<u8> {
    match address {
        Some(address) => [&[opcode | 6 << 5][..], &address.to_le_bytes()].concat(),
        None => vec![opcode],
    }
}

pub fn tsc(time: u64) -> Vec<u8> {
    [&[0x19][..], &time.to_le_bytes()[..7]].concat()
}

/// Takes ones and zeros, oldest first. More than six make long packets.
pub fn tnt(bits: &str) -> Vec<u8> {
    let packet = |bits: &[u8]| {
        let payload =
            bits.iter().fold(1_u64, |payload, &bit| payload << 1 | u64::from(bit == b'1'));
        match bits.len() {
            ..=6 => vec![(payload << 1) as u8],
            _ => [&[2, 0xa3][..], &payload.to_le_bytes()[..6]].concat(),
        }
    };
    bits.as_bytes().chunks(47).flat_map(packet).collect()
}

pub fn mode(bits: u64) -> [u8; 2] {
    [0x99, if bits == 64 { 1 } else { 2 }]
}

pub fn transaction(state: &str) -> [u8; 2] {
    let flags = ["commit", "begin", "abort"].iter().position(|&known| known == state).unwrap();
    [0x99, 0x20 | flags as u8]
}

pub fn core_ratio(ratio: u8) -> [u8; 4] {
    [2, 3, ratio, 0]
}

pub fn ptwrite(value: u64) -> Vec<u8> {
    [&[2, 0x32][..], &value.to_le_bytes()].concat()
}

pub fn power_entry(state: u8) -> [u8; 4] {
    [2, 0x22, 0, (state - 1) << 4]
}

pub fn pip(is_guest: bool) -> [u8; 8] {
    [2, 0x43, 0x10 | u8::from(is_guest), 0, 0, 0, 0, 0]
}

pub fn tma(crystal: u64, fast: u64) -> [u8; 7] {
    [2, 0x73, crystal as u8, (crystal >> 8) as u8, 0, fast as u8, 0]
}

pub fn mtc(count: u64) -> [u8; 2] {
    [0x59, count as u8]
}

/// Five bits, and then seven to a byte, each with a flag that more follow.
pub fn cyc(cycles: u64) -> Vec<u8> {
    let mut bytes = vec![(cycles << 3) as u8 | u8::from(cycles >= 32) << 2 | 3];
    let mut rest = cycles >> 5;
    while rest != 0 {
        bytes.push((rest << 1) as u8 | u8::from(rest >= 128));
        rest >>= 7;
    }
    bytes
}
