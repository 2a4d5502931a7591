// SPDX-License-Identifier: GPL-2.0

//! KUnit tests.

use crate::{
    counters::Counters,
    id_table::IdTable,
    log::RateLimit,
    singleton::{
        Singleton,
        Slot, //
    },
    span::{
        Span,
        SpanMut,
        WordWriter, //
    },
    sync::{
        may_disable_bh,
        with_bh_disabled,
        Completion, //
    },
    time::{
        Instant,
        BOOT, //
    },
    timer::{
        Expire,
        StopsBeforeUnload,
        Timer, //
    },
    work::{
        cancel_sync,
        Kind,
        OwnedQueue, //
    }, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    },
    time::{
        msecs_to_jiffies,
        Delta, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    }, //
};

const HOUR: Delta = Delta::from_secs(3600);

/// What is known of a [`Probe`], also once it is gone.
#[pin_data]
struct Witness {
    calls: Atomic<u32>,
    #[pin]
    dropped: Completion,
}

impl Witness {
    /// Waits for the end of the probe, and returns how often it was called.
    fn last_count(&self) -> Option<u32> {
        let dropped = self
            .dropped
            .wait_for_completion_timeout(msecs_to_jiffies(10_000));
        dropped.then(|| self.calls.load(Relaxed))
    }
}

#[pin_data(PinnedDrop)]
struct Probe {
    witness: Arc<Witness>,
    /// Runs in the first call of the timer or the work.
    first_call: fn(&Arc<Probe>),
    #[pin]
    timer: Timer<Self>,
    #[pin]
    work: Work<Self>,
    #[pin]
    gate: Completion,
}

impl Probe {
    fn new(first_call: fn(&Arc<Probe>)) -> Result<(Arc<Self>, Arc<Witness>)> {
        let witness = pin_init!(Witness {
            calls: Atomic::new(0),
            dropped <- Completion::new(),
        });
        let witness = Arc::pin_init(witness, GFP_KERNEL)?;
        let kept = witness.clone();
        let this = pin_init!(Self {
            witness: kept,
            first_call,
            timer <- Timer::new(),
            work <- new_work!("Probe::work"),
            gate <- Completion::new(),
        });
        Ok((Arc::pin_init(this, GFP_KERNEL)?, witness))
    }

    fn called(this: Arc<Self>) {
        if this.witness.calls.fetch_add(1, Relaxed) == 0 {
            (this.first_call)(&this);
        }
    }
}

#[pinned_drop]
impl PinnedDrop for Probe {
    fn drop(self: Pin<&mut Self>) {
        self.witness.dropped.complete_all();
    }
}

// SAFETY: Each test waits until its probes have been dropped.
unsafe impl StopsBeforeUnload for Probe {}

impl Expire for Probe {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(this: Arc<Self>) {
        Self::called(this);
    }
}

impl_has_work! {
    impl HasWork<Self> for Probe { self.work }
}

impl WorkItem for Probe {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Self::called(this);
    }
}

#[kernel::macros::kunit_tests(rdma_rust_base)]
mod suite {
    use super::*;

    #[test]
    fn timer_keeps_its_owner_until_it_expires() -> Result {
        let (probe, witness) = Probe::new(|_| ())?;
        Timer::arm(&probe, Instant::now() + HOUR);
        Timer::arm(&probe, Instant::now() + Delta::from_millis(20));
        drop(probe);
        assert_eq!(witness.last_count(), Some(1));
        Ok(())
    }

    #[test]
    fn cancelled_timer_lets_go() -> Result {
        let (probe, witness) = Probe::new(|_| ())?;
        Timer::arm(&probe, BOOT + Delta::from_nanos(i64::MAX));
        probe.timer.cancel();
        drop(probe);
        assert_eq!(witness.last_count(), Some(0));
        Ok(())
    }

    #[test]
    fn timer_cancelled_during_its_callback_lets_go() -> Result {
        let (probe, witness) = Probe::new(|probe| {
            Timer::arm(probe, Instant::now() + HOUR);
            probe.timer.cancel();
        })?;
        Timer::arm(&probe, BOOT);
        drop(probe);
        assert!(witness.last_count().is_some());
        Ok(())
    }

    #[test]
    fn timer_stays_shut_down() -> Result {
        let (probe, witness) = Probe::new(|_| ())?;
        Timer::arm(&probe, Instant::now() + HOUR);
        probe.timer.shut_down();
        Timer::arm(&probe, BOOT);
        drop(probe);
        assert_eq!(witness.last_count(), Some(0));
        Ok(())
    }

    #[test]
    fn cancelled_work_lets_go() -> Result {
        let queue = OwnedQueue::new(c"rdma_rust_test", Kind::Ordered)?;
        let (blocker, blocker_witness) = Probe::new(|probe| probe.gate.wait_for_completion())?;
        let (probe, witness) = Probe::new(|_| ())?;
        let queued = [&blocker, &probe].map(|item| queue.enqueue(item.clone()).is_ok());
        cancel_sync(&probe);
        blocker.gate.complete_all();
        drop((blocker, probe, queue));
        assert_eq!(queued, [true; 2]);
        assert_eq!(witness.last_count(), Some(0));
        assert_eq!(blocker_witness.last_count(), Some(1));
        Ok(())
    }

    #[test]
    fn table_hides_what_is_only_reserved() -> Result {
        let table = KBox::pin_init(IdTable::<u32>::new(), GFP_KERNEL)?;
        let reservation = table.reserve(5..=5, GFP_KERNEL)?;
        assert!(table.get(5).is_none() && table.remove(5).is_none());
        assert_eq!(table.iter().count(), 0);
        assert_eq!(table.reserve(5..=5, GFP_KERNEL).err(), Some(EBUSY));
        reservation.publish(Arc::new(7, GFP_KERNEL)?);
        assert_eq!(table.get(5).as_deref(), Some(&7));
        Ok(())
    }

    #[test]
    fn table_hands_out_ids_in_turn() -> Result {
        let table = KBox::pin_init(IdTable::<u32>::new(), GFP_KERNEL)?;
        for expected in [1, 2, 3, 1] {
            assert_eq!(table.reserve(1..=3, GFP_ATOMIC)?.id(), expected);
        }
        Ok(())
    }

    #[test]
    fn dropped_table_lets_go() -> Result {
        let table = KBox::pin_init(IdTable::new(), GFP_KERNEL)?;
        let (probe, witness) = Probe::new(|_| ())?;
        let last = u32::MAX..=u32::MAX;
        table.reserve(last, GFP_KERNEL)?.publish(probe);
        assert_eq!(table.iter().count(), 1);
        drop(table);
        assert_eq!(witness.last_count(), Some(0));
        Ok(())
    }

    #[test]
    fn spans_stop_at_their_ends() {
        let (mut from, mut to) = (Span::from(&[1, 2, 3][..]), [0; 5]);
        assert_eq!(from.drain_into(&mut to[..2]), 2);
        assert_eq!(from.take(usize::MAX).len(), 1);
        assert_eq!(from.drain_into(&mut to), 0);
        SpanMut::from(&mut to[3..4]).fill_from(Span::from(&[8, 9][..]));
        assert_eq!(to, [1, 2, 0, 8, 0]);
    }

    #[test]
    fn word_writer_takes_any_pieces_to_any_place() {
        let from: [u8; 40] = core::array::from_fn(|index| index as u8 + 1);
        for (start, len, piece) in (0..8 * 30 * 20).map(|n| (n % 8, n / 8 % 30, n / 240 + 1)) {
            let mut to = [0; 40];
            let range = to.get_mut(start..start + len).unwrap_or_default();
            let mut writer = WordWriter::new(range.into());
            from.chunks(piece)
                .for_each(|piece| writer.write(piece.into()));
            assert_eq!(writer.room(), 0);
            let wanted = |index| match (start..start + len).contains(&index) {
                true => (index - start) as u8 + 1,
                false => 0,
            };
            assert_eq!(to, core::array::from_fn(wanted));
        }
    }

    #[test]
    fn exact_copies_are_whole_or_nothing() {
        let (mut from, mut to) = (Span::from(&[1, 2, 3][..]), [0; 4]);
        from.drain_exactly(&mut to);
        assert_eq!((from.len(), to), (3, [0; 4]));
        from.drain_exactly(&mut to[..2]);

        let mut rest = SpanMut::from(&mut to[2..]);
        rest.fill_exactly(&[7, 7, 7]);
        rest.fill_exactly(&[9]);
        assert_eq!((from.len(), rest.len()), (1, 1));
        assert_eq!(to, [1, 2, 9, 0]);
    }

    #[test]
    fn only_an_aligned_word_is_atomic() -> Result {
        #[repr(align(8))]
        struct Aligned([u8; 16]);

        let mut bytes = Aligned([0; 16]);
        for (range, is_word) in [(8..16, true), (4..12, false), (0..4, false), (0..16, false)] {
            let span = SpanMut::from(bytes.0.get_mut(range).ok_or(EINVAL)?);
            assert_eq!(span.into_atomic().is_some(), is_word);
        }
        Ok(())
    }

    #[test]
    fn irq_lock_is_a_context_without_bottom_halves() -> Result {
        let lock = KBox::pin_init(kernel::sync::new_spinlock_irq!(()), GFP_KERNEL)?;
        let guard = lock.lock();
        let under_the_lock = may_disable_bh();
        drop(guard);
        assert!(!under_the_lock);
        assert_eq!(with_bh_disabled(may_disable_bh), !cfg!(CONFIG_PREEMPT_RT));
        Ok(())
    }

    #[test]
    fn counters_ignore_an_index_beyond_them() -> Result {
        let counters = Counters::<2>::new()?;
        (0..3).for_each(|index| counters.add(index, 5));
        assert_eq!([0, 1, 2].map(|index| counters.sum(index)), [5, 5, 0]);
        Ok(())
    }

    #[test]
    fn singleton_is_found_only_while_it_lives() -> Result {
        static SLOT: Slot<u32> = Slot::new();

        let first = Singleton::new(&SLOT, Ok(1))?;
        assert_eq!(Singleton::new(&SLOT, Ok(2)).err(), Some(EBUSY));
        assert_eq!(SLOT.get().as_deref(), Some(&1));
        drop(first);
        assert!(SLOT.get().is_none());
        Ok(())
    }

    #[test]
    fn rate_limit_lets_ten_pass() {
        let limit = RateLimit::new();
        assert_eq!((0..100).filter(|_| limit.allow()).count(), 10);
    }
}
