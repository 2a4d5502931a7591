// SPDX-License-Identifier: GPL-2.0

//! The queues and memory of one simulated QP. It asserts that the engine uses [`Host`] rightly.

use crate::{
    Frame,
    Rng, //
};
use roce::{
    AtomicOp,
    FlushScope,
    Key,
    Region, //
};
use std::{
    collections::{
        BTreeMap,
        VecDeque, //
    },
    ops::Range, //
};
use transport::{
    Access,
    Cause,
    Counter,
    Culprit,
    Event,
    Fault,
    Host,
    OooQueue,
    Received,
    Reply,
    Run,
    SendSlot,
    SendWr,
    Source,
    Status,
    GRH_LEN, //
};

/// The key of a device's one memory region, whose addresses start at zero.
pub const KEY: Key = Key(0x1234);

/// How a receive request ended.
pub type Completion = Result<Received, Status>;

/// A simulated host. Each request has one buffer, named by its address.
#[derive(Default)]
pub struct Device {
    /// The memory. Left empty, every range is valid and no byte is moved.
    pub memory: Vec<u8>,
    /// Posted send requests.
    pub send_queue: VecDeque<(SendWr, u64)>,
    /// Posted receive requests: address and capacity.
    pub receive_queue: VecDeque<(u64, u32)>,
    /// The completions of send requests.
    pub sent: Vec<Status>,
    /// The completions of receive requests.
    pub received: Vec<Completion>,
    /// What the engine has said of failures.
    pub failures: Vec<(Culprit, Cause)>,
    /// The asynchronous events.
    pub events: Vec<Event>,
    /// For each local operation, its index and how many requests had completed before it.
    pub local_operations: Vec<(u32, usize)>,
    /// The keys that the peer invalidated.
    pub invalidated: Vec<Key>,
    /// The ranges that the peer's SENDs and WRITEs filled, in order, adjacent ones merged.
    pub filled: Vec<Range<u64>>,
    /// The storage for replies.
    pub replies: Vec<Reply>,
    /// The most runs held in each out-of-order queue.
    pub hold_limit: usize,
    /// The probability that a call which may answer [`Fault::Later`] does.
    pub fault_rate: f64,
    /// Whether all memory is absent, and a page fault pending.
    pub paged_out: bool,
    /// Whether [`KEY`] has been deregistered.
    pub revoked: bool,
    /// Whether its card offers to segment.
    pub offers_offload: bool,
    /// How many packets the card was given to segment.
    pub offloaded: u64,
    pub(crate) rng: Rng,
    pub(crate) owes_poll: bool,
    pub(crate) outbox: Vec<Frame>,
    started: VecDeque<(SendSlot, u64)>,
    oldest: u32,
    receiving: Option<(u64, u32)>,
    held: [BTreeMap<u64, Run<Vec<u8>>>; 2],
    counters: BTreeMap<usize, u64>,
}

impl Device {
    /// Returns the value of a counter.
    pub fn counter(&self, counter: Counter) -> u64 {
        self.counters.get(&(counter as usize)).copied().unwrap_or(0)
    }

    /// Returns how many runs are held.
    pub fn held(&self) -> usize {
        self.held.iter().map(BTreeMap::len).sum()
    }

    /// Returns how many send requests are posted and not completed.
    pub fn pending(&self) -> usize {
        self.send_queue.len() + self.started.len()
    }

    /// Empties the queues, as a reset does.
    pub fn clear_queues(&mut self) {
        self.send_queue.clear();
        self.receive_queue.clear();
        self.started.clear();
        (self.oldest, self.receiving) = (0, None);
    }

    fn buffer(&self, index: u32, offset: u32) -> u64 {
        self.started[index.wrapping_sub(self.oldest) as usize].1 + u64::from(offset)
    }

    fn covers(&self, address: u64, len: u32) -> bool {
        let end = address.checked_add(len.into());
        end.is_some_and(|end| self.memory.is_empty() || end <= self.memory.len() as u64)
    }

    fn allows(&self, key: Key) -> Result<(), Fault> {
        (key == KEY && !self.revoked)
            .then_some(())
            .ok_or(Fault::Denied)
    }

    fn maybe_fault(&mut self) -> Result<(), Fault> {
        let faults = self.rng.chance(self.fault_rate);
        self.owes_poll |= faults;
        (!faults).then_some(()).ok_or(Fault::Later)
    }

    fn access(&mut self, address: u64, len: u32) -> Result<&mut [u8], Fault> {
        assert_ne!(len, 0);
        if !self.covers(address, len) {
            return Err(Fault::Denied);
        }
        if self.paged_out {
            return Err(Fault::Later);
        }
        self.maybe_fault()?;
        let start = address as usize;
        Ok(self
            .memory
            .get_mut(start..start + len as usize)
            .unwrap_or_default())
    }

    fn store(&mut self, address: u64, payload: &[u8], part: Range<u32>) -> Result<(), Fault> {
        let target = self.access(address, part.end - part.start)?;
        if !target.is_empty() {
            target.copy_from_slice(&payload[part.start as usize..part.end as usize]);
        }
        Ok(())
    }

    fn fill(&mut self, address: u64, payload: &[u8], part: Range<u32>) -> Result<(), Fault> {
        let end = address.wrapping_add(part.len() as u64);
        self.store(address, payload, part)?;
        match self.filled.last_mut() {
            Some(last) if last.end == address => last.end = end,
            _ => self.filled.push(address..end),
        }
        Ok(())
    }
}

impl Host for Device {
    type Payload = Vec<u8>;

    fn set_destination(&mut self, _: u32, _: roce::Qpn) -> Result<(), Status> {
        Ok(())
    }

    fn transmit(&mut self, run: &Run<Source>) -> Result<(), Fault> {
        assert!(
            run.count == 1 || (run.count > 1 && run.header.op.is_middle()),
            "{run:?}"
        );
        let bytes = match run.payload {
            Source::Memory { key, address } => {
                self.allows(key)?;
                self.access(address, run.len)?.to_vec()
            }
            Source::Send { index, offset, .. } if run.len != 0 => {
                self.access(self.buffer(index, offset), run.len)?.to_vec()
            }
            _ => self.maybe_fault().map(|()| Vec::new())?,
        };
        let offloaded = matches!(run.payload, Source::Send { offload: true, .. });
        self.offloaded += u64::from(offloaded) * u64::from(run.count);
        let len = run.len / run.count;
        let mut payloads = bytes.chunks(len.max(1) as usize);
        for packet in 0..run.count {
            let mut header = run.header;
            header.psn = header.psn.after(packet);
            header.ack_request &= packet + 1 == run.count;
            let payload = payloads.next().unwrap_or_default().to_vec();
            self.outbox.push(Frame {
                header,
                len,
                payload,
                marked: false,
                offloaded,
            });
        }
        Ok(())
    }

    fn offloads(&mut self) -> bool {
        self.offers_offload
    }

    fn batches(&self) -> bool {
        true
    }

    fn start_send(&mut self, index: u32) -> bool {
        assert_eq!(index, self.oldest.wrapping_add(self.started.len() as u32));
        let next = self.send_queue.pop_front();
        self.started
            .extend(next.map(|(wr, address)| (SendSlot::new(wr), address)));
        next.is_some()
    }

    fn send_slot(&mut self, index: u32) -> Option<&mut SendSlot> {
        Some(&mut self.started[index.wrapping_sub(self.oldest) as usize].0)
    }

    fn execute_local(&mut self, index: u32) -> Result<(), (Status, Cause)> {
        self.local_operations.push((index, self.sent.len()));
        self.covers(self.buffer(index, 0), 0)
            .then_some(())
            .ok_or((Status::WindowBind, Cause::BadBind))
    }

    fn place_response(
        &mut self,
        index: u32,
        offset: u32,
        payload: &Vec<u8>,
        part: Range<u32>,
    ) -> Result<(), Fault> {
        self.store(self.buffer(index, offset), payload, part)
    }

    fn place_original(&mut self, index: u32, original: u64) -> Result<(), Fault> {
        self.store(self.buffer(index, 0), &original.to_ne_bytes(), 0..8)
    }

    fn complete_send(&mut self, index: u32, status: Status) {
        assert_eq!(index, self.oldest);
        if !matches!(status, Status::Success | Status::Flushed) {
            let is_send = |(culprit, _): &&(Culprit, Cause)| matches!(culprit, Culprit::Send(_));
            let explained = self.failures.iter().rfind(is_send).map(|failure| failure.0);
            assert_eq!(explained, Some(Culprit::Send(index)));
        }
        self.started.pop_front().expect("a started request");
        self.oldest = index.wrapping_add(1);
        self.sent.push(status);
    }

    fn start_receive(&mut self) -> Option<Result<u32, (Status, Cause)>> {
        assert!(self.receiving.is_none());
        self.receiving = self.receive_queue.pop_front();
        self.receiving.map(|(_, capacity)| Ok(capacity))
    }

    fn place_send(
        &mut self,
        offset: u32,
        payload: &Vec<u8>,
        part: Range<u32>,
    ) -> Result<(), Fault> {
        let (address, capacity) = self.receiving.expect("a current receive request");
        assert!(offset + part.len() as u32 <= capacity);
        self.fill(address + u64::from(offset), payload, part)
    }

    fn place_datagram(&mut self, payload: &Vec<u8>, len: u32) -> Result<(), Fault> {
        let (address, _) = self.receiving.expect("a current receive request");
        self.store(address, &[0; GRH_LEN as usize], 0..GRH_LEN)?;
        match len {
            0 => Ok(()),
            _ => self.place_send(GRH_LEN, payload, 0..len),
        }
    }

    fn complete_receive(&mut self, result: Result<(Received, &Vec<u8>), Status>) {
        self.receiving.take().expect("a current receive request");
        if result.is_err_and(|status| status != Status::Flushed) {
            assert!(matches!(
                self.failures.last(),
                Some((Culprit::Request(_), _))
            ));
        }
        self.received.push(result.map(|(received, _)| received));
    }

    fn flush_receive(&mut self) -> bool {
        assert!(self.receiving.is_none());
        let next = self.receive_queue.pop_front();
        self.received.extend(next.map(|_| Err(Status::Flushed)));
        next.is_some()
    }

    fn check_remote(&mut self, region: Region, _: Access) -> bool {
        self.allows(region.key).is_ok() && self.covers(region.address, region.len)
    }

    fn place_write(&mut self, target: Region, payload: &Vec<u8>, skip: u32) -> Result<(), Fault> {
        self.allows(target.key)?;
        self.fill(target.address, payload, skip..skip + target.len)
    }

    fn atomic(&mut self, key: Key, address: u64, op: AtomicOp) -> Result<u64, Fault> {
        self.allows(key)?;
        let target = self.access(address, 8)?;
        let original = u64::from_ne_bytes((*target).try_into().expect("real memory"));
        let value = match op {
            AtomicOp::FetchAdd(addend) => original.wrapping_add(addend),
            AtomicOp::CompareSwap { compare, swap } if compare == original => swap,
            AtomicOp::CompareSwap { .. } => original,
        };
        target.copy_from_slice(&value.to_ne_bytes());
        Ok(original)
    }

    fn atomic_write(&mut self, key: Key, address: u64, value: [u8; 8]) -> Result<(), Fault> {
        self.allows(key)?;
        self.fill(address, &value, 0..8)
    }

    fn flush(&mut self, target: Region, _: FlushScope) -> Result<(), Fault> {
        self.allows(target.key)?;
        self.maybe_fault()
    }

    fn invalidate(&mut self, key: Key) -> bool {
        self.invalidated.push(key);
        key != Key(0)
    }

    fn awaits_memory(&self) -> bool {
        self.paged_out
    }

    fn replies(&mut self) -> &mut [Reply] {
        &mut self.replies
    }

    fn ooo_enqueue(&mut self, queue: OooQueue, order: u64, run: &Run<Vec<u8>>) -> bool {
        let held = &mut self.held[queue as usize];
        match held.get(&order) {
            None if held.len() >= self.hold_limit => return false,
            Some(known) if known.count >= run.count => {}
            _ => _ = held.insert(order, run.clone()),
        }
        true
    }

    fn ooo_peek(&mut self, queue: OooQueue) -> Option<u64> {
        self.held[queue as usize].keys().next().copied()
    }

    fn ooo_dequeue(&mut self, queue: OooQueue) -> Option<Run<Vec<u8>>> {
        self.held[queue as usize].pop_first().map(|(_, run)| run)
    }

    fn impossible(&mut self, what: &'static str) {
        panic!("{what}");
    }

    fn note_failure(&mut self, culprit: Culprit, cause: Cause) {
        self.failures.push((culprit, cause));
    }

    fn event(&mut self, event: Event) {
        self.events.push(event);
    }

    fn count(&mut self, counter: Counter, amount: u32) {
        *self.counters.entry(counter as usize).or_default() += u64::from(amount);
    }
}
