// SPDX-License-Identifier: GPL-2.0
#include "growth.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define BATCHES 10

static long long now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long long kernel_bytes(void)
{
	FILE *file = fopen("/proc/meminfo", "r");
	long long total = 0, kib;
	char name[64];

	if (!file)
		err(1, "/proc/meminfo");
	while (fscanf(file, "%63s %lld%*[^\n]", name, &kib) == 2)
		if (!strcmp(name, "Slab:") || !strcmp(name, "VmallocUsed:"))
			total += kib * 1024;
	fclose(file);
	return total;
}

void measure_growth(int count, void (*add)(void))
{
	int size = count / BATCHES;

	for (int batch = 0; batch < BATCHES; batch++) {
		long long bytes = kernel_bytes(), ns = now_ns();

		for (int i = 0; i < size; i++)
			add();
		ns = now_ns() - ns;
		printf("%lld ns %lld bytes\n", ns / size, (kernel_bytes() - bytes) / size);
	}
}
