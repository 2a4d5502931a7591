// SPDX-License-Identifier: GPL-2.0
#include "fault.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Kept open, since using an open file allocates nothing. */
static int fail_nth = -1;

void arm_fault(int nth)
{
	char text[16];

	if (fail_nth < 0)
		fail_nth = open("/proc/thread-self/fail-nth", O_RDWR);
	if (write(fail_nth, text, sprintf(text, "%d", nth)) <= 0)
		err(1, "fail-nth");
}

int disarm_fault(void)
{
	char left[16] = "";

	if (pread(fail_nth, left, sizeof(left) - 1, 0) <= 0)
		err(1, "fail-nth");
	arm_fault(0);
	return atoi(left);
}
