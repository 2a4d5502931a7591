// SPDX-License-Identifier: GPL-2.0

//! Sets of counters, which `rdma statistic qp` binds to queue pairs.
//!
//! C header: [`include/rdma/rdma_counter.h`](srctree/include/rdma/rdma_counter.h)

use kernel::{
    prelude::*,
    sync::Arc, //
};

/// A value for each of [`Provider::COUNTERS`](crate::Provider::COUNTERS).
///
/// `ib_core` adds every set to the counters of the device, so those must leave out what a set has.
pub trait Operations: Send + Sync + Sized + 'static {
    /// Creates one in which all are zero.
    fn create() -> Result<Arc<Self>>;

    /// Returns the counter at `index`.
    fn read(&self, index: usize) -> u64;
}
