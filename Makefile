# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build
release = $(shell cat $(KDIR)/include/config/kernel.release 2>/dev/null)
installed = $(INSTALL_MOD_PATH)/lib/modules/$(release)/updates/$(1).ko*
kbuild = $(MAKE) -C $(1) M=$(CURDIR) $(kbuild-options)

# kbuild skips depmod if there is no System.map, as in a header package.
depmod = $(if $(INSTALL_MOD_PATH),,PATH="$$PATH:/sbin" depmod $(release))

tree = $(KDIR)
ifneq ($(wildcard $(KDIR)/.kernelvariables),)
# A Debian header package. The modules are built against a completed copy, which has no base for
# BTF. The key that its configuration names is Debian's secret.
tree = $(CURDIR)/target/linux-$(release)
kbuild-options = RDMA_CORE_SRC=$(tree)/drivers/infiniband/core \
	CONFIG_DEBUG_INFO_BTF_MODULES= CONFIG_MODULE_SIG_ALL=
complete-headers = scripts/complete-headers $(KDIR) $(tree)
endif

export T ROWS PARTS

# The guests' kernel. The environment's ARCH is meant for kbuild.
$(foreach name,LINUX ARCH FLAVOUR,$(if $(filter command line,$(origin $(name))), \
	$(eval export RDMA_RUST_$(name) := $$($(name)))))

.PHONY: modules install uninstall clean check-kernel deb test-workloads test-install
.PHONY: demo test soak bench lint clippy fmt rust-analyzer help
.PHONY: test-kernels doc series series-check

modules: check-kernel
	+$(complete-headers)
	+$(call kbuild,$(tree)) modules

install:
	@scripts/check-kernel --built '$(KDIR)'
	+$(call kbuild,$(KDIR)) modules_install
	$(depmod)

uninstall:
	$(if $(release),,$(error $(KDIR) is not a prepared kernel tree; set KDIR as for `make install`))
	rm -f $(foreach module,rdma_rust ib_cm rdma_cm rdma_ucm rdma_rxe,$(call installed,$(module)))
	$(depmod)

clean:
	rm -rf target/linux-*
	+$(call kbuild,$(KDIR)) clean

check-kernel:
	@scripts/check-kernel '$(KDIR)'

deb:
	@scripts/deb

demo:
	@scripts/vm -- scripts/guest/demo </dev/null

test:
	@scripts/test "$$T"

test-workloads:
	@scripts/pytest -v $(addprefix tools/testing/guest/test_,storage.py scsi.py middleware.py)

test-install:
	@scripts/pytest -v tools/testing/guest/test_install*.py

test-kernels:
	@scripts/test --kernels "$$T"

soak:
	@scripts/test --soak "$$T"

bench:
	@scripts/bench $$ROWS

doc:
	@scripts/doc

series:
	@scripts/series

series-check:
	@scripts/series-check $$PARTS

lint:
	@scripts/lint

clippy:
	@scripts/lint clippy-kernel clippy-host

fmt:
	@scripts/lint --format

rust-analyzer:
	@scripts/rust-analyzer

define HELP
For this machine's kernel, or the prepared tree in KDIR (add LLVM=1 if clang built it):
  modules        build the modules (default)
  install        install them where modprobe prefers them to the C ones
  uninstall      remove them again
  clean          remove what `modules` built
  deb            build the rdma-rust-dkms package

With the project's own toolchain and guests, which are set up on first use:
  demo           boot a guest, move validated data, print bandwidth and latency
  test           run the lints, the host tests and the guest tests
    T=NAME         only the tests whose names contain NAME
    JOBS=1         one guest test at a time
    STACK=c        this stack in place of the all-Rust one
    KERNEL=debug   this kernel under our modules; debug also looks for leaks
  soak           the same, with the long tests and the fuzzers too
    SCALE=0.01     this fraction of their rounds and minutes
  test-workloads run NVMe, NFS, SRP, iSER, RDS, libfabric, UCX, Open MPI and rsockets
  test-install   install, use and remove the package and a clone
  test-kernels   run traffic, pyverbs and teardown on each kind of Debian kernel
    T=NAME         only the kernels whose options contain NAME
  bench          compare with the C modules and TCP
    ROWS='A B'     only the rows whose names contain A or B
  doc            build the manual and the crates' reference in Documentation/output
  series         write the patches for Linux to patches/
  series-check   apply, lint, build and boot them
    PARTS='A B'    only these checks
  lint           run the lints alone
  clippy         run Clippy on the kernel and host crates
  fmt            format the Rust and Python code
  rust-analyzer  write rust-project.json

LINUX=7.2, LINUX=sid, ARCH=arm64, FLAVOUR=rt and FLAVOUR=cloud choose the guests' kernel.
`scripts/vm --help` tells how to run a command of your own in a guest.
endef

help:
	@: $(info $(HELP))
