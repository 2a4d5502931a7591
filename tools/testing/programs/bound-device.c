// SPDX-License-Identifier: GPL-2.0
/* Usage: bound-device ADDRESS. Prints the name of the device that librdmacm picks for it. */

#include <err.h>
#include <stdio.h>

#include <rdma/rdma_cma.h>

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP }, *info;
	struct rdma_cm_id *id;

	if (argc != 2)
		errx(2, "usage: bound-device ADDRESS");
	if (rdma_getaddrinfo(argv[1], "0", &hints, &info) ||
	    rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) || rdma_bind_addr(id, info->ai_src_addr))
		err(1, "cannot bind to %s", argv[1]);
	puts(ibv_get_device_name(id->verbs->device));
	return 0;
}
