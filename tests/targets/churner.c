/* A host that never settles: short processes of ever new builds, and stacks that never repeat. */
#include <elf.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "target.h"

enum {
	NAMES = 200,
	RUNS_OF_A_BUILD = 10,
	RUNS_FOR_A_CRASH = 47,
	PATH_LENGTH = 16
};

static int *volatile nowhere;
static volatile bool stumbles;

static void KEEP work(char **arguments)
{
	SPIN(300000);
	if (arguments[0])
		*nowhere = 1;
}

typedef void turn(uint64_t path, unsigned steps);
static turn north, east, south, west, up, down, in, out;
static turn *const turns[] = { north, east, south, west, up, down, in, out };

/* Each octal digit of `path` chooses a function, and the lowest the innermost. */
static inline __attribute__((always_inline)) void descend(uint64_t path, unsigned steps)
{
	if (steps)
		turns[(path >> 3 * (steps - 1)) % 8](path, steps - 1);
	else if (stumbles)
		*nowhere = 1;
	else
		SPIN(100000);
}

#define TURN(name)                                                                                           \
	static void KEEP name(uint64_t path, unsigned steps)                                                 \
	{                                                                                                    \
		SPIN(1);                                                                                     \
		descend(path, steps);                                                                        \
	}
TURN(north)
TURN(east)
TURN(south)
TURN(west)
TURN(up)
TURN(down)
TURN(in)
TURN(out)

/* Whether the test has sent a line or closed the pipe, within the time. */
static bool is_told_to_stop(int milliseconds)
{
	return poll(&(struct pollfd){ .events = POLLIN }, 1, milliseconds) > 0;
}

static void wander(char **arguments)
{
	(void)arguments;
	for (uint64_t path = 1; !is_told_to_stop(4); path = path * 6364136223846793005U + 1)
		descend(path >> 16, PATH_LENGTH);
}

/* stumble NUMBER: crashes at the end of the path with that number. */
static void stumble(char **arguments)
{
	stumbles = true;
	descend(strtoul(arguments[0], NULL, 10), 5);
}

static void need(bool condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(1);
	}
}

/* Replaces one of the folder's programs by a copy of this one with a build ID of its own. */
static void write_build(const char *path, long number)
{
	static char image[1 << 18];
	static ssize_t size;
	if (!size) {
		int own = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
		size = read(own, image, sizeof image);
		need(size > 0 && size < (ssize_t)sizeof image && close(own) == 0, "read own program");
	}
	const uint32_t note[] = { 4, 20, NT_GNU_BUILD_ID };
	char *found = memmem(image, (size_t)size, note, sizeof note);
	need(found, "find the build ID");
	memcpy(found + sizeof note + 4, &number, sizeof number);
	unlink(path);
	int copy = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0755);
	need(write(copy, image, (size_t)size) == size && close(copy) == 0, path);
}

static long reap_crashes(int flags)
{
	long crashes = 0;
	for (int status; waitpid(-1, &status, flags) > 0;)
		crashes += WIFSIGNALED(status);
	return crashes;
}

static long milliseconds_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* churn RATE FOLDER: until it is told to stop. Then it says how many processes, builds and crashes it made.
 */
static void churn(char **arguments)
{
	long rate = strtol(arguments[0], NULL, 10), start = milliseconds_now(), runs = 0, builds = 0,
	     crashes = 0;
	char path[4096];
	for (long early = 0; !is_told_to_stop(early > 0 ? (int)early : 0);
	     early = start + ++runs * 1000 / rate - milliseconds_now()) {
		if (runs % RUNS_OF_A_BUILD == 0) {
			snprintf(path, sizeof path, "%s/job-%ld", arguments[1], builds % NAMES);
			write_build(path, builds++);
		}
		pid_t child = fork();
		need(child >= 0, "fork");
		if (!child) {
			execl(path, path, "work", runs % RUNS_FOR_A_CRASH ? NULL : "crash", NULL);
			_exit(127);
		}
		crashes += reap_crashes(WNOHANG);
	}
	printf("%ld %ld %ld\n", runs, builds, crashes + reap_crashes(0));
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct mode modes[] = {
		{ "churn", churn }, { "wander", wander }, { "stumble", stumble }, { "work", work }, { 0 }
	};
	return run_mode(modes, argv);
}
