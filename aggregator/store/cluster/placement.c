/*
 * A placement is a list of varints. First how many stacks found no room, and the hash of each, as their order
 * differs from one attempt to the next. For each profile, its source and a bit for each thread's name that
 * found none. For each workload's throws, its source and for each site whether it found room.
 */
#include "aggregator/store/cluster/cluster.h"
#include "aggregator/store/sql/room.h"
#include "common/base/reader.h"

_Static_assert(FS_PROFILE_THREADS_MAX <= 64, "one varint has the bits of a profile's threads");

enum fate {
	UNDECIDED,
	ADMITTED,
	REFUSED
};

/* The first service that has samples of a new stack, and room, pays for it. */
static struct fs_error *place_stacks(const struct fs_arrival *arrival, const bool *is_stored, uint8_t *fates,
				     struct fs_buffer *out)
{
	const Fs__Batch *batch = arrival->delivery->batch;
	for (size_t i = 0; i < batch->n_profiles; i++) {
		const Fs__Profile *profile = batch->profiles[i];
		for (size_t j = 0; j < profile->n_stacks; j++) {
			size_t at = profile->stacks[j];
			bool has_room = is_stored[at] || fates[at] == ADMITTED;
			if (!has_room)
				FS_TRY(fs_sql_take_room(arrival, FS_QUOTA_STACKS, profile->workload->service,
							arrival->delivery->limits.stacks, &has_room));
			fates[at] = has_room ? ADMITTED : REFUSED;
		}
	}
	size_t refused = 0;
	for (size_t i = 0; i < batch->n_stacks; i++)
		refused += fates[i] == REFUSED;
	fs_buffer_put_varint(out, refused);
	for (size_t i = 0; i < batch->n_stacks; i++)
		if (fates[i] == REFUSED)
			fs_buffer_append(out, &arrival->delivery->stacks[i].hash, sizeof(struct fs_hash));
	return NULL;
}

/* One query settles the usual case, in which every name is known. */
static struct fs_error *place_threads(const struct fs_arrival *arrival, int64_t source,
				      const Fs__Profile *profile, uint64_t *ret_replaced)
{
	*ret_replaced = 0;
	if (!profile->n_thread_names)
		return NULL;
	FS_AUTO(map) struct fs_map known = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(arrival->db,
			    "SELECT name FROM threads WHERE release_id = (SELECT release_id FROM workloads"
			    " WHERE id = (SELECT workload FROM sources WHERE id = ?)) LIMIT 1024",
			    FS_VALUES(FS_INT(source)));
	while (fs_rows_next(&rows)) {
		ProtobufCBinaryData name = fs_rows_blob(&rows, 0);
		FS_NEED(fs_map_put(&known, name.data, name.len, 0, NULL));
	}
	FS_TRY(fs_rows_check(&rows));
	for (size_t i = 0; i < profile->n_thread_names; i++) {
		const char *name = profile->thread_names[i];
		bool is_replaced = false;
		if (!fs_map_get(&known, name, strlen(name)))
			FS_TRY(fs_sql_intern_thread(arrival, source, name, &(int64_t){ 0 }, &is_replaced));
		*ret_replaced |= (uint64_t)is_replaced << i;
	}
	return NULL;
}

static struct fs_error *consider_warning(const struct fs_arrival *arrival, int64_t source,
					 const Fs__Profile *profile, const struct fs_stack *deepest,
					 const uint8_t *fates)
{
	const Fs__StackUse *use = fs_sql_find_deepest(profile);
	bool is_due = false;
	FS_TRY(fs_sql_claim_warning(arrival, source, use, &is_due));
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_delivered_stack stack = { .definition = deepest };
	if (is_due && fates[use->stack] == REFUSED)
		FS_TRY(fs_sql_make_other_stack(&arena, &stack));
	return is_due ? fs_sql_raise_warning(arrival, profile, use, stack.definition) : NULL;
}

static struct fs_error *place_profile(const struct fs_arrival *arrival, const Fs__Profile *profile,
				      const struct fs_stack *deepest, const uint8_t *fates,
				      struct fs_buffer *out)
{
	int64_t source = 0;
	uint64_t replaced = 0;
	FS_TRY(fs_sql_place_source(arrival, profile->workload, &source));
	FS_TRY(fs_db_run(
		arrival->db,
		"INSERT INTO series VALUES (?1, ?2, ?2) ON CONFLICT (source) DO UPDATE"
		" SET first_time = min(series.first_time, ?2), last_time = max(series.last_time, ?2)",
		FS_VALUES(FS_INT(source), FS_INT(arrival->delivery->time))));
	FS_TRY(place_threads(arrival, source, profile, &replaced));
	for (size_t i = 0; i < profile->n_stacks; i++) {
		if (fates[profile->stacks[i]] == REFUSED)
			arrival->limited[FS_QUOTA_STACKS] += profile->counts[i];
		if (profile->n_threads && replaced >> profile->threads[i] & 1)
			arrival->limited[FS_QUOTA_THREAD_NAMES] += profile->counts[i];
	}
	fs_buffer_put_varint(out, (uint64_t)source);
	fs_buffer_put_varint(out, replaced);
	return deepest ? consider_warning(arrival, source, profile, deepest, fates) : NULL;
}

struct fs_hash fs_cluster_site_key(const char *type, const struct fs_hash *stack)
{
	const struct fs_hash parts[] = { fs_hash_bytes(type, strlen(type)), *stack };
	return fs_hash_bytes(parts, sizeof parts);
}

/* Many hosts share a site's row, so its time is written once a day. */
static struct fs_error *place_site(const struct fs_arrival *arrival, const char *service,
				   const struct fs_delivered_throw *thrown, bool *ret_has_room)
{
	const struct fs_delivery *delivery = arrival->delivery;
	struct fs_hash key = fs_cluster_site_key(thrown->exception->type, &thrown->stack.hash);
	const struct fs_value *row = FS_VALUES(FS_BLOB(&key, sizeof key), FS_INT(delivery->time));
	int64_t last_time = 0;
	FS_TRY(fs_db_integer(arrival->db, "SELECT last_time FROM throw_sites WHERE key = ?", row,
			     &last_time));
	*ret_has_room = last_time;
	if (!last_time)
		FS_TRY(fs_sql_take_room(arrival, FS_QUOTA_THROW_SITES, service, delivery->limits.throw_sites,
					ret_has_room));
	if (!*ret_has_room || (last_time && last_time / FS_DAY >= delivery->time / FS_DAY))
		return NULL;
	FS_TRY(fs_db_exclude(arrival->db));
	return fs_db_run(arrival->db,
			 "INSERT INTO throw_sites VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE"
			 " SET last_time = max(throw_sites.last_time, ?2)",
			 row);
}

static struct fs_error *place_throws(const struct fs_arrival *arrival,
				     const struct fs_delivered_throws *throws, struct fs_buffer *out)
{
	int64_t source = 0;
	FS_TRY(fs_sql_place_source(arrival, throws->workload, &source));
	FS_TRY(fs_db_run(arrival->db, "UPDATE sources SET last_throw = max(last_throw, ?) WHERE id = ?",
			 FS_VALUES(FS_INT(arrival->delivery->time), FS_INT(source))));
	fs_buffer_put_varint(out, (uint64_t)source);
	for (size_t i = 0; i < throws->thrown_count; i++) {
		bool has_room = false;
		FS_TRY(place_site(arrival, throws->workload->service, &throws->thrown[i], &has_room));
		fs_buffer_put_varint(out, has_room);
		if (!has_room)
			arrival->limited[FS_QUOTA_THROW_SITES] += throws->thrown[i].count;
		else if (arrival->delivery->alerting->rules.new_exceptions)
			FS_TRY(fs_sql_announce_if_new(arrival, throws->workload, &throws->thrown[i]));
	}
	return NULL;
}

struct fs_error *fs_cluster_place(const struct fs_arrival *arrival, const struct fs_known_stacks *known,
				  struct fs_buffer *out)
{
	const Fs__Batch *batch = arrival->delivery->batch;
	FS_AUTO(free) uint8_t *fates = calloc(batch->n_stacks + 1, sizeof *fates);
	FS_NEED(fates);
	FS_TRY(place_stacks(arrival, known->is_stored, fates, out));
	for (size_t i = 0; i < batch->n_profiles; i++)
		FS_TRY(place_profile(arrival, batch->profiles[i], known->deepest[i], fates, out));
	for (size_t i = 0; i < batch->n_throws; i++)
		FS_TRY(place_throws(arrival, &arrival->delivery->throws[i], out));
	return fs_buffer_check(out);
}

static struct fs_error *apply_to_stacks(const struct fs_delivery *delivery, const bool *is_stored,
					struct fs_reader *placement, struct fs_arena *arena,
					struct fs_delivered_stack *out)
{
	const Fs__Batch *batch = delivery->batch;
	for (size_t i = 0; i < batch->n_stacks; i++)
		out[i].hash = delivery->stacks[i].hash;
	for (size_t i = 0; i < batch->n_profiles; i++) {
		for (size_t j = 0; j < batch->profiles[i]->n_stacks; j++) {
			size_t at = batch->profiles[i]->stacks[j];
			out[at].definition = is_stored[at] ? NULL : delivery->stacks[at].definition;
		}
	}
	FS_AUTO(map) struct fs_map refused = { 0 };
	for (uint64_t left = fs_reader_varint(placement); left && !placement->failed; left--) {
		const uint8_t *hash = fs_reader_bytes(placement, sizeof(struct fs_hash));
		FS_NEED(!hash || fs_map_put(&refused, hash, sizeof(struct fs_hash), 0, NULL));
	}
	struct fs_delivered_stack other = { 0 };
	if (fs_map_count(&refused))
		FS_TRY(fs_sql_make_other_stack(arena, &other));
	for (size_t i = 0; i < batch->n_stacks; i++) {
		if (fs_map_get(&refused, &out[i].hash, sizeof out[i].hash)) {
			out[i] = other;
			other.definition = NULL;
		}
	}
	return NULL;
}

static struct fs_error *apply_to_profile(const Fs__Profile *profile, struct fs_reader *placement,
					 struct fs_arena *arena, struct fs_placed_profile *ret)
{
	*ret = (struct fs_placed_profile){ .source = (int64_t)fs_reader_varint(placement),
					   .profile = profile };
	uint64_t replaced = fs_reader_varint(placement);
	FS_NEED(FS_ARENA_NEW(arena, ret->thread_names, profile->n_thread_names));
	for (size_t i = 0; i < profile->n_thread_names; i++)
		ret->thread_names[i] = replaced >> i & 1 ? FS_OTHER_THREADS : profile->thread_names[i];
	return NULL;
}

static struct fs_error *apply_to_throws(const struct fs_delivered_throws *all, struct fs_reader *placement,
					struct fs_arena *arena, struct fs_placed_throws *ret)
{
	*ret = (struct fs_placed_throws){ (int64_t)fs_reader_varint(placement), *all };
	struct fs_delivered_throws *kept = &ret->throws;
	FS_NEED(FS_ARENA_NEW(arena, kept->thrown, all->thrown_count));
	kept->thrown_count = 0;
	for (size_t i = 0; i < all->thrown_count; i++) {
		if (fs_reader_varint(placement))
			kept->thrown[kept->thrown_count++] = all->thrown[i];
		else
			kept->uncounted += all->thrown[i].count;
	}
	return NULL;
}

struct fs_error *fs_cluster_apply_placement(const struct fs_delivery *delivery,
					    const struct fs_known_stacks *known,
					    const struct fs_buffer *placement, struct fs_arena *arena,
					    struct fs_placed_batch *ret)
{
	const Fs__Batch *batch = delivery->batch;
	struct fs_reader reader = { .data = placement->data, .size = placement->size };
	*ret = (struct fs_placed_batch){ .batch = batch, .time = delivery->time };
	FS_NEED(FS_ARENA_NEW(arena, ret->stacks, batch->n_stacks) &&
		FS_ARENA_NEW(arena, ret->profiles, batch->n_profiles) &&
		FS_ARENA_NEW(arena, ret->throws, batch->n_throws));
	FS_TRY(apply_to_stacks(delivery, known->is_stored, &reader, arena, ret->stacks));
	for (size_t i = 0; i < batch->n_profiles; i++)
		FS_TRY(apply_to_profile(batch->profiles[i], &reader, arena, &ret->profiles[i]));
	for (size_t i = 0; i < batch->n_throws; i++)
		FS_TRY(apply_to_throws(&delivery->throws[i], &reader, arena, &ret->throws[i]));
	return reader.failed || fs_reader_left(&reader)
		       ? fs_error_new(FS_MALFORMED,
				      "another batch came with the same run and sequence number")
		       : NULL;
}
