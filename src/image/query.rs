//! Matches what a user types against demangled names.

use super::runtimes::{FUNCTION_KINDS, script_name, without_marks};
use crate::text::shortened;

/// What GCC and LLVM append to the specialised copies of a function.
const CLONE_MARKS: [&str; 6] = [" [clone", ".constprop", ".isra", ".part", ".lto_priv", ".llvm"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closeness {
    Exact,
    /// The name is there without some of its leading namespaces.
    Unqualified,
}

/// `None` unless `query` is the name, perhaps without its parameters, generic arguments, clone
/// suffix, leading namespaces or JIT's decoration, or as a table has shortened it.
pub fn closeness(query: &str, name: &str) -> Option<Closeness> {
    if name == query || (query.contains('…') && shortened(name) == query) {
        return Some(Closeness::Exact);
    }
    if name.starts_with("JS:") && script_name(query).is_some_and(|query| query == name) {
        return Some(Closeness::Exact);
    }
    let name = without_clone_mark(name);
    // In `libc.so.6+0x1f` and `parse.cold`, a dot parts no namespaces.
    let has_packages = !name.contains("+0x") && !name.contains(".cold");
    let is_qualifier = |text: &str| {
        text.ends_with("::") || (has_packages && text.ends_with(['.', '/']) && !text.contains(" /"))
    };
    let compare = |spelling: &str| match spelling.strip_suffix(query)? {
        "" => Some(Closeness::Exact),
        namespaces => is_qualifier(namespaces).then_some(Closeness::Unqualified),
    };
    let path = script_function(name).map_or_else(|| plain_path(name), String::from);
    // Go writes a method as `(*Type).Method`.
    let method = name.contains(".(*").then(|| name.replace(".(*", ".").replace(").", "."));
    // The JVM puts a method's result type first.
    let after_type = path.split_once(' ').filter(|_| name.ends_with(')') && !name.contains("::"));
    let method =
        method.or(after_type.filter(|(_, rest)| rest.contains('.')).map(|(_, rest)| rest.into()));
    let spellings = [name, without_parameters(name).trim_end(), &path];
    spellings.into_iter().chain(method.as_deref()).filter_map(compare).min()
}

fn without_clone_mark(name: &str) -> &str {
    let clone_mark = CLONE_MARKS.iter().filter_map(|mark| name.find(mark)).min();
    &name[..clone_mark.unwrap_or(name.len())]
}

/// `handle` for V8's `JS:*handle app.js:3:9`, and for Python's `py::handle:/srv/app.py`.
fn script_function(name: &str) -> Option<&str> {
    if let Some(rest) = name.strip_prefix("py::") {
        return rest.split_once(':').map(|(function, _)| function).filter(|_| !rest.contains("::"));
    }
    let function = without_marks(name, &FUNCTION_KINDS)?.split(' ').next()?;
    Some(function).filter(|function| !function.starts_with(':'))
}

/// The Rust function that a closure is directly in. The body of an `async fn` is such a closure.
pub fn owner_of_closure(name: &str) -> Option<&str> {
    let (owner, mark) = without_clone_mark(name).rsplit_once("::{")?;
    let is_numbered = |number: &str| number.trim_start_matches(char::is_numeric) == "}";
    (mark == "{closure}}" || mark.strip_prefix("closure#").is_some_and(is_numbered))
        .then_some(owner)
}

/// A word of the query that any mangling of it contains.
pub(super) fn literal_part(query: &str) -> &str {
    let path = without_parameters(query).split(['<', '{']).next().unwrap_or_default();
    let word =
        path.trim_end_matches(':').rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
    // Operators and the commonest names in `std` are mangled to codes.
    let is_encoded = query.contains("operator") || query.starts_with("std::") || !query.is_ascii();
    word.filter(|_| !is_encoded).unwrap_or_default()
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
    let last_part = |name: &str| {
        let name = script_function(name).or(owner_of_closure(name)).unwrap_or(name);
        plain_path(name).rsplit("::").next().unwrap_or_default().to_lowercase()
    };
    let wanted = last_part(query);
    let tolerance = (wanted.len() / 4).max(1);
    let distance = |name: &str| {
        let found = last_part(name);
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
    fn a_runtimes_names_match_as_they_are_written_in_the_source() {
        for (query, name, matches) in [
            ("handle", "JS:*handle /srv/app.js:3:16", true),
            ("handle", "JS:~handle /srv/app.js:3:16", true),
            ("handle", "LazyCompile:*Server.handle app.js:3", true),
            ("handle", "handle (app.js:3)", true),
            ("handle", "JS:*handler /srv/app.js:3:16", false),
            ("Server.handle", "py::Server.handle:/srv/app.py", true),
            ("app", "py::handle:/srv/app.py", false),
            ("Server.Serve", "net/http.(*Server).Serve", true),
            ("http.(*Server).Serve", "net/http.(*Server).Serve", true),
            ("handle", "main.handle", true),
            ("App.handle", "int App.handle(int)", true),
            ("JS:*handle app.js:3:16", "JS:handle app.js:3:16", true),
            ("cold", "parse.cold", false),
        ] {
            assert_eq!(super::closeness(query, name).is_some(), matches, "{query} in {name}");
        }
    }

    #[test]
    fn near_matches_cover_typos_and_wrong_namespaces() {
        let names = ["parse", "shop::Cart::add(int)", "store::cart::empty", "store::cart::fill"];
        let similar = |query| super::similar(query, names.into_iter().map(String::from));
        assert_eq!(similar("emtpy"), ["store::cart::empty"]);
        assert_eq!(similar("basket::fill"), ["store::cart::fill"]);
        assert!(similar("zebra").is_empty());
    }
}
