/* SPDX-License-Identifier: GPL-2.0 */
/* Comes before each C file, and before bindgen's input. */
#ifndef RDMA_RUST_BACKPORTS_H
#define RDMA_RUST_BACKPORTS_H

#ifdef LACKS_ib_umem_get_va
#define ib_umem_get_va ib_umem_get
#endif

#ifdef LACKS_ib_no_udata_io
/* Such a kernel's drivers ignore what a program adds to a command, and add nothing to replies. */
#define ib_no_udata_io(udata) 0
#endif

#ifdef LACKS_skb_gro_frag0_invalidate
#define skb_gro_frag0_invalidate(skb) (NAPI_GRO_CB(skb)->frag0_len = 0)
#endif

#ifdef LACKS_tunnel_by_sock
struct net;
struct sock;
struct udp_tunnel_sock_cfg;

void rdma_helper_setup_udp_tunnel_sock(struct net *net, struct sock *sk,
				       struct udp_tunnel_sock_cfg *config);
#endif

#endif
