//! Generated code: a function at 0x20000000 that is rewritten once.

use crate::support::*;

const ADDRESS: u64 = 0x2000_0000;
const REWRITE_TIME: u64 = START_TIME + 50_000;
/// `nop; ret`, and `jz .+2; nop; ret`, which takes another TNT bit.
const VERSIONS: [(&str, &[u8]); 2] =
    [("first version", b"\x90\xc3"), ("second", b"\x74\x00\x90\xc3")];

fn sample(mappings: &str) -> Sample {
    let script = format!(
        "{mappings} anonymous {ADDRESS:#x}; psb; pge main; tip {ADDRESS:#x}; tnt 1; wait 100000; tip {ADDRESS:#x}; tnt 01; pgd"
    );
    Sample::build("main: call rax; call rax; syscall", &script)
}

#[test]
fn a_jitdump_gives_code_and_names_by_time() {
    let sample = sample("map $DIR/jit-100.dump 0x30000000;");
    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let mut dump = [words(&[0x4a69_5444, 1, 40, 62, 0, 100]), vec![0; 16]].concat();
    for ((name, code), time) in VERSIONS.into_iter().zip([1, REWRITE_TIME]) {
        dump.extend(words(&[0, (56 + name.len() + 1 + code.len()) as u32]));
        dump.extend(
            [time, 100 << 32 | 100, ADDRESS, ADDRESS, code.len() as u64, time]
                .iter()
                .flat_map(|word| word.to_le_bytes()),
        );
        dump.extend([name.as_bytes(), b"\0", code].concat());
    }
    sample.write("jit-100.dump", dump);
    assert_eq!(sample.outline(), "main?(first version second)");
}

#[test]
fn saved_memory_gives_the_code_and_a_perf_map_the_names() {
    let sample = sample("");
    sample
        .shell(
            "mv perf.data data; mkdir -p perf.data/memory perf.data/symfs/tmp; mv data perf.data",
        )
        .succeeds();
    let mut map = String::new();
    for ((name, code), time) in VERSIONS.into_iter().zip([REWRITE_TIME, 2 * REWRITE_TIME]) {
        map += &format!("{ADDRESS:#x} {:#x} {name}\r\n", code.len());
        sample.write(&format!("perf.data/memory/100-{time}-{ADDRESS:x}-{}", map.len()), code);
    }
    sample.write("perf.data/symfs/tmp/perf-100.map", map);
    assert_eq!(sample.outline(), "main?(first version second)");
}

#[test]
fn a_recording_of_version_1_still_opens_whole() {
    let sample = Sample::unpack("recorded-v1");
    let folded = sample.run("report --strict --format folded --weight calls").succeeds().stdout;
    assert!(
        folded.contains("main;first version;callback 3\n")
            && folded.contains("main;second version;[signal];on_trap 5\n"),
        "{folded}"
    );
    assert!(sample.timeline("").instants.iter().any(|instant| instant.name == "wall clock"));
}
