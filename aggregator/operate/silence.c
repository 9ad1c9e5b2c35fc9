#include "aggregator/operate/silence.h"

#include "aggregator/policy/roll.h"
#include "common/base/health.h"
#include "common/base/log.h"

#define LOOKS_IN_A_SILENCE 4
#define INTERVAL_MIN (100 * FS_MILLISECOND)
#define INTERVAL_MAX (10 * FS_SECOND)

struct fs_silence {
	struct fs_store *store;
	struct fs_dispatcher *dispatcher;
	struct fs_roll roll;
	pthread_t thread;
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	bool stopping;
};

static struct fs_error *look(struct fs_silence *silence)
{
	struct fs_store *store = silence->store;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_host_records hosts = { 0 };
	FS_AUTO(array) fs_agent_records silent = { 0 };
	FS_TRY(store->ops->list_hosts(store, &arena, &hosts));
	int64_t now = fs_clock_wall(), last_heard = 0;
	FS_ARRAY_EACH(host, &hosts)
		last_heard = FS_MAX(last_heard, host->summary->last_seen_ns);
	bool refuses_profiles = fs_health_is_ill(FS_HEALTH_OF_PROFILES);
	fs_roll_begin(&silence->roll, fs_clock_boot(),
		      refuses_profiles || !fs_health_is_ill(FS_HEALTH_OF_STORE), now - last_heard);
	if (refuses_profiles)
		fs_roll_note_refusals(&silence->roll);
	FS_ARRAY_EACH(host, &hosts) {
		for (size_t i = 0; i < host->agent_count; i++) {
			const struct fs_agent_record *agent = &host->agents[i];
			bool is_silent = false;
			if (agent->presence == FS_AGENT_EXPECTED)
				FS_TRY(fs_roll_call(&silence->roll, agent->status, agent->last_seen,
						    &is_silent));
			FS_NEED(!is_silent || fs_array_push(&silent, *agent));
		}
	}
	fs_roll_end(&silence->roll);
	if (!silent.count)
		return NULL;
	FS_TRY(store->ops->raise_silences(store, fs_dispatcher_alerting(silence->dispatcher), &silent, now));
	fs_dispatcher_wake(silence->dispatcher);
	FS_ARRAY_EACH(agent, &silent) {
		char time[FS_TIME_TEXT_MAX];
		if (agent->presence == FS_AGENT_SILENT)
			fs_log(FS_LOG_WARNING, "agent_silent", "on %s, last heard at %s",
			       agent->status->host->name, fs_format_time(agent->last_seen, time));
	}
	return NULL;
}

/* False when it is to stop. */
static bool pause_looking(struct fs_silence *silence)
{
	int64_t until = fs_clock_boot() + silence->roll.interval;
	FS_LOCK(&silence->mutex);
	while (!silence->stopping && fs_wait_until(&silence->changed, &silence->mutex, until))
		;
	return !silence->stopping;
}

static void *run(void *context)
{
	do
		fs_log_failure(FS_LOG_ERROR, "silence_unchecked", look(context));
	while (pause_looking(context));
	return NULL;
}

struct fs_error *fs_silence_start(struct fs_store *store, struct fs_dispatcher *dispatcher,
				  struct fs_silence **ret)
{
	int64_t patience = fs_dispatcher_alerting(dispatcher)->rules.silence;
	*ret = NULL;
	if (!patience)
		return NULL;
	FS_AUTO(free) struct fs_silence *silence = malloc(sizeof *silence);
	FS_NEED(silence);
	*silence = (struct fs_silence){
		.store = store,
		.dispatcher = dispatcher,
		.roll = { .patience = patience,
			  .interval =
				  FS_MAX(FS_MIN(patience / LOOKS_IN_A_SILENCE, INTERVAL_MAX), INTERVAL_MIN) },
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	int result = pthread_create(&silence->thread, NULL, run, silence);
	if (result)
		return fs_error_os(result, "start the thread that looks for silent agents");
	*ret = fs_take(silence);
	return NULL;
}

void fs_silence_stop(struct fs_silence *silence)
{
	if (!silence)
		return;
	pthread_mutex_lock(&silence->mutex);
	silence->stopping = true;
	pthread_cond_signal(&silence->changed);
	pthread_mutex_unlock(&silence->mutex);
	pthread_join(silence->thread, NULL);
	fs_roll_fini(&silence->roll);
	free(silence);
}
