// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use super::key::{
    self,
    Claim, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            AtomicFlag,
            Relaxed, //
        },
        Arc, //
    }, //
};
use support::{
    id_table::IdTable,
    new_rwlock,
    sync::RwLock, //
};
use transport::Cause;
use verbs::{
    memory::{
        Fault,
        Memory,
        Pager, //
    },
    mr::{
        Change,
        Mapping,
        Operations, //
    },
    Access,
    Bind,
    FastRegistration,
    Pd,
    Report,
    Sge, //
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Valid from its creation to its destruction.
    Permanent,
    /// Waits for a fast registration.
    Free,
    /// Valid until it is invalidated.
    Registered,
}

struct State {
    phase: Phase,
    key: u32,
    pd: Pd,
    access: Access,
    address: u64,
    len: u64,
    /// `None` once the region is destroyed.
    memory: Option<Memory>,
    /// It grows only under the lock, so a writer that sees zero can rely on that.
    windows: Atomic<u32>,
}

impl State {
    fn check_unbound(&self) -> Result {
        match self.windows.load(Relaxed) {
            0 => Ok(()),
            _ => Err(EBUSY),
        }
    }

    /// Returns the address of the first byte, for those with the key.
    #[inline]
    fn start(&self) -> u64 {
        match self.access.contains(Access::ZERO_BASED) {
            true => 0,
            false => self.address,
        }
    }

    /// Checks all of `claim` but its range.
    #[inline]
    fn check(&self, claim: &Claim) -> Result<(), Cause> {
        if self.phase == Phase::Free {
            Err(Cause::InvalidatedKey)
        } else if self.key != claim.key {
            Err(Cause::StaleKey)
        } else if self.pd != claim.pd {
            Err(Cause::OtherPd)
        } else if !self.access.contains(claim.access) {
            Err(Cause::MissingRight)
        } else {
            Ok(())
        }
    }

    /// Returns the memory and the offset of a range, if the region is valid and has all of it.
    #[inline]
    fn locate(&self, address: u64, len: u64) -> Result<(&Memory, u64), Fault> {
        let memory = self.memory.as_ref().filter(|_| self.phase != Phase::Free);
        memory
            .zip(key::offset_within(self.start(), self.len, address, len))
            .ok_or(Fault::Denied)
    }
}

/// Memory is used only under the read lock, so a key that has been withdrawn is not in use.
///
/// Each change that takes the write lock withdraws the key, at least for a moment. So an access is
/// refused while a writer waits, and cannot starve it.
#[pin_data]
pub(crate) struct Region {
    /// Tells those who remember the region that its index may be another's by now.
    destroyed: AtomicFlag,
    #[pin]
    state: RwLock<State>,
}

impl Region {
    fn create(
        table: &IdTable<Self>,
        pd: Pd,
        phase: Phase,
        mapping: Mapping,
        access: Access,
    ) -> Result<Arc<Self>> {
        let reservation = table.reserve(key::REGIONS, GFP_KERNEL_ACCOUNT)?;
        let state = State {
            phase,
            key: key::new_key(reservation.id()),
            pd,
            access,
            address: mapping.address,
            len: mapping.memory.size(),
            memory: Some(mapping.memory),
            windows: Atomic::new(0),
        };
        let this = Arc::pin_init(
            pin_init!(Self {
                destroyed: AtomicFlag::new(false),
                state <- new_rwlock!(state, "Region::state"),
            }),
            GFP_KERNEL_ACCOUNT,
        )?;
        reservation.publish(this.clone());
        Ok(this)
    }

    #[inline]
    pub(crate) fn is_destroyed(&self) -> bool {
        self.destroyed.load(Relaxed)
    }

    /// Returns the address of the first byte, and the length.
    pub(crate) fn extent(&self) -> (u64, u64) {
        self.state.read(|state| (state.start(), state.len))
    }

    /// Returns the extent, unless something other than its range rules out `claim`.
    pub(super) fn extent_for(&self, claim: &Claim) -> Result<(u64, u64), Cause> {
        self.state
            .read(|state| state.check(claim).map(|()| (state.start(), state.len)))
    }

    /// Runs `access` with the memory and the offset of `claim`, if the region grants it.
    #[inline]
    pub(crate) fn enter<R>(
        &self,
        claim: &Claim,
        access: impl FnOnce(&Memory, u64) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let entered = self.state.try_read(|state| {
            state.check(claim).map_err(|_| Fault::Denied)?;
            let (memory, offset) = state.locate(claim.address, claim.len.into())?;
            access(memory, offset)
        });
        entered.unwrap_or(Err(Fault::Denied))
    }

    /// Like [`Region::enter`], for a range that a window has granted.
    pub(crate) fn enter_window<R>(
        &self,
        address: u64,
        len: u32,
        access: impl FnOnce(&Memory, u64) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        self.state.read(|state| {
            state
                .locate(address, len.into())
                .and_then(|(memory, offset)| access(memory, offset))
        })
    }

    /// Counts one more window, if `bind` is allowed.
    pub(crate) fn add_window(&self, pd: Pd, bind: &Bind) -> Result {
        let writes = bind
            .access
            .intersects(Access::REMOTE_WRITE.with(Access::REMOTE_ATOMIC));
        // Only a region that has this right is known to be persistent memory.
        let persists = Access(bind.access.0 & Access::FLUSH_PERSISTENT.0);
        let needed = Access::BIND.with(persists).with(if writes {
            Access::LOCAL_WRITE
        } else {
            Access::NONE
        });
        self.state.read(|state| {
            let allowed = state.key == bind.region
                && state.pd == pd
                && state.access.contains(needed)
                && !state.access.contains(Access::ZERO_BASED);
            if !allowed || state.locate(bind.address, bind.len).is_err() {
                return Err(EINVAL);
            }
            state.windows.add(1, Relaxed);
            Ok(())
        })
    }

    pub(crate) fn remove_window(&self) {
        self.state.read(|state| state.windows.fetch_sub(1, Relaxed));
    }

    /// Runs `change` if `check` passes. A change that is refused must not disturb any access, so
    /// the check is first made without the write lock.
    fn update<R>(
        &self,
        check: impl Fn(&State) -> Result,
        change: impl FnOnce(&mut State) -> R,
    ) -> Result<R> {
        self.state.read(&check)?;
        self.state
            .write(|state| check(state).map(|()| change(state)))
    }

    pub(crate) fn fast_register(&self, pd: Pd, registration: &FastRegistration) -> Result {
        let check = |state: &State| {
            (state.phase == Phase::Free && state.pd == pd)
                .then_some(())
                .ok_or(EINVAL)
        };
        self.update(check, |state| {
            state.phase = Phase::Registered;
            (state.key, state.access) = (registration.key, registration.access);
            (state.address, state.len) = (registration.address, registration.len);
        })
    }

    pub(crate) fn invalidate(&self, pd: Pd, key: u32) -> Result {
        let check = |state: &State| {
            let is_allowed = state.phase != Phase::Permanent
                && (state.key, state.pd) == (key, pd)
                && state.check_unbound().is_ok();
            is_allowed.then_some(()).ok_or(EINVAL)
        };
        self.update(check, |state| state.phase = Phase::Free)
    }
}

impl Operations for Region {
    type Table = IdTable<Self>;

    fn register(
        table: &IdTable<Self>,
        pd: Pd,
        mapping: Mapping,
        access: Access,
    ) -> Result<Arc<Self>> {
        Self::create(table, pd, Phase::Permanent, mapping, access)
    }

    fn allocate(table: &IdTable<Self>, pd: Pd, memory: Memory) -> Result<Arc<Self>> {
        Self::create(
            table,
            pd,
            Phase::Free,
            Mapping { memory, address: 0 },
            Access::NONE,
        )
    }

    fn key(&self) -> u32 {
        self.state.read(|state| state.key)
    }

    fn access(&self) -> Access {
        self.state.read(|state| state.access)
    }

    fn with_memory<R>(&self, change: impl FnOnce(&mut Memory) -> Result<R>) -> Result<R> {
        self.state
            .write(|state| change(state.memory.as_mut().ok_or(EINVAL)?))
    }

    fn change(&self, change: Change) -> Result {
        let (mut memory, address) = change
            .mapping
            .map(|mapping| (mapping.memory, mapping.address))
            .unzip();
        let access = change.access.unwrap_or_else(|| self.access());
        match &memory {
            Some(memory) => memory.supports(access),
            None => self
                .state
                .read(|state| state.memory.as_ref().ok_or(EINVAL)?.supports(access)),
        }?;
        // Whichever memory is left over is released outside the lock.
        self.update(State::check_unbound, |state| {
            (state.pd, state.access) = (change.pd.unwrap_or(state.pd), access);
            if let Some((address, len)) = address.zip(memory.as_ref().map(Memory::size)) {
                (state.address, state.len) = (address, len);
                core::mem::swap(&mut state.memory, &mut memory);
            }
        })
    }

    fn find_pager(
        table: &IdTable<Self>,
        pd: Pd,
        range: Sge,
        access: Access,
    ) -> Result<(Arc<Pager>, u64)> {
        let region = table.get(key::index(range.key)).ok_or(ENOENT)?;
        region.state.read(|state| {
            if state.key != range.key {
                return Err(ENOENT);
            }
            if state.pd != pd || !state.access.contains(access) {
                return Err(EPERM);
            }
            let (memory, offset) = state
                .locate(range.address, range.len.into())
                .map_err(|_| EFAULT)?;
            let refuse = || verbs::invalid!("only an on-demand region takes advice");
            Ok((memory.pager().ok_or_else(refuse)?.clone(), offset))
        })
    }

    fn describe(&self, report: &mut Report<'_>) -> Result {
        let (start, access, is_programs) = self.state.read(|state| {
            let is_programs = |memory: &Memory| memory.is_pinned() || memory.pager().is_some();
            (
                state.start(),
                state.access,
                state.memory.as_ref().is_some_and(is_programs),
            )
        });
        if is_programs && report.is_privileged() {
            report.sentence(c"start", format_args!("{start:#x}"))?;
        }
        report.sentence(c"access", format_args!("{access}"))
    }

    fn destroy(&self, table: &IdTable<Self>) -> Result {
        let (key, memory) = self.update(State::check_unbound, |state| {
            (state.key, state.memory.take())
        })?;
        self.destroyed.store(true, Relaxed);
        table.remove(key::index(key));
        drop(memory);
        Ok(())
    }
}
