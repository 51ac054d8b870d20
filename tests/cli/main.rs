//! The product as its users meet it: the binary and the public API.

mod support;
