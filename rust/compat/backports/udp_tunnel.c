// SPDX-License-Identifier: GPL-2.0

#ifdef LACKS_tunnel_by_sock
#include <net/udp_tunnel.h>

void rdma_helper_setup_udp_tunnel_sock(struct net *net, struct sock *sk,
				       struct udp_tunnel_sock_cfg *config)
{
	setup_udp_tunnel_sock(net, sk->sk_socket, config);
}
#endif
