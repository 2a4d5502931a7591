# SPDX-License-Identifier: GPL-2.0

$(foreach option,RUST INFINIBAND_ADDR_TRANS INFINIBAND_USER_ACCESS INFINIBAND_VIRT_DMA CONFIGFS_FS, \
	$(if $(CONFIG_$(option)),,$(error This kernel lacks CONFIG_$(option); enable it and rebuild)))

# The crates of each module. `rdma_rust` holds those that several modules share.
crates-rdma_rust := rdma_bindings support net rdma
crates-ib_cm     := cm ib_cm
crates-rdma_cm   := rdma_cm
crates-rdma_ucm  := rdma_ucm
crates-rdma_rxe  := roce transport verbs rdma_rxe

# The crates that each crate may name. Protocol crates see no kernel abstraction.
uses-support   := rdma_bindings
uses-net       := rdma_bindings support
uses-rdma      := rdma_bindings support net

uses-ib_cm     := rdma_bindings support net rdma cm
uses-rdma_cm   := rdma_bindings support net rdma
uses-rdma_ucm  := rdma_bindings support net rdma

uses-transport := roce
uses-verbs     := rdma_bindings support net rdma
uses-rdma_rxe  := support net rdma roce transport verbs

# ib_core's private headers, which the connection managers need. Header packages lack them.
RDMA_CORE_SRC ?= $(srctree)/drivers/infiniband/core

ccflags-y += -I$(src)/include -I$(RDMA_CORE_SRC) -I$(obj)/rust/abstractions/rdma_bindings

# A panic is a BUG(), so nothing that can panic passes Clippy.
rustflags-y += $(addprefix -Dclippy::,unwrap_used expect_used panic unreachable todo \
	unimplemented indexing_slicing)

# The abstractions' KUnit tests, which run when their modules are loaded.
rustflags-$(CONFIG_RDMA_RUST_KUNIT_TEST) += --cfg CONFIG_RDMA_RUST_KUNIT_TEST

modules := rdma_rust rdma_rxe
ifneq ($(wildcard $(RDMA_CORE_SRC)/cma_priv.h),)
modules += ib_cm rdma_cm rdma_ucm
endif
obj-m += $(addsuffix .o,$(modules))

include $(src)/rust/compat/Makefile
include $(src)/scripts/Makefile.crates
include $(src)/scripts/Makefile.bindgen
include $(src)/scripts/Makefile.version
ifeq ($(filter rdma_cm,$(modules)),)
include $(src)/scripts/Makefile.public
endif
ifdef RUSTDOC_OUTPUT
include $(src)/scripts/Makefile.rustdoc
endif
