#include "agent/uplink/uplink.h"

#include <inttypes.h>

#include "agent/uplink/origin.h"
#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/base/health.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* An idle agent may have no next batch to show that the disk works again. */
#define SPOOL_FAILURE_LASTS FS_MINUTE
#define FAREWELL_TIME (5 * FS_SECOND)

struct fs_uplink {
	struct fs_arena strings;
	struct fs_origin origin;
	char instance[17];
	bool allows_inspect;
	const char *server, *spool_path;
	struct fs_spool *spool;
	struct fs_sender *sender;
};

static struct fs_error *identify(struct fs_uplink *uplink, const struct fs_uplink_settings *settings)
{
	FS_TRY(fs_origin_identify(&uplink->origin, &uplink->strings, settings->host_name));
	FS_AUTO(free) char *directory = realpath(settings->state_dir, NULL);
	FS_NEED(directory);
	struct fs_hash hash = fs_hash_bytes(directory, strlen(directory));
	fs_text_hex(uplink->instance, &hash, sizeof uplink->instance / 2);
	return NULL;
}

/* Or the host that it was, where it was known, would seem to have fallen silent. */
static void take_leave(struct fs_uplink *uplink, Fs__Host *former)
{
	Fs__AgentStatus status = FS__AGENT_STATUS__INIT;
	status.host = former;
	status.instance = uplink->instance;
	status.version = FS_VERSION;
	status.sampler = status.crash_capture = "off";
	status.stopping = true;
	fs_error_free(fs_sender_report(uplink->sender, &status)
			      ?: fs_sender_flush(uplink->sender, 1, fs_clock_boot() + FAREWELL_TIME));
}

struct fs_error *fs_uplink_configure(struct fs_uplink *uplink, const struct fs_uplink_settings *settings)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	struct fs_credentials credentials;
	FS_TRY(fs_credentials_gather(&scratch, settings->token_file, &settings->tls, settings->server,
				     &credentials));
	Fs__Host former = uplink->origin.host;
	const char *server = fs_arena_strdup(&uplink->strings, settings->server);
	FS_NEED(server);
	FS_TRY(identify(uplink, settings));
	struct fs_sender *sender = NULL;
	FS_TRY(fs_sender_start(uplink->spool, settings->server, &credentials, uplink->origin.host.name,
			       &sender));
	if (uplink->sender &&
	    !(fs_equal(former.name, uplink->origin.host.name) && fs_equal(uplink->server, server)))
		take_leave(uplink, &former);
	fs_sender_stop(uplink->sender);
	uplink->sender = sender;
	uplink->server = server;
	uplink->allows_inspect = settings->allow_inspect;
	fs_sender_wake(sender, false); /* the old one may have had a batch in hand */
	fs_spool_set_limit(uplink->spool, settings->spool_limit);
	return NULL;
}

struct fs_error *fs_uplink_open(const struct fs_uplink_settings *settings, struct fs_uplink **ret)
{
	FS_AUTO(uplink) struct fs_uplink *uplink = calloc(1, sizeof *uplink);
	FS_NEED(uplink);

	FS_NEED(uplink->spool_path = fs_arena_printf(&uplink->strings, "%s/spool", settings->state_dir));
	FS_TRY(fs_spool_open(uplink->spool_path, settings->spool_limit, &uplink->spool));
	FS_TRY(fs_uplink_configure(uplink, settings));
	*ret = fs_take(uplink);
	return NULL;
}

bool fs_uplink_is_stuck(const struct fs_uplink *uplink)
{
	return fs_sender_is_stuck(uplink->sender);
}

const Fs__Host *fs_uplink_host(const struct fs_uplink *uplink)
{
	return &uplink->origin.host;
}

const char *fs_uplink_instance(const struct fs_uplink *uplink)
{
	return uplink->instance;
}

/* False if there was nothing to say. */
static bool seal(struct fs_uplink *uplink, const Fs__Batch *content)
{
	struct fs_tally tally = fs_spool_take_dropped(uplink->spool);
	bool has_losses = tally.batches || tally.samples || tally.crashes;
	if (!has_losses && !content->n_profiles && !content->n_crashes && !content->n_throws &&
	    !content->n_last_minutes && !content->n_footprints)
		return false;
	Fs__Dropped dropped = FS__DROPPED__INIT;
	dropped.batches = tally.batches;
	dropped.samples = tally.samples;
	dropped.crashes = tally.crashes;
	Fs__Clocks clocks;
	Fs__Batch batch = *content;
	fs_origin_seal(&uplink->origin, &clocks, &batch);
	batch.dropped = has_losses ? &dropped : NULL;
	struct fs_error *error = fs_spool_put(uplink->spool, &batch);
	fs_health_tell("spool", error, SPOOL_FAILURE_LASTS);
	fs_log_failure(FS_LOG_ERROR, "spool_failed", error);
	if (uplink->sender)
		fs_sender_wake(uplink->sender, batch.n_crashes);
	return true;
}

static bool seal_losses(struct fs_uplink *uplink)
{
	return seal(uplink, &(Fs__Batch)FS__BATCH__INIT);
}

void fs_uplink_close(struct fs_uplink *uplink)
{
	if (!uplink)
		return;
	fs_sender_stop(fs_take(uplink->sender));
	/* The first may push out one more batch, which the second then reports. */
	if (uplink->spool && uplink->origin.host.machine_id && seal_losses(uplink))
		seal_losses(uplink);
	fs_spool_close(uplink->spool);
	fs_arena_fini(&uplink->strings);
	free(uplink);
}

void fs_uplink_submit(struct fs_uplink *uplink, const Fs__Batch *batch)
{
	seal(uplink, batch);
}

void fs_uplink_adopt(struct fs_uplink *uplink, int dir)
{
	if (fs_spool_adopt(uplink->spool, dir))
		fs_sender_wake(uplink->sender, true);
}

bool fs_uplink_has_crashes(struct fs_uplink *uplink)
{
	return fs_spool_usage(uplink->spool).has_crashes;
}

void fs_uplink_count_dropped(struct fs_uplink *uplink, const struct fs_tally *tally)
{
	fs_spool_count_dropped(uplink->spool, tally);
}

void fs_uplink_report(struct fs_uplink *uplink, const Fs__AgentStatus *status)
{
	Fs__AgentStatus whole = *status;
	whole.host = &uplink->origin.host;
	whole.instance = uplink->instance;
	whole.version = FS_VERSION;
	whole.allows_inspect = uplink->allows_inspect;
	fs_log_failure(FS_LOG_WARNING, "status_failed", fs_sender_report(uplink->sender, &whole));
}

struct fs_error *fs_uplink_flush(struct fs_uplink *uplink, unsigned attempts, int64_t deadline)
{
	seal_losses(uplink);
	struct fs_error *error = fs_sender_flush(uplink->sender, attempts, deadline);
	if (!error && seal_losses(uplink)) /* it found damaged files */
		error = fs_sender_flush(uplink->sender, attempts, deadline);
	uint64_t left = fs_spool_usage(uplink->spool).batches;
	if (!left) {
		fs_error_free(error);
		return NULL;
	}
	error = error ?: fs_error_new(FS_MALFORMED, "they could not be read, or were refused");
	return fs_error_wrap(error, "%" PRIu64 " %s in %s", left, left == 1 ? "batch stays" : "batches stay",
			     uplink->spool_path);
}
