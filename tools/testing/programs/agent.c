// SPDX-License-Identifier: GPL-2.0
/*
 * Runs commands in a guest for harness/channel.py, any number at once.
 *
 * Standard input and output carry frames: a struct header, then its payload.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_JOBS 256
#define MAX_ARGS 64
#define INPUT_CAPACITY (16 << 20)

enum kind {
	SPAWN,	/* to the guest: arguments, each ending in NUL */
	INPUT,	/* to the guest: data, or none to close the stream */
	SIGNAL,	/* to the guest: a signal's number, for the job's process group */
	STDOUT,	/* to the host: data */
	STDERR,	/* to the host: data */
	EXITED,	/* to the host: the status, as a shell gives it */
};

struct header {
	uint32_t kind, job, length;
};

enum { WATCH_STDOUT, WATCH_STDERR, WATCH_EXIT, WATCHES };

/* A slot is free when all of its watches are closed. */
struct job {
	uint32_t id;
	pid_t pid;
	int input;
	struct pollfd *watch;
};

static struct job jobs[MAX_JOBS];
static struct pollfd watches[1 + MAX_JOBS * WATCHES];
static int job_count;

static void read_all(void *buffer, size_t length)
{
	for (ssize_t done; length; buffer += done, length -= done) {
		done = read(STDIN_FILENO, buffer, length);
		if (done <= 0)
			exit(done < 0);
	}
}

static int write_all(int fd, const void *buffer, size_t length)
{
	for (ssize_t done; length; buffer += done, length -= done) {
		done = write(fd, buffer, length);
		if (done < 0)
			return -1;
	}
	return 0;
}

static void reply(enum kind kind, const struct job *job, const void *data, size_t length)
{
	struct header header = { kind, job->id, length };

	if (write_all(STDOUT_FILENO, &header, sizeof(header)) ||
	    write_all(STDOUT_FILENO, data, length))
		err(1, "write");
}

static void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static int in_use(const struct job *job)
{
	for (int i = 0; i < WATCHES; i++)
		if (job->watch[i].fd >= 0)
			return 1;
	return 0;
}

static struct job *new_job(void)
{
	for (int i = 0; i < job_count; i++)
		if (!in_use(&jobs[i]))
			return &jobs[i];
	if (job_count == MAX_JOBS)
		errx(1, "more than %d jobs", MAX_JOBS);
	jobs[job_count].watch = &watches[1 + job_count * WATCHES];
	return &jobs[job_count++];
}

static void spawn(uint32_t id, char *words, size_t length)
{
	struct job *job = new_job();
	char *argv[MAX_ARGS + 1] = {};
	int in[2], out[2], error[2], argc = 0;

	for (char *word = words; word < words + length && argc < MAX_ARGS; word += strlen(word) + 1)
		argv[argc++] = word;
	if (!argc || pipe2(in, O_CLOEXEC) || pipe2(out, O_CLOEXEC) || pipe2(error, O_CLOEXEC))
		err(1, "spawn");
	fcntl(in[1], F_SETPIPE_SZ, INPUT_CAPACITY);
	fcntl(out[0], F_SETFL, O_NONBLOCK);
	fcntl(error[0], F_SETFL, O_NONBLOCK);

	job->pid = fork();
	if (job->pid < 0)
		err(1, "fork");
	if (!job->pid) {
		setpgid(0, 0);
		signal(SIGPIPE, SIG_DFL);
		dup2(in[0], STDIN_FILENO);
		dup2(out[1], STDOUT_FILENO);
		dup2(error[1], STDERR_FILENO);
		execvp(argv[0], argv);
		err(127, "%s", argv[0]);
	}
	/* Both sides set the group, so that a signal sent at once finds it. */
	setpgid(job->pid, job->pid);
	close(in[0]);
	close(out[1]);
	close(error[1]);
	job->id = id;
	job->input = in[1];
	job->watch[WATCH_STDOUT] = (struct pollfd){ .fd = out[0], .events = POLLIN };
	job->watch[WATCH_STDERR] = (struct pollfd){ .fd = error[0], .events = POLLIN };
	job->watch[WATCH_EXIT] = (struct pollfd){ .fd = pidfd_open(job->pid, 0), .events = POLLIN };
}

static void obey(void)
{
	struct header header;
	char *payload;

	read_all(&header, sizeof(header));
	payload = calloc(1, header.length + 1);
	if (!payload)
		err(1, "calloc");
	read_all(payload, header.length);

	if (header.kind == SPAWN)
		spawn(header.job, payload, header.length);
	for (struct job *job = jobs; job < jobs + job_count; job++) {
		if (job->id != header.job || !in_use(job))
			continue;
		if (header.kind == SIGNAL)
			kill(-job->pid, payload[0]);
		if (header.kind == INPUT &&
		    (!header.length || write_all(job->input, payload, header.length)))
			close_fd(&job->input);
	}
	free(payload);
}

/* Forwards what one of the job's output pipes holds, which one read can take whole. */
static void forward(struct job *job, int stream)
{
	static char buffer[1 << 20];
	int *fd = &job->watch[stream].fd;
	ssize_t length = read(*fd, buffer, sizeof(buffer));

	if (length > 0)
		reply(stream == WATCH_STDOUT ? STDOUT : STDERR, job, buffer, length);
	else if (!length)
		close_fd(fd);
}

static void reap(struct job *job)
{
	uint8_t code;
	int status;

	waitpid(job->pid, &status, 0);
	code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	forward(job, WATCH_STDOUT);
	forward(job, WATCH_STDERR);
	close_fd(&job->watch[WATCH_EXIT].fd);
	close_fd(&job->input);
	reply(EXITED, job, &code, sizeof(code));
}

int main(void)
{
	signal(SIGPIPE, SIG_IGN);
	watches[0] = (struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN };
	for (;;) {
		if (poll(watches, 1 + job_count * WATCHES, -1) < 0)
			continue;
		for (struct job *job = jobs; job < jobs + job_count; job++) {
			if (job->watch[WATCH_STDOUT].revents)
				forward(job, WATCH_STDOUT);
			if (job->watch[WATCH_STDERR].revents)
				forward(job, WATCH_STDERR);
			if (job->watch[WATCH_EXIT].revents)
				reap(job);
		}
		if (watches[0].revents)
			obey();
	}
}
