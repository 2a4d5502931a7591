// SPDX-License-Identifier: GPL-2.0

//! Error numbers.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(i32);

pub type Result<T = (), E = Error> = core::result::Result<T, E>;

impl Error {
    pub fn to_errno(self) -> i32 {
        self.0
    }
}

impl From<core::num::TryFromIntError> for Error {
    fn from(_: core::num::TryFromIntError) -> Self {
        code::EINVAL
    }
}

pub mod code {
    macro_rules! codes {
        ($($name:ident)*) => {
            $(pub const $name: super::Error = super::Error(-(crate::bindings::$name as i32));)*
        };
    }

    codes!(EAGAIN ECONNABORTED ECONNREFUSED EFAULT EINVAL ENOBUFS ENODATA ENOENT ENOMEM ENOSPC);
    codes!(EBUSY ENOSYS ENXIO ERESTARTSYS);
}

pub fn to_result(errno: i32) -> Result {
    (errno >= 0).then_some(()).ok_or(Error(errno))
}

pub fn from_err_ptr<T>(pointer: *mut T) -> Result<*mut T> {
    match pointer as isize {
        errno @ -4095..0 => Err(Error(errno as i32)),
        _ => Ok(pointer),
    }
}
