#include "agent/uplink/throws.h"

#include "proto/message.h"

/* In one batch. */
enum {
	COUNTED_MAX = 1024,
	EXAMPLES_MAX = 64
};

struct fs_error *fs_throws_get(struct fs_throws *throws, const struct fs_hash *workload,
			       struct fs_workload_throws **ret)
{
	struct fs_workload_throws *entry =
		fs_map_put(&throws->by_workload, workload, sizeof *workload, sizeof *entry, NULL);
	FS_NEED(entry && (entry->message || FS_MESSAGE_NEW(&throws->arena, entry->message, throws)));
	entry->frames.arena = &throws->arena;
	*ret = entry;
	return NULL;
}

static struct fs_error *encode(struct fs_workload_throws *entry, const char *type, const char *text,
			       const struct fs_stack *stack, Fs__Thrown **ret)
{
	struct fs_arena *arena = entry->frames.arena;
	FS_NEED(FS_MESSAGE_NEW(arena, *ret, thrown) && FS_MESSAGE_NEW(arena, (*ret)->exception, exception) &&
		((*ret)->exception->type = fs_arena_strdup(arena, type)) &&
		((*ret)->exception->message = fs_arena_strdup(arena, text)));
	return fs_stack_encode(&entry->frames, stack, &(*ret)->stack);
}

struct fs_error *fs_throws_add(struct fs_throws *throws, struct fs_workload_throws *entry,
			       const struct fs_redactor *redactor, const char *type, const char *text,
			       const struct fs_stack *stack, uint64_t count)
{
	struct fs_hash key[2] = { fs_hash_bytes(type, strlen(type)) };
	FS_TRY(fs_stack_hash(stack, &throws->scratch, &key[1]));
	Fs__Thrown **thrown = fs_map_get(&entry->thrown, key, sizeof key);
	size_t *entries = count ? &throws->counted : &throws->examples;
	if (!thrown && *entries >= (count ? COUNTED_MAX : EXAMPLES_MAX)) {
		entry->message->uncounted += count;
		return NULL;
	}
	if (!thrown) {
		Fs__Thrown *message = NULL;
		FS_NEED(text = fs_redact(redactor, &throws->arena, text, false));
		FS_TRY(encode(entry, type, text, stack, &message));
		FS_NEED(thrown = fs_map_put(&entry->thrown, key, sizeof key, sizeof(void *), NULL));
		*thrown = message;
		++*entries;
	}
	(*thrown)->count += count;
	return NULL;
}

struct fs_error *fs_throws_export(struct fs_throws *throws, Fs__Batch *batch)
{
	FS_NEED(FS_ARENA_NEW(&throws->arena, batch->throws, fs_map_count(&throws->by_workload)));
	batch->n_throws = 0;
	FS_MAP_EACH(const struct fs_workload_throws, entry, &throws->by_workload) {
		Fs__Throws *message = entry->message;
		if (!message || !message->workload)
			continue;
		FS_TRY(fs_frame_table_export(&entry->frames, &message->frames, &message->n_frames));
		FS_NEED(FS_ARENA_NEW(&throws->arena, message->thrown, fs_map_count(&entry->thrown)));
		message->n_thrown = 0;
		FS_MAP_EACH(Fs__Thrown *, thrown, &entry->thrown)
			message->thrown[message->n_thrown++] = *thrown;
		batch->throws[batch->n_throws++] = message;
	}
	return NULL;
}

void fs_throws_fini(struct fs_throws *throws)
{
	FS_MAP_EACH(struct fs_workload_throws, entry, &throws->by_workload) {
		fs_frame_table_fini(&entry->frames);
		fs_map_fini(&entry->thrown);
	}
	fs_map_fini(&throws->by_workload);
	fs_buffer_fini(&throws->scratch);
	fs_arena_fini(&throws->arena);
	throws->counted = throws->examples = 0;
}
