// SPDX-License-Identifier: GPL-2.0

//! Taking an input apart, and putting one together.

/// The bytes that are left. Beyond their end, all values are zero.
pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

impl<'a> Input<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn take(&mut self, most: usize) -> &'a [u8] {
        let (head, rest) = self.0.split_at(most.min(self.0.len()));
        self.0 = rest;
        head
    }

    /// Takes the bytes that [`push_counted`] stored.
    pub(crate) fn counted(&mut self) -> &'a [u8] {
        let len = self.short();
        self.take(len.into())
    }

    pub(crate) fn array<const N: usize>(&mut self) -> [u8; N] {
        let head = self.take(N);
        std::array::from_fn(|index| head.get(index).copied().unwrap_or(0))
    }

    pub(crate) fn byte(&mut self) -> u8 {
        u8::from_be_bytes(self.array())
    }

    pub(crate) fn short(&mut self) -> u16 {
        u16::from_be_bytes(self.array())
    }

    pub(crate) fn word(&mut self) -> u32 {
        u32::from_be_bytes(self.array())
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }
}

pub(crate) fn push_counted(input: &mut Vec<u8>, bytes: &[u8]) {
    input.extend((bytes.len() as u16).to_be_bytes());
    input.extend(bytes);
}

/// Returns the bytes of a struct of the kernel's ABI that are zero but for the given fields.
macro_rules! encode {
    ($type:ty { $($($field:ident).+: $value:expr),* $(,)? }) => {{
        let mut bytes = vec![0; size_of::<$type>()];
        $(
            let len = size_of_val(&<$type>::default().$($field).+);
            let field = &mut bytes[std::mem::offset_of!($type, $($field).+)..][..len];
            field.copy_from_slice(&(($value) as u64).to_le_bytes()[..len]);
        )*
        bytes
    }};
}
pub(crate) use encode;
