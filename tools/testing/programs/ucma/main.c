// SPDX-License-Identifier: GPL-2.0
/* Usage: ucma CASE [ARGUMENT...] */

#include "client.h"

extern const struct test __start_cases[], __stop_cases[];

int main(int argc, char **argv)
{
	for (const struct test *test = __start_cases; argc > 1 && test < __stop_cases; test++) {
		if (!strcmp(test->name, argv[1])) {
			test->run(argv + 2);
			return 0;
		}
	}
	fprintf(stderr, "usage: ucma CASE [ARGUMENT...], where CASE is one of:\n");
	for (const struct test *test = __start_cases; test < __stop_cases; test++)
		fprintf(stderr, "  %s\n", test->name);
	return 2;
}
