//! Recordings whose recorder was killed or ran out of disk.

use crate::support::*;

#[test]
fn a_finished_recording_of_an_earlier_release_is_not_doubted() {
    let run = Sample::unpack("recorded-v1").run("report").succeeds();
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
}

#[test]
fn a_pipe_that_breaks_off_inside_its_trace_is_cut_short() {
    let sample =
        Sample::build("main: jz main; syscall", "psb; pge main; tnt 1; psb main; tnt 10; pgd");
    let file = sample.read("perf.data");
    let word = |at: usize| u64::from_le_bytes(file[at..at + 8].try_into().unwrap()) as usize;
    // The pipe's header, a HEADER_ATTR record with the first attribute, and then the data.
    let start = [&b"PERFILE2"[..], &16_u64.to_le_bytes(), &[64, 0, 0, 0, 0, 0, 136, 0]].concat();
    let pipe = [&start, &file[word(24)..][..128], &file[word(40)..][..word(48)]].concat();
    sample.write("perf.data", &pipe);
    sample.run("report --strict").succeeds();
    sample.write("perf.data", &pipe[..pipe.len() - 24]);
    sample.run("report --strict").fails(3, "the recording is cut short");
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod recorders {
    use crate::sampling::workload;

    const UNFINISHED: &str = "the recording was not finished";

    /// A command that has more samples than a ring holds, and then kills its recorder.
    const KILLER: &str = "sh -c './split >log; kill -9 $PPID'";

    #[test]
    fn a_killed_recorder_leaves_a_recording_that_says_so() {
        let sample = workload("-O2");
        sample.run("record --no-wakeups --sampling --full -- ./split").succeeds();
        sample.run("report --strict").succeeds();
        let record = "ptrace-rs record --no-wakeups --sampling --full -F 10k";
        sample.shell(&format!("{record} -- {KILLER}; exit")).fails(137, "");
        sample.run("report --strict").fails(3, UNFINISHED);
        sample.shell("ptrace-rs report --strict - <perf.data/data").fails(3, UNFINISHED);
        sample.run("pack -o packed").succeeds().says(UNFINISHED);
        sample.run("report --strict packed").fails(3, UNFINISHED);
    }

    #[test]
    fn so_does_stock_perf() {
        let sample = workload("-O2");
        let record = "perf record -q --no-bpf-event -e cpu-clock:u -m 16 --call-graph dwarf,4096";
        sample.shell(&format!("{record} -o perf.data -- {KILLER}; exit")).fails(137, "");
        sample.run("report --strict").fails(3, UNFINISHED);
    }

    #[test]
    fn a_recorder_that_ran_out_of_space_leaves_a_recording_that_says_so() {
        let sample = workload("-O2 -static");
        let size = sample.read("split").len() >> 10;
        // With the first limit the program cannot be saved, and with the second the samples cannot.
        // A snapshot brings more of them at once than there is room for.
        let (program, samples) = (size / 2, size + 1);
        for (limit, flags) in
            [(program, "--full --call-graph fp"), (samples, "--full -F 5k"), (samples, "-F 5k")]
        {
            let record = format!("ptrace-rs record --no-wakeups --sampling {flags} -- ./split");
            sample
                .shell(&format!("trap '' XFSZ; ulimit -f {limit}; {record}"))
                .fails(1, "cannot write");
            sample.run("report --strict").fails(3, UNFINISHED).says("samples of");
            sample.shell("perf script -i perf.data/data -F ip >log").succeeds();
        }
    }
}
