//! Call chains for samples that were taken beside a trace.

use crate::support::*;

const CODE: &str = "main: call a; call b; syscall\n a: call leaf; ret\n b: call leaf; ret\n leaf: nop\n @inside: ret";

fn sampled() -> Sample {
    let interrupt = |period| format!("fup @inside; pgd; sample @inside {period}; pge @inside;");
    Sample::build(
        CODE,
        &format!(
            "psb; pge main; {} tnt 11; {} {} tnt 11; pgd",
            interrupt(10),
            interrupt(30),
            interrupt(30)
        ),
    )
}

#[test]
fn each_sample_gets_the_stack_that_it_interrupted() {
    let lines = sampled().run("dump --samples --fields event,period,chain").succeeds().stdout;
    let under_b = "cache-misses 30 main > b > leaf\n";
    assert_eq!(lines, format!("cache-misses 10 main > a > leaf\n{under_b}{under_b}"));
}

#[test]
fn a_report_ranks_by_an_event() {
    let sample = sampled();
    assert_eq!(
        sample.run("report --event cache-misses --format folded").succeeds().stdout,
        "main;a;leaf 10\nmain;b;leaf 60\n"
    );
    sample.run("report --event cycles").fails(1, "it has samples of cache-misses");
}

#[test]
fn a_burst_of_misses_lines_up_with_its_function() {
    let timeline = sampled().timeline("");
    let b = timeline.named("b").next().unwrap();
    assert_eq!(
        timeline
            .instants
            .iter()
            .filter(|miss| miss.name == "cache-misses" && (b.start..b.end).contains(&miss.start))
            .count(),
        2
    );
    assert_eq!(timeline.counters.last().unwrap().arguments["per ms"], "0");
    assert!(timeline.counters[0].arguments["per ms"].parse::<f64>().unwrap() > 0.0);
}
