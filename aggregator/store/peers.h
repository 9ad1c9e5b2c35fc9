/*
 * What the aggregators that share one store tell each other through it. Every function is thread-safe. Each
 * open store is a member under a name of its own, and lives until it is closed or has given no sign of life
 * for FS_MEMBER_PATIENCE, by the store's clock and while that was up.
 */
#pragma once

#include "common/base/array.h"
#include "common/base/clock.h"
#include "proto/message.h"

#define FS_MEMBER_PATIENCE (6 * FS_SECOND)

struct fs_store;
struct fs_store_lock;

enum fs_share_mode {
	FS_SHARE_ONCE,	     /* what has that name already stays */
	FS_SHARE_LASTING,    /* replaces it */
	FS_SHARE_WHILE_ALIVE /* replaces it, and is seen only while this member lives */
};

struct fs_shared_entry {
	const char *name;
	const char *member; /* who put it */
	uint64_t version;   /* changes with each put, and is never used again */
	ProtobufCBinaryData data;
};

typedef FS_ARRAY(struct fs_shared_entry) fs_shared_entries;
typedef FS_ARRAY(ProtobufCBinaryData) fs_letters;

struct fs_peer_ops {
	const char *(*own_name)(struct fs_store *store);
	/* Takes the duty unless another living member has it. It is kept for life. */
	struct fs_error *(*lead)(struct fs_store *store, const char *duty, bool *ret_leads);

	/* Durable on return, unless it is FS_SHARE_WHILE_ALIVE. Cut what is larger than a few MiB into parts.
	 */
	struct fs_error *(*share)(struct fs_store *store, const char *name, ProtobufCBinaryData data,
				  enum fs_share_mode how);
	/* FS_GONE: there is none. */
	struct fs_error *(*get_shared)(struct fs_store *store, const char *name, struct fs_arena *arena,
				       struct fs_shared_entry *ret);
	/* By name. */
	struct fs_error *(*list_shared)(struct fs_store *store, const char *prefix, bool with_data,
					struct fs_arena *arena, fs_shared_entries *out);
	/* All whose names start with `prefix`, but for another member's FS_SHARE_WHILE_ALIVE. */
	struct fs_error *(*unshare)(struct fs_store *store, const char *prefix);

	/* One thread's letters to a member arrive in order, and at most once. FS_GONE: it does not live. */
	struct fs_error *(*post)(struct fs_store *store, const char *member, ProtobufCBinaryData letter);
	/* Takes this member's letters, as soon as there is one. Gives none at `deadline`, on the boot clock.
	 */
	struct fs_error *(*collect)(struct fs_store *store, int64_t deadline, struct fs_arena *arena,
				    fs_letters *out);

	/* Waits for it a few seconds, and then gives FS_UNAVAILABLE. It is lost with the connection. */
	struct fs_error *(*lock)(struct fs_store *store, const char *name, bool is_exclusive,
				 struct fs_store_lock **ret);
	void (*unlock)(struct fs_store *store, struct fs_store_lock *lock); /* accepts NULL */
};
