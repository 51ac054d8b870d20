//! Names as the text gives them.

use crate::calls::{Name, Names};

/// A longer name loses what is between its brackets.
const LONGEST_NAME: usize = 60;

pub fn brief(name: Name, names: &Names) -> String {
    shortened(&names.of(name))
}

pub fn shortened(name: &str) -> String {
    if name.len() <= LONGEST_NAME {
        return name.into();
    }
    let (mut short, mut depth) = (String::new(), 0_u32);
    for character in name.chars() {
        // Rust's `<Type as Trait>::f` and C++'s `(anonymous namespace)::f` begin with a bracket.
        let follows_name =
            short.ends_with(|last: char| last.is_alphanumeric() || "_>".contains(last));
        match character {
            '<' | '(' if depth > 0 => depth += 1,
            '<' | '(' if follows_name && !short.ends_with("operator") => {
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
    }
}
