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
static struct ibv_device **devices;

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

void list_devices(void)
{
	if (devices)
		ibv_free_device_list(devices);
	devices = MADE(ibv_get_device_list(NULL));
}

struct ibv_device *find_device(const char *name)
{
	struct ibv_device **device = devices;

	while (*device && strcmp((*device)->name, name))
		device++;
	return MADE(*device);
}

void open_host(struct host *host)
{
	host->context = MADE(ibv_open_device(find_device(host->name)));
	host->pd = MADE(ibv_alloc_pd(host->context));
	OK(ibv_query_gid(host->context, 1, host->gid_index, &host->gid));
}

void reopen_hosts(void)
{
	open_host(&host_a);
	open_host(&host_b);
}

void run_case(const char *name)
{
	const struct test *test = tests;

	while (strcmp(test->name, name))
		CHECK(++test < tests + test_count);
	current = name;
	reopen_hosts();
	PAIR();

	test->run();
	transfer(a, 3000);
	transfer(b, 3000);
	check_guards();
	_exit(0);
}

static bool passes(const struct test *test)
{
	int status;

	if (!fork())
		run_case(test->name);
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
	bool good = true;

	setvbuf(stdout, NULL, _IOLBF, 0);
	CHECK(argc > 3);
	parse_host(&host_a, argv[1]);
	parse_host(&host_b, argv[2]);
	/* The cases inherit the list of devices, which is slow to make. */
	list_devices();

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
