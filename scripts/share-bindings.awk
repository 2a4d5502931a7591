# SPDX-License-Identifier: GPL-2.0
# Usage: awk -f share-bindings.awk KERNEL_BINDINGS OUR_BINDINGS
#
# Prints our bindings without the types that the kernel's have too, so that both crates mean the
# same `struct file`, and gives wrappers and constants the names of what they stand for.

# The kernel's file is one long line if rustfmt was missing, so it is read as words.
NR == FNR {
	for (i = 1; i <= NF; i++) {
		if (before == "pub" && (last == "struct" || last == "union")) {
			newest = bare($i)
			# bindgen's own generic types have private fields, so each crate needs its own.
			if (newest !~ /^__(Bindgen|Incomplete)/)
				defined[newest] = declared[newest] = 1
		} else if (last == "{" && $i ~ /^_unused/) {
			defined[newest] = 0
		}
		before = last
		last = $i
	}
	next
}

function bare(word) {
	sub(/[^A-Za-z0-9_].*/, "", word)
	return word
}

/^pub (struct|union) / { subject = bare($3) }
/^impl/ { subject = bare($2) }
/^(impl.* )?for / { for (i = 1; i < NF; i++) if ($i == "for") subject = bare($(i + 1)) }

/^ *pub fn rdma_helper_/ {
	item = item "    #[link_name = \"" bare($3) "\"]\n"
	sub(/rdma_helper_/, "")
}
# Otherwise a struct is zeroed by a call into the support module, and then copied to its place.
/^    fn default\(\) -> Self/ && item !~ /#\[inline\]/ { item = item "    #[inline]\n" }
/^pub const RDMA_CONST_/ { sub(/RDMA_CONST_/, "") }
/^pub struct __BindgenOpaqueArray/ { item = "#[derive(pin_init::Zeroable)]\n" item }

{ item = item $0 "\n" }

# The end of a top-level item.
/^([^ ].*)?[;}]$/ {
	if (!defined[subject] && !(declared[subject] && item ~ /_unused:/))
		printf "%s", item
	item = subject = ""
}
