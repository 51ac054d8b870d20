//! What a timeline shows besides slices: instants and counters.

use std::collections::BTreeMap;

use super::fxt::{Argument, Encoder, Event, Phase};
use crate::calls::{Category, Track};
use crate::flow::Note;
use crate::recording::{Capture, Clocks, Sample, Trigger};

impl Encoder<'_> {
    fn put_instant(&mut self, track: Track, time: u64, name: &str, arguments: &[(&str, Argument)]) {
        let category = Category::Context.name();
        self.put_event(track, &Event { phase: Phase::Instant, time, category, name, arguments });
    }

    fn put_counter(&mut self, track: Track, time: u64, name: &str, unit: &str, value: f64) {
        let arguments = &[(unit, Argument::Real(value))];
        self.put_event(
            track,
            &Event { phase: Phase::Counter, time, category: "", name, arguments },
        );
    }

    pub fn put_note(&mut self, capture: &Capture, track: Track, time: u64, note: Note) {
        match note {
            Note::Written(value) => {
                self.put_instant(track, time, "ptwrite", &[("value", Argument::Word(value))])
            }
            Note::Abort => self.put_instant(track, time, "transaction abort", &[]),
            Note::Sleep(state) => self.put_instant(track, time, &format!("enter C{state}"), &[]),
            Note::CoreRatio(ratio) => {
                // Perfetto files a counter under its process, so the name must tell them apart.
                let name = match track {
                    Track::Cpu(cpu) => format!("CPU {cpu} frequency"),
                    Track::Thread(_) => format!("thread {} frequency", self.names.ids(track).1),
                };
                let megahertz = f64::from(ratio) * capture.parameters.bus_megahertz();
                self.put_counter(track, time, &name, "MHz", megahertz.round());
            }
        }
    }

    pub fn put_trigger(&mut self, trigger: &Trigger) {
        let values = trigger.arguments.iter().flatten().map(|&value| Argument::Word(value));
        let arguments: Vec<_> = ["arg0", "arg1"].into_iter().zip(values).collect();
        self.put_instant(Track::Thread(trigger.thread), trigger.time, "trigger", &arguments);
    }

    pub fn put_wall_clock(&mut self, track: Track, time: u64, clocks: Clocks) {
        let utc = clocks.time_of_day(time);
        let arguments =
            [("utc", Argument::Text(&utc)), ("unix_ns", Argument::Count(clocks.unix_time(time)))];
        self.put_instant(track, time, "wall clock", &arguments);
    }

    /// An instant for each sample, and each event's rate in each process. Samples are in time order.
    pub fn put_samples(&mut self, capture: &Capture, samples: &[&Sample]) {
        const STEPS: u64 = 1000;
        let (Some(first), Some(last)) = (samples.first(), samples.last()) else { return };
        let step =
            (last.time.saturating_sub(first.time) / STEPS.min(samples.len() as u64)).max(1000);
        let mut rates = BTreeMap::new();
        for sample in samples {
            let (track, event) = (Track::Thread(sample.thread), capture.event_name(sample));
            self.put_instant(
                track,
                sample.time,
                event,
                &[("ip", Argument::Word(sample.ip)), ("period", Argument::Count(sample.period))],
            );
            let (_, steps) =
                rates.entry((self.names.ids(track).0, event)).or_insert((track, BTreeMap::new()));
            let index = sample.time.saturating_sub(first.time) / step;
            *steps.entry(index).or_insert(0.0) += sample.period as f64;
            steps.entry(index + 1).or_insert(0.0);
        }
        for ((_, event), (track, steps)) in rates {
            for (index, events) in steps {
                let time = first.time.saturating_add(index.saturating_mul(step));
                self.put_counter(track, time, event, "per ms", events * 1e6 / step as f64);
            }
        }
    }
}
