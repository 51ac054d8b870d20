//! Names, lines and inlined functions, held against binutils.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::support::*;

const C: &str = "#define INLINE static inline __attribute__((always_inline))
INLINE void inner(volatile int *p) { p[0] = 1; p[1] = 2; }
INLINE void middle(volatile int *p) { p[2] = 3; inner(p); p[3] = 4; }
INLINE void outer(volatile int *p) { p[4] = 5; middle(p); p[5] = 6; inner(p + 8); }
__attribute__((used)) static void host(volatile int *p) { p[6] = 7; outer(p); p[7] = 8; }";

const RUST: &str = "#![no_std]
#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
macro_rules! work { () => { unsafe { core::arch::asm!(\"nop\") } } }
#[inline(always)] fn inner() { work!(); work!(); }
#[inline(always)] fn middle() { work!(); inner(); work!(); }
#[inline(always)] fn outer() { work!(); middle(); work!(); inner(); }
#[unsafe(no_mangle)] pub extern \"C\" fn host() { work!(); outer(); work!(); }";

const GCC: &str = "gcc -O2 -g -shared -nostdlib -Wl,--build-id -o lib.so source.c";

/// A library, and a trace of one call of its function `host`, which has no branch.
struct Traced {
    build: Sample,
    trace: Sample,
    /// Instructions by stack of inlined functions, as addr2line has them.
    expected: BTreeMap<String, u64>,
}

fn last_name(name: &str) -> &str {
    name.rsplit("::").next().unwrap()
}

fn trace(command: &str) -> Traced {
    let build = Sample::empty();
    build.write("source.c", C);
    build.write("source.rs", RUST);
    build.shell(command).succeeds();
    let listing =
        build.shell("objdump -F --no-show-raw-insn --disassemble=host lib.so").succeeds().stdout;
    let offset = listing.split("<host> (File Offset: ").nth(1).unwrap().split(')').next().unwrap();
    let mut expected = BTreeMap::new();
    for (address, _) in listing.lines().filter_map(|line| line.split_once(":\t")) {
        let frames = build.shell(&format!("addr2line -fiCe lib.so {address}")).succeeds().stdout;
        let mut names: Vec<_> = frames.lines().step_by(2).map(last_name).collect();
        names.reverse();
        *expected.entry(names.join(";")).or_default() += 1;
    }
    assert!(expected.contains_key("host;outer;middle;inner"), "{expected:?}");
    let script = format!(
        "map {} 0x10001000; psb; pge {:#x}; pgd",
        build.path("lib.so").display(),
        0x1000_0000 + number(offset)
    );
    Traced { build, trace: Sample::build("main: ret", &script), expected }
}

impl Traced {
    fn stacks(&self, environment: &str) -> BTreeMap<String, u64> {
        let folded = self
            .trace
            .shell(&format!(
                "{environment} ptrace-rs report --inlines --format folded --weight instructions"
            ))
            .succeeds()
            .stdout;
        let rows = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        rows.map(|(stack, count)| {
            (Vec::from_iter(stack.split(';').map(last_name)).join(";"), number(count))
        })
        .collect()
    }
}

#[test]
fn inlined_functions_nest_as_addr2line_says() {
    for command in [
        GCC,
        "rustc --edition 2024 -O -g -C panic=abort -C link-arg=-Wl,-z,separate-code --crate-type cdylib -o lib.so source.rs",
    ] {
        let traced = trace(command);
        assert_eq!(traced.stacks(""), traced.expected, "{command}");
        let timeline = traced.trace.timeline("--inlines --source");
        let deepest = timeline.slices.iter().find(|slice| slice.depth == 3).unwrap();
        assert_eq!((last_name(&deepest.name), deepest.category.as_str()), ("inner", "inline"));
        assert!(
            traced.trace.run("dump --instructions --source").succeeds().stdout.contains("source.")
        );
    }
}

#[test]
fn every_form_of_dwarf_gives_the_same() {
    let traced = trace(GCC);
    let split = "objcopy --only-keep-debug lib.so lib.debug && strip lib.so";
    let by_id = "id=$(readelf -n lib.so | sed -n 's/.*Build ID: //p'); to=root/usr/lib/debug/.build-id/$(echo $id | sed 's|..|&/|').debug";
    for form in [
        "-gdwarf-4",
        "-gdwarf-5 -gz",
        "-gdwarf-4 -gsplit-dwarf",
        "-gdwarf-5 -gsplit-dwarf",
        "-gdwarf-4 -gsplit-dwarf && dwp -e lib.so && rm *.dwo",
        &format!("&& {split} && objcopy --add-gnu-debuglink=lib.debug lib.so"),
    ] {
        traced.build.shell(&format!("rm -f *.dw?; {GCC} {form}")).succeeds();
        assert_eq!(
            traced.stacks(""),
            traced.expected,
            "{form}: {}",
            traced.trace.run("decode --inlines").succeeds().stderr
        );
    }
    traced
        .build
        .shell(&format!("{GCC} && {split}; {by_id}; mkdir -p $(dirname $to) && mv lib.debug $to"))
        .succeeds();
    assert!(!traced.stacks("").contains_key("host"));
    traced
        .trace
        .run(&format!("pack --symfs {} -o packed", traced.build.path("root").display()))
        .succeeds();
    traced.build.shell("rm -r root lib.so").succeeds();
    traced.trace.shell("rm -r perf.data && mv packed perf.data").succeeds();
    assert_eq!(traced.stacks(""), traced.expected);
}

#[test]
fn a_split_unit_is_kept_wherever_its_path_leads() {
    let compile = "gcc -O2 -g -gsplit-dwarf -c $OLDPWD/source.c -o ../objects/source.o";
    let link = "gcc -shared -nostdlib -o lib.so";
    for command in [
        format!("mkdir build objects; (cd build; {compile}); {link} objects/source.o"),
        format!(
            "mkdir -p far/build far/objects; ln -s far/build .; (cd build; {compile}); {link} far/objects/source.o"
        ),
    ] {
        let traced = trace(GCC);
        traced.build.shell(&command).succeeds();
        traced.trace.run("pack -o packed").succeeds();
        traced.build.shell("rm -r *").succeeds();
        traced.trace.shell("rm perf.data; mv packed perf.data").succeeds();
        assert_eq!(traced.stacks(""), traced.expected, "{command}");
    }
}

#[test]
fn mini_debug_info_gives_names() {
    let traced = trace(GCC);
    traced.build.shell("objcopy --only-keep-debug lib.so mini && strip -g mini && xz mini && strip lib.so && objcopy --add-section .gnu_debugdata=mini.xz lib.so").succeeds();
    assert_eq!(traced.trace.timeline("").names()[0], "host");
}

#[test]
fn broken_dwarf_is_a_warning() {
    let traced = trace(GCC);
    traced
        .build
        .shell("seq 99 >noise && objcopy --update-section .debug_info=noise lib.so")
        .succeeds();
    traced.trace.run("decode --inlines").succeeds().says("warning");
    assert_eq!(traced.stacks("").into_keys().collect::<Vec<_>>(), ["host"]);
}

#[test]
fn debuginfod_is_asked_once() {
    use std::io::{BufRead, BufReader, Write};
    let traced = trace(GCC);
    let debug_file = traced.build.read("lib.so");
    traced.build.shell("strip lib.so").succeeds();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let environment = format!(
        "NO_PROXY=127.0.0.1 DEBUGINFOD_CACHE_PATH=$PWD/cache DEBUGINFOD_URLS=http://{}",
        listener.local_addr().unwrap()
    );
    let (sender, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let (mut connection, _) = listener.accept().unwrap();
        let head: Vec<_> = BufReader::new(&connection)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        write!(connection, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", debug_file.len())
            .unwrap();
        connection.write_all(&debug_file).unwrap();
        sender.send(head).unwrap();
    });
    assert_eq!(traced.stacks(&environment), traced.expected);
    assert!(
        requests.recv_timeout(Duration::from_secs(60)).unwrap()[0].starts_with("GET /buildid/")
    );
    assert_eq!(traced.stacks(&environment), traced.expected);
}
