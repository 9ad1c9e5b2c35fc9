#include <malloc.h>
#include <signal.h>

#include "aggregator/access/generated.h"
#include "aggregator/access/service.h"
#include "aggregator/access/tokens.h"
#include "aggregator/alert/dispatcher.h"
#include "aggregator/control/service.h"
#include "aggregator/databases.h"
#include "aggregator/ingest/regroup.h"
#include "aggregator/ingest/service.h"
#include "aggregator/ingest/throws.h"
#include "aggregator/intake/catcher.h"
#include "aggregator/intake/debuginfod.h"
#include "aggregator/intake/indexer.h"
#include "aggregator/intake/uploads.h"
#include "aggregator/operate/gauges.h"
#include "aggregator/operate/silence.h"
#include "aggregator/query/service.h"
#include "aggregator/relay/service.h"
#include "aggregator/settings.h"
#include "aggregator/sharing/filing.h"
#include "aggregator/sharing/journal.h"
#include "aggregator/sharing/mirror.h"
#include "aggregator/upkeep/backup.h"
#include "aggregator/upkeep/keeper.h"
#include "aggregator/upkeep/migrate.h"
#include "common/base/file.h"
#include "common/base/health.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/manual/hidden.h"
#include "common/monitor/monitor.h"
#include "common/supervisor/supervisor.h"
#include "proto/rpc/server.h"

#define CHORE_INTERVAL (2 * FS_SECOND)
/* Between two steps of maintenance, for ingestion to take its turn. */
#define BREATHER (10 * FS_MILLISECOND)
#define STALL_TIME FS_MINUTE
/* nng allocates what a peer announces. From this size on, that takes no memory until the bytes have come. */
#define MAPPED_FROM (128 * FS_KIB)
/* Each thread's heap keeps this much of its largest query or batch. */
#define HEAP_SLACK (256 * FS_KIB)

/* Before any thread starts, so that all inherit the mask. */
static sigset_t block_signals(void)
{
	sigset_t stoppers;
	sigemptyset(&stoppers);
	sigaddset(&stoppers, SIGTERM);
	sigaddset(&stoppers, SIGINT);
	sigaddset(&stoppers, SIGHUP);
	sigprocmask(SIG_BLOCK, &stoppers, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN); /* a failed write, which we report, and not our death */
	return stoppers;
}

static bool is_stuck(void *server)
{
	return fs_rpc_server_is_stuck(server);
}

/* Maintenance takes the store's writer, so a store that is stuck stops this loop, and the watchdog goes
 * unfed. */
static void do_chores_until_signal(struct fs_keeper *keeper, struct fs_rpc_server *server,
				   struct fs_debuginfod *debuginfod, struct fs_access *access,
				   const sigset_t *stoppers)
{
	struct fs_supervisor supervisor = fs_supervisor_find();
	fs_supervisor_ready(&supervisor);
	for (int64_t next_check = fs_clock_boot() + CHORE_INTERVAL;;) {
		fs_health_beat("main loop", STALL_TIME);
		bool more = fs_keeper_step(keeper);
		fs_supervisor_turn(&supervisor, is_stuck, server);
		int64_t wait = more ? BREATHER : CHORE_INTERVAL;
		int number = sigtimedwait(stoppers, NULL,
					  &(struct timespec){ wait / FS_SECOND, wait % FS_SECOND });
		if (number == SIGHUP)
			fs_access_reload(access);
		else if (number > 0)
			break;
		if (fs_clock_boot() >= next_check) {
			fs_listeners_check(fs_rpc_server_listeners(server));
			fs_certificates_check(access->certificates, fs_clock_wall());
			fs_access_follow(access);
			fs_gate_close_lingering();
			fs_debuginfod_wake(debuginfod, false);
			malloc_trim(0); /* the holes that queries leave between what stays */
			next_check = fs_clock_boot() + CHORE_INTERVAL;
		}
	}
	fs_supervisor_stopping(&supervisor);
}

static void fs_cleanup_ingest(struct fs_ingest *ingest)
{
	fs_transit_fini(&ingest->transit);
	fs_lexicon_fini(&ingest->lexicon);
}

static void fs_cleanup_waiters(struct fs_debuginfod **debuginfod)
{
	fs_debuginfod_wake(*debuginfod, true);
}

static struct fs_error *serve(const struct fs_aggregator_settings *settings, struct fs_intake *intake,
			      struct fs_dispatcher *dispatcher, struct fs_relay *relay,
			      struct fs_keeper *keeper, struct fs_access *access, const sigset_t *stoppers)
{
	struct fs_store *store = intake->store;
	FS_AUTO(uploads) struct fs_uploads *uploads = NULL;
	FS_AUTO(debuginfod) struct fs_debuginfod *debuginfod = NULL;
	FS_TRY(fs_uploads_open(intake, &uploads));
	FS_TRY(fs_debuginfod_open(intake, &debuginfod));
	FS_AUTO(catcher) struct fs_catcher *catcher = NULL;
	FS_TRY(fs_catcher_start(intake, &catcher));
	FS_AUTO(ingest)
	struct fs_ingest ingest = { store,
				    &settings->skip,
				    fs_dispatcher_alerting(dispatcher),
				    fs_dispatcher_wake,
				    dispatcher,
				    intake->library,
				    fs_debuginfod_delays,
				    debuginfod,
				    FS_TRANSIT_INIT,
				    .limits = settings->quotas.room,
				    .lexicon.stacks_max = settings->store.cached_stacks };
	FS_AUTO(shelf) struct fs_shelf shelf = { .stacks_max = settings->store.cached_stacks };
	struct fs_queries queries = { store,
				      &settings->skip,
				      intake->library,
				      (unsigned)settings->quotas.queries,
				      &settings->quotas.query_cost,
				      &shelf };
	struct fs_control control = { store, dispatcher };
	const struct fs_rpc_service services[] = { fs_ingest_service(&ingest),	 fs_query_service(&queries),
						   fs_control_service(&control), fs_relay_service(relay),
						   fs_upload_service(uploads),	 fs_access_service(access) };
	const struct fs_rpc_routes routes = { services, FS_COUNT(services), fs_token_authenticate, store };
	struct fs_gauges gauges = { store, ingest.alerting, settings->data_dir };
	FS_AUTO(monitor) struct fs_monitor *monitor = NULL;
	FS_TRY(fs_monitor_open(&(struct fs_monitor_settings){ settings->metrics_listen, settings->data_dir,
							      fs_gauges_refresh, &gauges },
			       &monitor));
	FS_AUTO(rpc_server) struct fs_rpc_server *server = NULL;
	FS_TRY(fs_rpc_server_open(&routes, fs_certificates_generated(access->certificates), &server));
	FS_TRY(fs_certificates_attach(access->certificates,
				      fs_listeners_tls(fs_rpc_server_listeners(server))));
	FS_AUTO(waiters)
	FS_UNUSED struct fs_debuginfod *waiters = debuginfod; /* none may outlive the server */
	for (size_t i = 0; i < settings->listen.count; i++) {
		const char *bound = NULL;
		FS_TRY(fs_listeners_add(fs_rpc_server_listeners(server), settings->listen.items[i], &bound));
		fs_log(FS_LOG_INFO, "listening", "%s", bound);
	}
	FS_TRY(fs_dispatcher_start(dispatcher, store));
	FS_AUTO(silence) struct fs_silence *silence = NULL;
	FS_TRY(fs_silence_start(store, dispatcher, &silence));
	FS_TRY(fs_relay_start_chores(relay));
	do_chores_until_signal(keeper, server, debuginfod, access, stoppers);
	fs_relay_stop_chores(relay);
	return NULL;
}

static struct fs_error *print_audit(const struct fs_store_settings *settings)
{
	FS_AUTO(store) struct fs_store *store = NULL;
	return fs_databases_open(settings, &store) ?: fs_journal_print(store);
}

/* A cluster's is apart, so that it never takes the symbols of a single aggregator for stale copies. */
static struct fs_error *open_library(const struct fs_store *store, const char *data_dir,
				     struct fs_library **ret)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_NEED(!store->ops->peers || (data_dir = fs_arena_printf(&arena, "%s/" FS_MIRROR_FOLDER, data_dir)));
	return fs_library_open(data_dir, ret);
}

static struct fs_error *group_by_our_rules(const struct fs_intake *intake)
{
	FS_AUTO(filing_hold) struct fs_filing_hold hold = { 0 };
	/* The long fetch holds no other aggregator up. */
	FS_TRY(fs_mirror_catch_up(intake->library->mirror)
		       ?: fs_hold_for_regrouping(intake->library, NULL, &hold));
	FS_TRY(fs_regroup(intake->store, intake->rules, intake->library, fs_clock_wall()));
	return fs_filing_note_rules(intake->library);
}

static struct fs_error *run(int argc, char **argv)
{
	if (fs_is_hidden_command(argc, argv))
		return fs_run_hidden_command(&fs_aggregator_manual, argc, argv, NULL);
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_aggregator_settings settings = { 0 };
	FS_TRY(fs_aggregator_settings_load(&settings, &arena, argc, argv));
	if (settings.help)
		return fs_manual_print_help(&fs_aggregator_manual);
	if (settings.version) {
		puts(FS_AGGREGATOR_NAME " " FS_VERSION);
		return NULL;
	}
	if (settings.backup && !settings.check_config) {
		FS_TRY(fs_backup(fs_store_table[0], settings.data_dir, settings.backup));
		printf("Backed up %s to %s.\n", settings.data_dir, settings.backup);
		return NULL;
	}
	if (settings.migrate && !settings.check_config)
		return fs_migrate(settings.migrate, &settings.store);
	if (settings.prints_audit && !settings.check_config)
		return print_audit(&settings.store);

	/* Released in the reverse order: the dispatcher's threads end before their store does. */
	FS_AUTO(fd) int dir = -1;
	FS_AUTO(store) struct fs_store *store = NULL;
	FS_AUTO(dispatcher) struct fs_dispatcher *dispatcher = NULL;
	FS_TRY(fs_dispatcher_new(&settings.alerts, &dispatcher));
	if (settings.check_config) {
		puts("The settings are valid.");
		return NULL;
	}

	sigset_t stoppers = block_signals();
	/* Left alone, glibc raises the first as large blocks are freed, and then clears them in full. */
	mallopt(M_MMAP_THRESHOLD, MAPPED_FROM);
	mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);
	/* By default there are eight heaps for each CPU, and each keeps its own holes. */
	mallopt(M_ARENA_MAX, (int)sysconf(_SC_NPROCESSORS_ONLN));
	fs_raise_file_limit();
	fs_quotas_guard_connections(&settings.quotas);
	struct fs_error *error = fs_dir_claim(settings.data_dir, &dir);
	if (error)
		return fs_error_remedy(
			error, "give each aggregator a --data-dir of its own, which its user can write to");
	mode_t mask = umask(077);
	FS_TRY(fs_databases_open(&settings.store, &store));
	umask(mask);
	if (store->is_new_file && faccessat(dir, FS_AUTHORITY_FILE, F_OK, 0) == 0)
		fs_log(FS_LOG_WARNING, "store_new",
		       "%s has an authority but had no store, so all starts empty; fix: if the store was "
		       "lost, "
		       "restore a backup",
		       settings.data_dir);
	FS_AUTO(access)
	struct fs_access access = { .files = { store, settings.data_dir, dir, PTHREAD_MUTEX_INITIALIZER } };
	FS_TRY(fs_access_establish(&access, &settings.tls));
	FS_AUTO(library) struct fs_library *library = NULL;
	FS_AUTO(mirror) struct fs_mirror *mirror = NULL;
	FS_AUTO(filing_turns) struct fs_filing_turns *turns = NULL;
	FS_TRY(open_library(store, settings.data_dir, &library));
	FS_TRY(fs_mirror_open(store, library, &mirror) ?: fs_filing_turns_open(store, library, &turns));
	struct fs_intake intake = { &settings.symbols,
				    library,
				    store,
				    &settings.skip,
				    settings.alerts.rules.new_exceptions,
				    PTHREAD_MUTEX_INITIALIZER,
				    PTHREAD_MUTEX_INITIALIZER,
				    false };
	FS_TRY(group_by_our_rules(&intake));
	FS_TRY(mirror ? NULL
		      : fs_intake_recover(&intake)); /* else the catcher's job, as it may have to wait */
	if (settings.alerts.rules.new_exceptions)
		FS_TRY(fs_throws_recall(store, &settings.skip, library));
	FS_AUTO(relay) struct fs_relay *relay = NULL;
	FS_TRY(fs_relay_open(store, dir, &relay));
	access.relay = relay;
	struct fs_keeper keeper = { .store = store, .retention = &settings.retention, .dir = dir };
	fs_retention_announce(&settings.retention);
	return serve(&settings, &intake, dispatcher, relay, &keeper, &access, &stoppers);
}

int main(int argc, char **argv)
{
	if (argc == 1 && fs_equal(argv[0], FS_INDEXER_NAME))
		fs_indexer_serve();
	return fs_exit_status(FS_AGGREGATOR_NAME, run(argc, argv));
}
