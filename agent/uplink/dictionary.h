/*
 * The stacks that have been sampled of late, ready to be sent. Most come again in the next batch, so they
 * outlast one. Zeroed, it is empty. For profiles.c.
 */
#pragma once

#include "proto/ingest.pb-c.h"
#include "proto/stacks.h"

struct fs_dictionary_stack {
	struct fs_hash hash;
	Fs__Stack *definition; /* its frames are the dictionary's */
	/* The caller's, and zero at first. */
	struct fs_profile_row *rows;
	uint32_t position;
};

/* What a key stands for: a stack, and how often each of its cycles repeats. */
struct fs_dictionary_alias {
	uint64_t key;
	struct fs_dictionary_stack *stack; /* NULL if there is none */
	const struct fs_fold *folds;
};

struct fs_dictionary {
	struct fs_arena arena;
	struct fs_frame_table frames;
	struct fs_map stacks; /* by hash */
	struct fs_dictionary_alias *aliases;
	size_t alias_count, alias_capacity;
	struct fs_buffer scratch;
};

/* Copies the stack if it is new. *ret lasts as long as the dictionary. */
FS_MUST_CHECK struct fs_error *fs_dictionary_intern(struct fs_dictionary *dictionary,
						    const struct fs_stack *stack,
						    struct fs_dictionary_stack **ret);
/* `key` is well mixed, and `known` is the entry of `stack`. An alias may be forgotten at any time. */
void fs_dictionary_add_alias(struct fs_dictionary *dictionary, uint64_t key,
			     struct fs_dictionary_stack *known, const struct fs_stack *stack);
/* NULL if there is none. */
const struct fs_dictionary_alias *fs_dictionary_find(const struct fs_dictionary *dictionary, uint64_t key);
/* Gives `batch` those stacks, in order, and their frames. It borrows from `arena` and the dictionary. */
FS_MUST_CHECK struct fs_error *fs_dictionary_export(const struct fs_dictionary *dictionary,
						    struct fs_dictionary_stack *const *stacks, size_t count,
						    struct fs_arena *arena, Fs__Batch *batch);
void fs_dictionary_fini(struct fs_dictionary *dictionary);
