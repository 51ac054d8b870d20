//! V8 deoptimises `serve`, into which it has inlined `route`, and `handle` into that.

use serde_json::Value;

use crate::support::*;

const ADDRESS: u64 = 0x2000_0000;
const FUNCTIONS: [&str; 4] = ["serve", "route", "handle", "slow"];
/// `call rax; call rax; ret`. The tiers differ in no way that matters here.
const CODE: &[u8; 8] = b"\xff\xd0\xff\xd0\xc3\x90\x90\x90";
const BUILTINS: &str = "main: call rax; @back: syscall
    Builtins_DeoptimizationEntry_Eager: ret
    Builtins_NotifyDeoptimized: ret
    Builtins_InterpreterEnterAtBytecode: jmp rax
    Builtins_InterpreterEnterAtNextBytecode: jmp rax
    Builtins_CallHandler: jmp rax
    Builtins_ReturnHandler: ret";

const DEOPTIMISE: &str = "tip Builtins_DeoptimizationEntry_Eager; tip Builtins_NotifyDeoptimized
    tip Builtins_InterpreterEnterAtBytecode";
const NEXT_FRAME: &str = "tip Builtins_InterpreterEnterAtNextBytecode; tip Builtins_ReturnHandler";

/// In `rest`, `<f>` is the entry of a function and `</f>` its return. It starts at `slow`'s entry.
fn sample(rest: &str) -> Sample {
    let mut script = format!(
        "anonymous {ADDRESS:#x}; psb; pge main; tip <serve>; {DEOPTIMISE}
         tip Builtins_CallHandler; tip <slow>; {rest}"
    );
    let mut map = String::new();
    for (name, address) in FUNCTIONS.into_iter().zip((ADDRESS..).step_by(CODE.len())) {
        script = script.replace(&format!("<{name}>"), &format!("{address:#x}"));
        script = script.replace(&format!("</{name}>"), &format!("{:#x}", address + 4));
        map += &format!("{address:x} {:x} JS:*{name}\n", CODE.len());
    }
    let sample = Sample::build(BUILTINS, &script);
    let folders = "mv perf.data data; mkdir -p perf.data/{memory,symfs/tmp}; mv data perf.data";
    sample.shell(folders).succeeds();
    let memory = format!("perf.data/memory/100-{}-{ADDRESS:x}-{}", 9 * START_TIME, map.len());
    sample.write(&memory, CODE.repeat(FUNCTIONS.len()));
    sample.write("perf.data/symfs/tmp/perf-100.map", map);
    sample
}

fn deepest_stack(sample: &Sample) -> String {
    let command = "report --strict --frames managed --format folded --weight calls";
    let folded = sample.run(command).succeeds().stdout.replace("JS:", "");
    folded.lines().find(|line| line.contains("slow")).unwrap().into()
}

#[test]
fn inlined_functions_get_their_frames_from_the_deoptimisation_on() {
    // `slow` is deoptimised too, before anything has named the frames below it.
    let sample = sample(&format!(
        "psb <slow>; wait 50000; {DEOPTIMISE}; tip Builtins_ReturnHandler; tip </slow>; psb </slow>
         tip </handle>; {NEXT_FRAME}; tip </route>; {NEXT_FRAME}; psb Builtins_ReturnHandler
         tip </serve>; tip @back; pgd"
    ));
    assert_eq!(deepest_stack(&sample), "serve;route;handle;slow 1");
    for flags in ["--json", "--json --chunk-size 1", "--json --chunk-size 1 --frames managed"] {
        let explained = sample.run(&format!("explain handle {flags}")).succeeds().stdout;
        let explained: Value = serde_json::from_str(&explained).unwrap();
        assert_eq!([&explained["calls"], &explained["cut_calls"]], [1, 0]);
        let call = &explained["slowest"][0];
        let parts = call["time_ns"].as_object().unwrap().values();
        assert_eq!(call["duration_ns"], parts.map(|time| time.as_u64().unwrap()).sum::<u64>());
        assert!(call["time_ns"]["callees"].as_u64().unwrap() > 50_000, "{call}");
    }
}

#[test]
fn a_trace_that_ends_before_they_return_keeps_the_older_callers() {
    assert_eq!(deepest_stack(&sample("pgd")), "serve;slow 1");
}
