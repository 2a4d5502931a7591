// SPDX-License-Identifier: GPL-2.0

//! The parts of `verbs` and `support` around the rings.

use crate::abi::Mappings;
use kernel::{prelude::*, sync::Arc, uaccess::UserSlice};

/// A command whose input and output are at address 0.
pub struct UserData(pub(crate) Arc<Mappings>);

impl UserData {
    pub(crate) const ROOM: usize = 64;

    pub(crate) fn mappings(&self) -> &Arc<Mappings> {
        &self.0
    }

    pub(crate) fn input(&self) -> UserSlice {
        self.output()
    }

    pub(crate) fn output(&self) -> UserSlice {
        UserSlice::new(UserPtr::from_addr(0), Self::ROOM)
    }
}

pub mod ah {
    #[derive(Clone, Copy)]
    pub struct GlobalRoute {
        pub dgid: crate::Gid,
        pub dmac: [u8; 6],
        pub flow_label: u32,
        pub sgid_index: u8,
        pub hop_limit: u8,
        pub traffic_class: u8,
    }
}

pub mod area {
    use kernel::{alloc, ffi::c_void, prelude::*};
    use std::ptr::NonNull;

    /// On the heap, where AddressSanitizer knows its bounds.
    pub(crate) struct Area(#[expect(dead_code)] Vec<u64>);

    impl Area {
        pub(crate) fn new(size: usize) -> Result<(Self, NonNull<c_void>)> {
            alloc::attempt()?;
            let mut words = vec![0; size / size_of::<u64>()];
            let start = NonNull::new(words.as_mut_ptr()).ok_or(ENOMEM)?;
            Ok((Self(words), start.cast()))
        }
    }
}

pub mod device {
    pub(crate) const PORT: u32 = 1;
}

/// Returns the identity of a program's QP.
pub fn qp_identity(number: u32) -> crate::QpIdentity {
    crate::QpIdentity::new(0, number)
}

pub mod id_table {
    use kernel::{alloc, prelude::*, sync::Arc};
    use std::{cell::RefCell, collections::BTreeMap, ops::RangeInclusive};

    pub(crate) struct IdTable<T>(RefCell<BTreeMap<u32, Arc<T>>>);

    pub(crate) struct Reservation<'a, T>(&'a IdTable<T>, u32);

    impl<T> IdTable<T> {
        pub(crate) fn new() -> Self {
            Self(RefCell::default())
        }

        pub(crate) fn get(&self, id: u32) -> Option<Arc<T>> {
            self.0.borrow().get(&id).cloned()
        }

        pub(crate) fn remove(&self, id: u32) -> Option<Arc<T>> {
            self.0.borrow_mut().remove(&id)
        }

        pub(crate) fn reserve(
            &self,
            mut ids: RangeInclusive<u32>,
            _: alloc::Flags,
        ) -> Result<Reservation<'_, T>> {
            let free = ids.find(|&id| self.get(id).is_none());
            Ok(Reservation(self, free.ok_or(ENOMEM)?))
        }
    }

    impl<T> Reservation<'_, T> {
        pub(crate) fn id(&self) -> u32 {
            self.1
        }

        pub(crate) fn publish(self, value: Arc<T>) {
            self.0 .0.borrow_mut().insert(self.1, value);
        }
    }
}

/// Evaluates to `EINVAL`, and formats the reason as if someone listened.
#[macro_export]
macro_rules! invalid {
    ($($reason:tt)*) => {
        $crate::stand_in::rdma_ucm_ffi::explain::invalid(format_args!($($reason)*))
    };
}
