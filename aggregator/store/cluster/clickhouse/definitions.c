/* Stacks and frames. A shard has those of its own samples, so that it works while another is down. */
#include "aggregator/store/cluster/clickhouse/internal.h"
#include "common/base/meter.h"
#include "proto/stacks.h"

void fs_cleanup_ch_library(struct fs_ch_library *library)
{
	fs_map_fini(&library->frames);
}

static struct fs_error *fetch(const struct fs_ch_library *library, enum fs_ch_definition kind,
			      const fs_ch_numbers *ids, struct fs_buffer *answer)
{
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	fs_buffer_printf(&sql,
			 "SELECT id, frames, message FROM %sdefinitions PREWHERE kind = %d AND id IN wanted"
			 " WHERE epoch >= %" PRIu32,
			 library->shard == FS_CH_ALL_SHARDS ? "all_" : "", kind,
			 fs_ch_epoch(library->range.since));
	FS_TRY(fs_buffer_check(&sql));
	return ids->count ? fs_ch_ask(&library->clickhouse->servers, library->shard,
				      (struct fs_ch_request){ .sql = fs_buffer_text(&sql),
							      .lists = { { "wanted", ids } },
							      .deadline = library->range.deadline,
							      .answer = answer })
			  : NULL;
}

struct definition {
	uint64_t id;
	struct fs_ch_slice frames, message;
};

static bool next_definition(struct fs_reader *rows, struct definition *ret)
{
	if (!fs_reader_left(rows))
		return false;
	ret->id = fs_reader_u64(rows);
	ret->frames = fs_ch_get_array(rows);
	ret->message = fs_ch_get_bytes(rows);
	return !rows->failed;
}

/* Each has its place already, to which stacks point. */
static struct fs_error *load_frames(struct fs_ch_library *library, const fs_ch_numbers *ids)
{
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	FS_TRY(fetch(library, FS_CH_FRAME, ids, &answer));
	struct fs_reader rows = fs_ch_read(&answer);
	size_t found = 0;
	for (struct definition row; next_definition(&rows, &row);) {
		struct fs_frame **place = fs_map_get(&library->frames, &row.id, sizeof row.id);
		if (!place || (*place)->function)
			continue;
		Fs__Frame *message = NULL;
		FS_TRY(fs_ch_as_damage(fs_message_unpack(library->arena, &fs__frame__descriptor,
							 row.message.data, row.message.count, &message)));
		**place = fs_frame_view(message);
		FS_TRY(fs_frame_seal(*place));
		found++;
	}
	FS_TRY(fs_ch_check_read(&rows));
	return found == ids->count ? NULL : fs_ch_damaged("a stack without all its frames");
}

static struct fs_error *decode_stack(struct fs_ch_library *library, const struct definition *row,
				     fs_ch_numbers *new_frames, struct fs_stack *ret)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	Fs__Stack *message = NULL;
	FS_TRY(fs_ch_as_damage(fs_message_unpack(&scratch, &fs__stack__descriptor, row->message.data,
						 row->message.count, &message)));
	message->n_frames = row->frames.count;
	FS_TRY(fs_ch_as_damage(fs_stack_decode_shape(library->stack_arena ?: library->arena, message, ret)));
	for (size_t i = 0; i < ret->frame_count; i++) {
		uint64_t id = fs_ch_item(row->frames, i);
		struct fs_frame **place = fs_map_put(&library->frames, &id, sizeof id, sizeof(void *), NULL);
		FS_NEED(place && (*place || (FS_ARENA_NEW(library->arena, *place, 1) &&
					     fs_array_push(new_frames, id))));
		ret->frames[i] = *place;
	}
	return NULL;
}

struct fs_error *fs_ch_load_stacks(struct fs_ch_library *library, const fs_ch_numbers *ids,
				   struct fs_stack *ret)
{
	FS_AUTO(map) struct fs_map places = { 0 }; /* by ID: its first in `ret` */
	for (size_t i = ids->count; i--;) {
		struct fs_stack **place =
			fs_map_put(&places, &ids->items[i], sizeof(uint64_t), sizeof(void *), NULL);
		FS_NEED(place);
		*place = &ret[i];
		ret[i].frames = NULL;
	}
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	FS_AUTO(array) fs_ch_numbers new_frames = { 0 };
	FS_TRY(fetch(library, FS_CH_STACK, ids, &answer));
	struct fs_reader rows = fs_ch_read(&answer);
	for (struct definition row; next_definition(&rows, &row);) {
		struct fs_stack **place = fs_map_get(&places, &row.id, sizeof row.id);
		if (!place || (*place)->frames)
			continue;
		FS_NEED(fs_meter_take_row());
		FS_TRY(decode_stack(library, &row, &new_frames, *place));
	}
	FS_TRY(fs_ch_check_read(&rows));
	for (size_t i = 0; i < ids->count; i++) {
		ret[i] = **(struct fs_stack **)fs_map_get(&places, &ids->items[i], sizeof(uint64_t));
		if (!ret[i].frames)
			return fs_error_new(FS_GONE, "ClickHouse lacks a stack");
	}
	return load_frames(library, &new_frames);
}

struct fs_error *fs_ch_load_sampled_stacks(struct fs_ch_library *library, const fs_ch_numbers *ids,
					   struct fs_stack *ret)
{
	struct fs_error *error = fs_ch_load_stacks(library, ids, ret);
	return error && error->code == FS_GONE && fs_failed(error)
		       ? fs_ch_damaged("samples of an unknown stack")
		       : error;
}

struct fs_error *fs_clickhouse_read_stack(struct fs_clickhouse *clickhouse, const struct fs_hash *hash,
					  struct fs_arena *arena, struct fs_stack *ret)
{
	FS_AUTO(error) struct fs_error *first = NULL;
	uint64_t id = fs_hash_short(hash);
	for (size_t shard = 0; shard < clickhouse->shard_count; shard++) {
		FS_AUTO(ch_library)
		struct fs_ch_library library = { .clickhouse = clickhouse, .shard = shard, .arena = arena };
		FS_AUTO(error)
		struct fs_error *error = fs_ch_load_stacks(&library, &(fs_ch_numbers){ &id, 1, 1 }, ret);
		if (!error)
			return NULL;
		if (!first || first->code == FS_GONE) {
			fs_error_free(first);
			first = fs_take(error);
		}
	}
	return fs_take(first);
}

void fs_cleanup_ch_definitions(struct fs_ch_definitions *definitions)
{
	fs_buffer_fini(&definitions->rows);
	fs_map_fini(&definitions->written);
}

struct written {
	uint64_t kind, id;
};

/* Starts its row, unless the block has one. */
static struct fs_error *begin_row(struct fs_ch_definitions *definitions, struct written key, bool *ret_is_new)
{
	struct written *noted = fs_map_put(&definitions->written, &key, sizeof key, sizeof key, ret_is_new);
	FS_NEED(noted);
	*noted = key;
	if (*ret_is_new) {
		fs_ch_put_number(&definitions->rows, definitions->epoch);
		fs_ch_put_number(&definitions->rows, key.kind);
		fs_ch_put_number(&definitions->rows, key.id);
	}
	return NULL;
}

static struct fs_error *end_row(struct fs_buffer *rows, const fs_ch_numbers *frames,
				const ProtobufCMessage *message)
{
	fs_ch_put_array(rows, frames->items, frames->count);
	fs_buffer_put_varint(rows, protobuf_c_message_get_packed_size(message));
	return fs_message_pack(message, rows);
}

static struct fs_error *define_frame(struct fs_ch_definitions *definitions, const struct fs_frame *frame,
				     struct fs_arena *scratch)
{
	uint64_t id = fs_hash_short(&frame->hash);
	bool is_new = false;
	if (fs_ch_known_get(definitions->shard, FS_CH_FRAME, id) < definitions->epoch)
		FS_TRY(begin_row(definitions, (struct written){ FS_CH_FRAME, id }, &is_new));
	if (!is_new)
		return NULL;
	Fs__Frame *message = fs_frame_encode(scratch, frame);
	FS_NEED(message);
	return end_row(&definitions->rows, &(fs_ch_numbers){ 0 }, &message->base);
}

struct fs_error *fs_ch_define(struct fs_ch_definitions *definitions, uint64_t id,
			      const struct fs_stack *stack)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	FS_AUTO(array) fs_ch_numbers frames = { 0 };
	for (size_t i = 0; i < stack->frame_count; i++) {
		FS_TRY(define_frame(definitions, stack->frames[i], &scratch));
		FS_NEED(fs_array_push(&frames, fs_hash_short(&stack->frames[i]->hash)));
	}
	bool is_new = false;
	FS_TRY(begin_row(definitions, (struct written){ FS_CH_STACK, id }, &is_new));
	if (!is_new)
		return NULL;
	FS_AUTO(frame_table) struct fs_frame_table no_frames = { .arena = &scratch };
	struct fs_stack shape = *stack;
	Fs__Stack *message = NULL;
	shape.frame_count = 0;
	FS_TRY(fs_stack_encode(&no_frames, &shape, &message));
	return end_row(&definitions->rows, &frames, &message->base);
}

static struct fs_error *copy(struct fs_ch_definitions *definitions, const fs_ch_numbers *copies)
{
	FS_AUTO(array) fs_ch_numbers ids = { 0 };
	FS_ARRAY_EACH(id, copies)
		FS_NEED(fs_map_get(&definitions->written, &(struct written){ FS_CH_STACK, *id },
				   sizeof(struct written)) ||
			fs_array_push(&ids, *id));
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(ch_library)
	struct fs_ch_library library = { .clickhouse = definitions->shard->clickhouse,
					 .shard = definitions->shard->number,
					 .arena = &arena };
	struct fs_stack *stacks;
	FS_NEED(FS_ARENA_NEW(&arena, stacks, ids.count));
	struct fs_error *error = fs_ch_load_stacks(&library, &ids, stacks);
	if (error && error->code == FS_GONE) /* the next attempt asks the agent for them */
		error->code = FS_UNAVAILABLE;
	FS_TRY(error);
	for (size_t i = 0; i < ids.count; i++)
		FS_TRY(fs_ch_define(definitions, ids.items[i], &stacks[i]));
	return NULL;
}

struct fs_error *fs_ch_store_definitions(struct fs_ch_definitions *definitions, const fs_ch_numbers *copies)
{
	struct fs_ch_shard *shard = definitions->shard;
	FS_TRY(copy(definitions, copies) ?: fs_buffer_check(&definitions->rows));
	if (!definitions->rows.size)
		return NULL;
	FS_TRY(fs_ch_insert(
		&shard->clickhouse->servers, shard->number,
		(struct fs_ch_request){
			.sql = "INSERT INTO definitions (epoch, kind, id, frames, message) FORMAT RowBinary",
			.rows = &definitions->rows }));
	FS_MAP_EACH(struct written, written, &definitions->written)
		fs_ch_known_set(shard, (enum fs_ch_definition)written->kind, written->id, definitions->epoch);
	return NULL;
}

struct frame_tour {
	fs_frame_visitor *visit;
	void *context;
	struct fs_map seen;
};

static struct fs_error *visit_once(struct frame_tour *tour, uint64_t id, const Fs__Frame *frame)
{
	bool is_first = false;
	FS_NEED(fs_map_put(&tour->seen, &id, sizeof id, 0, &is_first));
	return is_first ? tour->visit(tour->context, frame) : NULL;
}

static struct fs_error *visit_site(void *tour, uint64_t stack_id FS_UNUSED, const struct fs_throw_site *site)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	for (size_t i = 0; i < site->stack.frame_count; i++) {
		const Fs__Frame *frame = fs_frame_encode(&arena, site->stack.frames[i]);
		FS_NEED(frame);
		FS_TRY(visit_once(tour, fs_hash_short(&site->stack.frames[i]->hash), frame));
	}
	return NULL;
}

static struct fs_error *tour_frames(struct fs_clickhouse *clickhouse, struct frame_tour *tour)
{
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	FS_TRY(fs_ch_ask(
		&clickhouse->servers, FS_CH_ALL_SHARDS,
		(struct fs_ch_request){ .sql = "SELECT id, any(frames), any(message) FROM all_definitions"
					       " WHERE kind = 1 GROUP BY id",
					.answer = &answer }));
	struct fs_reader rows = fs_ch_read(&answer);
	for (struct definition row; next_definition(&rows, &row);) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		Fs__Frame *frame = NULL;
		FS_TRY(fs_ch_as_damage(fs_message_unpack(&arena, &fs__frame__descriptor, row.message.data,
							 row.message.count, &frame)));
		FS_TRY(visit_once(tour, row.id, frame));
	}
	return fs_ch_check_read(&rows) ?: fs_ch_read_sites(clickhouse, NULL, 0, NULL, visit_site, tour);
}

struct fs_error *fs_clickhouse_visit_frames(struct fs_clickhouse *clickhouse, fs_frame_visitor *visit,
					    void *context)
{
	struct frame_tour tour = { .visit = visit, .context = context };
	struct fs_error *error = tour_frames(clickhouse, &tour);
	fs_map_fini(&tour.seen);
	return error;
}
