// SPDX-License-Identifier: GPL-2.0

//! Why work fails, more exactly than the status of a completion can say.

macro_rules! causes {
    ($($code:literal $variant:ident $name:literal $text:literal,)*) => {
        /// The reason for a failure. Programs see the numbers, so those never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Cause {
            $(#[doc = concat!("It ", $text, ".")] $variant = $code,)*
        }

        impl Cause {
            /// Every cause, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Returns the word for it.
            pub const fn name(self) -> &'static core::ffi::CStr {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// Returns the rest of a sentence that starts with what has failed.
            pub const fn text(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

causes! {
    // Memory, on either side.
    1 NoSuchKey c"no_such_key"
        "names a key that no region or window has",
    2 StaleKey c"stale_key"
        "names an outdated key of a region or window",
    3 InvalidatedKey c"invalidated_key"
        "names a region or window that is not valid at present",
    4 OtherPd c"other_pd"
        "names a key of another protection domain",
    5 OtherQp c"other_qp"
        "names a window that another QP has bound",
    6 MissingRight c"missing_right"
        "needs an access right that its key lacks",
    7 OutOfRange c"out_of_range"
        "reaches outside its region or window",
    8 WindowAsLocalKey c"window_as_local_key"
        "names a window's key, which only a peer can use",
    9 MemoryUnavailable c"memory_unavailable"
        "touches memory that is unmapped or cannot be used this way",

    // A send request.
    20 MalformedRequest c"malformed_request"
        "has an unknown opcode, too many buffers or a wrong flag",
    21 RequestTooLong c"request_too_long"
        "is longer than the limit for inline data, or than 2 GiB",
    22 WrongQpType c"wrong_qp_type"
        "is not an operation of this type of QP",
    23 AtomicBufferTooShort c"atomic_buffer_too_short"
        "has a buffer of less than 8 bytes",
    24 NoAddressHandle c"no_address_handle"
        "names no address handle of its protection domain",
    25 OverRouteMtu c"over_route_mtu"
        "needs packets that are too long for the route's MTU",
    26 BadBind c"bad_bind"
        "does not suit the window's state, or the region's range or rights",
    27 BadRegistration c"bad_registration"
        "names a region that is in use, or in another protection domain",
    28 BadInvalidation c"bad_invalidation"
        "names a key that this QP cannot invalidate",
    29 DatagramTooLong c"datagram_too_long"
        "is a datagram that is longer than the port's MTU",

    // A peer's request.
    40 ReceiveTooSmall c"receive_too_small"
        "does not fit the receive request",
    41 MalformedReceive c"malformed_receive"
        "met a receive request with too many buffers",
    42 QpLacksRight c"qp_lacks_right"
        "needs a right that is not in the QP's qp_access_flags",
    43 NoResponderResources c"no_responder_resources"
        "reached a QP whose max_dest_rd_atomic is 0",
    44 BadLength c"bad_length"
        "has a wrong length, as when the path MTUs of the two ends differ",
    45 Misaligned c"misaligned"
        "names an address that is not a multiple of 8",
    46 BadOpcode c"bad_opcode"
        "is an operation that is not allowed at this point",
    47 TooManyReads c"too_many_reads"
        "exceeds the QP's max_dest_rd_atomic",

    // The peer's answer.
    60 PeerInvalidRequest c"peer_invalid_request"
        "was refused as invalid; the QP of the peer says why",
    61 PeerAccess c"peer_access"
        "was refused access to memory; the QP of the peer says why",
    62 PeerOperation c"peer_operation"
        "could not be carried out; the QP of the peer says why",
    63 BadResponse c"bad_response"
        "got a response of the wrong kind or length",
    64 NeverAnswered c"never_answered"
        "timed out, and the peer has never answered",
    65 NoProgress c"no_progress"
        "timed out after the peer had answered earlier",
    66 PeerNotReady c"peer_not_ready"
        "used up its RNR retries, as the peer had no receive request",

    // The QP as a whole.
    80 MovedToError c"moved_to_error"
        "was moved to the error state by its owner",
    81 CqOverflow c"cq_overflow"
        "lost a completion because its CQ was full",
    82 ParentGone c"parent_gone"
        "lost the network device beneath it",
    83 Injected c"injected"
        "met a fault that root has injected",
}

/// What has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Culprit {
    /// The send request with this index.
    Send(u32),
    /// The peer's request, in a packet with this operation.
    Request(roce::Op),
    /// The response to a peer's READ.
    Response,
}
