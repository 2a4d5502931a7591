// SPDX-License-Identifier: GPL-2.0

#include <rdma/ib.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_sa.h>
#include <trace/events/rdma_ucm.h>

static const size_t RDMA_CONST_KMALLOC_MAX_SIZE = KMALLOC_MAX_SIZE;

bool rdma_helper_ib_safe_file_access(struct file *file)
{
	return ib_safe_file_access(file);
}

u16 rdma_helper_ib_addr_get_pkey(struct rdma_dev_addr *address)
{
	return ib_addr_get_pkey(address);
}

void rdma_helper_sa_convert_path_ib_to_opa(struct sa_path_rec *to, struct sa_path_rec *from)
{
	sa_convert_path_ib_to_opa(to, from);
}

void rdma_helper_sa_convert_path_opa_to_ib(struct sa_path_rec *to, struct sa_path_rec *from)
{
	sa_convert_path_opa_to_ib(to, from);
}

__printf(2, 3)
void rdma_helper_ucma_explain_refusal(int error, const char *format, ...)
{
	va_list arguments;
	struct va_format reason = { .fmt = format, .va = &arguments };

	va_start(arguments, format);
	trace_cm_command_refused(error, &reason);
	pr_debug("rdma_ucm: %s: %pV\n", current->comm, &reason);
	va_end(arguments);
}
