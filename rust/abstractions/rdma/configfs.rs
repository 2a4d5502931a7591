// SPDX-License-Identifier: GPL-2.0

//! A tree of settings in configfs.
//!
//! `kernel::configfs` has no default groups, and is missing when configfs is a module, as it is in
//! distributions.
//!
//! C header: [`include/linux/configfs.h`](srctree/include/linux/configfs.h)

use crate::bindings;
use core::{
    fmt,
    mem::offset_of,
    ptr,
    slice, //
};
use kernel::{
    error::{
        from_result,
        to_result, //
    },
    page::PAGE_SIZE,
    prelude::*,
    str::{
        CString,
        Formatter, //
    },
    types::{
        Opaque,
        ScopeGuard, //
    }, //
};

const MAX_FILES: usize = 24;

type Show = unsafe extern "C" fn(*mut bindings::config_item, *mut c_char) -> isize;
type Store = unsafe extern "C" fn(*mut bindings::config_item, *const c_char, usize) -> isize;

/// A folder at any level of the tree. It is dropped when it has been removed.
pub trait Folder: Send + Sync + Sized + 'static {
    /// Tells the files apart.
    type File: Copy + 'static;

    /// The files of all folders together, at most 24.
    const FILES: &'static [Self::File];

    /// Returns the name of `file`.
    fn name(file: Self::File) -> &'static CStr;

    /// Returns whether this folder has `file`. The answer must never change.
    fn has(&self, file: Self::File) -> bool;

    /// Writes the contents of `file`, without the end of the line.
    fn show(&self, file: Self::File, out: &mut dyn fmt::Write) -> Result;

    /// Takes what the user has written to `file`, without the white space around it.
    fn store(&self, file: Self::File, text: &str) -> Result;

    /// Makes a folder in this one, for the user.
    fn make(&self, name: &CStr) -> Result<Self>;

    /// Returns the name and the contents of the folder with this `index` among those that come and
    /// go with this one, until there are no more. The root has none.
    fn default_group(&self, _index: u32) -> Result<Option<(CString, Self)>> {
        Ok(None)
    }
}

/// A folder, and what configfs knows it by. Only the root needs more than the group.
#[pin_data]
#[repr(C)]
struct Node<F> {
    #[pin]
    subsystem: Opaque<bindings::configfs_subsystem>,
    folder: F,
}

// An item is the start of its node.
static_assert!(offset_of!(bindings::configfs_subsystem, su_group.cg_item) == 0);

/// The operations that all nodes share. They point to each other, so they never move.
#[derive(Default)]
struct Operations {
    kind: bindings::config_item_type,
    item: bindings::configfs_item_operations,
    group: bindings::configfs_group_operations,
    files: [bindings::configfs_attribute; MAX_FILES],
    file_list: [Option<ptr::NonNull<bindings::configfs_attribute>>; MAX_FILES + 1],
}

/// Keeps a tree in configfs. Each folder that the user has made holds the module.
///
/// # Invariants
///
/// The subsystem of `root` is registered, and all of its items are those of a `Node<F>`.
///
/// # Examples
///
/// ```
/// use rdma::configfs::{Folder, Tree};
///
/// fn publish<F: Folder>(module: &'static ThisModule, root: F) -> Result<Pin<KBox<Tree<F>>>> {
///     KBox::pin_init(Tree::new(module, c"example", root), GFP_KERNEL)
/// }
/// ```
#[pin_data(PinnedDrop)]
pub struct Tree<F: Folder> {
    #[pin]
    operations: Opaque<Operations>,
    #[pin]
    root: Node<F>,
}

// SAFETY: Any thread may unregister the subsystem, and `F` is `Send`.
unsafe impl<F: Folder> Send for Tree<F> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<F: Folder> Sync for Tree<F> {}

impl<F: Folder> Tree<F> {
    /// Registers the tree, which must then be kept until `module` is unloaded.
    pub fn new(
        module: &'static ThisModule,
        name: &'static CStr,
        root: F,
    ) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            // SAFETY: The slot is writable, and pinned from now on.
            operations <- Opaque::ffi_init(|slot: *mut Operations| unsafe {
                slot.write(Operations::default());
                Self::describe(&mut *slot, module.as_ptr());
            }),
            root: Node {
                subsystem: Opaque::zeroed(),
                folder: root,
            },
            _: {
                let subsystem = root.subsystem.get();
                // SAFETY: The subsystem is zeroed, and pinned like the operations. If this
                // succeeds, `drop` unregisters it.
                to_result(unsafe {
                    let kind = &raw const (*operations.get()).kind;
                    let name = name.as_char_ptr();
                    bindings::config_group_init_type_name(subsystem.cast(), name, kind);
                    bindings::configfs_init_mutex(subsystem);
                    bindings::configfs_register_subsystem(subsystem)
                })?
            },
        })
    }

    fn describe(operations: &mut Operations, owner: *mut bindings::module) {
        // configfs does not tell a callback which file it is for, so each has its own.
        macro_rules! callbacks {
            ($($index:literal)*) => {
                [$((Self::show::<$index>, Self::store::<$index>)),*]
            };
        }
        const { assert!(F::FILES.len() <= MAX_FILES) };
        let callbacks: [(Show, Store); MAX_FILES] =
            callbacks!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23);
        let places = operations.files.iter_mut().zip(&mut operations.file_list);
        for ((&file, (show, store)), (place, link)) in F::FILES.iter().zip(callbacks).zip(places) {
            *place = bindings::configfs_attribute {
                ca_name: F::name(file).as_char_ptr(),
                ca_owner: owner,
                ca_mode: 0o644,
                show: Some(show),
                store: Some(store),
            };
            *link = Some(place.into());
        }
        operations.item.release = Some(Self::release);
        operations.group.make_group = Some(Self::make);
        operations.group.is_visible = Some(Self::has);
        operations.kind.ct_owner = owner;
        operations.kind.ct_item_ops = &raw const operations.item;
        operations.kind.ct_group_ops = &raw const operations.group;
        operations.kind.ct_attrs = operations.file_list.as_mut_ptr().cast();
    }

    /// # Safety
    ///
    /// `item` must belong to the tree, and live for `'a`.
    unsafe fn folder<'a>(item: *mut bindings::config_item) -> &'a F {
        // SAFETY: By the type invariant the item is the start of a node.
        unsafe { &(*item.cast::<Node<F>>()).folder }
    }

    /// # Safety
    ///
    /// Only configfs may call this, as `make_group`.
    unsafe extern "C" fn make(
        parent: *mut bindings::config_group,
        name: *const c_char,
    ) -> *mut bindings::config_group {
        // SAFETY: configfs holds the parent, and passes a string that is valid for the call.
        let group = unsafe {
            let name = CStr::from_char_ptr(name);
            Self::folder(parent.cast())
                .make(name)
                .and_then(|folder| Self::new_group((*parent).cg_item.ci_type, name, folder))
        };
        group.unwrap_or_else(Error::to_ptr)
    }

    /// Returns the only reference to a new group, which has those of its default groups.
    ///
    /// # Safety
    ///
    /// `kind` must be that of the tree's operations.
    unsafe fn new_group(
        kind: *const bindings::config_item_type,
        name: &CStr,
        folder: F,
    ) -> Result<*mut bindings::config_group> {
        let subsystem = Opaque::zeroed();
        let group = KBox::into_raw(KBox::new(Node { subsystem, folder }, GFP_KERNEL)?).cast();
        // SAFETY: The group is zeroed, and stays where it is until `release`. The operations
        // outlive all folders, and the name is copied.
        unsafe { bindings::config_group_init_type_name(group, name.as_char_ptr(), kind) };
        // SAFETY: This gives up the only reference.
        let undo = ScopeGuard::new(|| unsafe { bindings::config_item_put(group.cast()) });
        for index in 0..u32::MAX {
            // SAFETY: The group is that of a live node, and configfs does not know it yet.
            unsafe {
                let Some((name, child)) = Self::folder(group.cast()).default_group(index)? else {
                    break;
                };
                bindings::configfs_add_default_group(Self::new_group(kind, &name, child)?, group);
            }
        }
        undo.dismiss();
        Ok(group)
    }

    /// # Safety
    ///
    /// Only configfs may call this, as `release`.
    unsafe extern "C" fn release(item: *mut bindings::config_item) {
        // SAFETY: Nothing drops the first reference to the root, so this is from `new_group`.
        unsafe {
            bindings::configfs_remove_default_groups(item.cast());
            drop(KBox::from_raw(item.cast::<Node<F>>()));
        }
    }

    /// # Safety
    ///
    /// Only configfs may call this, as `is_visible`.
    unsafe extern "C" fn has(
        item: *mut bindings::config_item,
        _: *mut bindings::configfs_attribute,
        index: c_int,
    ) -> bool {
        // SAFETY: configfs holds the item.
        let folder = unsafe { Self::folder(item) };
        F::FILES
            .get(index as usize)
            .is_some_and(|&file| folder.has(file))
    }

    /// # Safety
    ///
    /// Only configfs may call this, as `show`.
    unsafe extern "C" fn show<const INDEX: usize>(
        item: *mut bindings::config_item,
        page: *mut c_char,
    ) -> isize {
        // SAFETY: configfs holds the item, and passes a page that it has zeroed.
        unsafe {
            read(
                Self::folder(item),
                INDEX,
                slice::from_raw_parts_mut(page, PAGE_SIZE),
            )
        }
    }

    /// # Safety
    ///
    /// Only configfs may call this, as `store`.
    unsafe extern "C" fn store<const INDEX: usize>(
        item: *mut bindings::config_item,
        text: *const c_char,
        len: usize,
    ) -> isize {
        // SAFETY: configfs holds the item, and passes that many bytes.
        unsafe { write(Self::folder(item), INDEX, slice::from_raw_parts(text, len)) }
    }
}

#[inline(never)]
fn read<F: Folder>(folder: &F, index: usize, page: &mut [u8]) -> isize {
    from_result(|| {
        let mut out = Formatter::new(page);
        folder.show(*F::FILES.get(index).ok_or(ENOENT)?, &mut out)?;
        fmt::Write::write_char(&mut out, '\n')?;
        Ok(isize::try_from(out.bytes_written())?)
    })
}

#[inline(never)]
fn write<F: Folder>(folder: &F, index: usize, text: &[u8]) -> isize {
    from_result(|| {
        let file = *F::FILES.get(index).ok_or(ENOENT)?;
        folder.store(file, core::str::from_utf8(text)?.trim())?;
        Ok(isize::try_from(text.len())?)
    })
}

#[pinned_drop]
impl<F: Folder> PinnedDrop for Tree<F> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the type invariant the subsystem is registered.
        unsafe { bindings::configfs_unregister_subsystem(self.root.subsystem.get()) };
    }
}
