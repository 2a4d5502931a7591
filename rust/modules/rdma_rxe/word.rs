// SPDX-License-Identifier: GPL-2.0

//! The words and numbers that root writes to configfs.

use core::{
    fmt,
    ops::RangeInclusive,
    str::FromStr, //
};
use kernel::prelude::*;

/// A choice that has a name.
pub(crate) trait Word: Copy + 'static {
    const ALL: &'static [Self];

    fn name(self) -> &'static CStr;

    fn text(self) -> &'static str {
        self.name().to_str().unwrap_or_default()
    }

    /// Returns the one that `text` names, of those that are `allowed` in the file `what`.
    fn parse(what: &str, text: &str, allowed: impl Fn(Self) -> bool) -> Result<Self> {
        let choices = || Self::ALL.iter().copied().filter(|&word| allowed(word));
        // Names from the headers of libibverbs and the kernel will do too.
        let bare = ["ibv_wc_", "ib_wc_", "ibv_event_", "ib_event_"]
            .into_iter()
            .find_map(|prefix| {
                let (start, rest) = text.split_at_checked(prefix.len())?;
                start.eq_ignore_ascii_case(prefix).then_some(rest)
            })
            .unwrap_or(text);
        choices()
            .find(|word| word.text().eq_ignore_ascii_case(bare))
            .ok_or_else(|| {
                let list = List(|| choices().map(Self::text));
                complain(
                    EINVAL,
                    format_args!("{what}: {text:.40?} is none of:{list}"),
                )
            })
    }
}

/// Defines an enum that is a [`Word`].
macro_rules! words {
    (
        $(#[$meta:meta])*
        enum $type:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
        pub(crate) enum $type {
            $($(#[$doc])* $variant,)*
        }

        impl $crate::word::Word for $type {
            const ALL: &'static [Self] = &[$(Self::$variant),*];

            fn name(self) -> &'static CStr {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}
pub(crate) use words;

struct List<F>(F);

impl<F: Fn() -> I, I: Iterator<Item = &'static str>> fmt::Display for List<F> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0().try_for_each(|word| write!(out, " {word}"))
    }
}

/// Returns the decimal number in `text`, if it suits the file `what`.
pub(crate) fn number<T>(what: &str, text: &str, range: RangeInclusive<T>) -> Result<T>
where
    T: FromStr + PartialOrd + fmt::Display,
{
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| {
        let (least, most) = range.into_inner();
        complain(
            EINVAL,
            format_args!("{what}: {text:.40?} is not a number from {least} to {most}"),
        )
    })
}

/// Logs why a change is refused, since the write can only return `error`.
pub(crate) fn complain(error: Error, reason: fmt::Arguments<'_>) -> Error {
    pr_warn!("{}\n", reason);
    error
}
