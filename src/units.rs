//! Sizes, counts, times and lists as people type them.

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

/// `1000000`, `1,000,000`, `1_000_000`, `1M`, `0.5m`, `1e6`. Every unit is a power of 1000.
pub fn parse_count<T: TryFrom<u64>>(text: &str) -> Result<T, &'static str> {
    let lower = text.trim().to_ascii_lowercase();
    let unit = [('k', 3), ('m', 6), ('g', 9)]
        .into_iter()
        .find_map(|(unit, power)| Some((lower.strip_suffix(unit)?.trim_end(), power)));
    let exponent =
        || lower.split_once('e').and_then(|(number, power)| Some((number, power.parse().ok()?)));
    let (number, power): (&str, u8) = unit.or_else(exponent).unwrap_or((&lower, 0));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // Where a comma is the decimal mark, `1,5k` and `1.000` mean something else, so both are refused.
    let is_grouped = whole.split([',', '_']).skip(1).all(|group| group.len() == 3)
        && (power == 0 || !whole.contains(','));
    let zeros = usize::from(power).checked_sub(fraction.len());
    let digits = whole.replace([',', '_'], "") + fraction;
    let count = zeros
        .filter(|_| is_grouped && !digits.is_empty())
        .and_then(|zeros| (digits + &"0".repeat(zeros)).parse::<u64>().ok())
        .ok_or("expected a whole number such as 5000, 5k or 1.5M")?;
    count.try_into().or(Err("it is too large"))
}

/// `50us`, `50 µs`, `.5ms`, `1m 30s`.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    // The micro sign and the Greek letter look alike.
    let text = text.trim().to_lowercase().replace(['\u{b5}', '\u{3bc}'], "u");
    let zero = if text.starts_with('.') { "0" } else { "" };
    humantime::parse_duration(&format!("{zero}{text}"))
        .or(Err("write a time with its unit and in whole nanoseconds, such as 50us, 1.5ms or 2s"))
}

pub fn parse_nanoseconds(text: &str) -> Result<u64, &'static str> {
    parse_duration(text).map(|duration| duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

/// `FROM,TO` in seconds or with a unit, exactly. Either may be left out. The trust line's
/// `FROM to TO s` will do too.
pub fn parse_time_range(text: &str) -> Result<RangeInclusive<u64>, String> {
    let bound = |text: &str, default| match text.trim() {
        "" => Some(default),
        text => nanoseconds(text).or_else(|| parse_nanoseconds(text).ok()),
    };
    let ends = [",", "..", " to "].into_iter().find_map(|separator| text.split_once(separator));
    let range = ends.and_then(|(from, to)| Some(bound(from, 0)?..=bound(to, u64::MAX)?));
    match range {
        None => Err("expected FROM,TO on perf's clock, such as 1306.1204,1306.1209 or 1.2s,1300ms; either may be left out".into()),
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

/// Splits a list of functions at its commas, and trims each name. Commas between brackets belong
/// to a name, as do the symbols of a C++ operator: `A::operator<<,f(int, int)` is two names.
pub fn split_names(text: &str) -> Vec<&str> {
    let mut commas = Vec::new();
    // Each bracket that is open, with the number of commas before it.
    let mut open: Vec<(u8, usize)> = Vec::new();
    let mut index = 0;
    while let Some(&byte) = text.as_bytes().get(index) {
        let (before, rest) = text.as_bytes().split_at(index);
        if let Some(length) = operator_length(before, rest) {
            index += length;
            continue;
        }
        match byte {
            b',' => commas.push(index),
            b'(' => open.push((b')', commas.len())),
            b'[' => open.push((b']', commas.len())),
            b'{' => open.push((b'}', commas.len())),
            b'<' => open.push((b'>', commas.len())),
            // The arrow of a function type, or of a member access.
            b'>' if before.ends_with(b"-") => {}
            b'>' if open.last().is_some_and(|&(closer, _)| closer != b'>') => {}
            // A bracket that never closes, as in OCaml's `<+`, hides no comma.
            b')' | b']' | b'}' | b'>' => {
                if let Some(depth) = open.iter().rposition(|&(closer, _)| closer == byte) {
                    commas.truncate(open[depth].1);
                    open.truncate(depth);
                }
            }
            _ => {}
        }
        index += 1;
    }
    let mut start = 0;
    let ends = commas.into_iter().chain([text.len()]);
    ends.map(|end| text[std::mem::replace(&mut start, end + 1)..end].trim()).collect()
}

/// The length of the symbol that `rest` starts with, if `before` ends in the keyword `operator`
/// and the symbol could be taken for a bracket or a separator.
fn operator_length(before: &[u8], rest: &[u8]) -> Option<usize> {
    let word_before = before.strip_suffix(b"operator")?.last();
    if word_before.is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return None;
    }
    match rest {
        [b'<', b'=', b'>', ..] => Some(3),
        [b'<', b'<', ..] | [b'>', b'>', ..] => Some(2),
        // If a name follows the comma, then `operator` was a whole name, as C and Rust allow.
        [b'<' | b'>', ..] | [b','] | [b',', b',' | b'(' | b'<' | b'@', ..] => Some(1),
        _ => None,
    }
}

/// A time on perf's clock, to the microsecond below.
pub fn seconds(time: u64) -> String {
    format!("{}.{:06}", time / 1_000_000_000, time % 1_000_000_000 / 1000)
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// `1 call`, `2,000 calls`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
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
    fn counts_take_any_spelling_that_has_one_meaning() {
        for text in
            ["1500000", "1,500,000", "1_500_000", "1.5M", "1.5 m", "1500k", "1.5e6", ".0015G"]
        {
            assert_eq!(parse_count(text), Ok(1_500_000_u64), "{text}");
        }
        assert_eq!(parse_count(&u64::MAX.to_string()), Ok(u64::MAX));
        for text in
            ["", "k", ".", "1.5", "1.000", "1,5k", "1,500k", "15,00", "-1", "1e99", "1kk", "5G"]
        {
            assert!(parse_count::<u32>(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_take_any_spelling() {
        for text in ["500ns", ".5us", "0.5\u{b5}s", ".5 \u{3bc}s", "0.5US", " .0005ms\r"] {
            assert_eq!(parse_nanoseconds(text), Ok(500), "{text}");
        }
        for text in ["", "5", ".us", "-1us", "1,5us"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_range_of_times_may_have_units() {
        for text in ["1.2s,1.3s", "1200ms, 1.3", "1.2..1.3", "1.200000 to 1.300000 s"] {
            assert_eq!(parse_time_range(text), Ok(1_200_000_000..=1_300_000_000), "{text}");
        }
        assert_eq!(parse_time_range("9007199.254740993s,"), Ok(9_007_199_254_740_993..=u64::MAX));
    }

    #[test]
    fn times_keep_every_nanosecond() {
        assert_eq!(parse_time_range("9007199.254740993,"), Ok(9_007_199_254_740_993..=u64::MAX));
        assert_eq!(parse_time_range(", .5"), Ok(0..=500_000_000));
        assert_eq!(parse_time_range("1,2."), Ok(1_000_000_000..=2_000_000_000));
        for text in ["1", "2,1", "1mz,2ms", "-1,2", ".,1", "1,2,1,3", "s,"] {
            assert!(parse_time_range(text).is_err(), "{text}");
        }
    }

    #[test]
    fn names_split_outside_brackets_and_operators() {
        let names = [
            "f",
            "map<a, b>::f(x, y)",
            "A::operator<<",
            "A::operator>>=",
            "A::operator<",
            "A::operator>(A const&, int)",
            "A::operator<=>",
            "A::operator< <int, long>",
            "A::operator->",
            "A::operator()",
            "A::operator[]",
            "A::operator,(int, int)",
            "call<&A::operator>, 1>",
            "f()::{lambda(int, int)#1}::operator()",
            "<fn(u8) -> u8 as Op<A, B>>::run",
            "main.Map[int,string]",
            "my_operator<a, b>",
            "größe@libx.so",
        ];
        for first in names.into_iter().chain(["A::operator,"]) {
            assert_eq!(split_names(first), [first]);
            for second in names.into_iter().chain(["A::operator,"]) {
                assert_eq!(split_names(&format!("{first},{second}")), [first, second]);
            }
        }
        assert_eq!(
            split_names("parser::operator,Shop.<+, g,"),
            ["parser::operator", "Shop.<+", "g", ""]
        );
    }

    #[test]
    fn numbers_group_by_thousands() {
        assert_eq!([0, 999, 1000, 12_034_005].map(grouped), ["0", "999", "1,000", "12,034,005"]);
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
