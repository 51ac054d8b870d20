//! Sizes, times and lists as people type them.

use std::ops::RangeInclusive;
use std::time::Duration;

/// `4096`, `4M`, `4m`, `4MiB`, `4 MB`, `1.5G`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"].iter().position(|prefix| {
        unit.strip_prefix(prefix).is_some_and(|rest| matches!(rest, "" | "b" | "ib"))
    });
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * 1024_f64.powi(power as i32));
    bytes
        .filter(|&bytes| bytes >= 1.0)
        .map(|bytes| bytes as u64)
        .ok_or_else(|| "expected a size such as 4M, 4MiB or 4096K".into())
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).or(Err("write a time with its unit, such as 50us, 1.5ms or 2s"))
}

pub fn parse_nanoseconds(text: &str) -> Result<u64, &'static str> {
    parse_duration(text).map(|duration| duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

/// `FROM,TO` in seconds, exactly. Either may be left out.
pub fn parse_time_range(text: &str) -> Result<RangeInclusive<u64>, String> {
    let bound = |text: &str, default| {
        if text.trim().is_empty() { Some(default) } else { nanoseconds(text.trim()) }
    };
    let range =
        text.split_once(',').and_then(|(from, to)| Some(bound(from, 0)?..=bound(to, u64::MAX)?));
    match range {
        None => Err("expected FROM,TO in seconds on perf's clock, such as 1306.1204,1306.1209; either may be left out".into()),
        Some(range) if range.is_empty() => Err("TO comes before FROM".into()),
        Some(range) => Ok(range),
    }
}

fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let is_number =
        seconds != "." && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    is_number.then(|| format!("{whole}{fraction:0<9.9}").parse().ok()).flatten()
}

/// `5%` or `5`, as a share of one.
pub fn parse_percent(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim().parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .map(|number| number / 100.0)
        .ok_or_else(|| "expected a percentage such as 5% or 0.5%".into())
}

/// Numbers, such as CPUs.
#[derive(Clone)]
pub struct IdList(pub Vec<u32>);

/// `8,9-11`.
pub fn parse_ids(text: &str) -> Result<IdList, String> {
    const MAX_RANGE: u32 = 1 << 16;
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (last.checked_sub(first)? < MAX_RANGE).then_some(first..=last)
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    ranges
        .map(|ranges| IdList(ranges.into_iter().flatten().collect()))
        .ok_or_else(|| "expected numbers such as 8 or 8,9-11".into())
}

/// A time on perf's clock, to the microsecond below.
pub fn seconds(time: u64) -> String {
    format!("{}.{:06}", time / 1_000_000_000, time % 1_000_000_000 / 1000)
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Three digits or so, in the unit that suits.
pub fn duration(nanoseconds: u64) -> String {
    match nanoseconds {
        0..1_000 => format!("{nanoseconds} ns"),
        1_000..1_000_000 => format!("{:.1} us", nanoseconds as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.2} ms", nanoseconds as f64 / 1e6),
        _ => format!("{:.2} s", nanoseconds as f64 / 1e9),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_any_spelling() {
        for text in ["4M", "4m", "4MiB", "4 MB", "4096K", "4194304", "4194304b", " 4.0mib "] {
            assert_eq!(parse_size(text), Ok(4 << 20), "{text}");
        }
        for text in ["", "M", "0", "-4M", "4X", "4MM", "nan"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn times_keep_every_nanosecond() {
        assert_eq!(parse_time_range("9007199.254740993,"), Ok(9_007_199_254_740_993..=u64::MAX));
        assert_eq!(parse_time_range(", .5"), Ok(0..=500_000_000));
        assert_eq!(parse_time_range("1,2."), Ok(1_000_000_000..=2_000_000_000));
        for text in ["1", "2,1", "1ms,2ms", "-1,2", ".,1"] {
            assert!(parse_time_range(text).is_err(), "{text}");
        }
    }

    #[test]
    fn lists_expand_their_ranges() {
        assert_eq!(parse_ids("8, 9-11").unwrap().0, [8, 9, 10, 11]);
        assert!(
            parse_ids("3-1").is_err()
                && parse_ids("").is_err()
                && parse_ids("0-4000000000").is_err()
        );
    }
}
