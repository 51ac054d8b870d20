//! Fibers that a guess has mixed up.

use super::frames::{Frame, Kind};
use super::lineage::{Departure, Lineage};
use super::parked::ResumePoint;
use crate::calls::{Name, ParkedCall};
use crate::image::{ImageId, Location};
use crate::recording::{SpaceId, ThreadId};

fn space() -> SpaceId {
    postcard::from_bytes(&[0]).unwrap()
}

fn point() -> ResumePoint {
    (Some(space()), 0x1000)
}

fn name(function: char) -> Name {
    Location::new(ImageId::JIT, function as u64).into()
}

/// `function` was called by `caller`, at `start`.
fn frame((caller, function, start): (char, char, u64)) -> Frame {
    Frame { start, ..Frame::new(Kind::Function, name(function), caller as u64) }
}

fn park(
    lineage: &mut Lineage,
    thread: u32,
    now: u64,
    calls: &[(char, char, u64)],
) -> Vec<ParkedCall> {
    let frames = Vec::from_iter(calls.iter().copied().map(frame));
    let (thread, points) = (ThreadId(thread), &[(point(), 0)]);
    lineage
        .depart(Departure { thread, times: now..now, frames: &frames, seen_since: 0, points })
        .returned
}

/// All of `stack` but its last function returns at once. It is innermost first.
fn resume(lineage: &mut Lineage, thread: u32, now: u64, stack: &str) {
    let thread = ThreadId(thread);
    lineage.resume(thread, point(), now);
    for (index, function) in stack.chars().enumerate() {
        if index > 0 {
            lineage.note_return(thread, function as u64);
            lineage.end_frames(thread, 0, now);
        }
        lineage.find(thread, frame(('\0', function, now)));
    }
}

fn whole_program() -> Lineage {
    let mut lineage = Lineage::default();
    lineage.note_program_start(space());
    lineage
}

fn entries(calls: Vec<ParkedCall>) -> Vec<(u64, bool)> {
    calls.iter().map(|call| (call.start, call.is_guess)).collect()
}

#[test]
fn fibers_that_differ_further_out_get_their_own_callers_back() {
    let mut lineage = whole_program();
    park(&mut lineage, 0, 10, &[('m', 'a', 1), ('a', 'f', 2), ('f', 'w', 3)]);
    park(&mut lineage, 0, 20, &[('m', 'b', 11), ('b', 'f', 12), ('f', 'w', 13)]);
    // This is the second fiber, but nothing shows that before it waits again, somewhere else.
    resume(&mut lineage, 0, 30, "wf");
    assert_eq!(entries(park(&mut lineage, 0, 32, &[('f', 'x', 31)])), [(3, true)]);
    resume(&mut lineage, 0, 40, "xfb");
    assert_eq!(entries(park(&mut lineage, 0, 41, &[])), [(31, true), (12, true)]);
    resume(&mut lineage, 0, 50, "wfa");
    assert_eq!(entries(park(&mut lineage, 0, 51, &[])), [(13, true), (2, true)]);
}

#[test]
fn the_stint_that_began_first_gets_the_oldest_fiber() {
    let mut lineage = whole_program();
    park(&mut lineage, 0, 10, &[('m', 'f', 1), ('f', 'w', 2)]);
    resume(&mut lineage, 1, 20, "wf");
    park(&mut lineage, 0, 30, &[('m', 'f', 21), ('f', 'w', 22)]);
    resume(&mut lineage, 2, 40, "wf");
    assert_eq!(entries(park(&mut lineage, 2, 50, &[])), [(22, false)]);
    assert_eq!(entries(park(&mut lineage, 1, 60, &[])), [(2, false)]);
}

#[test]
fn a_stint_that_has_shown_little_takes_no_fiber_from_one_that_has_shown_more() {
    let mut lineage = whole_program();
    park(&mut lineage, 0, 10, &[('m', 'a', 1), ('a', 'w', 2)]);
    park(&mut lineage, 0, 20, &[('m', 'b', 11), ('b', 'w', 12)]);
    resume(&mut lineage, 1, 30, "w");
    resume(&mut lineage, 2, 40, "wa");
    assert_eq!(entries(park(&mut lineage, 2, 50, &[])), [(2, false)]);
    resume(&mut lineage, 1, 30, "wb");
    assert_eq!(entries(park(&mut lineage, 1, 60, &[])), [(12, false)]);
}

#[test]
fn a_stalled_stint_is_left_a_fiber_from_before_it_began() {
    let mut lineage = whole_program();
    park(&mut lineage, 0, 5, &[('m', 'b', 3), ('b', 'w', 4)]);
    park(&mut lineage, 0, 10, &[('m', 'a', 6), ('a', 'w', 7)]);
    resume(&mut lineage, 1, 20, "w");
    park(&mut lineage, 0, 30, &[('m', 'a', 21), ('a', 'w', 22)]);
    resume(&mut lineage, 2, 40, "wa");
    assert_eq!(entries(park(&mut lineage, 2, 50, &[])), [(22, true)]);
    resume(&mut lineage, 1, 20, "wa");
    assert_eq!(entries(park(&mut lineage, 1, 60, &[])), [(7, true)]);
}

#[test]
fn a_trace_that_began_late_may_have_missed_a_fiber() {
    let mut lineage = Lineage::default();
    park(&mut lineage, 0, 10, &[('m', 'f', 1), ('f', 'w', 2)]);
    resume(&mut lineage, 0, 20, "wf");
    assert_eq!(entries(park(&mut lineage, 0, 30, &[])), [(2, true)]);
}
