// SPDX-License-Identifier: GPL-2.0

//! A misc device that takes commands by `write()` and signals results by `poll()`.
//!
//! [`kernel::miscdevice`] has neither `poll()` nor a way to choose the name and mode of the node.
//!
//! C header: [`include/linux/miscdevice.h`](srctree/include/linux/miscdevice.h)

use crate::ffi::{
    bindings,
    explain, //
};
use core::marker::PhantomData;
use kernel::{
    container_of,
    device::Device,
    error::{
        from_result,
        to_result, //
    },
    fs::{
        file::flags::O_NONBLOCK,
        File,
        LocalFile, //
    },
    module::this_module,
    prelude::*,
    sync::{
        aref::ARef,
        poll::PollTable,
        Arc,
        ArcBorrow, //
    },
    types::Opaque, //
};

/// The state of an open file, and its operations.
pub trait Operations: Sized + Send + Sync + 'static {
    /// What all files of the device share.
    type Shared: Send + Sync;

    /// Makes the state of a new file.
    fn open(shared: &Self::Shared) -> Result<Arc<Self>>;

    /// Carries out the command in the `len` bytes at `data`.
    ///
    /// Commands hold pointers to write through, so a privileged program must not be tricked into
    /// sending one: only a task with the credentials that opened the file gets here.
    fn write(caller: &Caller<'_, Self>, data: UserPtr, len: usize) -> Result;

    /// Registers `table` for wake-ups and tells whether there is something to fetch.
    fn poll(&self, file: &File, table: &PollTable<'_>) -> bool;

    /// Runs when the file is closed for good, after every other operation has returned.
    fn release(&self);
}

/// How the device appears.
pub struct Options {
    /// The name in `/sys/class/misc`.
    pub name: &'static CStr,
    /// The path of the node below `/dev`.
    pub node: &'static CStr,
    /// The permissions of the node.
    pub mode: u16,
}

/// A registered device, removed on drop.
///
/// # Invariants
///
/// `inner` is a registered misc device with the operations `Table<T>::OPERATIONS`.
#[pin_data(PinnedDrop)]
pub struct Registration<T: Operations> {
    shared: T::Shared,
    #[pin]
    inner: Opaque<bindings::miscdevice>,
}

// SAFETY: Any thread may deregister a misc device, and `T::Shared` is `Send`.
unsafe impl<T: Operations> Send for Registration<T> {}
// SAFETY: `&self` only reads a field that is constant while the device is registered.
unsafe impl<T: Operations> Sync for Registration<T> {}

impl<T: Operations> Registration<T> {
    /// Registers a device.
    pub fn new(options: Options, shared: T::Shared) -> impl PinInit<Self, Error> {
        let device = bindings::miscdevice {
            minor: bindings::MISC_DYNAMIC_MINOR as c_int,
            name: options.name.as_char_ptr(),
            nodename: options.node.as_char_ptr(),
            mode: options.mode,
            fops: Table::<T>::OPERATIONS,
            ..pin_init::zeroed()
        };
        try_pin_init!(Self {
            shared,
            inner <- Opaque::try_ffi_init(move |slot: *mut bindings::miscdevice| {
                // SAFETY: `slot` is valid for writes and stays pinned until `drop` deregisters
                // it. `shared`, which `open` reads, is already in place.
                to_result(unsafe {
                    slot.write(device);
                    bindings::misc_register(slot)
                })
            }),
        })
    }

    /// Returns the device.
    pub fn device(&self) -> &Device {
        // SAFETY: A registered misc device holds a reference to `this_device`.
        unsafe { Device::from_raw((*self.inner.get()).this_device) }
    }
}

#[pinned_drop]
impl<T: Operations> PinnedDrop for Registration<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The device is registered by the type invariant.
        unsafe { bindings::misc_deregister(self.inner.get()) };
    }
}

/// A file of a `T` device, kept open.
///
/// # Invariants
///
/// `file` was opened by `Table<T>::open`.
pub struct OpenFile<T> {
    file: ARef<LocalFile>,
    _state: PhantomData<T>,
}

impl<T: Operations> OpenFile<T> {
    /// Looks up `fd`, which must belong to the same device as the file that `caller` describes.
    ///
    /// Fails with [`ENOENT`] if `fd` is not open, and [`EINVAL`] if it is another kind of file.
    pub fn get(fd: u32, caller: &Caller<'_, T>) -> Result<Self> {
        let file = LocalFile::fget(fd).map_err(|_| ENOENT)?;
        // SAFETY: Both files are open, so their operations are constant.
        if unsafe { (*file.as_ptr()).f_op != (*caller.file.as_ptr()).f_op } {
            return Err(EINVAL);
        }
        // INVARIANT: The file has the same operations as one that `Table<T>::open` opened.
        Ok(Self {
            file,
            _state: PhantomData,
        })
    }

    /// Returns the state of the file.
    pub fn state(&self) -> &T {
        // SAFETY: By the type invariant the private data is from `Arc::<T>::into_raw`, and the
        // reference to the file defers its release.
        unsafe { &*(*self.file.as_ptr()).private_data.cast::<T>() }
    }
}

/// The file that is being written to.
///
/// # Invariants
///
/// `file` was opened by `Table<T>::open`, and `state` is its state.
pub struct Caller<'a, T> {
    file: &'a LocalFile,
    state: ArcBorrow<'a, T>,
}

impl<'a, T> Caller<'a, T> {
    /// Returns the state of the file.
    pub fn state(&self) -> ArcBorrow<'a, T> {
        self.state
    }

    /// Tells whether the command may wait.
    pub fn may_block(&self) -> bool {
        self.file.flags() & O_NONBLOCK == 0
    }
}

struct Table<T>(PhantomData<T>);

impl<T: Operations> Table<T> {
    const OPERATIONS: &'static bindings::file_operations = &bindings::file_operations {
        owner: this_module::<crate::UserAccess>().as_ptr(),
        open: Some(Self::open),
        release: Some(Self::release),
        write: Some(Self::write),
        poll: Some(Self::poll),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// Only `misc_open()` may call this, for the device of a [`Registration<T>`].
    unsafe extern "C" fn open(inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        from_result(|| {
            // SAFETY: `misc_open()` has set the private data to the misc device, and holds the
            // lock that `misc_deregister()` takes. `shared` is set before the device registers.
            let shared = unsafe {
                let device = Opaque::cast_from((*file).private_data.cast::<bindings::miscdevice>());
                &(*container_of!(device, Registration<T>, inner)).shared
            };
            let state = T::open(shared)?;
            // SAFETY: The file is valid and not yet shared. `stream_open()` cannot fail.
            unsafe {
                (*file).private_data = state.into_raw().cast_mut().cast();
                Ok(bindings::stream_open(inode, file))
            }
        })
    }

    /// # Safety
    ///
    /// `file` was opened by [`Self::open`], and this is its last use.
    unsafe extern "C" fn release(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: `open` stored this reference, and nothing uses it after this call.
        let state = unsafe { Arc::from_raw((*file).private_data.cast::<T>()) };
        state.release();
        0
    }

    /// # Safety
    ///
    /// `file` was opened by [`Self::open`] and stays open during the call.
    unsafe extern "C" fn write(
        file: *mut bindings::file,
        data: *const c_char,
        len: usize,
        _: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: The file is open.
        if !unsafe { bindings::ib_safe_file_access(file) } {
            let reason = fmt!("the credentials have changed since the event channel was opened");
            return explain::refuse(EACCES, reason).to_errno() as isize;
        }
        // SAFETY: The file is open, so it owns the reference that `open` stored. A stream has no
        // position, so `fdget_pos()` is of no concern.
        // INVARIANT: The caller guarantees that `open` opened the file.
        let caller = unsafe {
            Caller {
                file: LocalFile::from_raw_file(file),
                state: ArcBorrow::from_raw((*file).private_data.cast::<T>()),
            }
        };
        match T::write(&caller, UserPtr::from_ptr(data.cast_mut().cast()), len) {
            // The VFS limits `len` to `MAX_RW_COUNT`.
            Ok(()) => len as isize,
            Err(error) => error.to_errno() as isize,
        }
    }

    /// # Safety
    ///
    /// `file` was opened by [`Self::open`] and stays open for the call. `table` is null or valid.
    unsafe extern "C" fn poll(
        file: *mut bindings::file,
        table: *mut bindings::poll_table_struct,
    ) -> bindings::__poll_t {
        // SAFETY: The file is open, so it owns the reference that `open` stored. A stream has no
        // position, so `fdget_pos()` is of no concern. The caller vouches for `table`.
        let (state, file, table) = unsafe {
            (
                &*(*file).private_data.cast::<T>(),
                File::from_raw_file(file),
                PollTable::from_raw(table),
            )
        };
        if state.poll(file, &table) {
            bindings::POLLIN | bindings::POLLRDNORM
        } else {
            0
        }
    }
}
