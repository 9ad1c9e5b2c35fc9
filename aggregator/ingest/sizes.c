#include "aggregator/ingest/sizes.h"

#define STATUS_BYTES_MAX (256 * FS_KIB)

enum {
	STATUS_LIST_MAX = 256
};

/* Each is above what an agent of any release seals into one batch. */
struct fs_error *fs_sizes_check_batch(const Fs__Batch *batch)
{
	size_t deaths = batch->n_crashes;
	for (size_t i = 0; i < batch->n_crashes; i++)
		deaths += batch->crashes[i]->n_more_deaths;
	const struct {
		const char *what;
		size_t count, limit;
	} tables[] = {
		{ "frames", batch->n_frames, 1 << 18 },
		{ "stacks", batch->n_stacks, 1 << 17 },
		{ "profiles", batch->n_profiles, 1 << 15 },
		{ "crashes", batch->n_crashes, 1 << 10 },
		{ "deaths", deaths, 1 << 17 },
		{ "last minutes", batch->n_last_minutes, 1 << 15 },
		{ "workloads with throws", batch->n_throws, 1 << 12 },
		{ "processes with readings of memory", batch->n_footprints, 1 << 12 },
	};
	for (size_t i = 0; i < FS_COUNT(tables); i++)
		if (tables[i].count > tables[i].limit)
			return fs_quota_refuse(
				FS_QUOTA_BATCH_TABLES,
				fs_error_new(FS_LIMIT, "a batch with %zu %s is over the limit of %zu",
					     tables[i].count, tables[i].what, tables[i].limit));
	return NULL;
}

static bool fits(const Fs__AgentStatus *status)
{
	return status->n_services <= STATUS_LIST_MAX && status->n_notes <= STATUS_LIST_MAX &&
	       status->n_captures <= STATUS_LIST_MAX &&
	       protobuf_c_message_get_packed_size(&status->base) <= STATUS_BYTES_MAX;
}

struct fs_error *fs_sizes_cut_status(struct fs_arena *arena, struct fs_delivery *delivery)
{
	if (fits(delivery->status))
		return NULL;
	Fs__AgentStatus *status = fs_arena_copy(arena, delivery->status, sizeof *status);
	FS_NEED(status && (status->host = fs_arena_copy(arena, status->host, sizeof *status->host)));
	status->base.n_unknown_fields = status->host->base.n_unknown_fields = 0;
	for (size_t most = STATUS_LIST_MAX; !fits(status); most /= 2) {
		status->n_services = FS_MIN(status->n_services, most);
		status->n_notes = FS_MIN(status->n_notes, most);
		status->n_captures = FS_MIN(status->n_captures, most);
		if (!most) {
			status->budget = NULL;
			break;
		}
	}
	delivery->status = status;
	delivery->status_is_cut = true;
	return NULL;
}
