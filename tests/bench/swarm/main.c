/*
 * swarm URL TOKEN_FILE AGENTS INTERVAL_MS [RECORDING]: that many agents, each with a connection of its own to
 *an aggregator on loopback. Each seals a batch in every interval. With a recording they start evenly over the
 *first interval, and each has a long poll. Without one they start at once, and their batches are made up.
 *
 * It answers each line on standard input with its counts so far, as JSON, after doing what the line says:
 *
 *	backlog N	gives each agent the batches of N earlier intervals
 *	crash N		gives every Nth agent a crash that no other has had
 *	waits		adds the percentiles of the waits for acknowledgements since the last such line
 *	stop		ends the sealing
 *
 * It ends with its input, or after an hour.
 */
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "tests/bench/swarm/swarm.h"

/* Of Linux 6.17, whose own table of futexes for a process has 16 slots on a small machine. */
enum {
	FUTEX_HASH = 78,
	FUTEX_HASH_SET_SLOTS = 1,
	FUTEX_SLOTS = 1 << 15
};

struct swarm swarm = { .sealing_until = FS_NEVER };
static struct agent *agents;
static unsigned agent_count;

static void print_waits(void)
{
	static const double shares[] = { 0.5, 0.99, 1 };
	static unsigned waits[WAIT_MS_MAX + 1];
	uint64_t all = 0, seen = 0;
	for (size_t ms = 0; ms <= WAIT_MS_MAX; ms++)
		all += waits[ms] = atomic_exchange(&swarm.waits[ms], 0);
	printf("\"waits\": %" PRIu64 ", ", all);
	for (size_t ms = 0, i = 0; all && i < FS_COUNT(shares); ms++)
		for (seen += waits[ms]; i < FS_COUNT(shares) && (double)seen >= shares[i] * (double)all; i++)
			printf("\"wait_%.0f\": %zu, ", 100 * shares[i], ms + 1);
}

/* By host: when its last crash could first have been sent, in seconds on the boot clock. */
static void print_crashes(void)
{
	const char *comma = "";
	printf("\"crash_ready\": {");
	for (unsigned i = 0; i < agent_count; i++) {
		FS_LOCK(&agents[i].mutex);
		if (!agents[i].crash_ready)
			continue;
		printf("%s\"%s\": %.3f", comma, agents[i].host.name,
		       (double)agents[i].crash_ready / FS_SECOND);
		comma = ", ";
	}
	printf("}, ");
}

static void obey(const char *line)
{
	static uint32_t bugs;
	unsigned number = (unsigned)strtoul(line + strcspn(line, " "), NULL, 10);
	if (fs_equal(line, "stop\n"))
		swarm.sealing_until = fs_clock_boot();
	for (unsigned i = 0; i < agent_count; i++) {
		if (fs_starts_with(line, "backlog "))
			add_backlog(&agents[i], number);
		else if (fs_starts_with(line, "crash ") && number && i % number == 0)
			add_crash(&agents[i], ++bugs);
		else if (fs_equal(line, "stop\n"))
			wake_agent(&agents[i]);
	}
	printf("{");
	if (fs_equal(line, "waits\n")) {
		print_waits();
		print_crashes();
	}
	/* "finished" is read first, so the others are final if it is. */
	const struct {
		const char *name;
		atomic_uint_fast64_t *value;
	} counts[] = {
		{ "finished", &swarm.finished },     { "connected", &swarm.connected },
		{ "polling", &swarm.polling },	     { "sealed", &swarm.sealed },
		{ "batches", &swarm.batches },	     { "backlog", &swarm.backlog },
		{ "samples", &swarm.samples },	     { "crashes", &swarm.deaths },
		{ "failures", &swarm.failures },     { "refusals", &swarm.refusals },
		{ "duplicates", &swarm.duplicates },
	};
	for (size_t i = 0; i < FS_COUNT(counts); i++)
		printf("%s\"%s\": %" PRIu64, i ? ", " : "", counts[i].name, (uint64_t)*counts[i].value);
	printf("}\n");
	fflush(stdout);
}

static bool is_loopback(const char *url)
{
	const char *host = fs_starts_with(url, "tls+") ? url + strlen("tls+") : url;
	return fs_starts_with(host, "tcp://127.0.0.1:") &&
	       !host[strlen("tcp://127.0.0.1:") + strspn(host + strlen("tcp://127.0.0.1:"), "0123456789")];
}

static struct fs_error *run(int argc, char **argv)
{
	static struct fs_arena arena;
	if (argc != 5 && argc != 6)
		return fs_error_new(FS_USAGE, "usage: swarm URL TOKEN_FILE AGENTS INTERVAL_MS [RECORDING]");
	agent_count = (unsigned)strtoul(argv[3], NULL, 10);
	swarm.url = argv[1];
	swarm.interval = strtol(argv[4], NULL, 10) * FS_MILLISECOND;
	swarm.polls = argc == 6;
	swarm.crashes = !swarm.polls;
	if (!is_loopback(swarm.url) || swarm.interval <= 0)
		return fs_error_new(FS_USAGE,
				    "the URL must be a port of 127.0.0.1, and the interval above 0");
	FS_TRY(fs_credentials_load(&arena, argv[2], &swarm.credentials));
	if (argc == 6)
		FS_TRY(open_recording(argv[5]));
	alarm(FS_HOUR / FS_SECOND);
	prctl(FUTEX_HASH, FUTEX_HASH_SET_SLOTS, FUTEX_SLOTS, 0, 0);
	signal(SIGPIPE, SIG_IGN);
	mallopt(M_TRIM_THRESHOLD, 64 * FS_MIB);
	fs_raise_file_limit();
	FS_NEED(FS_ARENA_NEW(&arena, agents, agent_count));
	int64_t start = fs_clock_boot();
	for (unsigned i = 0; i < agent_count; i++)
		FS_TRY(start_agent(&agents[i], i,
				   start + (argc == 6 ? swarm.interval / agent_count * i : 0)));
	for (char line[32]; fgets(line, sizeof line, stdin);)
		obey(line);
	return NULL;
}

int main(int argc, char **argv)
{
	_exit(fs_exit_status("swarm", run(argc, argv))); /* its agents may be in mid-call */
}
