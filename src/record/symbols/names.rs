//! Matches what a user types against the symbols that compilers write.

use memchr::memmem;

use crate::image::{ElfFunction, demangle};

/// What GCC and LLVM append to the specialised copies of a function.
const CLONE_MARKS: [&str; 6] = [" [clone", ".constprop", ".isra", ".part", ".lto_priv", ".llvm"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    Exact,
    /// The name is there without some of its leading namespaces.
    Unqualified,
}

/// The functions that `query` names best, one for each address.
pub(super) fn matching<'a>(
    query: &str,
    functions: impl Iterator<Item = ElfFunction<'a>>,
) -> Vec<ElfFunction<'a>> {
    // Demangling every symbol of a large program takes seconds, and this skips nearly all.
    let needle = memmem::Finder::new(literal_part(query));
    let candidates = functions.filter(|function| needle.find(function.name).is_some());
    let mut matches: Vec<_> = candidates
        .filter_map(|function| Some((closeness(query, function.name)?, function)))
        .collect();
    let best = matches.iter().map(|&(closeness, _)| closeness).min();
    matches.retain(|&(closeness, _)| Some(closeness) == best);
    matches.sort_by_key(|(_, function)| function.address);
    matches.dedup_by_key(|(_, function)| function.address);
    matches.into_iter().map(|(_, function)| function).collect()
}

/// A word of the query that any mangling of it contains.
fn literal_part(query: &str) -> &str {
    let path = without_parameters(query).split(['<', '{']).next().unwrap_or_default();
    let word = path.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
    // Operators and the commonest names in `std` are mangled to codes.
    let is_encoded = query.contains("operator") || query.starts_with("std::") || !query.is_ascii();
    word.filter(|_| !is_encoded).unwrap_or_default()
}

fn closeness(query: &str, symbol: &[u8]) -> Option<Closeness> {
    if symbol == query.as_bytes() {
        return Some(Closeness::Exact);
    }
    // A `.cold` part is the middle of its function.
    if memmem::find(symbol, b".cold").is_some() {
        return None;
    }
    let name = demangle(symbol);
    let clone_mark = CLONE_MARKS.iter().filter_map(|mark| name.find(mark)).min();
    let name = &name[..clone_mark.unwrap_or(name.len())];
    let compare = |spelling: &str| match spelling.strip_suffix(query)? {
        "" => Some(Closeness::Exact),
        namespaces => namespaces.ends_with("::").then_some(Closeness::Unqualified),
    };
    [name, without_parameters(name), &plain_path(name)].into_iter().filter_map(compare).min()
}

fn without_parameters(name: &str) -> &str {
    let Some(close) = name.rfind(')').filter(|&close| !name[close..].contains("::")) else {
        return name;
    };
    let mut depth = 0;
    let open = name[..=close].rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    });
    &name[..open.unwrap_or(name.len())]
}

/// Without parameters, generic arguments or ABI tags, and with `<Type as Trait>::f` as `Type::f`.
fn plain_path(name: &str) -> String {
    let name = without_parameters(name);
    let mut path = String::new();
    let (mut depth, mut in_trait) = (0u32, false);
    for character in name.strip_prefix('<').unwrap_or(name).chars() {
        match character {
            '<' | '[' => depth += 1,
            '>' | ']' if depth > 0 => depth -= 1,
            '>' => in_trait = false,
            ' ' if depth == 0 && name.starts_with('<') => in_trait = true,
            _ if depth == 0 && !in_trait => path.push(character),
            _ => {}
        }
    }
    path.replace("::::", "::").trim_end_matches(':').to_owned()
}

/// Up to five names that the user may have meant, the likeliest first.
pub(super) fn similar<'a>(
    query: &str,
    functions: impl Iterator<Item = ElfFunction<'a>>,
) -> Vec<String> {
    let last_part = |name| plain_path(name).rsplit("::").next().unwrap_or_default().to_lowercase();
    let wanted = last_part(query);
    let tolerance = (wanted.len() / 4).max(1);
    let distance = |name: &str| {
        let found = plain_path(name).rsplit("::").next()?.to_lowercase();
        let length_gap = found.len().abs_diff(wanted.len());
        let typos = (length_gap <= tolerance).then(|| strsim::osa_distance(&wanted, &found));
        let as_part = (wanted.len() > 2 && found.contains(&wanted)).then_some(length_gap);
        typos.filter(|&typos| typos <= tolerance).or(as_part)
    };
    let names = functions.map(|function| demangle(function.name));
    let mut ranked: Vec<_> = names.filter_map(|name| Some((distance(&name)?, name))).collect();
    ranked.sort();
    ranked.dedup();
    ranked.into_iter().take(5).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYMBOLS: [&str; 12] = [
        "parse",
        "parse.constprop.0",
        "parse.cold",
        "_ZN4shop5parseEPKc",
        "_ZN4shop4Cart3addEi",
        "_ZN4shop4Cart3addEd",
        "_ZNK4shop4CartltERKS0_",
        "_ZN4shop5totalIiEET_S1_",
        "_ZN5store4cart5empty17h0123456789abcdefE",
        "_RNvNtCs1234_5store4cart4fill",
        "_RNvMCs1234_5storeNtB2_4Till4open",
        "_ZN44_$LT$store..Till$u20$as$u20$store..Close$GT$5close17h0123456789abcdefE",
    ];

    fn functions() -> impl Iterator<Item = ElfFunction<'static>> {
        (0..).zip(SYMBOLS).map(|(address, name)| ElfFunction {
            address,
            size: 1,
            name: name.as_bytes(),
            is_local: false,
        })
    }

    #[test]
    fn names_match_mangled_or_as_written() {
        for (query, expected) in [
            ("parse", &[0, 1][..]),
            ("parse.cold", &[2]),
            ("shop::parse", &[3]),
            ("Cart::add", &[4, 5]),
            ("shop::Cart::add(double)", &[5]),
            ("_ZN4shop4Cart3addEi", &[4]),
            ("Cart::operator<", &[6]),
            ("total", &[7]),
            ("shop::total<int>", &[7]),
            ("store::cart::empty", &[8]),
            ("cart::fill", &[9]),
            ("Till::open", &[10]),
            ("store::Till::close", &[11]),
            ("art::add", &[]),
        ] {
            let found: Vec<_> = matching(query, functions()).iter().map(|f| f.address).collect();
            assert_eq!(found, expected, "{query}");
        }
    }

    #[test]
    fn near_matches_cover_typos_and_wrong_namespaces() {
        assert_eq!(similar("emtpy", functions()), ["store::cart::empty"]);
        assert_eq!(similar("basket::fill", functions()), ["store::cart::fill"]);
        assert!(similar("zebra", functions()).is_empty());
    }
}
