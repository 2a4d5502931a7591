// SPDX-License-Identifier: GPL-2.0

//! What a poll sends: runs become batches of packets, or go straight to a QP of the same device.

use super::{
    link::{
        Flow,
        Link,
        Path, //
    },
    local_queue::Obstacle, //
};
use crate::{
    counter::{
        Counter,
        Counters,
        Index, //
    },
    hca::Hca,
    memory::loan::{
        Lender,
        Loan, //
    },
    qp::state::{
        Qp,
        Resources, //
    },
    rx::inbox::{
        Arrival,
        Packets, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use net::batch::{
    Batch,
    Form, //
};
use roce::{
    Nak,
    Op,
    Qpn,
    Syndrome,
    ICRC_LEN, //
};
use transport::{
    Run,
    Source, //
};
use verbs::event::Notification;

/// What came up during a poll, for its end to act on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outcome {
    /// A full queue of this machine dropped packets.
    pub(crate) queue_dropped: bool,
    /// What keeps more packets out of such queues.
    pub(crate) obstacle: Option<Obstacle>,
    /// Something has to be tried again soon, such as sending to a busy QP of the same device.
    pub(crate) unfinished: bool,
    /// A receive request was flushed.
    pub(crate) receive_flushed: bool,
    /// A completion queue overflowed.
    pub(crate) completion_lost: bool,
}

pub(crate) struct Output<'a> {
    pub(crate) hca: &'a Hca,
    qp: &'a Qp,
    /// The set that the QP is bound to.
    counters: Option<Arc<Counters>>,
    /// The device had faults to inject when the poll began. To ask it is a call into C.
    pub(crate) has_faults: bool,
    pub(crate) batch: Batch<'a>,
    /// The batch holds an ACK that waited for the next packet.
    pub(crate) has_piggyback: bool,
    /// The QP of the same device that is due a poll.
    peer: Option<Arc<Qp>>,
    /// The latest one, which the end of the poll may deliver itself.
    pub(crate) notification: Option<Notification>,
    pub(crate) outcome: Outcome,
}

impl<'a> Output<'a> {
    #[inline]
    pub(crate) fn new(qp: &'a Qp, resources: &Resources) -> Self {
        Self {
            hca: &qp.hca,
            qp,
            counters: resources.counters.clone(),
            has_faults: qp.hca.faults.is_armed(),
            batch: Batch::new(qp.hca.workers.pages.local()),
            has_piggyback: false,
            peer: None,
            notification: None,
            outcome: Outcome::default(),
        }
    }

    /// Adds to one of the QP's counters.
    #[inline(always)]
    pub(crate) fn count(&self, counter: impl Into<Index>, amount: usize) {
        self.hca.count(
            self.qp.qpn().get(),
            self.counters.as_deref(),
            counter,
            amount,
        );
    }

    #[inline]
    pub(crate) fn into_peer(self) -> Option<Arc<Qp>> {
        self.peer
    }

    /// Returns the local QP `dest`, and sees to it that it is polled.
    fn peer(&mut self, dest: Qpn) -> Option<&Arc<Qp>> {
        if let Some(earlier) = self.peer.take_if(|peer| peer.qpn() != dest) {
            Qp::run_later(&earlier);
        }
        if self.peer.is_none() {
            self.peer = self.qp.siblings.numbers.get(dest.get());
        }
        self.peer.as_ref()
    }

    /// Returns whether `run` has to wait for what was sent before it. `lender` is the QP's own.
    #[inline]
    pub(crate) fn must_wait(
        &mut self,
        flow: &mut Flow,
        lender: &Lender,
        run: &Run<Source>,
    ) -> bool {
        if let Path::Network(_) = flow.path {
            // Acknowledgements are small, and it is they that let the peer's queue drain.
            let is_bare = matches!(run.header.op, Op::Ack(_) | Op::Cnp);
            let entered = if is_bare {
                Ok(())
            } else {
                flow.queue.enter(run.header.service)
            };
            self.outcome.obstacle = entered.err().or(self.outcome.obstacle);
            return entered.is_err();
        }
        // After a fatal NAK the loans are recalled, though earlier READs are to succeed.
        let is_fatal = match run.header.op {
            Op::Ack(aeth) => matches!(aeth.syndrome, Syndrome::Nak(nak) if nak != Nak::Sequence),
            _ => false,
        };
        let busy = self
            .peer(flow.dest)
            .is_some_and(|peer| peer.inbox.is_crowded() || (is_fatal && lender.has_outstanding()));
        self.outcome.unfinished |= busy;
        busy
    }

    fn deliver(&mut self, dest: Qpn, arrival: Arrival, count: usize) {
        let result = self
            .peer(dest)
            .ok_or(Counter::DropNoQp)
            .and_then(|peer| peer.inbox.push(arrival));
        if let Err(reason) = result {
            self.hca.count(dest.get(), None, reason, count);
        }
    }

    #[inline]
    fn count_sent(&self, flow: &Flow, packets: usize, bytes: usize) {
        self.count(Counter::SentPackets, packets);
        self.count(
            Counter::SentBytes,
            bytes + packets * flow.envelope.addresses.headers_len(),
        );
    }

    /// Hands a run to a local QP, behind the packets that were built before it.
    pub(crate) fn send_direct(&mut self, flow: &mut Flow, run: Run<Option<Loan>>) {
        self.send_batch(flow);
        let count = run.count as usize;
        self.count_sent(flow, count, wire_len(&run));
        self.deliver(
            flow.dest,
            Arrival::Direct(flow.envelope.addresses, run),
            count,
        );
    }

    #[inline]
    pub(crate) fn flush(&mut self, link: &mut Link) {
        if let Some(flow) = &mut link.flow {
            self.send_batch(flow);
        }
    }

    /// Sends the batch and starts one for packets of `len` bytes. Returns whether there is a way.
    #[inline(never)]
    pub(crate) fn start_batch(&mut self, flow: &mut Flow, form: Form, len: usize) -> bool {
        if self.has_piggyback && flow.batch_limit(len) > 1 && self.batch.stretch(len) {
            return true;
        }
        self.send_batch(flow);
        let has_path = flow.refresh(self.hca);
        if has_path {
            self.batch.start(form, len, flow.batch_limit(len));
        }
        has_path
    }

    fn send_batch(&mut self, flow: &mut Flow) {
        let (count, bytes) = (self.batch.count(), self.batch.bytes());
        self.has_piggyback = false;
        if count == 0 {
            return self.batch.close();
        }
        let form = self.batch.form();
        // RoCEv2 asks for no UDP checksum, but whoever segments a paged batch makes one.
        let is_offloaded =
            count > 1 && form == Form::Paged && matches!(flow.path, Path::Network(_));
        let checksum = if is_offloaded {
            flow.envelope.pseudo_header_sum(bytes)
        } else {
            0
        };
        let packets = self
            .batch
            .finish(flow.envelope.encode(bytes, 0, checksum).as_bytes());
        let envelope = flow.envelope;
        flow.envelope = envelope.after(count);
        let result = packets.and_then(|mut packets| match &flow.path {
            Path::Network(route) => {
                let route = route.as_ref().ok_or(ENETUNREACH)?;
                // What waits for a host that is gone must not hold up the datagrams to others.
                if !flow.is_datagram || flow.queue.used() == 0 || route.knows_next_hop(&packets) {
                    flow.queue.charge(&mut packets, form);
                }
                route.send(packets, flow.hash)
            }
            &Path::Local(vlan) => {
                let datagrams = packets.loop_back().ok_or(ENOMEM)?;
                self.deliver(
                    flow.dest,
                    Arrival::Packets(Packets {
                        datagrams,
                        envelope,
                        vlan,
                    }),
                    count,
                );
                Ok(())
            }
        });
        match result {
            Ok(()) => {
                self.count_sent(flow, count, bytes);
                if is_offloaded {
                    self.count(Counter::OffloadedPackets, count);
                }
            }
            Err(EMSGSIZE) => {
                flow.doubt_mtu();
                self.count(Counter::SendOverMtu, count);
            }
            Err(error) => {
                self.outcome.queue_dropped |= error == ENOBUFS;
                self.count(Counter::SendErrors, count);
            }
        }
    }
}

/// Returns the length of a run's UDP payloads together.
pub(crate) fn wire_len<P>(run: &Run<P>) -> usize {
    let around = run.header.encode(0).as_bytes().len() + ICRC_LEN;
    run.count as usize * around + run.len as usize + roce::padding(run.len) as usize
}
