//! No source file may depend on itself through other files.
//!
//! A file depends on the file that defines each item that it imports or names by a path. A
//! folder's `mod x;` and `pub use` lines only list its contents, and unit tests are left out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The parts of `a::b::c`.
type ItemPath = Vec<String>;
type Graph = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    parent: Option<usize>,
    children: BTreeMap<String, usize>,
    /// The names that `use` brings in, with what they stand for.
    imports: BTreeMap<String, ItemPath>,
    references: Vec<ItemPath>,
}

/// What a path leads to. Both hold the number of a module.
#[derive(Clone, Copy)]
enum Target {
    Module(usize),
    ItemIn(usize),
}

/// The first module is the root.
struct Crate(Vec<Module>);

fn is(token: Option<&TokenTree>, text: &str) -> bool {
    token.is_some_and(|token| !matches!(token, TokenTree::Group(_)) && token.to_string() == text)
}

fn is_block(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

fn read_tokens(file: &Path) -> TokenStream {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    text.parse().unwrap_or_else(|error| panic!("{file:?}: {error}"))
}

/// Each name that a `use` tree brings in, with its full path.
fn flatten_use(tree: &[TokenTree], prefix: &[String]) -> Vec<(String, ItemPath)> {
    let mut path = prefix.to_vec();
    for (index, token) in tree.iter().enumerate() {
        match token {
            TokenTree::Group(list) => {
                let list = Vec::from_iter(list.stream());
                let trees = list.split(|token| is(Some(token), ","));
                let trees = trees.filter(|tree| !tree.is_empty());
                return trees.flat_map(|tree| flatten_use(tree, &path)).collect();
            }
            _ => match token.to_string().as_str() {
                "as" => return vec![(tree[index + 1].to_string(), path)],
                ":" => {}
                "self" if !path.is_empty() => {}
                name => path.push(name.into()),
            },
        }
    }
    Vec::from_iter(path.last().cloned().map(|name| (name, path)))
}

impl Crate {
    fn read(folder: &Path) -> Self {
        let file = folder.join("lib.rs");
        let mut this = Self(vec![Module { file: file.clone(), ..Module::default() }]);
        this.scan(0, folder, read_tokens(&file));
        this
    }

    /// `folder` is where the files of the module's children are.
    fn scan(&mut self, module: usize, folder: &Path, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let mut next = 0;
        while let Some(token) = tokens.get(next) {
            let (before, rest) = (&tokens[..next], &tokens[next + 1..]);
            let until = |is_end: fn(&TokenTree) -> bool| rest.iter().position(is_end).unwrap_or(0);
            next += 1;
            match token {
                TokenTree::Group(group) if is(before.last(), "#") => {
                    let is_for_tests = group.stream().to_string().replace(' ', "") == "cfg(test)";
                    if is_for_tests {
                        next += 1 + until(|token| is_block(token) || is(Some(token), ";"));
                    }
                }
                TokenTree::Group(group) => self.scan(module, folder, group.stream()),
                TokenTree::Ident(word) if word == "mod" => {
                    self.add_child(module, folder, rest[0].to_string(), &rest[1]);
                    next += 2;
                }
                // `use<'a>` is a bound, and no import.
                TokenTree::Ident(word) if word == "use" && !is(rest.first(), "<") => {
                    let tree = &rest[..until(|token| is(Some(token), ";"))];
                    let is_public = before.iter().rev().take(2).any(|token| is(Some(token), "pub"));
                    self.add_use(module, tree, is_public);
                    next += tree.len();
                }
                TokenTree::Ident(word) if !is(before.last(), ".") => {
                    let mut path = vec![word.to_string()];
                    while is(tokens.get(next), ":")
                        && is(tokens.get(next + 1), ":")
                        && let Some(TokenTree::Ident(name)) = tokens.get(next + 2)
                    {
                        path.push(name.to_string());
                        next += 3;
                    }
                    let is_field = is(rest.first(), ":") && !is(rest.get(1), ":");
                    self.0[module].references.extend((!is_field).then_some(path));
                }
                _ => {}
            }
        }
    }

    /// `body` is the module's block, or the semicolon that stands for its file.
    fn add_child(&mut self, parent: usize, folder: &Path, name: String, body: &TokenTree) {
        let folder = folder.join(&name);
        let (file, tokens) = match body {
            TokenTree::Group(block) => (self.0[parent].file.clone(), block.stream()),
            _ => {
                let file = Some(folder.with_extension("rs")).filter(|file| file.exists());
                let file = file.unwrap_or_else(|| folder.join("mod.rs"));
                (file.clone(), read_tokens(&file))
            }
        };
        let child = self.0.len();
        self.0.push(Module { file, parent: Some(parent), ..Module::default() });
        self.0[parent].children.insert(name, child);
        self.scan(child, &folder, tokens);
    }

    fn add_use(&mut self, module: usize, tree: &[TokenTree], is_public: bool) {
        let Module { file, imports, references, .. } = &mut self.0[module];
        let is_listing = is_public && (file.ends_with("mod.rs") || file.ends_with("lib.rs"));
        for (name, path) in flatten_use(tree, &[]) {
            assert!(!is_public || name != "*", "{file:?} must name what it re-exports");
            references.extend((!is_listing).then(|| path.clone()));
            imports.extend((name != "*").then_some((name, path)));
        }
    }

    /// `None` for what another crate defines, and for local names.
    fn resolve(&self, from: usize, path: &[String], hops: u32) -> Option<Target> {
        // An import such as `memchr::memchr` seems to refer to itself.
        const MAX_HOPS: u32 = 16;
        let mut target = Target::Module(from);
        for (index, name) in path.iter().enumerate() {
            let Target::Module(current) = target else { break };
            let module = &self.0[current];
            let child = module.children.get(name);
            // A function may share its module's name, but only a module can be followed by more.
            let is_last = index + 1 == path.len();
            let import = module.imports.get(name).filter(|_| is_last || child.is_none());
            target = match (name.as_str(), import, child) {
                ("crate", ..) => Target::Module(0),
                ("self", ..) => target,
                ("super", ..) => Target::Module(module.parent?),
                (_, Some(import), _) if hops < MAX_HOPS => {
                    self.resolve(current, import, hops + 1)?
                }
                (_, _, Some(&child)) => Target::Module(child),
                _ if index == 0 => return None,
                _ => Target::ItemIn(current),
            };
        }
        Some(target)
    }

    fn graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (index, module) in self.0.iter().enumerate() {
            let files =
                module.references.iter().filter_map(|path| match self.resolve(index, path, 0)? {
                    Target::ItemIn(other) => Some(&self.0[other].file),
                    Target::Module(_) => None,
                });
            let others = files.filter(|&file| *file != module.file).cloned();
            graph.entry(module.file.clone()).or_default().extend(others);
        }
        graph
    }
}

/// The files on a shortest way from `start` back to itself, the first in order leading.
fn shortest_cycle<'a>(graph: &'a Graph, start: &'a PathBuf) -> Option<Vec<&'a PathBuf>> {
    let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(mut way) = ways.pop_front() {
        let next_files = &graph[*way.last()?];
        if next_files.contains(start) {
            let first = (0..way.len()).min_by_key(|&index| way[index])?;
            way.rotate_left(first);
            return Some(way);
        }
        let unseen = next_files.iter().filter(|&file| seen.insert(file));
        ways.extend(unseen.map(|file| [&way[..], &[file]].concat()));
    }
    None
}

/// A line for the shortest cycle through each file that is on one.
fn cycles(source: &Path) -> Vec<String> {
    let graph = Crate::read(source).graph();
    let cycles: BTreeSet<_> =
        graph.keys().filter_map(|file| shortest_cycle(&graph, file)).collect();
    let name = |file: &&PathBuf| file.strip_prefix(source).unwrap().display().to_string();
    let line =
        |cycle: &Vec<_>| Vec::from_iter(cycle.iter().chain(&cycle[..1]).map(name)).join(" -> ");
    cycles.iter().map(line).collect()
}

#[test]
fn no_file_depends_on_itself() {
    let cycles = cycles(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(
        cycles.is_empty(),
        "these files import each other; move what they share to a file of its own:\n{}",
        cycles.join("\n")
    );
}

/// The cycles in a crate where `a.rs` uses an item of `b/inner.rs`, and that file is `inner`.
fn cycles_with(inner: &str) -> Vec<String> {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("b")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod b; pub use a::A;"),
        ("a.rs", "use crate::b::B; pub struct A(B);"),
        ("b/mod.rs", "mod inner; pub(crate) use inner::{B, C}; fn helper() -> C {}"),
        ("b/inner.rs", inner),
    ] {
        fs::write(source.path().join(file), text).unwrap();
    }
    cycles(source.path())
}

#[test]
fn a_cycle_is_found_however_it_is_spelled() {
    for inner in [
        "use crate::a::A;",
        "use crate::{A as Renamed, b};",
        "use super::super::a::{self}; fn f(_: a::A) {}",
        "use crate::a::*;",
        "fn f() { println!(\"{}\", crate::A::new()); }",
        "#[cfg(test)] mod tests {} mod nested { use crate::A; }",
    ] {
        assert_eq!(cycles_with(inner), ["a.rs -> b/inner.rs -> a.rs"], "{inner}");
    }
    assert_eq!(cycles_with("use super::helper;"), ["b/inner.rs -> b/mod.rs -> b/inner.rs"]);
}

#[test]
fn listings_comments_and_tests_make_no_cycle() {
    for inner in [
        "use super::C; use memchr::memchr; fn f() { memchr(); }",
        "/// See [`crate::A`].\nconst TEXT: &str = \"crate::A\";",
        "#[cfg(test)] mod tests { use crate::A; }",
    ] {
        assert_eq!(cycles_with(inner), [""; 0], "{inner}");
    }
}
