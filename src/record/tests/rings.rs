//! The ring of records, fed by renaming the test's own thread.

use std::ffi::CString;

use super::*;
use crate::recording::Sideband;

fn rename_thread(number: u64) {
    nix::sys::prctl::set_name(&CString::new(format!("name-{number}")).unwrap()).unwrap();
}

fn names(drained: &[u8]) -> Vec<String> {
    let name = |record: RingRecord| match record.content? {
        Sideband::Name { name, .. } => String::from_utf8(name.to_vec()).ok(),
        _ => None,
    };
    records(drained).filter_map(name).collect()
}

#[test]
fn records_survive_many_laps_in_order() {
    if !has_perf_events() {
        return;
    }
    let event = EventKind::mappings_and_threads().open_on_self(None).unwrap();
    let mut ring = Ring::map(&event, PAGE_SIZE).unwrap();
    let mut drained = Vec::new();
    for number in 0..2000 {
        rename_thread(number);
        if number % 37 == 0 {
            ring.drain(&mut drained);
        }
    }
    ring.drain(&mut drained);
    assert_eq!(names(&drained), Vec::from_iter((0..2000).map(|number| format!("name-{number}"))));
    let ids: Vec<_> = records(&drained).map(|record| record.id).collect();
    assert!(ids.iter().all(|id| id.pid == std::process::id() && id.event == event.id().unwrap()));
}

#[test]
fn a_full_ring_accounts_for_every_record() {
    if !has_perf_events() {
        return;
    }
    let event = EventKind::mappings_and_threads().open_on_self(None).unwrap();
    let mut ring = Ring::map(&event, PAGE_SIZE).unwrap();
    let mut drained = Vec::new();
    (0..499).for_each(rename_thread);
    ring.drain(&mut drained);
    rename_thread(499);
    ring.drain(&mut drained);
    let lost = records(&drained).find_map(|record| match record.content? {
        Sideband::Lost { records } => Some(records),
        _ => None,
    });
    assert_eq!(names(&drained).len() as u64 + lost.unwrap(), 500);
}
