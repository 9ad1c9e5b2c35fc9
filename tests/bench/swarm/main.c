/*
 * swarm URL TOKEN_FILE AGENTS INTERVAL_MS [RECORDING]
 *
 * That many agents, each with a TLS connection of its own to an aggregator on loopback. Each seals a batch in
 * every interval. With a recording they start evenly over two intervals, and each has a long poll. Without
 * one they start at once, and their batches are made up.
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
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "tests/bench/swarm/swarm.h"

#define LOOPBACK "tls+tcp://127.0.0.1:"

enum {
	AT_ONCE = 32,
	BACKLOGS_AT_ONCE = 4,
};

struct swarm swarm = { .sealing_until = FS_NEVER };
static struct agent *agents;
/* When each agent has to run: for its backlog, and for all else. */
static struct round {
	int64_t *wakes;
	unsigned next;
} backlogs, others;
static unsigned agent_count;

void need(struct fs_error *error)
{
	if (error)
		_exit(fs_exit_status("swarm", error));
}

static void print_waits(void)
{
	static const double shares[] = { 0.5, 0.99, 1 };
	uint64_t all = 0, seen = 0;
	for (size_t ms = 0; ms <= WAIT_MS_MAX; ms++)
		all += swarm.waits[ms];
	printf("\"waits\": %" PRIu64 ", ", all);
	for (size_t ms = 0, i = 0; all && i < FS_COUNT(shares); ms++)
		for (seen += swarm.waits[ms]; i < FS_COUNT(shares) && (double)seen >= shares[i] * (double)all;
		     i++)
			printf("\"wait_%.0f\": %zu, ", 100 * shares[i], ms + 1);
	memset(swarm.waits, 0, sizeof swarm.waits);
}

/* By host: when its last crash could first have been sent, in seconds on the boot clock. */
static void print_crashes(void)
{
	const char *comma = "";
	printf("\"crash_ready\": {");
	for (unsigned i = 0; i < agent_count; i++) {
		if (!agents[i].crash_ready)
			continue;
		printf("%s\"%s\": %.3f", comma, agents[i].host.name,
		       (double)agents[i].crash_ready / FS_SECOND);
		comma = ", ";
	}
	printf("}, ");
}

static void print_counts(void)
{
	uint64_t finished = 0, connected = 0, polling = 0;
	for (unsigned i = 0; i < agent_count; i++) {
		finished += has_finished(&agents[i]);
		connected += agents[i].is_connected;
		polling += agents[i].is_polling;
	}
	const struct {
		const char *name;
		uint64_t value;
	} counts[] = {
		{ "finished", finished },
		{ "connected", connected },
		{ "polling", polling },
		{ "sealed", swarm.sealed },
		{ "batches", swarm.batches },
		{ "backlog", swarm.backlog },
		{ "samples", swarm.samples },
		{ "crashes", swarm.deaths },
		{ "failures", swarm.failures },
		{ "refusals", swarm.refusals },
		{ "duplicates", swarm.duplicates },
	};
	for (size_t i = 0; i < FS_COUNT(counts); i++)
		printf("%s\"%s\": %" PRIu64, i ? ", " : "", counts[i].name, counts[i].value);
}

static void obey(const char *line)
{
	static uint32_t bugs;
	unsigned number = (unsigned)strtoul(line + strcspn(line, " "), NULL, 10);
	if (fs_equal(line, "stop\n"))
		swarm.sealing_until = fs_clock_boot();
	for (unsigned i = 0; number && i < agent_count; i++) {
		if (fs_starts_with(line, "backlog "))
			add_backlog(&agents[i], number);
		else if (fs_starts_with(line, "crash ") && i % number == 0)
			add_crash(&agents[i], ++bugs);
		else
			continue;
		others.wakes[i] = 0;
	}
	printf("{");
	if (fs_equal(line, "waits\n")) {
		print_waits();
		print_crashes();
	}
	print_counts();
	printf("}\n");
	fflush(stdout);
}

static void wake(size_t number, bool sends_backlog)
{
	others.wakes[number] = run_agent(&agents[number], sends_backlog);
	backlogs.wakes[number] = next_backlog(&agents[number]);
}

/* True if more may be due. */
static bool wake_some(struct round *round, unsigned most)
{
	int64_t now = fs_clock_boot();
	for (unsigned seen = 0; most && seen < agent_count; seen++) {
		if (round->wakes[round->next] <= now) {
			wake(round->next, round == &backlogs);
			most--;
		}
		round->next = round->next + 1 < agent_count ? round->next + 1 : 0;
	}
	return !most;
}

/* How many; -1 at the end of the input. Its writer waits for each answer, so no line stays in stdio's buffer.
 */
static int take_events(int timeout_ms)
{
	struct epoll_event events[AT_ONCE];
	int count = epoll_wait(swarm.epoll, events, FS_COUNT(events), timeout_ms);
	for (int i = 0; i < count; i++) {
		struct agent *agent = events[i].data.ptr;
		char line[32];
		if (agent)
			wake((size_t)(agent - agents), false);
		else if (fgets(line, sizeof line, stdin))
			obey(line);
		else
			return -1;
	}
	return FS_MAX(count, 0);
}

/* Real agents would not make one another wait. So answers go first, and a backlog gets the time that is left.
 */
static void run_all(void)
{
	bool is_busy = false;
	for (int count; (count = take_events(is_busy ? 0 : 1)) >= 0;)
		is_busy = count == AT_ONCE || wake_some(&others, AT_ONCE) ||
			  wake_some(&backlogs, BACKLOGS_AT_ONCE);
}

static struct fs_error *run(int argc, char **argv)
{
	static struct fs_arena arena;
	if (argc != 5 && argc != 6)
		return fs_error_new(FS_USAGE, "usage: swarm URL TOKEN_FILE AGENTS INTERVAL_MS [RECORDING]");
	agent_count = (unsigned)strtoul(argv[3], NULL, 10);
	swarm.interval = strtol(argv[4], NULL, 10) * FS_MILLISECOND;
	swarm.polls = argc == 6;
	swarm.crashes = !swarm.polls;
	if (!fs_starts_with(argv[1], LOOPBACK) || swarm.interval <= 0 || !agent_count)
		return fs_error_new(FS_USAGE, "the URL must be " LOOPBACK "PORT, and both numbers above 0");
	swarm.port = (uint16_t)strtoul(argv[1] + strlen(LOOPBACK), NULL, 10);
	FS_TRY(fs_credentials_load(&arena, argv[2], &swarm.credentials) ?: links_start());
	if (argc == 6)
		FS_TRY(open_recording(argv[5]));
	alarm(FS_HOUR / FS_SECOND);
	signal(SIGPIPE, SIG_IGN);
	mallopt(M_TOP_PAD, 32 * FS_MIB);
	mallopt(M_TRIM_THRESHOLD, 64 * FS_MIB);
	mallopt(M_MMAP_THRESHOLD, 16 * FS_MIB);
	fs_raise_file_limit();
	if ((swarm.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
	    epoll_ctl(swarm.epoll, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){ .events = EPOLLIN }) <
		    0)
		return fs_error_os(errno, "wait for standard input, which must be a pipe or a terminal");
	FS_NEED(FS_ARENA_NEW(&arena, agents, agent_count) &&
		FS_ARENA_NEW(&arena, others.wakes, agent_count) &&
		FS_ARENA_NEW(&arena, backlogs.wakes, agent_count));
	int64_t start = fs_clock_boot();
	for (unsigned i = 0; i < agent_count; i++)
		start_agent(&agents[i], i, start + (swarm.polls ? 2 * swarm.interval / agent_count * i : 0));
	run_all();
	return NULL;
}

int main(int argc, char **argv)
{
	_exit(fs_exit_status("swarm", run(argc, argv))); /* its agents may be in mid-call */
}
