//! Calls that share a timestamp get a length in the picture, and nowhere else.

use crate::support::*;

const CODE: &str =
    "main: call work; jz main; syscall\n work: call leaf; call leaf; ret\n leaf: nop; ret";

fn times(timeline: &Timeline) -> Vec<(u64, u64)> {
    timeline.slices.iter().map(|slice| (slice.start, slice.end)).collect()
}

#[test]
fn calls_at_one_timestamp_follow_each_other() {
    let sample = Sample::build(CODE, "psb; pge main; tnt 1111; tnt 1110; pgd");
    let leaves = |flags| {
        let timeline = sample.timeline(flags);
        let since = |leaf: &Event| (leaf.start - START_TIME, leaf.end - START_TIME);
        Vec::from_iter(timeline.named("leaf").skip(1).map(since))
    };
    assert_eq!(leaves("--measured-times"), [(500, 500), (500, 600), (600, 600)]);
    assert_eq!(leaves(""), [(500, 501), (501, 600), (600, 601)]);
}

#[test]
fn spreading_moves_slices_a_little_and_changes_nothing_else() {
    for name in ["stalls", "signals", "fibers"] {
        let sample = Sample::unpack(name);
        let (measured, drawn) = (sample.timeline("--measured-times"), sample.timeline(""));
        let mut from_api = Vec::from_iter(sample.slices().0.iter().map(|it| (it.start, it.end)));
        let mut from_file = times(&measured);
        from_api.sort_unstable();
        from_file.sort_unstable();
        assert!(from_api == from_file, "{name}");
        assert!(from_api.iter().any(|(start, end)| start == end), "{name}");

        assert_eq!(measured.slices.len(), drawn.slices.len());
        for (measured, drawn) in measured.slices.iter().zip(&drawn.slices) {
            assert_eq!(
                &Event { start: measured.start, end: measured.end, ..drawn.clone() },
                measured
            );
            let delays = [drawn.start - measured.start, drawn.end - measured.end];
            assert!(
                drawn.start < drawn.end && delays.iter().all(|&delay| delay <= 1000),
                "{drawn:?}"
            );
        }
        for flags in ["--chunk-size 1", "--chunk-size 1 --max-slices 0"] {
            assert!(times(&sample.timeline(flags)) == times(&drawn), "{name} {flags}");
        }
    }
}
