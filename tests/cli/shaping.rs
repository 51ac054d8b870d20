//! Timelines that show less, or say more.

use crate::support::*;

const CODE: &str =
    "main: call start\n @again: call poll; jz @again; call handle; call stop; call poll; syscall
 start: ret\n poll: ret\n handle: call leaf; jmp reply\n leaf: ret\n reply: ret\n stop: ret";

fn polling(polls: usize) -> Sample {
    let script = format!(
        "psb; pge main; tnt 1; {} tnt 10; wait 5000; tnt 1; tnt 111; pgd",
        "tnt 11;".repeat(polls - 1)
    );
    Sample::build(CODE, &script)
}

fn names(timeline: &Timeline) -> String {
    timeline
        .slices
        .iter()
        .map(|slice| format!("{}{}", ">".repeat(slice.depth), slice.name))
        .filter(|name| !name.contains("system call"))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn each_flag_keeps_what_it_says() {
    let sample = polling(2);
    let shown = |flags| names(&sample.timeline(flags));
    assert_eq!(shown("--min-duration 1us"), "main >handle >>leaf");
    assert_eq!(shown("--max-depth 2"), "main >start >poll >poll >handle >reply >stop >poll");
    assert_eq!(shown("--only handle"), "handle >leaf reply");
    assert_eq!(shown("--between leaf,stop"), "main >handle >>leaf >reply >stop");
    sample.run("decode --only handel -o none.fxt").fails(1, "handle");
    assert!(!sample.path("none.fxt").exists());
}

#[test]
fn an_operator_may_start_a_pair() {
    let code = "main: call _ZN1AlsEi; call g; call h; syscall\n _ZN1AlsEi: ret\n g: ret\n h: ret";
    let sample = Sample::build(code, "psb; pge main; tnt 111; pgd");
    let shown = names(&sample.timeline("--between A::operator<<,g"));
    assert_eq!(shown, "main >A::operator<<(int) >g");
}

#[test]
fn over_budget_the_shortest_go_and_a_loop_is_folded() {
    let code =
        "main: call start\n @again: call poll; jz @again\n @work: call handle; jz @work; syscall
     start: ret\n poll: ret\n handle: ret";
    let (polls, requests) = ("tnt 11;".repeat(500), "wait 5000; tnt 11;".repeat(15));
    let script = format!("psb; pge main; tnt 1; {polls} tnt 10; {requests} wait 5000; tnt 10; pgd");
    let sample = Sample::build(code, &script);
    let timeline = sample.timeline("--max-slices 20");
    assert_eq!(timeline.named("[loop: start, poll]").next().unwrap().arguments["count"], "502");
    assert!(timeline.slices.len() <= 20 && timeline.named("handle").count() == 16);
    sample.run("decode --max-slices 20").succeeds().says("`report` still counts everything");
    sample.shell("ptrace-rs decode --max-slices 20 -o - | cmp - trace.fxt").succeeds();
    assert_eq!(sample.timeline("--max-slices 0").named("poll").count(), 501);
}

#[test]
fn taking_the_tracks_in_order_changes_no_slice() {
    for name in ["goroutines", "processes"] {
        let sample = Sample::unpack(name);
        let slices = |flags| {
            Vec::from_iter(
                sample
                    .timeline(flags)
                    .slices
                    .into_iter()
                    .map(|s| (s.tid, s.start, s.end, s.depth, s.name)),
            )
        };
        assert!(slices("") == slices("--max-depth 600"), "{name}");
    }
}

#[test]
fn counts_and_source_go_on_each_slice() {
    let timeline = polling(2).timeline("--counts --source");
    let handle = &timeline.named("handle").next().unwrap().arguments;
    assert_eq!(handle["instructions"], "3");
    assert!(handle["file"].ends_with(".s") && handle["line"] != "0", "{handle:?}");

    let sample = Sample::unpack("stalls");
    let slice = &sample.timeline("--counts --only rebuild_tiers").slices[0];
    let packets =
        sample.run("dump --packets --json --fields time,packet,payload").succeeds().stdout;
    let packets =
        packets.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let inside = packets.filter(|packet| {
        packet["packet"] == "CYC"
            && (slice.start + 1..=slice.end).contains(&packet["time"].as_u64().unwrap_or(0))
    });
    let counted: u64 = inside.map(|packet| number(packet["payload"].as_str().unwrap())).sum();
    assert!(
        number(&slice.arguments["cycles"]).abs_diff(counted) < counted / 100,
        "{counted}: {:?}",
        slice.arguments
    );
}
