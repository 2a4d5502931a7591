// SPDX-License-Identifier: GPL-2.0
/*
 * Devices, namespaces and modules go at seeded moments, under `traffic.until_removal` and
 * `ucma storm`. It needs `testnet pair`, and mends that after each round.
 */
#include "verbs.h"

#include <signal.h>
#include <sys/syscall.h>

#define AWAIT(condition)                                    \
	for (int waited = 0; !(condition); waited++) {      \
		if (waited == 20000)                        \
			FAIL("still no %s", #condition);    \
		usleep(3000);                               \
	}

/* It prints "running" when it is under way, and ends when its input does. */
static struct child {
	pid_t pid;
	int input;
	FILE *output;
} traffic, storm;

/* Returns true in the child. */
static bool start(struct child *child)
{
	int input[2], output[2];

	OK(pipe(input));
	OK(pipe(output));
	child->pid = fork();
	if (!child->pid) {
		dup2(input[0], STDIN_FILENO);
		dup2(output[1], STDOUT_FILENO);
		closefrom(STDERR_FILENO + 1);
		return true;
	}
	close(input[0]);
	close(output[1]);
	child->input = input[1];
	child->output = MADE(fdopen(output[0], "r"));
	return false;
}

static void await_running(struct child *child)
{
	char line[256] = "";

	CHECK(is_readable(fileno(child->output), 120000));
	if (!fgets(line, sizeof(line), child->output) || strcmp(line, "running\n"))
		FAIL("a child did not start: %s", line);
}

static void finish(struct child *child, int signal)
{
	char rest[256] = "";
	int status;

	if (!child->pid)
		return;
	OK(kill(child->pid, signal));
	close(child->input);
	EQUAL(waitpid(child->pid, &status, 0), child->pid);
	if (status != signal)
		FAIL("a child ended with %#x: %s", status, fgets(rest, sizeof(rest), child->output));
	fclose(child->output);
	child->pid = 0;
}

static void start_both(uint32_t *state)
{
	char seed[16];

	list_devices();
	host_a.gid_index = host_b.gid_index = 1 + next_random(state) % 2;
	if (start(&traffic))
		run_case("traffic.until_removal");
	sprintf(seed, "%u", next_random(state) >> 1);
	if (start(&storm))
		OK(execlp("ucma", "ucma", "storm", seed, NULL));
	await_running(&traffic);
	await_running(&storm);
}

/* `end` must lead to the removal of host a's device. `mend` need not add devices again. */
static void repeat(void (*end)(void), void (*mend)(void))
{
	static const int delays_us[] = { 1000, 20000, 200000 };
	uint32_t state = 1;

	for (unsigned int round = 0; round < rounds; round++) {
		start_both(&state);
		set_netem_on_veth_a(delays_us[next_random(&state) % COUNT(delays_us)], 5);
		usleep(next_random(&state) % 100000);
		end();
		AWAIT(!has_device(host_a.name));
		finish(&traffic, 0);
		finish(&storm, 0);

		if (mend)
			mend();
		set_netem_on_veth_a(0, 0);
		/* A device keeps its name for a moment after it has left sysfs. */
		AWAIT(has_device(host_a.name) || add_device(&host_a));
		AWAIT(has_device(host_b.name) || add_device(&host_b));
	}
	/* The bystander has gone with the first device. */
	_exit(0);
}

static void remove_device_a(void)
{
	remove_device(host_a.name);
}

CASE(device)
{
	repeat(remove_device_a, NULL);
}

static void remove_veth_a(void)
{
	remove_veths(&host_a);
}

static void add_veths_again(void)
{
	AWAIT(!has_device(host_b.name));
	add_veths();
}

CASE(netdev)
{
	repeat(remove_veth_a, add_veths_again);
}

static void replace_veths(void)
{
	remove_veths(&host_b);
	add_veths_again();
}

CASE(move)
{
	repeat(move_veth_a_away, replace_veths);
}

static void end_namespace(void)
{
	remove_namespace_a();
	/* Its ids keep the namespace. */
	finish(&storm, SIGKILL);
}

static void add_namespace_again(void)
{
	add_namespace_a();
	add_veths_again();
}

CASE(namespace)
{
	repeat(end_namespace, add_namespace_again);
}

static void unload(const char *module)
{
	AWAIT(!syscall(SYS_delete_module, module, O_NONBLOCK));
}

static void unload_driver(void)
{
	unload("rdma_rxe");
}

/* Adding a device loads it again. */
CASE(driver)
{
	repeat(unload_driver, NULL);
}

/* A program's file keeps them loaded, so they go just after it, with its DREQs under way. */
static void unload_managers(void)
{
	finish(&storm, SIGKILL);
	unload("rdma_ucm");
	unload("rdma_cm");
	unload("ib_cm");
	remove_device_a();
}

static void load_managers(void)
{
	OK(system("exec modprobe rdma_ucm"));
}

CASE(managers)
{
	repeat(unload_managers, load_managers);
}
