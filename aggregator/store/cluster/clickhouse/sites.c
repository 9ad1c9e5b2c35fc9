/* Throw sites. Each row has its frames with it, so it can outlive the stacks of samples. */
#include "aggregator/store/cluster/clickhouse/internal.h"
#include "proto/stacks.h"

uint64_t fs_ch_type_id(const char *type)
{
	struct fs_hash hash = fs_hash_bytes(type, strlen(type));
	return fs_hash_short(&hash);
}

struct fs_error *fs_ch_put_site(struct fs_buffer *rows, const struct fs_throw_site *site, uint64_t stack_id,
				uint32_t epoch, int64_t order)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = &arena };
	Fs__Exception exception = FS__EXCEPTION__INIT;
	Fs__Thrown thrown = FS__THROWN__INIT, *list[] = { &thrown };
	Fs__Throws message = FS__THROWS__INIT;
	exception.type = site->exception->type;
	exception.message = site->exception->message;
	thrown.exception = &exception;
	message.thrown = list;
	message.n_thrown = 1;
	FS_TRY(fs_stack_encode(&table, &site->stack, &thrown.stack));
	FS_TRY(fs_frame_table_export(&table, &message.frames, &message.n_frames));

	fs_ch_put_number(rows, epoch);
	fs_ch_put_number(rows, fs_ch_type_id(exception.type));
	fs_ch_put_number(rows, stack_id);
	/* A site keeps its text when a throw comes without one. */
	fs_ch_put_number(rows, (uint64_t)(*exception.message != 0) << 63 | (uint64_t)order);
	fs_buffer_put_varint(rows, protobuf_c_message_get_packed_size(&message.base));
	return fs_message_pack(&message.base, rows);
}

struct fs_error *fs_ch_store_sites(struct fs_ch_shard *shard, const struct fs_buffer *rows)
{
	FS_TRY(fs_buffer_check(rows));
	return rows->size ? fs_ch_insert(&shard->clickhouse->servers, shard->number,
					 (struct fs_ch_request){ .sql = "INSERT INTO sites FORMAT RowBinary",
								 .rows = rows })
			  : NULL;
}

static struct fs_error *decode(struct fs_ch_slice packed, struct fs_arena *arena, struct fs_throw_site *ret)
{
	Fs__Throws *message = NULL;
	struct fs_frame *frames = NULL;
	FS_TRY(fs_message_unpack(arena, &fs__throws__descriptor, packed.data, packed.count, &message));
	if (message->n_thrown != 1 || !message->thrown[0]->exception)
		return fs_error_new(FS_MALFORMED, "it has no exception");
	ret->exception = message->thrown[0]->exception;
	FS_TRY(fs_frames_decode(arena, message->frames, message->n_frames, &frames));
	return fs_stack_decode(arena, message->thrown[0]->stack, frames, message->n_frames, &ret->stack);
}

#define SELECT_SITES(condition)                                                                              \
	"SELECT stack, argMax(message, precedence) FROM all_sites " condition                                \
	" GROUP BY type, stack ORDER BY type, stack"

struct fs_error *fs_ch_read_sites(struct fs_clickhouse *clickhouse, const fs_ch_numbers *types,
				  int64_t deadline, struct fs_arena *arena, fs_ch_site_visitor *visit,
				  void *context)
{
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	FS_TRY(fs_ch_ask(&clickhouse->servers, FS_CH_ALL_SHARDS,
			 (struct fs_ch_request){ .sql = types ? SELECT_SITES("WHERE type IN wanted")
							      : SELECT_SITES(""),
						 .lists = { { types ? "wanted" : NULL, types } },
						 .deadline = deadline,
						 .answer = &answer }));
	struct fs_reader rows = fs_ch_read(&answer);
	while (fs_reader_left(&rows)) {
		FS_AUTO(arena) struct fs_arena scratch = { 0 };
		struct fs_throw_site site;
		uint64_t stack_id = fs_reader_u64(&rows);
		FS_TRY(fs_ch_as_damage(decode(fs_ch_get_bytes(&rows), arena ?: &scratch, &site)));
		FS_TRY(visit(context, stack_id, &site));
	}
	return fs_ch_check_read(&rows);
}

struct site_tour {
	fs_site_visitor *visit;
	void *context;
};

static struct fs_error *pass_on(void *context, uint64_t stack_id FS_UNUSED, const struct fs_throw_site *site)
{
	const struct site_tour *tour = context;
	return tour->visit(tour->context, site);
}

struct fs_error *fs_clickhouse_visit_sites(struct fs_clickhouse *clickhouse, fs_site_visitor *visit,
					   void *context)
{
	return fs_ch_read_sites(clickhouse, NULL, 0, NULL, pass_on, &(struct site_tour){ visit, context });
}
