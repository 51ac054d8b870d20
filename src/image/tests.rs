//! Fingerprints and scope origins, on a program that the test compiles.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{ElfFile, ImageId, Images, Location, ScopeId, SearchPaths};
use crate::recording::{Capture, FileId, Parameters, RawMapping};

const SOURCE: &str = "
    volatile int sink;
    static inline __attribute__((always_inline)) void inner(void) { sink = 1; }
    static inline __attribute__((always_inline)) void outer(void) { inner(); sink = 2; }
    int main(void) { outer(); return 0; }";

struct Program(tempfile::TempDir);

impl Program {
    fn build(script: &str) -> Self {
        let program = Self(tempfile::tempdir().unwrap());
        fs::write(program.path("main.c"), SOURCE).unwrap();
        fs::write(program.path("trace"), [0; 16]).unwrap();
        program.run(script);
        program
    }

    fn run(&self, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(&self.0).status();
        assert!(status.unwrap().success(), "{script}");
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn capture(&self, trace: &Path, address: u64) -> Capture {
        let addresses = address..address + 0x10000;
        let mapping = RawMapping { path: self.path("main"), addresses, offset: 0 };
        Capture::open_raw(trace, Parameters::without_trace(), vec![mapping]).unwrap()
    }

    fn images(&self) -> Images {
        let capture = self.capture(&self.path("trace"), 0);
        Images::open(&capture, SearchPaths::default(), &mut Vec::new()).unwrap()
    }
}

fn image() -> ImageId {
    ImageId::of_file(FileId(0))
}

#[test]
fn a_captures_fingerprint_follows_its_file_and_its_interpretation() {
    let program = Program::build("true");
    let open = |address| program.capture(&program.path("trace"), address);
    let first = open(0).fingerprint().unwrap();
    assert_eq!(open(0).fingerprint(), Some(first));
    assert_ne!(open(0x1000).fingerprint(), Some(first));
    let mut reinterpreted = open(0);
    reinterpreted.parameters.ratios.mtc_period = 3;
    assert_ne!(reinterpreted.fingerprint(), Some(first));
    program.run("cp -p trace copy; mv copy trace; mkfifo pipe; echo >pipe &");
    assert_ne!(open(0).fingerprint(), Some(first));
    assert_eq!(program.capture(&program.path("pipe"), 0).fingerprint(), None);
}

#[test]
fn an_images_fingerprint_follows_its_files_and_not_its_use() {
    let program = Program::build("true");
    let mut seen = Vec::new();
    for change in [
        "true",
        "cc -g -gsplit-dwarf -c main.c; cc main.o -o main; mv main.dwo hidden.dwo",
        "mv hidden.dwo main.dwo",
        "cc -gdwarf-4 -gsplit-dwarf -c main.c; cc -gz main.o -o main; mv main.dwo hidden.dwo",
        "mv hidden.dwo main.dwo",
        "objcopy --only-keep-debug main main.debug; strip main
         objcopy --add-gnu-debuglink=main.debug main; mv main.debug hidden",
        "mv hidden main.debug",
        "touch -d yesterday main.debug",
        "touch -d yesterday main.dwo",
    ] {
        program.run(change);
        let images = program.images();
        let before = images.fingerprint(image());
        assert_eq!(images.used(), [ImageId::KERNEL, ImageId::JIT]);
        let start = images.function(Location::new(image(), 0x1100), false).start;
        images.line(start);
        assert_eq!(images.used(), [ImageId::KERNEL, ImageId::JIT, image()]);
        assert_eq!(
            [images.fingerprint(image()), program.images().fingerprint(image())],
            [before; 2]
        );
        assert!(!seen.contains(&before), "{change}");
        seen.push(before);
    }
}

#[test]
fn a_scopes_origin_finds_it_again_under_another_number() {
    let program = Program::build("cc -g -O1 main.c -o main");
    let elf = ElfFile::open(&program.path("main")).unwrap();
    let main = elf.functions().find(|function| function.name() == b"main").unwrap();
    let at = |index| Location::new(image(), elf.file_offset(main.address).unwrap() + index);
    let (first, second) = (program.images(), program.images());
    let mut scopes: Vec<_> = (0..main.size).map(|index| first.scope(at(index), at(0))).collect();
    scopes.retain(|&scope| scope != ScopeId::NONE);
    scopes.dedup();
    let found_again = scopes.iter().map(|&scope| {
        let (instruction, function) = first.scope_origin(scope).unwrap();
        second.scopes.get(second.scope(instruction, function)).name
    });
    assert_eq!(found_again.collect::<Vec<_>>(), ["inner", "outer"]);
    assert_eq!(first.scope_origin(ScopeId::NONE), None);
}
