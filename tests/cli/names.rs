//! Names as people type them, and as tables show them.

use crate::support::*;

/// As rustc mangles `app::NAME` and `app::NAME::{{closure}}`.
fn rust_symbols(name: &str) -> [String; 2] {
    ["", "28_$u7b$$u7b$closure$u7d$$u7d$"]
        .map(|closure| format!("_ZN3app{}{name}{closure}17h0123456789abcdefE", name.len()))
}

fn explained(sample: &Sample, query: &str) -> serde_json::Value {
    let text = sample.run(&format!("explain perf.data {query} --json")).succeeds().stdout;
    serde_json::from_str::<serde_json::Value>(&text).unwrap()["function"].clone()
}

#[test]
fn an_async_function_means_its_body_and_any_other_function_does_not() {
    let [[_, inlined], [builder, built], [plain, closure]] =
        ["serve", "fetch", "sort"].map(rust_symbols);
    let code = format!(
        "main: call {inlined}; call {builder}; call {built}; call {plain}; call {closure}; syscall
        {inlined}: ret\n {builder}: mov [rdi], rsi; ret\n {built}: ret
        {plain}: jz 1f; 1: ret\n {closure}: ret"
    );
    let sample = Sample::build(&code, "psb; pge main; tnt 111; tnt 011; pgd");
    assert_eq!(explained(&sample, "serve"), "app::serve::{{closure}}");
    assert_eq!(explained(&sample, "app::fetch"), "app::fetch::{{closure}}");
    assert_eq!(explained(&sample, "sort"), "app::sort");
    assert_eq!(explained(&sample, "sort::{{closure}}"), "app::sort::{{closure}}");
    assert_eq!(sample.timeline("--only serve").named("app::serve::{{closure}}").count(), 1);
    sample.run("annotate perf.data serve").succeeds();
    sample.run("explain perf.data serv").fails(1, "did you mean app::serve::{{closure}}?");
}

#[test]
fn tables_shorten_long_names_and_json_does_not() {
    let symbol = "_ZN4shop5totalISt6vectorIlSaIlEEEEvRKT_S6_";
    let (short, whole) =
        ("shop::total<…>(…)", "shop::total<std::vector<long, std::allocator<long>");
    let code = format!("main: call {symbol}; syscall\n {symbol}: ret");
    let sample = Sample::build(&code, "psb; pge main; tnt 1; pgd");
    for command in ["report", "report --format tree", "explain perf.data total"] {
        let output = |flag| sample.run(format!("{command} {flag}").trim_end()).succeeds().stdout;
        assert!(output("").contains(short) && !output("").contains(whole), "{command}");
        assert!(output("--full-names").contains(whole), "{command}");
    }
    assert!(sample.run("report --format json").succeeds().stdout.contains(whole));
    assert!(explained(&sample, short).as_str().unwrap().starts_with(whole));
}

#[test]
fn a_stripped_function_takes_the_name_of_the_ifunc_that_picks_it() {
    let resolver = |name| {
        format!(
            ".globl {name}; .type {name}, STT_GNU_IFUNC; {name}:lea rax, [rip + @fast]; ret; .size {name}, . - {name}"
        )
    };
    let resolvers = ["memmove", "memcpy"].map(resolver).join("\n");
    let code = format!(
        "main: call @fast; syscall\n.section .text\n{resolvers}\n @fast: .cfi_startproc; ret; .cfi_endproc"
    );
    let sample = Sample::build(&code, "psb; pge main; tnt 1; pgd");
    assert_eq!(explained(&sample, "memcpy"), "memcpy");
    assert_eq!(explained(&sample, "memmove"), "memcpy");
}
