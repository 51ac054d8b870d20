//! Folded stacks, as flame graph tools read them: `main;parse;malloc 1200`.

use crate::profile::{Metric, Profile};

pub fn render(profile: &Profile, weight: Metric) -> Vec<u8> {
    // A semicolon would split a frame, and a line break a stack.
    let clean = |name: &str| name.replace(';', ":").replace(char::is_control, "\u{fffd}");
    let names: Vec<String> =
        profile.functions.iter().map(|function| clean(&function.name)).collect();
    let tree = profile.shallow_tree();
    let (mut text, mut stack) = (String::new(), Vec::new());
    for (id, depth) in tree.preorder(|id| tree.nodes[id].key) {
        let node = &tree.nodes[id];
        stack.truncate(depth);
        stack.push(names[node.key].as_str());
        if node.own[weight] > 0 {
            text += &format!("{} {}\n", stack.join(";"), node.own[weight]);
        }
    }
    text.into_bytes()
}
