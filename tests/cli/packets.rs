//! What real CPUs emit, one kind of packet at a time.

use crate::support::{START_TIME, Sample};

const CALLS: &str = "
    main: call f
    @second: call rax
    @third: syscall
    f: ret
    g: ret";

const LOOP: &str = "
    main: call f
    @again: jnz main
    syscall
    f: ret";

#[test]
fn returns_may_be_compressed_or_not() {
    for packets in ["tnt 1; tip g; tnt 1", "tip @second; tip g; tip @third"] {
        let sample = Sample::build(CALLS, &format!("psb; pge main; {packets}; pgd"));
        assert_eq!(sample.outline(), "main?(f g)");
        assert_eq!(sample.slices().1.instructions, 5);
    }
}

#[test]
fn a_tip_may_come_after_later_branches() {
    assert_eq!(Sample::build(CALLS, "psb; pge main; tnt 11; tip g; pgd").outline(), "main?(f g)");
}

#[test]
fn late_tips_are_followed_in_code_that_has_run_before() {
    let code = "main: call rax; call rbx; jnz main; syscall\n f: ret\n g: ret";
    let rounds = "tnt 111; tip f; tip g; tnt 111; tip g; tip f; ".repeat(3);
    let sample =
        Sample::build(code, &format!("psb; pge main; {rounds} tnt 110; tip f; tip f; pgd"));
    assert_eq!(sample.outline(), format!("main?({}f f)", "f g g f ".repeat(3)));
}

#[test]
fn a_long_tnt_holds_47_branches() {
    let sample = Sample::build(LOOP, &format!("psb; pge main; tnt {}10; pgd", "11".repeat(49)));
    assert_eq!(sample.outline(), format!("main?({})", ["f"; 50].join(" ")));
}

#[test]
fn code_is_read_in_the_traced_mode() {
    // In 64-bit mode, the `inc` is a prefix of the call.
    let code = ".code32\n main: inc eax; call f; int 0x80\n f: ret";
    let sample = Sample::build(code, "psb; mode 32; pge main; tnt 1; pgd");
    assert_eq!((&*sample.outline(), sample.slices().1.instructions), ("main?(f)", 4));
}

#[test]
fn an_interrupt_in_a_block_leaves_the_block_whole_for_later() {
    let code = "main: nop\n @middle: nop; jnz main; syscall";
    let sample = Sample::build(code, "psb; pge main; fup @middle; pgd; pge @middle; tnt 10; pgd");
    let (_, stats) = sample.slices();
    assert_eq!((stats.instructions, stats.gaps()), (7, 0));
}

#[test]
fn frequency_changes_may_come_anywhere() {
    let script = "psb; cbr 8; pge main; cbr 9; tnt 1; fup @second; cbr 10; pgd; cbr 11
        pge @second; tip g; tnt 1; cbr 12; pgd; cbr 13";
    assert_eq!(Sample::build(CALLS, script).outline(), "main?(f [untraced] g)");
}

#[test]
fn an_aborted_transaction_takes_its_calls_with_it() {
    let code = "
        main: xbegin @fallback
        @inside: call f
        @fallback: call g; syscall
        f: nop
        @conflict: ret
        g: ret";
    let script =
        "psb; pge main; tsx begin; fup main; tsx abort; fup @conflict; tip @fallback; tnt 1; pgd";
    assert_eq!(Sample::build(code, script).outline(), "main?(f g)");
}

#[test]
fn time_never_runs_backwards() {
    let script = "psb; at 400; pge main; at 600; tnt 1; at 700; tip g; at 550; tnt 1; at 900; pgd";
    let (slices, _) = Sample::build(CALLS, script).slices();
    let times: Vec<_> =
        slices.iter().map(|slice| (slice.start - START_TIME, slice.end - START_TIME)).collect();
    assert_eq!((times[0], times[2]), ((400, 900), (700, 700)));
}

/// A BBP, three BIPs whose first bytes would be TNTs, with a CYC and an MTC among them.
fn pebs_record(item_size: usize) -> String {
    let value = "0x02 0xf3 0x59 0x2d ".repeat(item_size / 4);
    let kind = if item_size == 4 { 0x84 } else { 4 };
    format!("bytes 2 0x63 {kind} 0x04 {value} 0x0b 0x0c {value} 0x59 1 0x14 {value}")
}

#[test]
fn pebs_records_may_lie_in_the_trace() {
    for (size, end) in
        [(8, "bytes 2 0xb3; fup main"), (4, "bytes 2 0x33"), (8, "bytes 2 0x63 1 2 0x33")]
    {
        let record = pebs_record(size);
        let script = format!("psb; pge main; tnt 11; {record}; {end}; tnt 11; tnt 10; pgd");
        let sample = Sample::build(LOOP, &script);
        assert_eq!(sample.outline(), "main?(f f f)");
        sample.run("report --strict").succeeds();
        let packets = sample.run("dump --packets --fields packet").succeeds().stdout;
        assert_eq!(["BIP", "BEP", "TNT"].map(|name| packets.matches(name).count()), [3, 1, 3]);
        sample.run("decode --verify").fails(1, "1 not comparable, 0 different");
    }
}

#[test]
fn an_overflow_ends_a_pebs_record() {
    let script =
        format!("psb; pge main; {}; ovf; fup @again; tnt 1; tnt 1; tnt 0; pgd", pebs_record(8));
    let (_, stats) = Sample::build(LOOP, &script).slices();
    assert_eq!((stats.overflows, stats.errors, stats.calls), (1, 0, 1));
}

#[test]
fn packets_that_only_mark_a_place_leave_the_flow_alone() {
    for packet in [
        "bytes 0xd9 0x00 0x1a",               // TRIG
        "bytes 0xd9 0x60 0x1a 0x06 0x04",     // with an instruction count
        "bytes 0xd9 0xc0 0x1a 0 0; fup main", // and with an address
        "bytes 2 0xe2; fup main",             // EXSTOP
        "bytes 2 0x13 0x82 0; fup main",      // CFE
        "bytes 2 0x53 0 1 2 3 4 5 6 7 8",     // EVD
        "bytes 2 0xc2 1 0 0 0 1 0 0 0",       // MWAIT
        "bytes 2 0xa2 0x11 1 0 0 0",          // PWRX
        "bytes 2 0xc3 0x88 1 2 3 4 5 6 7 8",  // MNT
        "bytes 2 0xc8 1 2 3 4 5",             // VMCS
    ] {
        let sample = Sample::build(LOOP, &format!("psb; pge main; tnt 11; {packet}; tnt 10; pgd"));
        assert_eq!((&*sample.outline(), sample.slices().1.gaps()), ("main?(f f)", 0), "{packet}");
    }
}

#[test]
fn a_start_while_tracing_is_on_is_damage_and_its_bytes_are_not_decoded() {
    let script = "psb; pge main; tnt 11; pge main; tnt 11; tnt 11; tnt 10; pgd";
    let (_, stats) = Sample::build(LOOP, script).slices();
    assert!(stats.errors == 1 && stats.decoded_bytes < stats.trace_bytes - 27, "{stats:?}");
}

#[test]
fn a_filtered_function_may_call_out_of_its_range() {
    let code = "hot: call cold\n @back: call cold\n @end: ret\n cold: ret";
    // Skylake leaves the target out.
    for (model, leave) in [("6,106,6", "pgd cold"), ("6,78,3", "pgd")] {
        let script = format!(
            "model {model}; filter hot cold; psb; pge hot; {leave}; pge @back; {leave}; pge @end; pgd 0x1000"
        );
        let sample = Sample::build(code, &script);
        assert_eq!(sample.outline(), "hot([filtered out] [filtered out]) [filtered out]");
        assert_eq!(sample.slices().1.gaps(), 0);
        let targets = sample.run("dump --calls --fields target").succeeds().stdout;
        assert_eq!(Vec::from_iter(targets.split_whitespace()), ["cold", "cold"]);
    }
}

#[test]
fn bare_packets_decode_with_their_code() {
    let sample = Sample::build(CALLS, "");
    let psb = [2, 0x82].repeat(8);
    let enable_at_main = [2, 0x23, 0x99, 1, 0x71, 0, 0x10, 0x40, 0, 0, 0];
    sample.write("trace.pt", [&psb[..], &enable_at_main, &[6, 1]].concat());
    let run =
        sample.run("dump --instructions --fields ip --raw trace.pt --image program").succeeds();
    assert_eq!(run.stdout.split_whitespace().collect::<Vec<_>>(), ["401000", "401009", "401005"]);
}
