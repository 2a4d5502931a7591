// SPDX-License-Identifier: GPL-2.0

//! The parts of `rdma_ucm::ffi` that need the kernel's tracing, its id allocator and its files.

pub mod explain {
    use kernel::prelude::*;
    use std::fmt::Arguments;

    /// Formats the reason, as if someone listened.
    pub(crate) fn refuse(error: Error, reason: Arguments<'_>) -> Error {
        std::hint::black_box(reason.to_string());
        error
    }

    pub(crate) fn invalid(reason: Arguments<'_>) -> Error {
        refuse(EINVAL, reason)
    }
}

pub mod ida {
    use kernel::{alloc, prelude::*, sync::Arc};
    use std::{collections::BTreeSet, sync::Mutex};

    #[derive(Default)]
    pub(crate) struct Ida(Mutex<BTreeSet<u32>>);

    pub(crate) struct Number(Arc<Ida>, u32);

    impl Ida {
        pub(crate) fn new() -> Result<Arc<Self>> {
            Arc::new(Self::default(), GFP_KERNEL_ACCOUNT)
        }

        pub(crate) fn take(self: &Arc<Self>) -> Result<Number> {
            alloc::attempt()?;
            let mut taken = self.0.lock().unwrap();
            let lowest = (0..).find(|&number| taken.insert(number)).unwrap();
            Ok(Number(self.clone(), lowest))
        }

        pub(crate) fn is_taken(&self, number: u32) -> bool {
            self.0.lock().unwrap().contains(&number)
        }
    }

    impl Number {
        pub(crate) fn get(&self) -> u32 {
            self.1
        }
    }

    impl Drop for Number {
        fn drop(&mut self) {
            self.0 .0.lock().unwrap().remove(&self.1);
        }
    }
}

pub mod misc {
    use kernel::{
        fs::File,
        prelude::*,
        sync::{poll::PollTable, Arc, ArcBorrow},
    };
    use std::{cell::RefCell, rc::Rc};

    pub(crate) trait Operations: Sized {
        type Shared;

        fn open(shared: &Self::Shared) -> Result<Arc<Self>>;
        fn write(caller: &Caller<'_, Self>, data: UserPtr, len: usize) -> Result;
        fn poll(&self, file: &File, table: &PollTable<'_>) -> bool;
        fn release(&self);
    }

    /// A file, which is released with the last reference to this.
    pub(crate) struct OpenFile<T: Operations>(pub(crate) Arc<T>);

    /// The files that a program has open.
    pub(crate) type Descriptors<T> = RefCell<[Option<Rc<OpenFile<T>>>; 3]>;

    pub(crate) struct Caller<'a, T: Operations> {
        pub(crate) file: &'a OpenFile<T>,
        pub(crate) descriptors: &'a Descriptors<T>,
        pub(crate) blocking: bool,
    }

    impl<T: Operations> OpenFile<T> {
        pub(crate) fn get(fd: u32, caller: &Caller<'_, T>) -> Result<Rc<Self>> {
            let file = caller.descriptors.borrow().get(fd as usize).cloned();
            file.flatten().ok_or(ENOENT)
        }

        pub(crate) fn state(&self) -> &T {
            &self.0
        }
    }

    impl<T: Operations> Drop for OpenFile<T> {
        fn drop(&mut self) {
            self.0.release();
        }
    }

    impl<'a, T: Operations> Caller<'a, T> {
        pub(crate) fn state(&self) -> ArcBorrow<'a, T> {
            self.file.0.as_arc_borrow()
        }

        pub(crate) fn may_block(&self) -> bool {
            self.blocking
        }
    }
}
