//! A kernel made from a few lines of assembly, saved as `perf record --kcore` would.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use super::Program;

const MODULE_AREA: u64 = 0xffff_ffff_c000_0000;
const SECTIONS: [(&str, u64); 3] = [
    (".text", 0xffff_ffff_8100_0000),
    (".module", MODULE_AREA + 0x2000),
    (".nameless", MODULE_AREA + 0x4000),
];

/// After the kernel's own text, `assembly` may have the sections `.module` and `.nameless`.
pub fn save(kcore_dir: &Path, assembly: &str) -> Program {
    let (text, rest) = assembly.split_at(assembly.find(".section").unwrap_or(assembly.len()));
    let assembly = format!("_text: int3\n{text}\n_etext: int3\n{rest}");
    fs::create_dir_all(kcore_dir).unwrap();
    let kernel = Program::assemble_at(&kcore_dir.join("kcore"), &assembly, &SECTIONS);
    let mut kallsyms = String::new();
    for (address, name) in kernel.functions() {
        let module = if address >= MODULE_AREA { "\t[module]" } else { "" };
        writeln!(kallsyms, "{address:x} T {name}{module}").unwrap();
    }
    fs::write(kcore_dir.join("kallsyms"), kallsyms).unwrap();
    kernel
}
