//! Reads a Fuchsia trace back, by the format's specification and in Perfetto's order.

use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub tid: u64,
    pub name: String,
    pub category: String,
    pub start: u64,
    pub end: u64,
    pub depth: usize,
    pub arguments: BTreeMap<String, String>,
}

/// A thread gets a CPU, leaves it, or is woken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Running,
    Runnable,
    Blocked,
    Unknown,
}

/// Events are by thread, and then by start.
#[derive(Default)]
pub struct Timeline {
    pub slices: Vec<Event>,
    pub instants: Vec<Event>,
    pub counters: Vec<Event>,
    /// Asynchronous slices, in the order of their ids.
    pub spans: Vec<Event>,
    /// The instants that each flow goes from and to.
    pub arrows: Vec<(Event, Event)>,
    /// By thread: each change, with its time.
    pub states: BTreeMap<u64, Vec<(u64, State)>>,
    pub thread_names: BTreeMap<u64, String>,
}

struct Record<'a> {
    rest: &'a [u8],
    strings: &'a HashMap<u64, String>,
}

impl Record<'_> {
    fn word(&mut self) -> u64 {
        u64::from_le_bytes(self.rest.split_off(..8).unwrap().try_into().unwrap())
    }

    fn string(&mut self, reference: u64) -> String {
        let length = (reference & 0x7fff) as usize;
        match reference & 0xffff {
            0 => String::new(),
            index @ ..0x8000 => self.strings[&index].clone(),
            _ => {
                let padded = self.rest.split_off(..length.next_multiple_of(8)).unwrap();
                String::from_utf8(padded[..length].to_vec()).unwrap()
            }
        }
    }

    fn argument(&mut self) -> (String, String) {
        let header = self.word();
        let name = self.string(header >> 16);
        let value = match header & 15 {
            2 => (header >> 32).to_string(),
            4 | 8 => self.word().to_string(),
            5 => f64::from_bits(self.word()).to_string(),
            6 => self.string(header >> 32),
            7 => format!("{:#x}", self.word()),
            other => panic!("argument of type {other}"),
        };
        (name, value)
    }
}

impl Timeline {
    pub fn parse(mut bytes: &[u8]) -> Self {
        let mut timeline = Self::default();
        let (mut strings, mut threads, mut events) = (HashMap::new(), HashMap::new(), Vec::new());
        let (mut spans, mut open_spans, mut flows) = (Vec::new(), HashMap::new(), HashMap::new());
        while let Some(header) = bytes.first_chunk().map(|word| u64::from_le_bytes(*word)) {
            let rest = &bytes.split_off(..8 * (header >> 4 & 0xfff) as usize).unwrap()[8..];
            let mut record = Record { rest, strings: &strings };
            match header & 15 {
                2 => {
                    let text = record.string(0x8000 | header >> 32);
                    strings.insert(header >> 16 & 0x7fff, text);
                }
                3 => drop(threads.insert(header >> 16 & 0xff, (record.word(), record.word()))),
                4 => {
                    let start = record.word();
                    let (_, tid) = match header >> 24 & 0xff {
                        0 => (record.word(), record.word()),
                        index => threads[&index],
                    };
                    let (category, name) =
                        (record.string(header >> 32), record.string(header >> 48));
                    let arguments = (0..header >> 20 & 15).map(|_| record.argument()).collect();
                    let kind = header >> 16 & 15;
                    let end = if kind == 4 { record.word() } else { start };
                    let event = Event { tid, name, category, start, end, depth: 0, arguments };
                    match kind {
                        5 | 6 => {
                            let id = record.word();
                            let open: &mut Vec<usize> = open_spans.entry(id).or_default();
                            spans.push((id, Event { depth: open.len(), ..event }));
                            open.extend((kind == 5).then_some(spans.len() - 1));
                        }
                        7 => {
                            let begun = open_spans.get_mut(&record.word()).and_then(Vec::pop);
                            spans[begun.expect("a beginning")].1.end = start;
                        }
                        8 | 10 => {
                            let (_, instant): &(u64, Event) = events.last().unwrap();
                            assert_eq!((instant.tid, instant.start), (tid, start));
                            let origin = flows.insert(record.word(), instant.clone());
                            assert_eq!(origin.is_some(), kind == 10);
                            timeline.arrows.extend(origin.map(|from| (from, instant.clone())));
                        }
                        _ => events.push((kind, event)),
                    }
                }
                7 if header >> 16 & 0xff == 2 => {
                    timeline.thread_names.insert(record.word(), record.string(header >> 24));
                }
                8 => {
                    let (time, first) = (record.word(), record.word());
                    let (tid, state) = match (header >> 60, first, header >> 36 & 15) {
                        (1, 0, _) => (record.word(), State::Running),
                        (2, ..) | (1, _, 1) => (first, State::Runnable),
                        (1, _, 3) => (first, State::Blocked),
                        _ => (first, State::Unknown),
                    };
                    timeline.states.entry(tid).or_default().push((time, state));
                }
                _ => {}
            }
        }
        events.sort_by_key(|(_, event)| (event.tid, event.start));
        timeline.nest(events);
        spans.sort_by_key(|&(id, _)| id);
        timeline.spans = spans.into_iter().map(|(_, span)| span).collect();
        timeline
    }

    fn nest(&mut self, events: Vec<(u64, Event)>) {
        let mut open = Vec::new();
        let mut busy_until = (0, 0);
        for (kind, event) in events {
            assert!(kind < 2 || busy_until <= (event.tid, event.start), "{event:?} is in a leaf");
            let event = Event { depth: open.len(), ..event };
            match kind {
                0 => self.instants.push(event),
                1 => self.counters.push(event),
                2 => {
                    open.push(self.slices.len());
                    self.slices.push(event);
                }
                4 => {
                    assert!(event.end > event.start, "Perfetto would misplace {event:?}");
                    busy_until = (event.tid, event.end);
                    self.slices.push(event);
                }
                _ => {
                    let slice = &mut self.slices[open.pop().expect("an end without a beginning")];
                    assert_eq!(slice.tid, event.tid, "{} is unfinished", slice.name);
                    slice.end = event.start;
                    slice.arguments.extend(event.arguments);
                }
            }
        }
        assert_eq!(open, [0; 0], "unfinished slices");
    }

    /// For how long the thread was in that state.
    pub fn time_as(&self, tid: u64, state: State) -> u64 {
        let changes = self.states[&tid].windows(2).filter(|pair| pair[0].1 == state);
        changes.map(|pair| pair[1].0 - pair[0].0).sum()
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Event> {
        self.slices.iter().filter(move |slice| slice.name == name)
    }

    pub fn names(&self) -> Vec<&str> {
        self.slices.iter().map(|slice| &*slice.name).collect()
    }
}
