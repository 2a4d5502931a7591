# SPDX-License-Identifier: GPL-2.0
"""In a guest: sends RDS messages between two addresses and back, and prints the bytes compared."""

import random
import socket
import sys

SOL_RDS = 276
SO_RDS_TRANSPORT = 8
RDS_TRANS_IB = 0
SIZES = [1, 100, 4095, 4096, 4097, 65536, 100000]


def bound(address):
    end = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
    end.setsockopt(SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB)
    end.bind((address, 4000))
    end.settimeout(60)
    return end


a, b = map(bound, sys.argv[1:])
generator = random.Random(1)
total = 0
for _ in range(10):
    messages = [generator.randbytes(size) for size in SIZES]
    for sender, receiver in (a, b), (b, a):
        for message in messages:
            sender.sendto(message, receiver.getsockname())
        for message in messages:
            assert receiver.recv(max(SIZES) + 1) == message
    total += sum(SIZES)
print(total)
