//! Rules that one function must never run under another.

use std::str::FromStr;

use super::model::Profile;
use crate::image::{Images, Presence};

#[derive(Clone)]
pub struct Rule {
    pub outer: String,
    pub inner: String,
}

impl FromStr for Rule {
    type Err = &'static str;

    /// The colon that parts the names is the one that stands alone.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_alone = |&(at, _): &(usize, &str)| {
            !text[..at].ends_with(':') && !text[at + 1..].starts_with(':')
        };
        match text.match_indices(':').find(is_alone) {
            Some((at, _)) if at > 0 && at + 1 < text.len() => {
                Ok(Self { outer: text[..at].trim().into(), inner: text[at + 1..].trim().into() })
            }
            _ => Err("expected OUTER:INNER, such as hot_path:malloc"),
        }
    }
}

impl Rule {
    /// Says so if nothing could run under the inner name, so that the rule holds whatever happens.
    pub fn doubt(&self, profile: &Profile, images: &Images) -> Option<String> {
        let inner = &self.inner;
        let has_run =
            profile.functions.iter().any(|function| images.may_mean(inner, &function.name));
        // Labels, and functions that are named by their address, have no symbol.
        let is_made_up = inner.starts_with('[') || inner.contains("+0x");
        let reason = if images.is_indirect(inner) {
            format!(
                "{inner} only picks an implementation when the program loads; name that one, as `report` shows it"
            )
        } else if has_run || is_made_up {
            return None;
        } else {
            match images.presence(inner) {
                Presence::Found => return None,
                Presence::AliasOf(shown) => format!("{inner} is shown as {shown}; use that name"),
                Presence::Absent(similar) if similar.is_empty() => format!(
                    "no mapped file has a function named {inner}; one that is always inlined shows only with --inlines"
                ),
                Presence::Absent(similar) => format!(
                    "no mapped file has a function named {inner}; did you mean {}?",
                    similar.join(", ")
                ),
            }
        };
        Some(format!("--forbid {}:{inner} may check nothing: {reason}", self.outer))
    }
}

/// One stack that breaks a rule, from the outer function to the inner.
pub struct Violation<'p> {
    pub chain: Vec<&'p str>,
    pub calls: u64,
}

impl Profile {
    /// The most frequent first. `None` if the outer function never ran, so that nothing was checked.
    pub fn violations(&self, rule: &Rule, images: &Images) -> Option<Vec<Violation<'_>>> {
        let named = |query: &str| -> Vec<bool> {
            self.functions.iter().map(|function| images.may_mean(query, &function.name)).collect()
        };
        let (is_outer, is_inner) = (named(&rule.outer), named(&rule.inner));
        let mut violations = Vec::new();
        // Each frame's name, the outermost rule's frame at or above it, and whether it is reported.
        let mut stack: Vec<(&str, Option<usize>, bool)> = Vec::new();
        for (id, depth) in self.tree.preorder(|id| self.tree.nodes[id].key) {
            let node = &self.tree.nodes[id];
            stack.truncate(depth);
            let (outer, is_reported) = stack.last().map_or((None, false), |top| (top.1, top.2));
            let breaks_rule = outer.filter(|_| is_inner[node.key] && !is_reported);
            let outer = outer.or(is_outer[node.key].then_some(depth));
            stack.push((
                &self.functions[node.key].name,
                outer,
                is_reported || breaks_rule.is_some(),
            ));
            if let Some(outer) = breaks_rule {
                let chain = stack[outer..].iter().map(|frame| frame.0).collect();
                violations.push(Violation { chain, calls: node.own.calls });
            }
        }
        violations.sort_by_key(|violation| std::cmp::Reverse(violation.calls));
        is_outer.contains(&true).then_some(violations)
    }
}
