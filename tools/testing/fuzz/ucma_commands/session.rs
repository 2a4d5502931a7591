// SPDX-License-Identifier: GPL-2.0

//! Inputs in which every command is well formed.

use super::{Step, REPLY};
use crate::input::{encode, push_counted};
use kernel::bindings::*;
use rehosted::{
    reply::{Report, Route},
    uapi::{self, Opcode, PRIMARY_PATH},
};
use simulator::Rng;
use std::mem::offset_of;

const OPCODES: u64 = RDMA_USER_CM_CMD_WRITE_CM_EVENT as u64 + 1;

/// Returns the bytes of a command for the id or group `id`, and those that it points to.
fn body(opcode: Opcode, id: u64, rng: &mut Rng) -> Vec<u8> {
    let ip = rng.pick(&[AF_INET, AF_INET6]);
    let (family, size) = rng.pick(&[
        (AF_INET, size_of::<sockaddr_in>()),
        (AF_IB, size_of::<sockaddr_ib>()),
    ]);
    let with_family = |mut bytes: Vec<u8>| {
        let start = bytes.len() - size_of::<__kernel_sockaddr_storage>();
        bytes[start] = family as u8;
        bytes
    };
    let (response, uid, len) = (REPLY, 1 + id, rng.below(256));
    match opcode {
        Opcode::Create => encode!(uapi::Create {
            uid: uid,
            response: response,
            ps: rng.pick(&[
                rdma_ucm_port_space_RDMA_PS_TCP,
                rdma_ucm_port_space_RDMA_PS_UDP
            ]),
        }),
        Opcode::Destroy | Opcode::Leave => encode!(uapi::Destroy {
            response: response,
            id: id
        }),
        Opcode::Migrate => encode!(uapi::Migrate {
            response: response,
            id: id,
            fd: rng.below(2)
        }),
        Opcode::BindIp => encode!(uapi::BindIp { addr.sin6_family: ip, id: id }),
        Opcode::Bind => with_family(encode!(uapi::Bind {
            id: id,
            addr_size: size
        })),
        Opcode::ResolveIp => encode!(uapi::ResolveIp { dst_addr.sin6_family: ip, id: id }),
        Opcode::ResolveAddress => with_family(encode!(uapi::ResolveAddress {
            id: id,
            dst_size: size
        })),
        Opcode::ResolveRoute => encode!(uapi::ResolveRoute { id: id }),
        Opcode::ResolveService => encode!(uapi::ResolveService { id: id }),
        Opcode::Listen => encode!(uapi::Listen {
            id: id,
            backlog: rng.below(3)
        }),
        Opcode::Connect => encode!(uapi::Connect {
            conn_param.private_data_len: len,
            conn_param.valid: 1,
            id: id,
        }),
        Opcode::Accept => encode!(uapi::Accept { uid: uid, conn_param.valid: len % 2, id: id }),
        Opcode::Reject => encode!(uapi::Reject {
            id: id,
            private_data_len: len
        }),
        Opcode::Disconnect => encode!(uapi::Disconnect { id: id }),
        Opcode::Notify => encode!(uapi::Notify { id: id }),
        Opcode::QueryRoute | Opcode::Query => encode!(uapi::Query {
            response: response,
            id: id,
            option: rng.below(4),
        }),
        Opcode::InitQpAttr => encode!(uapi::InitQpAttr {
            response: response,
            id: id,
            qp_state: ib_qp_state_IB_QPS_RTR,
        }),
        Opcode::GetEvent => encode!(uapi::GetEvent { response: response }),
        Opcode::WriteEvent => encode!(uapi::WriteEvent {
            id: id,
            event: rdma_cm_event_type_RDMA_CM_EVENT_USER,
        }),
        Opcode::SetOption | Opcode::GetOption => option(id, rng),
        Opcode::JoinIp => {
            encode!(uapi::JoinIp { response: response, addr.sin6_family: ip, id: id })
        }
        Opcode::Join => with_family(encode!(uapi::Join {
            response: response,
            id: id,
            addr_size: size
        })),
    }
}

fn option(id: u64, rng: &mut Rng) -> Vec<u8> {
    let (level, name, len) = rng.pick(&[
        (RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, 1),
        (RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, 4),
        (RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, 4),
        (RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, 1),
        (RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, size_of::<uapi::Path>()),
    ]);
    let command = encode!(uapi::SetOption {
        optval: size_of::<uapi::Header>() + size_of::<uapi::SetOption>(),
        id: id,
        level: level,
        optname: name,
        optlen: len,
    });
    let flags = if len == 1 {
        rng.below(40) as u32
    } else {
        PRIMARY_PATH
    };
    [command, encode!(uapi::Path { flags: flags })].concat()
}

fn command(bytes: &mut Vec<u8>, opcode: Opcode, id: u64, stalls: u8, rng: &mut Rng) {
    let body = body(opcode, id, rng);
    // Old programs have less room for these two replies.
    let room = rng.pick(&[
        512,
        offset_of!(Report, reserved),
        offset_of!(Route, ibdev_index),
    ]);
    let header = encode!(uapi::Header {
        cmd: opcode,
        in_: body.len(),
        out: room
    });
    // A migration is written to the file that the id goes to.
    let fd = u8::from(opcode == Opcode::Migrate || (stalls != 0 && rng.chance(0.2)));
    bytes.extend([Step::Command as u8, fd, 0, rng.below(12) as u8, stalls]);
    push_counted(bytes, &[header, body].concat());
}

/// Returns a program that makes a listener and an id with a device, and then does this and that.
pub fn example(seed: u64) -> Vec<u8> {
    let (rng, mut bytes) = (&mut Rng(seed), Vec::new());
    use Opcode::{Create, GetEvent, Listen, ResolveIp};
    for (opcode, id) in [(Create, 0), (Create, 1), (Listen, 0), (ResolveIp, 1)] {
        command(&mut bytes, opcode, id, 0, rng);
    }
    for _ in 0..24 {
        let id = rng.below(3);
        if rng.chance(0.3) {
            let request = rdma_cm_event_type_RDMA_CM_EVENT_CONNECT_REQUEST as u8;
            let kind = if id == 0 { request } else { rng.bits() as u8 };
            bytes.extend([Step::Event as u8, id as u8, 0, 0, kind, 0]);
            push_counted(&mut bytes, &rng.bytes(8));
        } else if rng.chance(0.05) {
            bytes.extend([Step::Work as u8, 0, 0, 0]);
        } else {
            let any = Opcode::from_raw(rng.below(OPCODES) as u32).expect("no gaps");
            let (opcode, stalls) = (
                rng.pick(&[any, any, any, GetEvent]),
                rng.pick(&[0, 0, 2, 4]),
            );
            command(&mut bytes, opcode, id, stalls, rng);
        }
    }
    bytes
}
