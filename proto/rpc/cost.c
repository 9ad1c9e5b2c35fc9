#include "proto/rpc/cost.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/meter.h"
#include "proto/quota.h"

/* Of CPU time. */
#define SLOW_AFTER (250 * FS_MILLISECOND)
#define LOOK_INTERVAL (50 * FS_MILLISECOND)

enum {
	SLOW_NICENESS = 10
};

static struct fs_error *explain(const struct fs_meter *meter, const struct fs_rpc_exchange *exchange)
{
	const struct fs_rpc_cost *cost = exchange->service->cost;
	char time[FS_TIME_TEXT_MAX];
	if (meter->trip == FS_METER_ROWS)
		return fs_quota_refuse(FS_QUOTA_QUERY_ROWS,
				       fs_error_new(FS_LIMIT,
						    "the query reads more than the limit of %" PRIu64 " rows",
						    cost->rows));
	if (meter->trip == FS_METER_MEMORY)
		return fs_quota_refuse(FS_QUOTA_QUERY_MEMORY,
				       fs_error_new(FS_LIMIT,
						    "the query needs more than the limit of %" PRIu64 " MB",
						    cost->memory / FS_MIB));
	if (meter->trip == FS_METER_ABANDONED) {
		fs_log(FS_LOG_INFO, "query_abandoned", "%s has stopped, as its caller has gone",
		       exchange->method->name);
		return fs_error_new(FS_GONE, "the caller has gone");
	}
	if (meter->deadline < exchange->context.deadline)
		return fs_quota_refuse(FS_QUOTA_QUERY_TIME,
				       fs_error_new(FS_LIMIT, "the query takes longer than the limit of %s",
						    fs_format_duration(cost->time, time)));
	return fs_error_remedy(fs_error_new(FS_TIMEOUT, "the query ran past its deadline"),
			       "narrow it with --since or --service, or raise --timeout");
}

struct metered_call {
	const struct fs_rpc_routes *routes;
	struct fs_rpc_exchange *exchange;
	const atomic_bool *caller_gone;
	bool is_second;
	atomic_int tid;
};

static struct fs_error *invoke_metered(const struct fs_rpc_routes *routes, struct fs_rpc_exchange *exchange,
				       const atomic_bool *caller_gone)
{
	const struct fs_rpc_cost *cost = exchange->service->cost;
	struct fs_meter meter = { FS_MIN(exchange->context.deadline, fs_clock_boot() + cost->time),
				  cost->rows, (int64_t)cost->memory, .abandoned = caller_gone };
	fs_meter_run(&meter);
	struct fs_error *error = fs_meter_check() ? fs_rpc_invoke(routes, exchange) : NULL;
	fs_meter_run(NULL);
	if (!meter.trip)
		return error;
	/* Also after a success: what does without an allocation may have left something out. */
	fs_error_free(error);
	return explain(&meter, exchange);
}

static void give_way(pid_t tid)
{
	setpriority(PRIO_PROCESS, (id_t)tid, getpriority(PRIO_PROCESS, 0) + SLOW_NICENESS);
}

static void *run(void *context)
{
	struct metered_call *call = context;
	call->tid = gettid();
	if (call->is_second)
		give_way(call->tid);
	return invoke_metered(call->routes, call->exchange, call->caller_gone);
}

static bool is_slow(pthread_t thread)
{
	clockid_t clock;
	struct timespec used;
	return pthread_getcpuclockid(thread, &clock) == 0 && clock_gettime(clock, &used) == 0 &&
	       used.tv_sec * FS_SECOND + used.tv_nsec >= SLOW_AFTER;
}

/* False if the call has ended first. */
static bool await_slowness(pthread_t thread, void **ret_error)
{
	while (!is_slow(thread)) {
		int64_t until = fs_clock_boot() - fs_clock_suspended() + LOOK_INTERVAL;
		if (pthread_clockjoin_np(thread, ret_error, CLOCK_MONOTONIC,
					 &(struct timespec){ until / FS_SECOND, until % FS_SECOND }) == 0)
			return false;
	}
	return true;
}

/* Whether a call runs at the full priority. */
static atomic_bool one_hurries;

static struct fs_error *await_first(struct metered_call *call, pthread_t thread)
{
	void *error = NULL;
	bool runs_on = await_slowness(thread, &error);
	one_hurries = false;
	if (!runs_on)
		return error;
	give_way(call->tid);
	pthread_join(thread, &error);
	return error;
}

/*
 * A slow call gives way to ingestion, and so does one that starts beside another that has not yet. It has a
 * thread of its own, as a priority cannot be raised again.
 */
struct fs_error *fs_rpc_invoke_within_cost(const struct fs_rpc_routes *routes,
					   struct fs_rpc_exchange *exchange, const atomic_bool *caller_gone)
{
	if (!exchange->service->cost)
		return fs_rpc_invoke(routes, exchange);
	struct metered_call call = { routes, exchange, caller_gone, atomic_exchange(&one_hurries, true), 0 };
	pthread_t thread;
	if (pthread_create(&thread, NULL, run, &call) != 0) {
		if (!call.is_second)
			one_hurries = false;
		return invoke_metered(routes, exchange, caller_gone);
	}
	if (!call.is_second)
		return await_first(&call, thread);
	void *error = NULL;
	pthread_join(thread, &error);
	return error;
}
