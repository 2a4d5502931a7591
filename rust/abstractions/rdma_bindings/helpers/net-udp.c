// SPDX-License-Identifier: GPL-2.0

#include <linux/filter.h>
#include <linux/if_vlan.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/jhash.h>
#include <net/addrconf.h>
#include <net/gro.h>
#include <net/ip6_checksum.h>
#include <net/ip6_fib.h>
#include <net/lwtunnel.h>
#include <net/route.h>
#include <net/sock_reuseport.h>
#include <net/udp_tunnel.h>

static const gfp_t RDMA_CONST_GFP_FRAGMENT_PAGES =
	GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN | __GFP_NOMEMALLOC | __GFP_ZERO;

static const unsigned int RDMA_CONST_SKB_ALIGNMENT = SMP_CACHE_BYTES;

static const size_t RDMA_CONST_SOCK_USER_DATA_OFFSET = offsetof(struct sock, sk_user_data);

struct page *rdma_helper_alloc_page_block(gfp_t gfp, unsigned int order)
{
	return alloc_pages(gfp, order);
}

void *rdma_helper_page_start(const struct page *page)
{
	return page_address(page);
}

int rdma_helper_page_ref_count(const struct page *page)
{
	return page_ref_count(page);
}

void rdma_helper_get_page(struct page *page)
{
	get_page(page);
}

void rdma_helper_put_page(struct page *page)
{
	put_page(page);
}

struct sk_buff *rdma_helper_alloc_skb(unsigned int size, gfp_t gfp)
{
	return alloc_skb(size, gfp);
}

void rdma_helper_release_skb(struct sk_buff *skb)
{
	consume_skb(skb);
}

void rdma_helper_skb_reserve(struct sk_buff *skb, int len)
{
	skb_reserve(skb, len);
}

void rdma_helper_skb_add_rx_frag(struct sk_buff *skb, int index, struct page *page,
				 int offset, int size, unsigned int truesize)
{
	skb_add_rx_frag(skb, index, page, offset, size, truesize);
}

struct skb_shared_info *rdma_helper_skb_shinfo(const struct sk_buff *skb)
{
	return skb_shinfo(skb);
}

void *rdma_helper_skb_frag_address(const skb_frag_t *frag)
{
	return skb_frag_address(frag);
}

bool rdma_helper_skb_frags_readable(const struct sk_buff *skb)
{
	return skb_frags_readable(skb);
}

bool rdma_helper_skb_has_shared_frag(const struct sk_buff *skb)
{
	return skb_has_shared_frag(skb);
}

int rdma_helper_skb_linearize(struct sk_buff *skb)
{
	return skb_linearize(skb);
}

int rdma_helper_skb_iif(const struct sk_buff *skb)
{
	return skb->skb_iif;
}

/* The control block of a received datagram starts with this in both families. */
int rdma_helper_skb_origin(const struct sk_buff *skb)
{
	static_assert(offsetof(struct inet6_skb_parm, iif) ==
		      offsetof(struct in_pktinfo, ipi_ifindex));

	return PKTINFO_SKB_CB(skb)->ipi_ifindex;
}

unsigned char *rdma_helper_skb_network_header(const struct sk_buff *skb)
{
	return skb_network_header(skb);
}

void rdma_helper_skb_set_udp_headers(struct sk_buff *skb, int network, int transport)
{
	skb_set_network_header(skb, network);
	skb_set_transport_header(skb, transport);
}

void rdma_helper_skb_set_checksum_unnecessary(struct sk_buff *skb)
{
	skb->ip_summed = CHECKSUM_UNNECESSARY;
}

void rdma_helper_skb_orphan(struct sk_buff *skb)
{
	skb_orphan(skb);
}

void rdma_helper_skb_checksum_complete_unset(struct sk_buff *skb)
{
	skb_checksum_complete_unset(skb);
}

/* The bytes are all in the buffer itself, and nobody writes to them. */
bool rdma_helper_skb_is_plain(const struct sk_buff *skb)
{
	return !skb_has_frag_list(skb) && !skb_has_shared_frag(skb) && skb_frags_readable(skb);
}

unsigned int rdma_helper_skb_gro_offset(const struct sk_buff *skb)
{
	return skb_gro_offset(skb);
}

unsigned int rdma_helper_gro_network_offset(const struct sk_buff *skb)
{
	return NAPI_GRO_CB(skb)->network_offset;
}

/* Makes the headers and @len bytes linear. Returns whether the buffer can be part of a list. */
bool rdma_helper_gro_pull_prefix(struct sk_buff *skb, unsigned int len)
{
	skb_gro_frag0_invalidate(skb);
	return pskb_may_pull(skb, skb_gro_offset(skb) + len) && !NAPI_GRO_CB(skb)->flush &&
	       rdma_helper_skb_is_plain(skb);
}

void rdma_helper_gro_pass(struct sk_buff *skb)
{
	NAPI_GRO_CB(skb)->flush = 1;
}

/* UDP then completes it as a list of its own making, without the socket. */
void rdma_helper_gro_start_list(struct sk_buff *skb)
{
	NAPI_GRO_CB(skb)->is_flist = 1;
	NAPI_GRO_CB(skb)->encap_mark = 0;
}

/* Zero unless @head is a list of the flow that is being offered. */
unsigned int rdma_helper_gro_list_len(const struct sk_buff *head)
{
	const struct napi_gro_cb *cb = NAPI_GRO_CB(head);

	return cb->same_flow && cb->is_flist ? cb->count : 0;
}

/* Returns the buffer that was the last until now. */
struct sk_buff *rdma_helper_gro_note_merged(struct sk_buff *head, struct sk_buff *skb)
{
	NAPI_GRO_CB(skb)->same_flow = 1;
	NAPI_GRO_CB(head)->count++;
	swap(NAPI_GRO_CB(head)->last, skb);
	return skb;
}

struct net_device *rdma_helper_ipv4_owner_rcu(struct net *net, const struct iphdr *header)
{
	return __ip_dev_find(net, header->daddr, false);
}

struct net_device *rdma_helper_ipv6_owner_rcu(struct net *net, const struct ipv6hdr *header)
{
	return IS_ENABLED(CONFIG_IPV6) ? ipv6_dev_find(net, &header->daddr, NULL) : NULL;
}

struct net_device *rdma_helper_skb_dev(const struct sk_buff *skb)
{
	return skb->dev;
}

bool rdma_helper_skb_is_sent_to(const struct sk_buff *skb, const struct net_device *dev)
{
	if (skb->dev->type != ARPHRD_ETHER)
		return skb->dev == dev;
	return ether_addr_equal(eth_hdr(skb)->h_dest, dev->dev_addr);
}

/* Zero without a tag. The data of @skb start behind the Ethernet header. */
u16 rdma_helper_skb_vlan_id(const struct sk_buff *skb)
{
	if (skb_vlan_tag_present(skb))
		return skb_vlan_tag_get_id(skb);
	return eth_type_vlan(skb->protocol) ? get_unaligned_be16(skb->data) & VLAN_VID_MASK : 0;
}

u32 rdma_helper_jhash_2words(u32 a, u32 b, u32 seed)
{
	return jhash_2words(a, b, seed);
}

void rdma_helper_skb_set_protocol(struct sk_buff *skb, u16 protocol)
{
	skb->protocol = htons(protocol);
}

void rdma_helper_skb_set_flow_hash(struct sk_buff *skb, u32 hash)
{
	skb_set_hash(skb, hash, PKT_HASH_TYPE_L4);
}

void rdma_helper_skb_dst_set_clone(struct sk_buff *skb, struct dst_entry *dst)
{
	skb_dst_set(skb, dst_clone(dst));
}

bool rdma_helper_dst_is_current(struct dst_entry *dst, u32 cookie)
{
	return dst_check(dst, cookie);
}

bool rdma_helper_dst_is_transformed(const struct dst_entry *dst)
{
	return dst_xfrm(dst) || lwtunnel_output_redirect(dst->lwtstate) ||
	       lwtunnel_xmit_redirect(dst->lwtstate);
}

u32 rdma_helper_dst_mtu(const struct dst_entry *dst)
{
	return dst_mtu(dst);
}

struct net_device *rdma_helper_dst_dev_rcu(const struct dst_entry *dst)
{
	return dst_dev_rcu(dst);
}

bool rdma_helper_netdev_segments_udp(const struct net_device *dev)
{
	return READ_ONCE(dev->features) & NETIF_F_GSO_UDP_L4;
}

u16 rdma_helper_netdev_vlan_id(const struct net_device *dev)
{
	return vlan_dev_vlan_id(dev);
}

bool rdma_helper_netdev_is_registered(const struct net_device *dev)
{
	return dev->reg_state == NETREG_REGISTERED;
}

u32 rdma_helper_rt6_get_cookie(struct dst_entry *dst)
{
	return IS_ENABLED(CONFIG_IPV6) ? rt6_get_cookie(dst_rt6_info(dst)) : 0;
}

struct dst_entry *rdma_helper_ip6_route(struct net *net, struct flowi6 *flow)
{
	return IS_ENABLED(CONFIG_IPV6) ? ip6_dst_lookup_flow(net, NULL, flow, NULL) :
					 ERR_PTR(-EAFNOSUPPORT);
}

int rdma_helper_ip6_send(struct net *net, struct sk_buff *skb)
{
	return IS_ENABLED(CONFIG_IPV6) ? ip6_local_out(net, NULL, skb) : -EAFNOSUPPORT;
}

void rdma_helper_udp_accept_batches(struct sock *sk)
{
	udp_allow_gso(sk);
}

/* Accepts zero checksums, as tunnels do, and leaves IPv4 to a socket of its own. */
void rdma_helper_udp6_set_options(struct sock *sk)
{
	if (IS_ENABLED(CONFIG_IPV6)) {
		udp_set_no_check6_rx(sk, true);
		ip6_sock_set_v6only(sk);
	}
}

/* Zero stands for no VRF. IPv4 remembers the origin of a datagram only if it is asked to. */
void rdma_helper_udp_confine_to_vrf(struct sock *sk, int vrf)
{
	WRITE_ONCE(sk->sk_bound_dev_if, vrf);
	inet_set_bit(PKTINFO, sk);
}

void rdma_helper_udp_ignore_multicast(struct sock *sk)
{
	inet_clear_bit(MC_ALL, sk);
	inet6_clear_bit(MC6_ALL, sk);
}

void rdma_helper_udp_unhash(struct sock *sk)
{
	lock_sock(sk);
	sk->sk_prot->unhash(sk);
	release_sock(sk);
}

int rdma_helper_bpf_prog_create_cpu_modulo(struct bpf_prog **prog, u32 count)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_CPU),
		BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, count),
		BPF_STMT(BPF_RET | BPF_A, 0),
	};

	return bpf_prog_create(prog, &(struct sock_fprog_kern){ ARRAY_SIZE(code), code });
}

void rdma_helper_bpf_prog_destroy(struct bpf_prog *prog)
{
	bpf_prog_destroy(prog);
}

unsigned int rdma_helper_num_online_cpus(void)
{
	return num_online_cpus();
}

struct in_device *rdma_helper_in_dev_get(const struct net_device *dev)
{
	return in_dev_get(dev);
}

void rdma_helper_in_dev_put(struct in_device *dev)
{
	in_dev_put(dev);
}

int rdma_helper_ipv6_join(struct net_device *dev, const struct in6_addr *group)
{
	return IS_ENABLED(CONFIG_IPV6) ? ipv6_dev_mc_inc(dev, group) : -EAFNOSUPPORT;
}

int rdma_helper_ipv6_leave(struct net_device *dev, const struct in6_addr *group)
{
	return IS_ENABLED(CONFIG_IPV6) ? ipv6_dev_mc_dec(dev, group) : -EAFNOSUPPORT;
}

struct sock *rdma_helper_alloc_udp_sock(gfp_t gfp)
{
	return sk_alloc(&init_net, PF_INET, gfp, &udp_prot, true);
}

void rdma_helper_sock_set_queue(struct sock *sk, struct socket_wq *wq)
{
	init_waitqueue_head(&wq->wait);
	rcu_assign_pointer(sk->sk_wq, wq);
}

void rdma_helper_free_socket_queue(struct socket_wq *wq)
{
	kfree_rcu(wq, rcu);
}

void rdma_helper_sock_set_send_buffer(struct sock *sk, int bytes)
{
	WRITE_ONCE(sk->sk_sndbuf, bytes);
}

int rdma_helper_sk_wmem_alloc_get(const struct sock *sk)
{
	return sk_wmem_alloc_get(sk);
}

bool rdma_helper_sock_writeable(const struct sock *sk)
{
	return sock_writeable(sk);
}

void rdma_helper_sock_orphan(struct sock *sk)
{
	sock_orphan(sk);
}

void rdma_helper_sock_put(struct sock *sk)
{
	sock_put(sk);
}

bool rdma_helper_dst_knows_neighbour(const struct dst_entry *dst, struct sk_buff *skb)
{
	struct neighbour *neighbour = dst_neigh_lookup_skb(dst, skb);
	bool known = neighbour && (READ_ONCE(neighbour->nud_state) & NUD_VALID);

	if (neighbour)
		neigh_release(neighbour);
	return known;
}
