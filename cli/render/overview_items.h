/* The findings of an overview, before they are laid out. Private to overview.c. */
#pragma once

#include "cli/render/overview.h"
#include "common/base/array.h"
#include "proto/json.h"

enum fs_topic {
	FS_TOPIC_CRASHES,
	FS_TOPIC_HOTTER,
	FS_TOPIC_OUTLIERS,
	FS_TOPIC_GROWING,
	FS_TOPIC_HOSTS,
	FS_TOPIC_SERVICES,
	FS_TOPIC_COUNT,
};

struct fs_item {
	enum fs_style style;
	const char *lead; /* a word or a figure */
	const char *text;
	const char *code; /* a function's name, which follows the text; may be empty */
	const char *command;
	json_t *json; /* owned */
};

/* For each topic, the most pressing first. */
struct fs_items {
	FS_ARRAY(struct fs_item) of[FS_TOPIC_COUNT];
};

FS_MUST_CHECK struct fs_error *fs_items_find(struct fs_page *page, const struct fs_overview *overview,
					     struct fs_items *out);
void fs_cleanup_items(struct fs_items *items);
