// SPDX-License-Identifier: GPL-2.0
/* A device's settings and faults. */
#include <stdarg.h>
#include <sys/stat.h>

#include "verbs.h"

static char *path_of(const struct host *host, const char *folder, const char *file)
{
	static char path[200];

	snprintf(path, sizeof(path), "/sys/kernel/config/rdma_rxe/%s", host->name);
	CHECK(!mkdir(path, 0755) || errno == EEXIST);
	snprintf(strchr(path, 0), 100, "/%s/%s", folder, file);
	return path;
}

static void write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		FAIL("%s to %s: %m", text, path);
	close(fd);
}

/* Makes the folder `name`, writes "FILE=VALUE ..." into it, and arms it. */
void add_fault(const struct host *host, const char *name, const char *format, ...)
{
	char text[200] = "verbose=0 ", *rest = text, *word;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(strchr(text, 0), 150, format, arguments);
	va_end(arguments);
	if (!strstr(text, "probability"))
		strcat(text, " probability=100");
	OK(mkdir(path_of(host, name, ""), 0755));
	while ((word = strsep(&rest, " "))) {
		const char *file = strsep(&word, "=");

		write_text(path_of(host, name, file), MADE(word));
	}
}

/* Returns how often it has struck. */
int remove_fault(const struct host *host, const char *name)
{
	FILE *file = MADE(fopen(path_of(host, name, "injected"), "r"));
	int count;

	EQUAL(fscanf(file, "%d", &count), 1);
	fclose(file);
	OK(rmdir(path_of(host, name, "")));
	return count;
}

/* Raises an event of the device, or of `qp` if there is one. */
void raise_event(const struct host *host, const char *name, const struct ibv_qp *qp)
{
	char text[100];

	snprintf(text, sizeof(text), qp ? "%s %u" : "%s", name, qp ? qp->qp_num : 0);
	write_text(path_of(host, ".", "event"), text);
}
