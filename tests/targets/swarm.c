/*
 * swarm URL TOKEN_FILE AGENTS INTERVAL_MS: that many agents, each with a thread and a connection of its own.
 * Each seals a batch in every interval, and sends and backs off as the real sender does. Every tenth batch
 * has a crash.
 *
 * For each line on standard input it prints, as JSON, its counts so far. The line "stop" ends the sealing,
 * and the end of the input ends the program.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "agent/uplink/origin.h"
#include "agent/uplink/profiles.h"
#include "agent/uplink/sender.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "proto/clocks.h"
#include "proto/rpc/client.h"

#define STACK_SIZE (256 * FS_KIB)

enum {
	STACKS_IN_A_BATCH = 10,
	FUNCTIONS = 100,
	BATCHES_FOR_A_CRASH = 10,
	BUGS = 4,
};

static struct {
	const char *url;
	struct fs_credentials credentials;
	int64_t interval;
	atomic_int_fast64_t sealing_until;
	atomic_uint_fast64_t connected, finished, batches, samples, crashes, failures, duplicates;
} swarm = { .sealing_until = FS_NEVER };

struct agent {
	unsigned number;
	char name[32];
	struct fs_origin origin;
	struct fs_rpc_client *client;
	bool is_connected;
};

static void sleep_until(int64_t time)
{
	struct timespec until = { time / FS_SECOND, time % FS_SECOND };
	clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &until, NULL);
}

static struct fs_error *make_stack(struct fs_arena *arena, unsigned function, struct fs_stack *ret)
{
	const char *names[] = { fs_arena_printf(arena, "handle_%u", function), "serve", "main" };
	*ret = (struct fs_stack){ 0 };
	FS_NEED(names[0] && FS_ARENA_NEW(arena, ret->frames, FS_COUNT(names)));
	for (size_t i = 0; i < FS_COUNT(names); i++) {
		struct fs_frame frame = {
			.function = names[i], .module = "shop", .runtime = "native", .file = ""
		};
		FS_TRY(fs_frame_seal(&frame));
		FS_NEED(ret->frames[ret->frame_count++] = fs_frame_dup(arena, &frame));
	}
	return NULL;
}

/* In the batch's first stack. */
static struct fs_error *add_crash(struct fs_arena *arena, Fs__Batch *batch)
{
	Fs__Crash *crash;
	Fs__Thread *thread;
	FS_NEED(FS_MESSAGE_NEW(arena, crash, crash) && FS_MESSAGE_NEW(arena, thread, thread) &&
		FS_ARENA_NEW(arena, crash->threads, 1) && FS_ARENA_NEW(arena, batch->crashes, 1));
	thread->crashed = true;
	thread->stack = batch->stacks[0]->definition;
	FS_NEED(FS_ARENA_NEW(arena, thread->places, thread->stack->n_frames));
	for (; thread->n_places < thread->stack->n_frames; thread->n_places++)
		FS_NEED(FS_MESSAGE_NEW(arena, thread->places[thread->n_places], place));
	crash->kind = "segfault";
	crash->boot_ns = batch->sealed->boot_ns;
	crash->workload = batch->profiles[0]->workload;
	crash->frames = batch->frames;
	crash->n_frames = batch->n_frames;
	crash->threads[crash->n_threads++] = thread;
	batch->crashes[batch->n_crashes++] = crash;
	swarm.crashes++;
	return NULL;
}

/* Its deaths have no ID, so only the batch's identity keeps a repeat from counting twice. */
static struct fs_error *fill(const struct agent *agent, struct fs_profiles *profiles, Fs__Batch *batch)
{
	struct fs_profile *profile = NULL;
	unsigned turn = agent->number + (unsigned)batch->sequence;
	FS_TRY(fs_profiles_get(profiles, &(struct fs_hash){ 0 }, &profile));
	FS_NEED(FS_MESSAGE_NEW(&profiles->arena, profile->message->workload, workload));
	profile->message->workload->service = "shop";
	profile->message->period_ns = FS_SECOND / 19;
	for (unsigned i = 0; i < STACKS_IN_A_BATCH; i++) {
		struct fs_stack stack;
		unsigned function = i ? BUGS + (turn + i) % FUNCTIONS : turn / BATCHES_FOR_A_CRASH % BUGS;
		FS_TRY(make_stack(&profiles->arena, function, &stack));
		FS_TRY(fs_profiles_add(profiles, profile, "", &stack, i + 1));
		swarm.samples += i + 1;
	}
	FS_TRY(fs_profiles_export(profiles, batch));
	return turn % BATCHES_FOR_A_CRASH ? NULL : add_crash(&profiles->arena, batch);
}

/* Returns once it is acknowledged, and the pause that the aggregator asked for with that. */
static int64_t deliver(struct agent *agent, const Fs__PushRequest *request)
{
	for (unsigned failures = 1;; failures++) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		struct fs_rpc_call call = { .service = &fs__ingest__descriptor,
					    .method = "Push",
					    .request = &request->base,
					    .timeout = FS_SENDER_CALL_TIMEOUT,
					    .arena = &arena };
		bool failed = fs_log_failure(FS_LOG_INFO, "send_failed", fs_rpc_call(agent->client, &call));
		swarm.connected += (uint64_t)(!failed - agent->is_connected);
		agent->is_connected = !failed;
		if (!failed) {
			swarm.duplicates += ((const Fs__PushReply *)call.reply)->duplicate;
			return call.retry_after;
		}
		swarm.failures++;
		int64_t backoff = fs_sender_backoff(failures);
		sleep_until(fs_clock_boot() + FS_MAX(backoff, call.retry_after));
	}
}

static struct fs_error *seal_and_deliver(struct agent *agent)
{
	FS_AUTO(profiles) struct fs_profiles profiles = { 0 };
	Fs__Clocks clocks;
	Fs__Batch batch = FS__BATCH__INIT;
	fs_origin_seal(&agent->origin, &clocks, &batch);
	FS_TRY(fill(agent, &profiles, &batch));
	Fs__AgentStatus status = FS__AGENT_STATUS__INIT;
	status.host = batch.host;
	status.version = FS_VERSION;
	status.flush_ms = (uint32_t)(swarm.interval / FS_MILLISECOND);
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	request.batch = &batch;
	request.status = &status;
	int64_t pause = deliver(agent, &request);
	swarm.batches++;
	sleep_until(fs_clock_boot() + pause);
	return NULL;
}

/* The intervals that pass during an outage are its backlog. */
static void *run_agent(void *context)
{
	struct agent *agent = context;
	for (int64_t due = fs_clock_boot(); due < swarm.sealing_until; due += swarm.interval) {
		sleep_until(due);
		if (fs_log_failure(FS_LOG_ERROR, "sealing_failed", seal_and_deliver(agent)))
			_exit(1);
	}
	swarm.finished++;
	return NULL;
}

static struct fs_error *start_agent(struct agent *agent, unsigned number, const pthread_attr_t *attributes)
{
	*agent = (struct agent){ .number = number, .origin.host = FS__HOST__INIT };
	snprintf(agent->name, sizeof agent->name, "swarm-%05u", number);
	agent->origin.host.name = agent->origin.host.machine_id = agent->name;
	fs_random_bytes(agent->origin.run, sizeof agent->origin.run);
	FS_TRY(fs_rpc_client_open(swarm.url, &swarm.credentials, &agent->client));
	pthread_t thread;
	int result = pthread_create(&thread, attributes, run_agent, agent);
	return result ? fs_error_os(result, "start agent %u", number) : NULL;
}

static struct fs_error *run(int argc, char **argv)
{
	static struct fs_arena arena;
	if (argc != 5)
		return fs_error_new(FS_USAGE, "usage: swarm URL TOKEN_FILE AGENTS INTERVAL_MS");
	unsigned count = (unsigned)strtoul(argv[3], NULL, 10);
	swarm.url = argv[1];
	swarm.interval = strtol(argv[4], NULL, 10) * FS_MILLISECOND;
	FS_TRY(fs_credentials_load(&arena, argv[2], &swarm.credentials));
	signal(SIGPIPE, SIG_IGN);
	fs_raise_file_limit();
	struct agent *agents;
	FS_NEED(FS_ARENA_NEW(&arena, agents, count));
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	for (unsigned i = 0; i < count; i++)
		FS_TRY(start_agent(&agents[i], i, &attributes));
	for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
		if (fs_equal(line, "stop\n"))
			swarm.sealing_until = fs_clock_boot();
		printf("{\"finished\": %" PRIu64 ", ",
		       swarm.finished); /* first, so the others are final if it is */
		printf("\"connected\": %" PRIu64 ", \"batches\": %" PRIu64 ", \"samples\": %" PRIu64
		       ", \"crashes\": %" PRIu64 ", \"failures\": %" PRIu64 ", \"duplicates\": %" PRIu64
		       "}\n",
		       swarm.connected, swarm.batches, swarm.samples, swarm.crashes, swarm.failures,
		       swarm.duplicates);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	_exit(fs_exit_status("swarm", run(argc, argv))); /* its agents may be in mid-call */
}
