# SPDX-License-Identifier: GPL-2.0
# The rest of the tree is written for the newest kernel. This supplies what an older one lacks.

# Those of the words $(2) that none of the files $(1) has. A crate's metadata name all its items.
words-not-in = $(filter-out $(shell LC_ALL=C grep -ahowF $(addprefix -e ,$(2)) $(1)),$(2))

# The name $(3), unless the header $(1) has a line that matches $(2).
unless-in = $(shell grep -q '$(2)' $(srctree)/include/$(1) || echo $(3))

rust-lacks := $(call words-not-in,$(objtree)/rust/libkernel.rmeta,AtomicFlag atomic_load \
	const_assert EHWPOISON EMSGSIZE MemoryBarrier PARAM_OPS_BOOL PollCondVarBox \
	rcu_barrier SpinLockIrq this_module)
rust-lacks += $(call words-not-in,$(objtree)/rust/libbindings.rmeta,HRTIMER_NORESTART \
	kvfree_rcu_head show_const)

c-lacks := $(call words-not-in,$(addprefix $(srctree)/include/,net/gro.h rdma/ib_umem.h \
	rdma/ib_verbs.h rdma/uverbs_ioctl.h),ib_no_udata_io ib_umem_get_va resize_user_cq \
	skb_gro_frag0_invalidate)
c-lacks += $(call unless-in,net/net_namespace.h,const struct ctl_table,constant_sysctl) \
	$(call unless-in,net/udp_tunnel.h,setup_udp_tunnel_sock.*struct sock ,tunnel_by_sock) \
	$(call unless-in,rdma/ib_verbs.h,u32\s*max_qp;,unsigned_limits)

ifneq ($(strip $(rust-lacks) $(c-lacks)),)

# Every other crate gets `backports` in place of the kernel crate, which it passes on.
as-kernel := --extern=kernel=$(obj)/rust/compat/backports/libbackports.rmeta
$(foreach crate,$(foreach module,$(modules),$(crates-$(module))),$(eval uses-$(crate) += backports))
crates-rdma_rust += backports
rustflags-y += $(as-kernel)
RUSTFLAGS_REMOVE_rust/compat/backports/backports.o := $(as-kernel)
RUSTFLAGS_rust/compat/backports/backports.o := $(rust-lacks:%=--cfg=lacks_%)

ccflags-y += $(c-lacks:%=-DLACKS_%) -include $(src)/rust/compat/backports/backports.h
# That file declares each export itself.
CFLAGS_rust/abstractions/rdma_bindings/exports.o += -ULACKS_tunnel_by_sock

# These change a name, a sign or a `const`, and no layout.
# The kernel writes to no sysctl table of the first namespace.
edit-constant_sysctl := /fn register_net_sysctl_sz/,/;/ s/table: \*mut/table: *const/
edit-unsigned_limits := /^pub struct ib_device_attr /,/^}/ s/\(pub max_.*\) ffi::c_int,/\1 u32,/
edit-resize_user_cq := /pub resize_cq:/,/>,/ { s/resize_cq/resize_user_cq/; \
	s/cqe: ffi::c_int/cqe: ffi::c_uint/ }
edits := $(foreach item,$(c-lacks),$(if $(edit-$(item)),-e '$(edit-$(item))'))

# The newest kernel binds these two headers itself, with all of `struct net`.
options := --allowlist-file '.*/linux/(in|net)\.h' \
	$(if $(filter tunnel_by_sock,$(c-lacks)),--blocklist-function setup_udp_tunnel_sock)

$(obj)/%/bindings_generated.rs: private bindings-allowed += $(options)
$(obj)/%/bindings_generated.rs: private cmd_bindings += ; sed -i -e '' $(edits) $@

endif
