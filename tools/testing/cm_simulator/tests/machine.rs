// SPDX-License-Identifier: GPL-2.0

//! One machine, with a scripted or a hostile peer.

use cm::{
    lookup::{self, Refusal},
    machine::{Event, Lifetimes, Local, Verdict},
    message::{Dreq, Mra, Payload, Rej, Rep, Req, SidrRep, SidrReq, Subject, MAD_SIZE},
    time::Millis,
    Kind, Machine, Mad, Message, Pacing, Reason,
};
use simulator::Rng;

fn connect(machine: &mut Machine, lifetime: u8, timeout: u8, retries: u8) {
    let req = Req {
        remote_response_timeout: timeout,
        max_retries: retries,
        ..Req::default()
    };
    let lifetimes = Lifetimes {
        primary: lifetime,
        alternate: None,
    };
    let _ = machine.connect(0, Local::default(), req, lifetimes, Payload::default());
}

/// Returns when the REQ is sent and when it fails, if the peer says nothing more.
fn play_out(machine: &mut Machine) -> (Vec<Millis>, Millis) {
    let (mut now, mut sent) = (0, Vec::new());
    loop {
        sent.extend(machine.take_turn(now).map(|_| now));
        now = machine.wake_at().unwrap();
        if let Some(event) = machine.wake(now) {
            assert_eq!(event, Event::Unanswered(Kind::Req));
            return (sent, now);
        }
    }
}

#[test]
fn pacing_changes_neither_the_deadline_nor_the_limit_on_resends() {
    for (timeout, retries) in (0..32).flat_map(|timeout| (0..16).map(move |n| (timeout, n))) {
        let interval = 512 + (1 << u8::saturating_sub(timeout, 8));
        for pacing in [Pacing::Early, Pacing::Nominal] {
            let mut machine = Machine::new(1, pacing);
            connect(&mut machine, 16, timeout, retries);
            let (sent, failed) = play_out(&mut machine);
            assert_eq!(failed, (interval * (u64::from(retries) + 1)).min(70_000));
            assert_eq!(machine.retry_time(), interval * u64::from(retries));
            match pacing {
                Pacing::Early => assert_eq!(sent.len(), usize::from(retries) + 1),
                Pacing::Nominal => assert!(sent.into_iter().eq((0..failed).step_by(interval as _))),
            }
        }
    }
}

#[test]
fn early_resends_back_off_and_then_cover_the_rest_of_the_time() {
    let mut machine = Machine::new(1, Pacing::Early);
    connect(&mut machine, 16, 20, 15);
    let (sent, failed) = play_out(&mut machine);
    assert_eq!(sent[..7], [0, 125, 375, 875, 1875, 3875, 9886]);
    assert!(failed - sent[15] < 6100);
}

#[test]
fn a_message_that_never_has_its_turn_fails_in_time() {
    let mut machine = Machine::new(1, Pacing::Early);
    connect(&mut machine, 16, 20, 15);
    assert_eq!(machine.wake_at(), Some(70_000));
    assert_eq!(machine.wake(70_000), Some(Event::Unanswered(Kind::Req)));
}

#[test]
fn a_dreq_that_is_crossed_before_its_turn_goes_out_and_ends_in_timewait() {
    let mut machine = Machine::new(1, Pacing::Early);
    connect(&mut machine, 16, 20, 15);
    let transaction = machine.take_turn(0).unwrap().0.header().transaction;
    let rep = Message::Rep(Rep {
        local_id: 2,
        remote_id: 1,
        ..Rep::default()
    });
    assert_eq!(machine.receive(0, transaction, &rep), Verdict::Accepted);
    assert!(machine.confirm(&[]).is_ok() && machine.disconnect(0, &[]).is_ok());

    let dreq = Message::Dreq(Dreq {
        local_id: 2,
        remote_id: 1,
        remote_qpn: 0,
    });
    assert_eq!(machine.receive(0, 7, &dreq), Verdict::Accepted);
    let sent = |machine: &mut Machine| machine.poll_send().and_then(|(mad, _)| mad.kind());
    assert_eq!(sent(&mut machine), Some(Kind::Dreq));
    assert_eq!(machine.wake_at(), Some(10_000));
    assert_eq!(machine.wake(10_000), None);
    assert_eq!(sent(&mut machine), Some(Kind::Drep));
    let end = machine.wake_at().unwrap();
    assert_eq!(machine.wake(end), Some(Event::TimewaitOver));
}

#[test]
fn only_the_first_mra_counts() {
    let mra = Message::Mra(Mra {
        subject: Subject::Req,
        service_timeout: 24,
        ..Mra::default()
    });
    let mut machine = Machine::new(1, Pacing::Early);
    connect(&mut machine, 16, 20, 15);
    assert_eq!(machine.receive(0, 0, &mra), Verdict::Accepted);
    assert_eq!(machine.receive(0, 0, &mra), Verdict::Duplicate);
    assert_eq!(play_out(&mut machine).1, 70_000 + 65_536 + 512);
}

#[test]
fn a_late_rej_does_not_end_the_next_attempt() {
    let rej = Message::Rej(Rej {
        subject: Subject::Req,
        ..Rej::default()
    });
    let mut machine = Machine::new(1, Pacing::Early);
    let mut earlier = None;
    for _ in 0..3 {
        connect(&mut machine, 16, 20, 15);
        let transaction = machine.take_turn(0).unwrap().0.header().transaction;
        if let Some(earlier) = earlier.replace(transaction) {
            assert_eq!(machine.receive(0, earlier, &rej), Verdict::Ignored);
        }
        assert_eq!(machine.receive(0, transaction, &rej), Verdict::Accepted);
    }
}

fn random_mad(rng: &mut Rng) -> Mad {
    let mut bytes: [u8; MAD_SIZE] = rng.bytes(MAD_SIZE).try_into().unwrap();
    bytes[16..18].copy_from_slice(&(0x10 + rng.below(12) as u16).to_be_bytes());
    if rng.chance(0.8) {
        // The communication IDs and the QP number of a DREQ, so that messages match.
        bytes[24..rng.pick(&[32, 35])].fill(0);
    }
    Mad(bytes)
}

#[test]
fn messages_survive_being_built_and_parsed() {
    let mut rng = Rng(1);
    for _ in 0..20_000 {
        let mad = random_mad(&mut rng);
        let Some(message) = mad.parse() else { continue };
        let payload = Payload {
            private: mad.private(),
            info: mad.info(),
            modifier: mad.header().modifier,
        };
        let copy = Mad::new(mad.header().transaction, &message, payload);
        assert_eq!((copy.parse(), copy.header()), (Some(message), mad.header()));
        assert_eq!((copy.private(), copy.info()), (mad.private(), mad.info()));
        let refusal = lookup::refuse(&mad, Refusal::Unknown);
        assert_eq!(refusal.is_some(), message.kind().can_be_refused());
    }
}

#[test]
fn whatever_a_peer_sends_a_closed_machine_finishes_in_ten_seconds() {
    let none = Payload::default();
    let mut reached = Vec::new();
    for seed in 0..20_000 {
        let rng = &mut Rng(seed);
        let (mut machine, mut now) = (Machine::new(1, Pacing::Early), 0);
        match random_mad(rng).parse() {
            Some(Message::Req(req)) => machine.take_req(Local::default(), 0, &req),
            Some(Message::SidrReq(req)) => machine.take_sidr_req(0, &req, 0),
            _ => {}
        }
        for _ in 0..60 {
            let _ = match rng.below(24) {
                0 => {
                    let [lifetime, timeout, retries, ..] = rng.bits().to_le_bytes();
                    connect(&mut machine, lifetime, timeout, retries);
                    Ok(())
                }
                1 | 2 => machine.accept(now, Rep::default(), none),
                3 | 4 => machine.confirm(&[]),
                5 => machine.defer(),
                6 => machine.reject(now, Reason::CONSUMER, none),
                7 => machine.disconnect(now, &[]),
                8 => machine.confirm_disconnect(now, &[]),
                9 => machine.migrate(),
                10 => machine.answer(now, SidrRep::default(), none),
                11 => machine.resolve(
                    now,
                    Local::default(),
                    SidrReq::default(),
                    (rng.bits(), 255),
                    &[],
                ),
                12 => {
                    now = machine.wake_at().unwrap_or(now).max(now);
                    machine.wake(now);
                    Ok(())
                }
                _ => {
                    if let Some(message) = random_mad(rng).parse() {
                        machine.receive(now, rng.bits(), &message);
                    }
                    Ok(())
                }
            };
            machine.take_turn(now);
            if !reached.contains(&machine.state()) {
                reached.push(machine.state());
            }
        }
        machine.close(now);
        machine.wake(now + 10_000);
        assert!(
            machine.is_finished() && machine.keys() == [None; 2],
            "seed {seed}"
        );
    }
    assert_eq!(reached.len(), 17, "only listening is left out: {reached:?}");
}
