// SPDX-License-Identifier: GPL-2.0

//! The driver's answers to user commands, which tell a program where its rings are.

use crate::{
    abi::{
        Offer,
        Plain,
        Ring, //
    },
    bindings,
    UserData, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    uaccess::UserSlice, //
};

impl UserData {
    fn respond(&self, response: &impl Plain) -> Result {
        let mut writer = self.output().writer();
        if writer.len() < size_of_val(response) {
            return Err(crate::invalid!(
                "the command has no room for the driver's response"
            ));
        }
        writer.write_slice(response.as_bytes())
    }

    /// Answers the creation or the resizing of a completion queue.
    pub fn offer_completion_queue(&self, ring: &Arc<Ring>) -> Result<Offer> {
        let offer = self.mappings().offer(ring)?;
        self.respond(&offer.to_raw()).map(|()| offer)
    }

    /// Answers the creation of a queue pair. One on a shared receive queue has no `receive` ring.
    pub fn offer_queue_pair(
        &self,
        send: &Arc<Ring>,
        receive: Option<&Arc<Ring>>,
    ) -> Result<[Option<Offer>; 2]> {
        let (send, receive) = (
            self.mappings().offer(send)?,
            receive
                .map(|ring| self.mappings().offer(ring))
                .transpose()?,
        );
        self.respond(&bindings::rxe_create_qp_resp {
            sq_mi: send.to_raw(),
            rq_mi: receive.as_ref().map(Offer::to_raw).unwrap_or_default(),
        })?;
        Ok([Some(send), receive])
    }

    /// Answers the creation of a shared receive queue.
    pub fn offer_shared_queue(&self, ring: &Arc<Ring>) -> Result<Offer> {
        let offer = self.mappings().offer(ring)?;
        self.respond(&bindings::rxe_create_srq_resp {
            mi: offer.to_raw(),
            srq_num: offer.id(),
            reserved: 0,
        })?;
        Ok(offer)
    }

    /// Answers the resizing of a shared receive queue, through the pointer in the command.
    pub fn offer_resized_shared_queue(&self, ring: &Arc<Ring>) -> Result<Offer> {
        static_assert!(size_of::<bindings::rxe_modify_srq_cmd>() == size_of::<u64>());
        let address = self.input().reader().read::<u64>().map_err(|_| EINVAL)?;
        let offer = self.mappings().offer(ring)?;
        UserSlice::new(
            UserPtr::from_addr(address as usize),
            size_of::<bindings::mminfo>(),
        )
        .writer()
        .write_slice(offer.to_raw().as_bytes())?;
        Ok(offer)
    }

    /// Answers the creation of an address handle. An old provider has no room for the number, and
    /// puts the address into each request.
    pub fn tell_handle(&self, ah_num: u32) -> Result {
        let response = bindings::rxe_create_ah_resp {
            ah_num,
            reserved: 0,
        };
        if self.output().writer().len() < size_of_val(&response) {
            return Ok(());
        }
        self.respond(&response)
    }
}
