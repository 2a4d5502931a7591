// SPDX-License-Identifier: GPL-2.0

//! The attributes of an identifier's queue pair, and moving a kernel consumer's through its states.

use kernel::prelude::*;
use rdma::{
    Port,
    PortSpace,
    QpAttr,
    QpState, //
};

use super::{
    CmaId,
    Locked, //
};
use crate::ffi::{
    record::{
        Channel,
        Qp, //
    },
    sa::multicast::{
        Member,
        DEFAULT_QKEY, //
    },
    ConnParam,
    QpUpdate, //
};

/// Notes which queue pair a user program names, or fills in the one of a kernel consumer.
pub(super) fn settle_identity<'a>(state: &mut Locked<'_>, param: ConnParam<'a>) -> ConnParam<'a> {
    if !state.has_qp() {
        state.set_qp_num(param.qp_num);
        state.srq = param.srq;
    }
    ConnParam {
        qp_num: state.qp_num(),
        srq: state.srq,
        ..param
    }
}

/// Moves a kernel consumer's queue pair to the error state, which flushes its requests.
pub(super) fn flush(state: &Locked<'_>) -> Result {
    state.modify_qp(QpUpdate::new(&mut QpAttr::new(QpState::Error)))
}

impl CmaId {
    /// Takes over a Q_Key, unless the identifier uses another already.
    pub(super) fn agree_on_qkey(&self, state: &Locked<'_>, qkey: u32) -> Result {
        let own = state.qkey.get();
        if qkey == 0 || ![0, qkey].contains(&own) {
            return Err(self.invalid(fmt!("the Q_Key is {qkey:#x}, but the id uses {own:#x}")));
        }
        state.qkey.set(qkey);
        Ok(())
    }

    /// The Q_Key, which is that of the port space unless another was agreed on.
    pub(super) fn qkey(&self, state: &Locked<'_>) -> Result<u32> {
        if state.qkey.get() == 0 {
            state.qkey.set(match self.record.port_space() {
                Some(PortSpace::Udp | PortSpace::Ib) => DEFAULT_QKEY,
                Some(PortSpace::Ipoib) => {
                    Member::cached(self.port()?, state.link().broadcast_gid())?.qkey()
                }
                _ => 0,
            });
        }
        Ok(state.qkey.get())
    }

    /// Adds the attributes that move the queue pair to the state in `attr`.
    pub(crate) fn qp_update<'a>(
        &self,
        state: &'a Locked<'_>,
        attr: &'a mut QpAttr,
    ) -> Result<QpUpdate<'a>> {
        let mut update = QpUpdate::new(attr);
        let port = self
            .record
            .port()
            .filter(|port| port.has_ib_cm() || port.has_iw_cm());
        let port = port.ok_or_else(|| self.fail(ENOSYS, fmt!("the id has no device yet")))?;
        let untimely = |error| {
            let rule = "INIT, or RTR or RTS from the peer's first message to the connection's end";
            self.fail(error, fmt!("qp_state must be {rule}"))
        };
        match state.channel() {
            Some(Channel::Ib(channel)) if !self.is_datagram() => {
                channel.complete(&mut update).map_err(untimely)?
            }
            Some(Channel::Iw(channel)) => channel.complete(&mut update).map_err(untimely)?,
            _ => self.complete_unconnected(state, port, &mut update)?,
        }
        if port.has_iw_cm() {
            update.set_port_num(port.number());
        } else if update.target() == Some(QpState::Rtr) {
            update.override_rq_psn(state.psn);
        }
        if let Some(timeout) = state.options.ack_timeout {
            update.override_ack_timeout(timeout);
        }
        if let Some(timer) = state.options.min_rnr_timer {
            update.override_min_rnr_timer(timer);
        }
        Ok(update)
    }

    /// Adds what can be said about a queue pair before there is a peer.
    fn complete_unconnected(
        &self,
        state: &Locked<'_>,
        port: Port<'_>,
        update: &mut QpUpdate<'_>,
    ) -> Result {
        update.set_port_num(port.number());
        if port.has_ib_cm() {
            let pkey = if port.has_eth_ah() {
                u16::MAX
            } else {
                state.link().pkey()
            };
            let missing = |error| self.fail(error, fmt!("the port lacks the P_Key {pkey:#x}"));
            update.set_pkey_index(port.find_pkey(pkey).map_err(missing)?);
        }
        if port.has_ib_cm() && self.is_datagram() {
            update.set_qkey(self.qkey(state)?);
        } else {
            update.deny_access();
        }
        Ok(())
    }

    /// Prepares a new queue pair, and hands it to the consumer. One for datagrams can send at once.
    pub(crate) fn install_qp(&self, mut qp: Qp) -> Result {
        let mut state = self.record.lock();
        qp.modify(self.qp_update(&state, &mut QpAttr::new(QpState::Init))?)?;
        if self.is_datagram() {
            qp.modify(QpUpdate::new(&mut QpAttr::new(QpState::Rtr)))?;
            let attr = &mut QpAttr::new(QpState::Rts);
            let mut sending = QpUpdate::new(attr);
            sending.set_sq_psn(0);
            qp.modify(sending)?;
        }
        state.srq = state.install_qp(qp);
        Ok(())
    }

    /// Moves a kernel consumer's queue pair to RTR, with the read limit that it accepts with.
    pub(super) fn ready_to_receive(
        &self,
        state: &Locked<'_>,
        param: Option<&ConnParam<'_>>,
    ) -> Result {
        if !state.has_qp() {
            return Ok(());
        }
        // The access rights are known only now.
        state.modify_qp(self.qp_update(state, &mut QpAttr::new(QpState::Init))?)?;
        let attr = &mut QpAttr::new(QpState::Rtr);
        let mut update = self.qp_update(state, attr)?;
        if let Some(param) = param {
            update.override_responder_resources(param.responder_resources);
        }
        state.modify_qp(update)
    }

    /// Moves a kernel consumer's queue pair through RTR to RTS.
    pub(super) fn ready_to_send(
        &self,
        state: &Locked<'_>,
        param: Option<&ConnParam<'_>>,
    ) -> Result {
        if !state.has_qp() {
            return Ok(());
        }
        self.ready_to_receive(state, param)?;
        let attr = &mut QpAttr::new(QpState::Rts);
        let mut update = self.qp_update(state, attr)?;
        if let Some(param) = param {
            update.override_initiator_depth(param.initiator_depth);
        }
        state.modify_qp(update)
    }
}
