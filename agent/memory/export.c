/* Which readings a batch carries. */
#include "agent/memory/track.h"
#include "common/base/text.h"

enum {
	FLUSHES_PER_REPORT = 6,
	LEFT_OUT_DENSITY = 2, /* there may be thousands, for as long as the agent runs */
};

typedef FS_ARRAY(struct track *) tracks;

struct exporting {
	struct fs_footprints *footprints;
	int64_t now;
	const struct fs_naming *naming;
	struct fs_arena *arena;
	Fs__Batch *batch;
};

/* Each report rewrites a process's row in the store, so those at rest skip most flushes. */
static int64_t report_interval(const struct fs_footprints *footprints)
{
	return FS_MAX(FS_MIN(FLUSHES_PER_REPORT * footprints->flush, FS_MINUTE), footprints->flush);
}

static struct fs_error *add(const struct exporting *exporting, struct track *track)
{
	struct fs_arena *arena = exporting->arena;
	Fs__Footprint *message;
	FS_NEED(track->unsent.count || fs_array_push(&track->unsent, fs_track_last_point(track)));
	FS_NEED(FS_MESSAGE_NEW(arena, message, footprint) &&
		(message->program = fs_text_clean(arena, track->program, FS_NAME_MAX)) &&
		(message->parts = fs_arena_copy(arena, &track->gauge.parts, sizeof track->gauge.parts)) &&
		(!track->has_limit ||
		 (message->limit = fs_arena_copy(arena, &track->limit, sizeof track->limit))));
	message->pid = (uint32_t)track->pid;
	message->started_ns = track->started;
	message->image = track->image;
	message->began_ns = track->began;
	message->end = track->end;
	message->renewal_ns =
		report_interval(exporting->footprints) + fs_footprints_interval(exporting->footprints);
	fs_curve_thin(&track->unsent, FS_CURVE_DENSITY);
	FS_TRY(fs_curve_encode(arena, &track->unsent, &message->curve));
	FS_TRY(fs_workload_encode(arena, exporting->naming, &track->workload, &message->workload));
	exporting->batch->footprints[exporting->batch->n_footprints++] = message;
	fs_array_fini(&track->unsent);
	track->sent = exporting->now;
	return NULL;
}

/* Victims first, and then the largest. */
static int compare_claims(const void *a, const void *b)
{
	const struct track *left = *(struct track *const *)a, *right = *(struct track *const *)b;
	return FS_COMPARE(right->end == FS__FOOTPRINT__END__OOM_KILL,
			  left->end == FS__FOOTPRINT__END__OOM_KILL)
		       ?: FS_COMPARE(fs_parts_size(&right->gauge.parts), fs_parts_size(&left->gauge.parts))
		       ?: FS_COMPARE(left->pid, right->pid);
}

static struct fs_error *add_retired(const struct exporting *exporting)
{
	FS_AUTO(array) tracks owing = { 0 };
	FS_MAP_EACH(struct track, track, &exporting->footprints->retired)
		FS_NEED(!track->owes_end || fs_array_push(&owing, track));
	fs_array_sort(&owing, compare_claims);
	for (size_t i = 0; i < owing.count; i++) {
		struct track *track = owing.items[i];
		if (i < FS_FOOTPRINTS_SENT_MAX)
			FS_TRY(add(exporting, track));
		/* One that the aggregator takes to be running waits for the next batch. */
		track->owes_end = i >= FS_FOOTPRINTS_SENT_MAX && track->sent;
	}
	return NULL;
}

static struct fs_error *add_running(const struct exporting *exporting, bool all)
{
	struct fs_footprints *footprints = exporting->footprints;
	FS_AUTO(array) tracks lasting = { 0 };
	FS_MAP_EACH(struct track, track, &footprints->running)
		if (track->first_read && fs_track_has_lasted(footprints, track))
			FS_NEED(fs_array_push(&lasting, track));
	fs_array_sort(&lasting, compare_claims);
	footprints->left_out = (uint32_t)(lasting.count - FS_MIN(lasting.count, FS_FOOTPRINTS_SENT_MAX));
	for (size_t i = 0; i < lasting.count; i++) {
		struct track *track = lasting.items[i];
		bool has_news = track->sent < track->grows_until ||
				track->sent < track->first_read + report_interval(footprints);
		if (i >= FS_FOOTPRINTS_SENT_MAX)
			fs_curve_thin(&track->unsent, LEFT_OUT_DENSITY);
		else if (track->unsent.count && (all || has_news || !track->sent))
			FS_TRY(add(exporting, track));
	}
	return NULL;
}

struct fs_error *fs_footprints_export(struct fs_footprints *footprints, int64_t now, bool is_last,
				      const struct fs_naming *naming, struct fs_arena *arena,
				      Fs__Batch *batch)
{
	struct exporting exporting = { footprints, now, naming, arena, batch };
	bool all = is_last || now >= footprints->next_report;
	if (all)
		footprints->next_report = now + report_interval(footprints) - footprints->flush / 2;
	FS_NEED(FS_ARENA_NEW(arena, batch->footprints, 2 * FS_FOOTPRINTS_SENT_MAX));
	batch->n_footprints = 0;
	return add_retired(&exporting) ?: add_running(&exporting, all);
}
