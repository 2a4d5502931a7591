// SPDX-License-Identifier: GPL-2.0

//! The kernel's attributes, which have nothing to do where values are built and then moved.

use proc_macro::TokenStream;

/// Lets the fields of a struct be marked `#[pin]`.
#[proc_macro_attribute]
pub fn pin_data(_: TokenStream, item: TokenStream) -> TokenStream {
    let derive = "#[derive(kernel::PinMarks)]".parse().expect("valid tokens");
    TokenStream::from_iter([derive, item])
}

/// Only a derive macro can declare an attribute for fields.
#[proc_macro_derive(PinMarks, attributes(pin))]
pub fn pin_marks(_: TokenStream) -> TokenStream {
    TokenStream::new()
}
