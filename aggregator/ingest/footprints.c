#include "aggregator/ingest/footprints.h"

#include "common/base/clock.h"
#include "proto/curve.h"
#include "proto/labels.h"

static struct fs_error *check(const Fs__Footprint *footprint)
{
	const Fs__MemoryParts *parts = footprint->parts;
	const Fs__MemoryLimit *limit = footprint->limit;
	const uint64_t most = FS_MEMORY_BYTES_MAX;
	if (!parts || parts->anonymous > most || parts->file > most || parts->shared > most ||
	    parts->swap > most || (limit && (limit->bytes > most || limit->used_bytes > most)))
		return fs_error_new(FS_MALFORMED, "a process's sizes are missing or out of range");
	if (!footprint->pid || footprint->started_ns < 0 || footprint->began_ns < 0 ||
	    footprint->renewal_ns < 0 || footprint->renewal_ns > FS_DAY ||
	    strlen(footprint->program) > FS_NAME_MAX)
		return fs_error_new(FS_MALFORMED, "a process's PID, times or name are out of range");
	return fs_workload_validate(footprint->workload);
}

static int64_t translate(const struct fs_delivery *delivery, int64_t boot_ns)
{
	int64_t before_sealing = FS_MAX(delivery->batch->sealed->boot_ns - boot_ns, 0);
	return FS_MAX(delivery->time - before_sealing, 0);
}

static struct fs_error *prepare(struct fs_arena *arena, const struct fs_delivery *delivery,
				const Fs__Footprint *sent, Fs__Footprint *ret)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	FS_TRY(check(sent));
	FS_TRY(fs_curve_decode(sent->curve, &curve));
	FS_ARRAY_EACH(point, &curve)
		point->time = translate(delivery, point->time);
	*ret = *sent;
	ret->began_ns = translate(delivery, sent->began_ns);
	/* A later agent may know of further ways to end. */
	ret->end = (unsigned)sent->end > FS__FOOTPRINT__END__OOM_KILL ? FS__FOOTPRINT__END__EXIT : sent->end;
	return fs_curve_encode(arena, &curve, &ret->curve);
}

struct fs_error *fs_footprints_prepare(struct fs_arena *arena, struct fs_delivery *delivery)
{
	const Fs__Batch *batch = delivery->batch;
	FS_NEED(FS_ARENA_NEW(arena, delivery->footprints, batch->n_footprints));
	for (size_t i = 0; i < batch->n_footprints; i++)
		FS_TRY(prepare(arena, delivery, batch->footprints[i], &delivery->footprints[i]));
	return NULL;
}
