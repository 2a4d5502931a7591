// SPDX-License-Identifier: GPL-2.0

//! The multicast groups of a device.

use crate::{
    qp::Qp,
    settings::LIMITS, //
};
use base::{
    new_bh_lock,
    sync::BhLock, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::{
        new_mutex,
        Arc,
        Mutex, //
    }, //
};
use net::multicast::Membership;
use rdma::Gid;

/// The QPs in a group. A change makes a new list, so packets are delivered without a lock.
pub(crate) type Members = KVec<Arc<Qp>>;

#[pin_data]
pub(crate) struct Groups {
    /// The parent's place in each group. Held throughout a change.
    #[pin]
    memberships: Mutex<KVVec<(Gid, Membership)>>,
    #[pin]
    members: BhLock<RBTree<[u8; 16], Arc<Members>>>,
}

impl Groups {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            memberships <- new_mutex!(KVVec::new()),
            members <- new_bh_lock!(RBTree::new(), "Groups::members"),
        })
    }

    pub(crate) fn members(&self, group: Gid) -> Option<Arc<Members>> {
        self.members.lock().get(&group.0).cloned()
    }

    /// Returns the members of `group` other than `qp`, and whether `qp` is one.
    fn others(&self, group: Gid, qp: &Arc<Qp>) -> Result<(Members, bool)> {
        let (mut others, mut found) = (Members::new(), false);
        for member in self
            .members(group)
            .iter()
            .flat_map(|members| members.iter())
        {
            match Arc::ptr_eq(member, qp) {
                true => found = true,
                false => others.push(member.clone(), GFP_KERNEL_ACCOUNT)?,
            }
        }
        Ok((others, found))
    }

    fn node(group: Gid, members: Members) -> Result<RBTreeNode<[u8; 16], Arc<Members>>> {
        RBTreeNode::new(
            group.0,
            Arc::new(members, GFP_KERNEL_ACCOUNT)?,
            GFP_KERNEL_ACCOUNT,
        )
    }

    /// Adds `qp` to `group`, and returns whether it was not in it before.
    pub(crate) fn join(&self, parent: &net::Device, group: Gid, qp: &Arc<Qp>) -> Result<bool> {
        let mut memberships = self.memberships.lock();
        let (mut members, false) = self.others(group, qp)? else {
            return Ok(false);
        };
        let first = members.is_empty();
        if members.len() >= LIMITS.group_members as usize
            || (first && memberships.len() >= LIMITS.groups as usize)
        {
            return Err(ENOMEM);
        }
        members.push(qp.clone(), GFP_KERNEL_ACCOUNT)?;
        let node = Self::node(group, members)?;
        if first {
            memberships.push(
                (group, Membership::join(parent, group.to_ip())?),
                GFP_KERNEL,
            )?;
        }
        self.members.lock().insert(node);
        Ok(true)
    }

    pub(crate) fn leave(&self, group: Gid, qp: &Arc<Qp>) -> Result {
        let mut memberships = self.memberships.lock();
        let (members, true) = self.others(group, qp)? else {
            return Err(EINVAL);
        };
        if members.is_empty() {
            self.members.lock().remove(&group.0);
            memberships.retain(|(other, _)| *other != group);
        } else {
            let node = Self::node(group, members)?;
            self.members.lock().insert(node);
        }
        Ok(())
    }
}
