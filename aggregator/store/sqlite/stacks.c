#include "proto/stacks.h"
#include "aggregator/store/sql/room.h"
#include "aggregator/store/sqlite/tables.h"
#include "common/base/reader.h"

static struct fs_error *remember(struct fs_db *db, struct fs_hash_index *ids, const struct fs_hash *hash,
				 int64_t id)
{
	if (ids->count >= (FS_SQLITE(db)->ids_max ?: FS_CACHED_STACKS))
		fs_hash_index_fini(ids);
	FS_NEED(!id || id > UINT32_MAX || fs_hash_index_put(ids, hash, (uint32_t)id));
	return NULL;
}

static struct fs_error *intern_frame(struct fs_db *db, const struct fs_frame *frame, uint32_t *ret_id)
{
	if ((*ret_id = fs_hash_index_get(&FS_SQLITE(db)->frame_ids, &frame->hash)))
		return NULL;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	const Fs__Frame *message = fs_frame_encode(&arena, frame);
	int64_t id = 0;
	FS_NEED(message);
	FS_TRY(fs_message_pack(&message->base, &packed));
	FS_TRY(fs_db_intern(
		db, "SELECT id FROM frames WHERE hash = ?",
		"INSERT INTO frames (hash, message) VALUES (?, ?)",
		FS_VALUES(FS_BLOB(&frame->hash, sizeof frame->hash), FS_BLOB(packed.data, packed.size)),
		&id));
	*ret_id = (uint32_t)id;
	return id <= UINT32_MAX ? remember(db, &FS_SQLITE(db)->frame_ids, &frame->hash, id)
				: fs_error_new(FS_UNAVAILABLE, "the store's table of frames is full");
}

static struct fs_error *add_stack(struct fs_db *db, const struct fs_delivered_stack *stack, int64_t *ret_id)
{
	/* A batch may define one stack twice. */
	if ((*ret_id = fs_hash_index_get(&FS_SQLITE(db)->stack_ids, &stack->hash)))
		return NULL;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(frame_table) struct fs_frame_table unused = { .arena = &arena };
	struct fs_stack shape = *stack->definition;
	Fs__Stack *message = NULL;
	shape.frame_count = 0;
	FS_TRY(fs_stack_encode(&unused, &shape, &message));
	message->n_frames = stack->definition->frame_count;
	FS_NEED(FS_ARENA_NEW(&arena, message->frames, message->n_frames));
	for (size_t i = 0; i < message->n_frames; i++)
		FS_TRY(intern_frame(db, stack->definition->frames[i], &message->frames[i]));
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_pack(&message->base, &packed));
	FS_TRY(fs_db_intern(
		db, "SELECT id FROM stacks WHERE hash = ?",
		"INSERT INTO stacks (hash, message) VALUES (?, ?)",
		FS_VALUES(FS_BLOB(&stack->hash, sizeof stack->hash), FS_BLOB(packed.data, packed.size)),
		ret_id));
	return remember(db, &FS_SQLITE(db)->stack_ids, &stack->hash, *ret_id);
}

static struct fs_error *find_stack(struct fs_db *db, const struct fs_hash *hash, int64_t *ret_id)
{
	if ((*ret_id = fs_hash_index_get(&FS_SQLITE(db)->stack_ids, hash)))
		return NULL;
	FS_TRY(fs_db_integer(db, "SELECT id FROM stacks WHERE hash = ?",
			     FS_VALUES(FS_BLOB(hash, sizeof *hash)), ret_id));
	return remember(db, &FS_SQLITE(db)->stack_ids, hash, *ret_id);
}

struct fs_error *fs_sqlite_find_stacks(struct fs_db *db, const struct fs_delivery *delivery, int64_t *ids,
				       struct fs_receipt *receipt)
{
	size_t count = delivery->batch->n_stacks;
	for (size_t i = 0; i < count; i++) {
		const struct fs_delivered_stack *stack = &delivery->stacks[i];
		FS_TRY(find_stack(db, &stack->hash, &ids[i]));
		FS_NEED(ids[i] || stack->definition || fs_array_push(&receipt->missing, &stack->hash));
	}
	return NULL;
}

static struct fs_error *intern_other(struct fs_db *db, int64_t *ret_id)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_delivered_stack stack;
	return fs_sql_make_other_stack(&arena, &stack) ?: fs_sqlite_intern_stack(db, &stack, ret_id);
}

/* The first service that has samples of a new stack, and room, pays for it. */
struct fs_error *fs_sqlite_add_stacks(const struct fs_arrival *arrival, int64_t *ids)
{
	const struct fs_delivery *delivery = arrival->delivery;
	const Fs__Batch *batch = delivery->batch;
	for (size_t i = 0; i < batch->n_profiles; i++) {
		const Fs__Profile *profile = batch->profiles[i];
		for (size_t j = 0; j < profile->n_stacks; j++) {
			size_t at = profile->stacks[j];
			bool taken = false;
			if (!ids[at])
				FS_TRY(fs_sql_take_room(arrival, FS_QUOTA_STACKS, profile->workload->service,
							delivery->limits.stacks, &taken));
			if (taken)
				FS_TRY(add_stack(arrival->db, &delivery->stacks[at], &ids[at]));
		}
	}
	int64_t other = 0;
	for (size_t i = 0; i < batch->n_profiles; i++) {
		const Fs__Profile *profile = batch->profiles[i];
		for (size_t j = 0; j < profile->n_stacks; j++) {
			int64_t *id = &ids[profile->stacks[j]];
			if (!*id && !other)
				FS_TRY(intern_other(arrival->db, &other));
			*id = *id ?: other;
			arrival->limited[FS_QUOTA_STACKS] += *id == other ? profile->counts[j] : 0;
		}
	}
	return NULL;
}

struct fs_error *fs_sqlite_intern_stack(struct fs_db *db, const struct fs_delivered_stack *stack,
					int64_t *ret_id)
{
	FS_TRY(fs_db_integer(db, "SELECT id FROM stacks WHERE hash = ?",
			     FS_VALUES(FS_BLOB(&stack->hash, sizeof stack->hash)), ret_id));
	return *ret_id ? NULL : add_stack(db, stack, ret_id);
}

static struct fs_error *read_message(struct fs_db *db, const char *sql, uint64_t id, struct fs_arena *arena,
				     const ProtobufCMessageDescriptor *type, void *ret)
{
	FS_AUTO(rows) struct fs_rows rows = fs_db_query(db, sql, FS_VALUES(FS_INT(id)));
	if (!fs_rows_next(&rows))
		return fs_rows_check(&rows)
			       ?: fs_db_damaged(fs_error_new(FS_GONE, "a %s is missing", type->short_name));
	return fs_rows_message(&rows, 0, arena, type, ret);
}

struct fs_error *fs_sqlite_read_frame(struct fs_db *db, uint32_t id, struct fs_arena *arena,
				      struct fs_frame **ret)
{
	Fs__Frame *message = NULL;
	FS_TRY(read_message(db, "SELECT message FROM frames WHERE id = ?", id, arena, &fs__frame__descriptor,
			    &message));
	struct fs_error *error = fs_frames_decode(arena, &message, 1, ret);
	return error ? fs_db_damaged(error) : NULL;
}

static struct fs_error *read_frame(struct fs_db *db, uint32_t id, struct fs_map *frames,
				   struct fs_arena *arena, const struct fs_frame **ret)
{
	struct fs_frame **known = fs_map_put(frames, &id, sizeof id, sizeof(void *), NULL);
	FS_NEED(known);
	if (!*known)
		FS_TRY(fs_sqlite_read_frame(db, id, arena, known));
	*ret = *known;
	return NULL;
}

/* A query may read millions, and protobuf-c would take longer over each than SQLite does. */
struct fs_error *fs_sqlite_read_numbered_stack(struct fs_db *db, uint32_t id, struct fs_numbered_stack *out)
{
	enum {
		FRAMES = 1 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
		END = 3 << 3 | PROTOBUF_C_WIRE_TYPE_VARINT,
	};
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db, "SELECT message FROM stacks WHERE id = ?", FS_VALUES(FS_INT(id)));
	if (!fs_rows_next(&rows))
		return fs_rows_check(&rows) ?: fs_db_damaged(fs_error_new(FS_GONE, "a Stack is missing"));
	ProtobufCBinaryData packed = fs_rows_blob(&rows, 0);
	struct fs_reader reader = { .data = packed.data, .size = packed.len };
	out->frames.count = out->end = 0;
	FS_NEED(fs_array_reserve(&out->frames, packed.len));
	while (fs_reader_left(&reader)) {
		uint64_t tag = fs_reader_varint(&reader), value = fs_reader_varint(&reader);
		if (tag == END) {
			out->end = (uint32_t)value;
			continue;
		}
		struct fs_reader field = { .data = fs_reader_bytes(&reader, value), .size = value };
		while (tag == FRAMES && field.data && fs_reader_left(&field))
			out->frames.items[out->frames.count++] = (uint32_t)fs_reader_varint(&field);
		reader.failed |= field.failed;
	}
	bool valid = !reader.failed && out->frames.count && out->frames.count <= FS_STACK_FRAMES_MAX;
	return valid ? NULL : fs_db_damaged(fs_error_new(FS_MALFORMED, "a stack does not parse"));
}

struct fs_error *fs_sqlite_read_stack(struct fs_db *db, uint64_t id, struct fs_map *frames,
				      struct fs_arena *arena, struct fs_stack *ret)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	Fs__Stack *message = NULL;
	FS_TRY(read_message(db, "SELECT message FROM stacks WHERE id = ?", id, &scratch,
			    &fs__stack__descriptor, &message));
	struct fs_error *error = fs_stack_decode_shape(arena, message, ret);
	if (error)
		return fs_db_damaged(error);
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it overlooks that an error is never NULL
	const uint32_t *ids = message->frames;
	for (size_t i = 0; i < ret->frame_count; i++)
		FS_TRY(read_frame(db, ids[i], frames, arena, &ret->frames[i]));
	return NULL;
}

struct fs_error *fs_sqlite_visit_frames(struct fs_db *db, fs_frame_visitor *visit, void *context)
{
	FS_AUTO(rows) struct fs_rows rows = fs_db_query(db, "SELECT message FROM frames", NULL);
	while (fs_rows_next(&rows)) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		Fs__Frame *frame = NULL;
		FS_TRY(fs_rows_message(&rows, 0, &arena, &fs__frame__descriptor, &frame));
		FS_TRY(visit(context, frame));
	}
	return fs_rows_check(&rows);
}
