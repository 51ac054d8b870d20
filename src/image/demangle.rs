//! Symbol names as their programmers wrote them.

use cpp_demangle::DemangleOptions;

/// Demangles Rust, C++, OCaml and Go names, and leaves any other as it is. Rust's hashes, OCaml's
/// stamps, C++'s return types and ELF's version suffixes are left out.
pub fn demangle(symbol: &[u8]) -> String {
    let text = String::from_utf8_lossy(symbol);
    let name = text.split('@').next().filter(|name| !name.is_empty()).unwrap_or(&text);
    // Rust's legacy names are valid C++ too, and C++ ones with parameters are not valid Rust.
    if (name.starts_with("_R") || name.starts_with("_ZN"))
        && let Ok(rust) = rustc_demangle::try_demangle(name)
    {
        return format!("{rust:#}");
    }
    let cpp = || {
        cpp_demangle::Symbol::new(coroutine_part(name).as_deref().unwrap_or(name))
            .ok()?
            .demangle_with_options(&DemangleOptions::new().no_return_type())
            .ok()
    };
    name.starts_with("_Z").then(cpp).flatten().or_else(|| ocaml(name)).unwrap_or_else(|| go(name))
}

/// GCC gives a coroutine's parts one parameter, whose type has the coroutine's own symbol in its name.
fn coroutine_part(symbol: &str) -> Option<String> {
    const FRAME: &str = ".Frame";
    let (head, suffix) = symbol.rsplit_once(FRAME).filter(|(_, suffix)| suffix.starts_with('.'))?;
    let has_its_length =
        |&at: &usize| head[..at].ends_with(&(head.len() - at + FRAME.len()).to_string());
    let start = head.match_indices("_Z").map(|(at, _)| at).find(has_its_length)?;
    Some(format!("{}{suffix}", &head[start..]))
}

/// Modules are parted by `__`, and from the function by `__`, `.` or `$`, as the version has it.
fn ocaml(symbol: &str) -> Option<String> {
    let path = symbol.strip_prefix("caml").filter(|path| path.starts_with(char::is_uppercase))?;
    let is_stamp = |end: &str| !end.is_empty() && end.bytes().all(|byte| byte.is_ascii_digit());
    let path = path
        .rsplit_once('_')
        .filter(|(path, end)| is_stamp(end) && !path.ends_with('_'))
        .map_or(path, |(path, _)| path);
    let path = match path.split_once('$') {
        Some((module, function))
            if !module.contains('.')
                && module.rsplit("__").all(|part| part.starts_with(char::is_uppercase)) =>
        {
            format!("{module}.{function}")
        }
        _ => path.to_owned(),
    };
    Some(unescape(&path.replace("__", "."), '$')).filter(|path| path.contains('.'))
}

/// Assembly functions carry their calling convention, and dots in package paths are escaped.
fn go(symbol: &str) -> String {
    let name =
        symbol.strip_suffix(".abi0").or(symbol.strip_suffix(".abiinternal")).unwrap_or(symbol);
    if name.contains('.') { unescape(name, '%').replace('\u{b7}', ".") } else { name.into() }
}

/// Replaces `mark` and two hexadecimal digits with the ASCII character that they stand for.
fn unescape(text: &str, mark: char) -> String {
    let mut parts = text.split(mark);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        match part
            .get(..2)
            .and_then(|digits| u8::from_str_radix(digits, 16).ok())
            .filter(u8::is_ascii)
        {
            Some(byte) => format!("{text}{}{}", char::from(byte), &part[2..]),
            None => format!("{text}{mark}{part}"),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_read_as_written() {
        for (symbol, name) in [
            ("_ZN4shop4Cart3addEi", "shop::Cart::add(int)"),
            ("_ZN4shop4cart3add17h0123456789abcdefE", "shop::cart::add"),
            ("_RNvNtCs1234_4shop4cart3add", "shop::cart::add"),
            ("_Z4loadPZ4loadiE14_Z4loadi.Frame.actor", "load(int) [clone .actor]"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("camlStdlib__List__map_355", "Stdlib.List.map"),
            ("camlShop.add_item_12", "Shop.add_item"),
            ("camlShop$add_12", "Shop.add"),
            ("camlShop__$3e$3e$3d_80", "Shop.>>="),
            ("camlShop__entry", "Shop.entry"),
            ("caml_call_gc", "caml_call_gc"),
            ("gopkg.in/yaml%2ev3.(*parser).parse", "gopkg.in/yaml.v3.(*parser).parse"),
            ("runtime.morestack.abi0", "runtime.morestack"),
            ("f", "f"),
            ("_Znot_a_name", "_Znot_a_name"),
        ] {
            assert_eq!(demangle(symbol.as_bytes()), name);
        }
    }
}
