//! Instructions that are newer than the disassembler, and loops that leave no trace.

use crate::support::Sample;

/// As GNU as 2.46 encodes them.
const NEWER: [&str; 21] = [
    "d5 08 53",                                  // pushp rbx
    "d5 58 01 c8",                               // add r16, r17
    "d5 18 bc 88 77 66 55 44 33 22 11",          // mov r20, 0x1122334455667788
    "d5 f0 af 84 91 00 01 00 00",                // imul r16d, [r17+r18*4+0x100]
    "d5 48 8b 20",                               // mov r20, [rax], which without REX2 loads rsp
    "f3 d5 98 ae e0",                            // ptwrite r16
    "62 f4 fc 18 01 cb",                         // add rax, rbx, rcx
    "62 f4 54 18 ff f3",                         // push2 rbp, rbx
    "62 f4 7d 1c 81 c3 34 12",                   // {nf} add ax, bx, 0x1234
    "62 f4 fc 1c 81 44 24 08 78 56 34 12",       // {nf} add rax, [rsp+8], 0x12345678
    "62 f4 0c 04 83 f8 01",                      // ccmpe {dfv=cf} eax, 1
    "62 f4 04 05 f6 00 03",                      // ctestne byte ptr [rax], 3
    "62 f4 04 05 f7 05 05 00 00 00 03 00 00 00", // ctestne dword ptr [rip+5], 3
    "62 f4 7c 18 f7 d3",                         // not eax, ebx
    "62 f4 fc 18 24 cb 03",                      // shld rax, rbx, rcx, 3
    "62 f9 78 48 10 84 c8 01 00 00 00",          // vmovups zmm0, [r16+r17*8+1]
    "62 f3 75 28 52 c2 01",                      // vminmaxps ymm0, ymm1, ymm2, 1
    "62 f5 75 08 58 c2",                         // vaddbf16 xmm0, xmm1, xmm2
    "c4 e7 7b f6 c0 10 00 00 00",                // rdmsr rax, 0x10
    "c4 e5 68 fd c1",                            // tdpbf8ps tmm0, tmm1, tmm2
    "48 0f 38 8b 03",                            // movrs rax, [rbx]
];

fn assembly(bytes: &str) -> String {
    format!(".byte 0x{}\n", bytes.replace(' ', ", 0x"))
}

#[test]
fn apx_and_avx10_instructions_have_their_lengths() {
    let code = format!("main: call f; syscall\n f: {} ret", NEWER.map(assembly).concat());
    let sample = Sample::build(&code, "psb; pge main; fup f+7; pgd; pge f+7; tnt 1; pgd");
    assert_eq!(sample.outline(), "main?(f([untraced]))");
    let listed = sample.run("dump --instructions --fields insn --strict").succeeds().stdout;
    let listed = Vec::from_iter(listed.split_whitespace());
    assert_eq!(listed[1..listed.len() - 2], NEWER.map(|bytes| bytes.replace(' ', "")));
    let text = sample.run("dump --instructions --fields disasm").succeeds().stdout;
    assert_eq!(text.lines().nth(1).unwrap().trim(), "(unknown instruction)");
}

#[test]
fn apx_branches_are_followed() {
    let [call_r16, jump_via_r17, jmpabs] =
        ["d5 10 ff d0", "d5 10 ff 61 08", "d5 00 a1 00 10 40 00 00 00 00 00"].map(assembly);
    let code = format!("main: {call_r16} syscall\n f: {jump_via_r17} g: {jmpabs} h: ret");
    let sample = Sample::build(&code, "psb; pge main; tip f; tip g; tip h; tnt 1; pgd");
    assert_eq!((&*sample.outline(), sample.slices().1.gaps()), ("main?(f g^ h^)", 0));
}

#[test]
fn an_unknown_instruction_is_called_that_and_the_file_is_not_blamed() {
    let code = "main: call f\n @back: call g; syscall\n f: nop; .byte 0x0f, 0x04; ret\n g: ret";
    let sample = Sample::build(code, "psb; pge main; tip @back; tnt 1; pgd");
    assert_eq!(sample.outline(), "main?(f [unknown instruction: program] g)");
    let run = sample.run("report --strict").fails(3, "1 unknown instruction");
    assert!(!run.stderr.contains("does not match") && !run.stderr.contains("--symfs"));
}

#[test]
fn a_loop_without_packets_is_not_passed_off_as_counted() {
    let code = "main: call spin\n spin: nop\n @jump: jmp spin";
    for position in ["fup @jump; pgd; pge @jump; fup spin; pgd", "psb spin"] {
        let sample = Sample::build(code, &format!("psb; pge main; wait 9000; {position}"));
        sample.run("report --strict").fails(3, "spin has a loop").says("1 uncounted loop");
    }
}

#[test]
fn a_loop_with_any_packet_is_counted() {
    for (body, round, instructions) in [("call f", "tnt 1", 6), ("ptwrite rax", "ptw 1", 4)] {
        let code = format!("main: {body}; jmp main\n f: ret");
        let sample =
            Sample::build(&code, &format!("psb; pge main; {round}; {round}; fup main; pgd"));
        let (_, stats) = sample.slices();
        assert_eq!((stats.instructions, stats.gaps()), (instructions, 0));
    }
}
