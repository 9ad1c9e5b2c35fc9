#include "aggregator/store/cluster/clickhouse/progress.h"

#include <inttypes.h>

const int64_t fs_ch_spans[FS_CH_TIERS] = { 1, 5 * FS_MINUTE, FS_HOUR, FS_DAY };

#define TIERS_OF(prefix) prefix ".batches", prefix ".minutes", prefix ".hours", prefix ".days"

/* In the order of the fields. */
static const char *const names[] = { TIERS_OF("ch.layer0"),  TIERS_OF("ch.layer1"), TIERS_OF("ch.layer2"),
				     TIERS_OF("ch.horizon"), "ch.removed",	    "ch.drops" };

_Static_assert(sizeof(struct fs_ch_progress) == FS_COUNT(names) * sizeof(int64_t), "each field has a name");

struct fs_error *fs_ch_progress_read(const struct fs_marks *marks, struct fs_ch_progress *ret)
{
	int64_t values[FS_COUNT(names)];
	FS_TRY(marks->get(marks->context, names, FS_COUNT(names), values));
	memcpy(ret, values, sizeof *ret);
	return NULL;
}

struct fs_error *fs_ch_progress_raise(const struct fs_marks *marks, const struct fs_ch_progress *progress,
				      int64_t *field, int64_t value)
{
	const char *const *name = &names[((const char *)field - (const char *)progress) / sizeof *field];
	/* Another aggregator may have led meanwhile. */
	if (value > *field)
		FS_TRY(marks->get(marks->context, name, 1, field));
	if (value <= *field)
		return NULL;
	FS_TRY(marks->set(marks->context, *name, value));
	*field = value;
	return NULL;
}

struct fs_error *fs_ch_progress_confirm(const struct fs_marks *marks, const struct fs_ch_progress *progress)
{
	struct fs_ch_progress later;
	FS_TRY(fs_ch_progress_read(marks, &later));
	return later.drops == progress->drops ? NULL : fs_store_just_thinned();
}

void fs_cleanup_ch_plan(struct fs_ch_plan *plan)
{
	fs_buffer_fini(&plan->batches);
	fs_buffer_fini(&plan->sums);
}

void fs_ch_put_stretch(struct fs_buffer *sql, size_t layer, size_t tier, int64_t since, int64_t until)
{
	fs_buffer_printf(sql, "(layer = %zu AND tier = %zu AND slot >= %" PRId64 " AND slot < %" PRId64,
			 layer, tier, fs_ch_floor(since, fs_ch_spans[FS_TIER_MINUTES]), until);
	if (tier == FS_TIER_BATCHES)
		fs_buffer_printf(sql, " AND time >= %" PRId64 " AND time < %" PRId64, since, until);
	fs_buffer_puts(sql, ")");
}

static void cover(struct fs_ch_plan *plan, size_t layer, size_t tier, int64_t since, int64_t until)
{
	struct fs_buffer *sql = tier == FS_TIER_BATCHES ? &plan->batches : &plan->sums;
	if (since >= until)
		return;
	fs_buffer_puts(sql, sql->size ? " OR " : "");
	fs_ch_put_stretch(sql, layer, tier, since, until);
}

/* From the batches upwards: each tier takes the ends that the next one leaves. */
static void plan_layer(struct fs_ch_plan *plan, const int64_t *done, size_t layer, size_t coarsest,
		       int64_t since, int64_t until)
{
	size_t tier = FS_TIER_BATCHES;
	for (; tier < coarsest; tier++) {
		int64_t span = fs_ch_spans[tier + 1];
		int64_t from = fs_ch_ceil(since, span), to = FS_MIN(fs_ch_floor(until, span), done[tier + 1]);
		if (from >= to)
			break;
		cover(plan, layer, tier, since, from);
		cover(plan, layer, tier, to, until);
		since = from;
		until = to;
	}
	cover(plan, layer, tier, since, until);
}

struct fs_error *fs_ch_plan(const struct fs_ch_progress *progress, int64_t since, int64_t until,
			    enum fs_tier coarsest, struct fs_ch_plan *out)
{
	since = FS_MAX(since, progress->horizons[FS_TIER_DAYS]);
	int64_t reach = FS_NEVER; /* a layer has nothing from a time that the one before has not closed */
	for (size_t layer = 0; layer < FS_CH_LAST_LAYER; layer++) {
		plan_layer(out, progress->done[layer], layer, coarsest, since, FS_MIN(until, reach));
		reach = progress->done[layer][FS_TIER_BATCHES];
	}
	cover(out, FS_CH_LAST_LAYER, FS_TIER_BATCHES, since, FS_MIN(until, reach));
	return fs_buffer_check(&out->batches) ?: fs_buffer_check(&out->sums);
}
