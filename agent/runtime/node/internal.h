/* What the parts of the plug-in share. */
#pragma once

#include "agent/runtime/node/names.h"
#include "agent/runtime/node/node.h"
#include "agent/runtime/node/runtime_file.h"
#include "agent/runtime/perfmap/lookahead.h"

enum {
	/* From a frame's pointer. Other frames than a function's have an even number for a context. */
	FS_V8_FRAME_CONTEXT = 8,
	FS_V8_FRAME_FUNCTION = 16,
};

struct node {
	struct fs_code_source source;
	struct fs_module *runtime; /* a reference */
	struct fs_mapping code;	   /* one mapping of its code */
	struct fs_node_file file;
	struct fs_perf_map *map;
	bool names_interpreted; /* the map does */
	struct fs_ways ways;	/* out of builtins */
	struct {
		uint64_t start, generation;
		bool is_builtins;
	} last_copy;	   /* the verdict on the last mapping of the builtins' size */
	bool next_is_bare; /* see caller_is_bare */
	bool is_described;
	char name[sizeof((struct fs_application *)0)->name];

	struct fs_arena arena;
	const struct fs_site *anonymous, *regexp;
	struct fs_map functions; /* sites, by their function in the heap */
	FS_ARRAY(struct fs_exception) exceptions;
};

/* node.c: frees what `node` owns. */
void fs_node_forget(struct node *node);

/* step.c */
fs_step_fn fs_node_step;
/* The site of a function in the heap; NULL if it is none. */
const struct fs_site *fs_node_function_site(struct node *node, uint64_t function);

/* application.c: the package's name, or else the script's; or "". Through a keeping space it keeps the files.
 */
void fs_node_name_application(const struct fs_space *space, char *name, size_t size);

/* exceptions.c: replaces `exceptions`. The arguments are V8's handles. */
void fs_node_read_exceptions(struct node *node, uint64_t thrown, uint64_t message);

/* deaths.c */
extern const struct fs_exit_ops fs_node_exits;
const char *fs_node_classify(void *state, const struct fs_death *death);
void fs_node_mark_machinery(void *state, struct fs_walk *walk);
void fs_node_preserve(const struct fs_dying *dying, const struct fs_keeping *keeping);

static inline struct fs_v8_heap fs_node_heap(const struct node *node)
{
	return (struct fs_v8_heap){ &node->source.space->memory, node->file.layout };
}
