# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build
KBUILD = $(MAKE) -C $(KDIR) M=$(CURDIR)

export T ROWS

.PHONY: modules install clean check-kernel demo test soak bench lint clippy fmt rust-analyzer help

modules: check-kernel
	+$(KBUILD) modules

install: check-kernel
	+$(KBUILD) modules_install

clean:
	+$(KBUILD) clean

check-kernel:
	@scripts/check-kernel '$(KDIR)'

demo:
	@scripts/vm -- scripts/guest/demo </dev/null

test:
	@scripts/test "$$T"

soak:
	@scripts/test --soak "$$T"

bench:
	@scripts/bench $$ROWS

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
  clean          remove what `modules` built

With the project's own toolchain and guests, which are set up on first use:
  demo           boot a guest, move validated data, print bandwidth and latency
  test           run the lints, the host tests and the guest tests
    T=NAME         only the tests whose names contain NAME
    JOBS=1         one guest test at a time
    STACK=c        this stack in place of the all-Rust one
    KERNEL=debug   this kernel for all guests
  soak           the same, with the long tests and the fuzzers too
    SCALE=0.01     this fraction of their rounds and minutes
  bench          compare with the C modules and TCP
    ROWS='A B'     only the rows whose names contain A or B
  lint           run the lints alone
  clippy         run Clippy on the kernel and host crates
  fmt            format the Rust and Python code
  rust-analyzer  write rust-project.json

`scripts/vm --help` tells how to run a command of your own in a guest.
endef

help:
	@: $(info $(HELP))
