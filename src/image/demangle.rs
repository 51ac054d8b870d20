//! Symbol names as their programmers wrote them.

use cpp_demangle::DemangleOptions;

/// Demangles Rust and C++ names, and leaves any other as it is. Rust's hashes, C++'s return types
/// and ELF's version suffixes are left out.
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
        cpp_demangle::Symbol::new(name)
            .ok()?
            .demangle_with_options(&DemangleOptions::new().no_return_type())
            .ok()
    };
    name.starts_with("_Z").then(cpp).flatten().unwrap_or_else(|| name.to_owned())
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
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("f", "f"),
            ("_Znot_a_name", "_Znot_a_name"),
        ] {
            assert_eq!(demangle(symbol.as_bytes()), name);
        }
    }
}
