#include "aggregator/intake/debuginfod.h"

#include "aggregator/alert/http.h"
#include "aggregator/sharing/mirror.h"
#include "common/base/log.h"
#include "common/base/map.h"
#include "common/base/text.h"

/* Between two tries. Symbols are often published a little after the deployment. */
#define RETRY_MIN FS_MINUTE
#define RETRY_MAX FS_DAY

enum {
	BUILDS_MAX = 1 << 16
};

struct wish {
	struct fs_build build;
	char *module;
	int64_t due;	     /* on the boot clock; FS_NEVER once the library has it */
	int64_t interval;    /* before the present try */
	int64_t not_before;  /* even for a crash */
	int64_t delay_until; /* 0 unless a crash has asked for the coming try */
};

struct fs_debuginfod {
	struct fs_intake *intake;
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	pthread_t thread;
	bool has_thread, may_delay;
	struct fs_map wishes; /* by build; only the thread removes one */
	FS_ARRAY(struct fs_rpc_waiter) waiters;
};

/* Under the mutex. NULL if the frame has no use for symbols, or there is no room. */
static struct wish *add_wish(struct fs_debuginfod *debuginfod, const Fs__Frame *frame)
{
	if (*frame->function || !frame->build_id.len)
		return NULL;
	struct fs_build build = fs_build_of(frame->build_id.data, frame->build_id.len);
	struct wish *wish = fs_map_get(&debuginfod->wishes, &build, sizeof build);
	if (wish || !build.size || fs_map_count(&debuginfod->wishes) >= BUILDS_MAX ||
	    strlen(frame->module) > FS_MODULE_MAX)
		return wish;
	wish = fs_map_put(&debuginfod->wishes, &build, sizeof build, sizeof *wish, NULL);
	if (wish)
		*wish = (struct wish){ build, strdup(frame->module), .due = 0 };
	pthread_cond_signal(&debuginfod->changed);
	return wish;
}

/* Under the mutex. */
static bool hurry(struct fs_debuginfod *debuginfod, struct wish *wish)
{
	int64_t now = fs_clock_boot();
	if (wish && !wish->delay_until && wish->due != FS_NEVER && now >= wish->not_before) {
		wish->due = 0;
		wish->delay_until = now + debuginfod->intake->settings->debuginfod_wait;
		pthread_cond_signal(&debuginfod->changed);
	}
	return wish && now < wish->delay_until;
}

bool fs_debuginfod_delays(void *context, const Fs__Batch *batch, struct fs_rpc_waiter waiter)
{
	struct fs_debuginfod *debuginfod = context;
	if (!debuginfod->has_thread)
		return false;
	FS_LOCK(&debuginfod->mutex);
	bool delays = false;
	for (size_t i = 0; i < batch->n_frames; i++)
		add_wish(debuginfod, batch->frames[i]);
	for (size_t i = 0; i < batch->n_throws; i++)
		for (size_t j = 0; j < batch->throws[i]->n_frames; j++)
			add_wish(debuginfod, batch->throws[i]->frames[j]);
	for (size_t i = 0; i < batch->n_crashes; i++)
		for (size_t j = 0; j < batch->crashes[i]->n_frames; j++)
			delays |= hurry(debuginfod, add_wish(debuginfod, batch->crashes[i]->frames[j]));
	return delays && debuginfod->may_delay && fs_array_push(&debuginfod->waiters, waiter);
}

void fs_debuginfod_wake(struct fs_debuginfod *debuginfod, bool for_good)
{
	FS_LOCK(&debuginfod->mutex);
	FS_ARRAY_EACH(waiter, &debuginfod->waiters)
		fs_rpc_wake(*waiter);
	debuginfod->waiters.count = 0;
	debuginfod->may_delay &= !for_good;
}

struct errand {
	struct fs_intake *intake;
	const struct fs_build *build;
	const char *module;
	bool is_shared;
	bool was_refused; /* a server has a file, and it is of no use */
};

static void fetch_shared(void *context, const struct fs_build *build);

/* FS_GONE: the server has none. */
static struct fs_error *fetch_from(struct errand *errand, const char *server, const char *artifact)
{
	struct fs_intake *intake = errand->intake;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(http) struct fs_http *http = NULL;
	FS_AUTO(draft_file) struct fs_draft_file file = { .fd = -1 };
	struct fs_file_name id = fs_library_name(errand->build, FS_IN_USE);
	const char *url = fs_arena_printf(&arena, "%s%sbuildid/%s/%s", server,
					  fs_ends_with(server, "/") ? "" : "/", id.text, artifact);
	FS_NEED(url);
	Fs__SymbolFile about = FS__SYMBOL_FILE__INIT;
	about.build_id = fs_bytes(errand->build->id, errand->build->size);
	about.name = errand->module;
	about.source = "debuginfod";
	uint64_t room = fs_intake_room(intake);
	FS_TRY(fs_http_open(url, &intake->stopping, &http));
	FS_TRY(fs_draft_file_open(intake, &file));
	struct fs_error *error =
		fs_http_download(http, file.fd, FS_MIN(room, intake->settings->size_max), &about.size);
	struct fs_offer offer = { &file, &about, errand->is_shared ? NULL : fetch_shared, errand };
	error = error ?: fs_intake_take(intake, &offer, &arena, &(Fs__UploadReply)FS__UPLOAD_REPLY__INIT);
	errand->was_refused |= error && (error->code == FS_MALFORMED || error->code == FS_LIMIT);
	return error ? fs_error_wrap(error, "the %s of %s, build ID %s", artifact, errand->module, id.text)
		     : NULL;
}

/* A server counts a file with symbols and no DWARF only as an executable. */
static bool fetch(struct errand *errand)
{
	static const char *const artifacts[] = { "debuginfo", "executable" };
	const struct fs_strings *servers = &errand->intake->settings->debuginfods;
	for (size_t i = 0; i < (errand->is_shared ? 1 : FS_COUNT(artifacts)); i++) {
		for (size_t j = 0; j < servers->count && !errand->intake->stopping; j++) {
			FS_AUTO(error)
			struct fs_error *error = fetch_from(errand, servers->items[j], artifacts[i]);
			if (!error)
				return true;
			if (error->code != FS_GONE && !errand->intake->stopping)
				fs_log_failure(FS_LOG_WARNING, "debuginfod_failed", fs_take(error));
		}
	}
	return false;
}

static void fetch_shared(void *context, const struct fs_build *build)
{
	const struct errand *errand = context;
	fetch(&(struct errand){ errand->intake, build, errand->module, .is_shared = true });
}

/* What a crash has asked for goes first. NULL when the intake stops. */
static struct wish *await_wish(struct fs_debuginfod *debuginfod)
{
	FS_LOCK(&debuginfod->mutex);
	while (!debuginfod->intake->stopping) {
		struct wish *next = NULL;
		FS_MAP_EACH(struct wish, wish, &debuginfod->wishes)
			if (!next || (FS_COMPARE(wish->delay_until, next->delay_until)
					      ?: FS_COMPARE(next->due, wish->due)) > 0)
				next = wish;
		if (next && next->due <= fs_clock_boot())
			return next;
		fs_wait_until(&debuginfod->changed, &debuginfod->mutex,
			      FS_MIN(next ? next->due : FS_NEVER, fs_clock_boot() + FS_HOUR));
	}
	return NULL;
}

static void grant(struct fs_debuginfod *debuginfod, struct wish *wish)
{
	struct errand errand = { debuginfod->intake, &wish->build, wish->module ?: "", .is_shared = false };
	fs_error_free(fs_mirror_catch_up(errand.intake->library->mirror)); /* at worst it is fetched twice */
	FS_AUTO(tables)
	struct fs_tables tables = fs_tables_open(errand.intake->library, errand.build, FS_IN_USE);
	bool is_there = tables.fd >= 0 || fetch(&errand);
	FS_LOCK(&debuginfod->mutex);
	int64_t now = fs_clock_boot();
	wish->interval =
		errand.was_refused ? RETRY_MAX : FS_MIN(FS_MAX(2 * wish->interval, RETRY_MIN), RETRY_MAX);
	wish->due = is_there ? FS_NEVER : now + wish->interval;
	wish->not_before = now + (errand.was_refused ? FS_HOUR : RETRY_MIN);
	wish->delay_until = 0;
	/* The next frame of its build wishes for it again. */
	if (fs_map_count(&debuginfod->wishes) > BUILDS_MAX / 2 && (is_there || wish->interval == RETRY_MAX)) {
		free(wish->module);
		fs_map_remove(&debuginfod->wishes, wish);
	}
}

static struct fs_error *recall_frame(void *context, const Fs__Frame *frame)
{
	struct fs_debuginfod *debuginfod = context;
	FS_LOCK(&debuginfod->mutex);
	add_wish(debuginfod, frame);
	return debuginfod->intake->stopping ? fs_error_new(FS_UNAVAILABLE, "the aggregator is stopping")
					    : NULL;
}

static struct fs_error *recall_report(void *context, const struct fs_stored_report *report)
{
	for (size_t i = 0; report->crash && i < report->crash->n_frames; i++)
		FS_TRY(recall_frame(context, report->crash->frames[i]));
	return NULL;
}

static void *work(void *context)
{
	struct fs_debuginfod *debuginfod = context;
	struct fs_store *store = debuginfod->intake->store;
	FS_AUTO(error)
	struct fs_error *error =
		store->ops->visit_reports(store, (struct fs_report_choice){ 0 }, recall_report, debuginfod)
			?: store->ops->visit_frames(store, recall_frame, debuginfod);
	if (!debuginfod->intake->stopping)
		fs_log_failure(FS_LOG_WARNING, "debuginfod_failed", fs_take(error));
	for (struct wish *wish; (wish = await_wish(debuginfod));) {
		grant(debuginfod, wish);
		fs_debuginfod_wake(debuginfod, false);
	}
	return NULL;
}

struct fs_error *fs_debuginfod_open(struct fs_intake *intake, struct fs_debuginfod **ret)
{
	FS_AUTO(free) struct fs_debuginfod *debuginfod = malloc(sizeof *debuginfod);
	FS_NEED(debuginfod);
	*debuginfod = (struct fs_debuginfod){ intake, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
					      .has_thread = intake->settings->debuginfods.count,
					      .may_delay = true };
	int result = debuginfod->has_thread ? pthread_create(&debuginfod->thread, NULL, work, debuginfod) : 0;
	if (result)
		return fs_error_os(result, "start the thread for debuginfod");
	*ret = fs_take(debuginfod);
	return NULL;
}

void fs_debuginfod_close(struct fs_debuginfod *debuginfod)
{
	if (!debuginfod)
		return;
	pthread_mutex_lock(&debuginfod->mutex);
	debuginfod->intake->stopping = true;
	pthread_cond_signal(&debuginfod->changed);
	pthread_mutex_unlock(&debuginfod->mutex);
	if (debuginfod->has_thread)
		pthread_join(debuginfod->thread, NULL);
	FS_MAP_EACH(struct wish, wish, &debuginfod->wishes)
		free(wish->module);
	fs_map_fini(&debuginfod->wishes);
	fs_array_fini(&debuginfod->waiters);
	free(debuginfod);
}
