//! Text from a recording, made safe to show and short enough to read.

const LONGEST_NAME: usize = 60;

/// Names come from the recording, and must not reach a terminal as control characters.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// How tables and sentences give the names of functions.
#[derive(Clone, Copy, Default)]
pub enum NameStyle {
    #[default]
    Short,
    Full,
}

impl NameStyle {
    pub fn apply(self, name: &str) -> String {
        match self {
            Self::Short => shortened(name),
            Self::Full => name.into(),
        }
    }
}

/// A long name without what is between its brackets.
pub fn shortened(name: &str) -> String {
    if name.len() <= LONGEST_NAME {
        return name.into();
    }
    let (mut short, mut depth) = (String::new(), 0_u32);
    for (previous, character) in " ".chars().chain(name.chars()).zip(name.chars()) {
        // Rust's `<Type as Trait>::f` and C++'s `(anonymous namespace)::f` begin with a bracket.
        let follows_name = previous.is_alphanumeric()
            || "_>]".contains(previous)
            || (character == '<' && short.ends_with("::"));
        match character {
            '>' if previous == '-' && depth > 0 => {}
            '<' | '(' if depth > 0 => depth += 1,
            '<' | '(' if follows_name && !short.trim_end_matches('<').ends_with("operator") => {
                short.extend([character, '…']);
                depth = 1;
            }
            '>' | ')' if depth > 1 => depth -= 1,
            '>' | ')' if depth == 1 => {
                short.push(character);
                depth = 0;
            }
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    if depth == 0 { short } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::shortened;

    #[test]
    fn only_a_long_name_loses_its_arguments() {
        assert_eq!(shortened("Cart::add(std::vector<int>&)"), "Cart::add(std::vector<int>&)");
        assert_eq!(
            shortened(
                "std::sort<std::vector<long>::iterator, std::less<long> >(long*, long*, bool)"
            ),
            "std::sort<…>(…)"
        );
        assert_eq!(
            shortened("<alloc::vec::Vec<shop::Order> as core::iter::FromIterator<T>>::from_iter"),
            "<alloc::vec::Vec<…> as core::iter::FromIterator<…>>::from_iter"
        );
        assert_eq!(
            shortened("core::ptr::drop_in_place::<alloc::boxed::Box<dyn Fn(u64) -> shop::Order>>"),
            "core::ptr::drop_in_place::<…>"
        );
    }
}
