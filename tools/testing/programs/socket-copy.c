// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: socket-copy send|receive ADDRESS PORT
 *
 * Copies one side's input to the other's output, and knows nothing of RDMA.
 * The rsockets preload misses Python and Perl, which call accept4().
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void copy(int from, int to)
{
	static char buffer[65536];
	ssize_t length;

	while ((length = read(from, buffer, sizeof(buffer))) > 0)
		if (write(to, buffer, length) != length)
			err(1, "write");
	if (length < 0)
		err(1, "read");
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (argc != 4 || !inet_aton(argv[2], &address.sin_addr))
		errx(2, "usage: socket-copy send|receive ADDRESS PORT");
	address.sin_port = htons(atoi(argv[3]));

	if (!strcmp(argv[1], "send")) {
		if (connect(fd, (void *)&address, sizeof(address)))
			err(1, "connect");
		copy(STDIN_FILENO, fd);
	} else {
		if (bind(fd, (void *)&address, sizeof(address)) || listen(fd, 1))
			err(1, "listen");
		fd = accept(fd, NULL, NULL);
		copy(fd, STDOUT_FILENO);
	}
	return close(fd);
}
