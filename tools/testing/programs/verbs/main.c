// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: verbs DEVICE:GID DEVICE:GID [ROUNDS] TOPIC[.CASE]...
 *
 * Runs named checks of the verbs between two devices, which may be the same. Around each of them
 * a bystander connection must keep working, and no guard byte may change.
 */
#include <ctype.h>
#include <stdarg.h>

#include "verbs.h"

struct host host_a, host_b;
unsigned int rounds = 1;

static struct test {
	char name[64];
	void (*run)(void);
} tests[256];
static size_t test_count;
static const char *current = "verbs";

void add_case(const char *file, const char *name, void (*run)(void))
{
	struct test *test = &tests[test_count++];

	snprintf(test->name, sizeof(test->name), "%.*s.%s", (int)strcspn(file, "."), file, name);
	test->run = run;
}

void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	printf("FAILED %s: ", current);
	vprintf(format, arguments);
	putchar('\n');
	va_end(arguments);
	_exit(1);
}

void open_host(struct host *host)
{
	static struct ibv_device **devices;
	struct ibv_device **device;

	if (!devices)
		devices = MADE(ibv_get_device_list(NULL));
	for (device = devices; *device && strcmp((*device)->name, host->name);)
		device++;
	CHECK(*device);
	host->context = MADE(ibv_open_device(*device));
	host->pd = MADE(ibv_alloc_pd(host->context));
	OK(ibv_query_gid(host->context, 1, host->gid_index, &host->gid));
}

void reopen_hosts(void)
{
	open_host(&host_a);
	open_host(&host_b);
}

static void run_beside_bystander(const struct test *test)
{
	reopen_hosts();
	PAIR();

	test->run();
	transfer(a, 3000);
	transfer(b, 3000);
	check_guards();
}

static bool passes(const struct test *test)
{
	int status;

	current = test->name;
	if (!fork()) {
		run_beside_bystander(test);
		_exit(0);
	}
	CHECK(wait(&status) > 0);
	if (WIFSIGNALED(status))
		printf("FAILED %s: %s\n", test->name, strsignal(WTERMSIG(status)));
	else if (!status)
		printf("ok %s\n", test->name);
	return !status;
}

static void parse_host(struct host *host, char *word)
{
	host->name = strsep(&word, ":");
	host->gid_index = atoi(MADE(word));
}

static bool matches(const char *name, const char *pattern)
{
	size_t len = strlen(pattern);

	return !strncmp(name, pattern, len) && (!name[len] || name[len] == '.');
}

int main(int argc, char **argv)
{
	struct host probe;
	bool good = true;

	setvbuf(stdout, NULL, _IOLBF, 0);
	CHECK(argc > 3);
	parse_host(&host_a, argv[1]);
	parse_host(&host_b, argv[2]);
	/* The cases inherit the list of devices, which is slow to make. */
	probe = host_a;
	open_host(&probe);
	OK(ibv_close_device(probe.context));

	for (char **word = argv + 3; *word; word++) {
		bool found = isdigit(**word);

		if (found)
			rounds = atoi(*word);
		for (struct test *test = tests; test < tests + test_count; test++) {
			if (matches(test->name, *word)) {
				found = true;
				good &= passes(test);
			}
		}
		if (!found)
			fail("no case is called %s", *word);
	}
	return !good;
}
