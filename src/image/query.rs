//! Matches what a user types against demangled names.

/// What GCC and LLVM append to the specialised copies of a function.
const CLONE_MARKS: [&str; 6] = [" [clone", ".constprop", ".isra", ".part", ".lto_priv", ".llvm"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closeness {
    Exact,
    /// The name is there without some of its leading namespaces.
    Unqualified,
}

/// `None` unless `query` is the name, perhaps without its parameters, generic arguments, clone
/// suffix or leading namespaces.
pub fn closeness(query: &str, name: &str) -> Option<Closeness> {
    if name == query {
        return Some(Closeness::Exact);
    }
    let clone_mark = CLONE_MARKS.iter().filter_map(|mark| name.find(mark)).min();
    let name = &name[..clone_mark.unwrap_or(name.len())];
    let compare = |spelling: &str| match spelling.strip_suffix(query)? {
        "" => Some(Closeness::Exact),
        namespaces => namespaces.ends_with("::").then_some(Closeness::Unqualified),
    };
    [name, without_parameters(name), &plain_path(name)].into_iter().filter_map(compare).min()
}

pub fn without_parameters(name: &str) -> &str {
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

/// Says that a recording has no such function, and what the user may have meant.
pub fn unknown_function(query: &str, names: impl Iterator<Item = String>) -> String {
    let near = similar(query, names);
    let hint = if near.is_empty() {
        String::new()
    } else {
        format!("; did you mean {}?", near.join(", "))
    };
    format!(
        "no function named {query} ran in the trace{hint}\n`ptrace-rs report` lists those that did, and with --inlines also those that were inlined"
    )
}

/// Up to five names that the user may have meant, the likeliest first.
pub fn similar(query: &str, names: impl Iterator<Item = String>) -> Vec<String> {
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
    let mut ranked: Vec<_> = names.filter_map(|name| Some((distance(&name)?, name))).collect();
    ranked.sort();
    ranked.dedup();
    ranked.into_iter().take(5).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn near_matches_cover_typos_and_wrong_namespaces() {
        let names = ["parse", "shop::Cart::add(int)", "store::cart::empty", "store::cart::fill"];
        let similar = |query| super::similar(query, names.into_iter().map(String::from));
        assert_eq!(similar("emtpy"), ["store::cart::empty"]);
        assert_eq!(similar("basket::fill"), ["store::cart::fill"]);
        assert!(similar("zebra").is_empty());
    }
}
