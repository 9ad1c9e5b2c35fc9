/* The JSON shapes that the CLI and the webhook share. Each returns a new reference, or NULL without memory.
 */
#pragma once

#include <jansson.h>

#include "common/base/macros.h"
#include "common/stack/frame.h"
#include "proto/alert.pb-c.h"

struct fs_json_member {
	const char *key;
	json_t *value; /* consumed; json_null() leaves the member out */
};

/* A member with no key ends the list. */
json_t *fs_json_object(const struct fs_json_member *members);
#define FS_JSON_OBJECT(...) fs_json_object((const struct fs_json_member[]){ __VA_ARGS__, { 0 } })

json_t *fs_json_count(uint64_t count);
json_t *fs_json_seconds(int64_t duration);
/* A string or, if it is empty, a value that leaves its member out. */
json_t *fs_json_optional(const char *text);
/* Appends `item`, which it consumes, and returns `array`. If either is NULL, frees the other and returns
 * NULL. */
json_t *fs_json_append(json_t *array, json_t *item);
/* Moves the members of `more` into `object`. NULL is treated as by fs_json_append. */
json_t *fs_json_merge(json_t *object, json_t *more);
/* RFC 3339 in UTC. */
json_t *fs_json_time(int64_t time);
json_t *fs_json_strings(const char *const *strings, size_t count);
json_t *fs_json_signature(const Fs__Signature *signature);
/* Its function, module and runtime, and what else is known of it. */
json_t *fs_json_frame(const struct fs_frame *frame);
/* A time or, if it is 0, a value that leaves its member out. */
json_t *fs_json_optional_time(int64_t time);
