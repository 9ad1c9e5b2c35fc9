#include "aggregator/sharing/keys.h"

#include <errno.h>
#include <stdio.h>

#include "aggregator/store/peers.h"
#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* One entry, so that they change together: each file's text, ended by a NUL. */
#define ENTRY "keys"
#define FILE_MAX (64 * FS_KIB)

/* Stored in this order. The previous authority is written before the one that it was. */
static const char *const names[FS_KEY_FILES] = { "authority.previous.pem", "authority.pem", "agent.token",
						 "reader.token", "operator.token" };

struct fs_error *fs_keys_lock(const struct fs_keys *keys, struct fs_cluster_lock *out)
{
	return fs_cluster_lock(keys->store, ENTRY, 30 * FS_SECOND, NULL, out);
}

/* Empty if there is none. */
static struct fs_error *read_file(int dir, const char *name, struct fs_buffer *out)
{
	FS_AUTO(error) struct fs_error *error = fs_file_read(dir, name, FILE_MAX, out);
	return error && error->code != FS_GONE ? fs_take(error) : NULL;
}

/* It may be the only copy, as when this was the directory of a single aggregator. */
static struct fs_error *set_aside(int dir, const char *name, const struct fs_buffer *text)
{
	struct fs_hash hash = fs_hash_bytes(text->data, text->size);
	char digits[9], aside[64];
	snprintf(aside, sizeof aside, "%s.replaced-%s", name, fs_text_hex(digits, &hash, sizeof digits / 2));
	FS_TRY(fs_file_replace(dir, aside, text->data, text->size, true));
	fs_log(FS_LOG_WARNING, "file_replaced", "%s was not the cluster's, and is kept as %s", name, aside);
	return NULL;
}

static struct fs_error *take_file(struct fs_keys *keys, size_t index, const char *text)
{
	struct fs_buffer *known = &keys->files[index];
	const char *name = names[index];
	FS_AUTO(buffer) struct fs_buffer local = { 0 };
	if (keys->version && fs_equal(text, fs_buffer_text(known)))
		return NULL;
	FS_TRY(read_file(keys->dir, name, &local));
	if (!fs_equal(text, fs_buffer_text(&local))) {
		if (local.size && !fs_equal(fs_buffer_text(&local), fs_buffer_text(known)))
			FS_TRY(set_aside(keys->dir, name, &local));
		if (*text)
			FS_TRY(fs_file_replace(keys->dir, name, text, strlen(text), true));
		else if (unlinkat(keys->dir, name, 0) < 0)
			return fs_error_os(errno, "remove %s", name);
	}
	fs_buffer_fini(known);
	fs_buffer_puts(known, text);
	return fs_buffer_check(known);
}

struct fs_error *fs_keys_pull(struct fs_keys *keys, bool *ret_changed)
{
	const struct fs_peer_ops *peers = keys->store->ops->peers;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_shared_entry entry = { .version = keys->version };
	FS_AUTO(error)
	struct fs_error *error = peers ? peers->get_shared(keys->store, ENTRY, &arena, &entry) : NULL;
	*ret_changed = !error && entry.version != keys->version;
	if (!*ret_changed)
		return error && error->code != FS_GONE ? fs_take(error) : NULL;
	const char *all = fs_arena_copy(&arena, entry.data.data, entry.data.len), *texts[FS_KEY_FILES];
	FS_NEED(all);
	for (size_t i = 0, at = 0; i < FS_KEY_FILES; at += strlen(texts[i++]) + 1) {
		if (at >= entry.data.len)
			return fs_error_remedy(
				fs_error_new(FS_MALFORMED, "the cluster's authority and tokens are damaged"),
				"restore PostgreSQL from a backup");
		texts[i] = all + at;
	}
	for (size_t i = 0; i < FS_KEY_FILES; i++)
		FS_TRY(take_file(keys, i, texts[i]));
	keys->version = entry.version;
	return NULL;
}

static struct fs_error *read_all(const struct fs_keys *keys, struct fs_buffer *out, bool *ret_differs)
{
	for (size_t i = 0; i < FS_KEY_FILES; i++) {
		FS_AUTO(buffer) struct fs_buffer text = { 0 };
		FS_TRY(read_file(keys->dir, names[i], &text));
		*ret_differs |= !fs_equal(fs_buffer_text(&text), fs_buffer_text(&keys->files[i]));
		fs_buffer_append(out, fs_buffer_text(&text), strlen(fs_buffer_text(&text)) + 1);
	}
	return fs_buffer_check(out);
}

struct fs_error *fs_keys_push(struct fs_keys *keys)
{
	const struct fs_peer_ops *peers = keys->store->ops->peers;
	FS_AUTO(buffer) struct fs_buffer all = { 0 };
	bool differs = false;
	FS_TRY(peers ? read_all(keys, &all, &differs) : NULL);
	if (!differs)
		return NULL;
	return peers->share(keys->store, ENTRY, fs_bytes(all.data, all.size), FS_SHARE_LASTING)
		       ?: fs_keys_pull(keys, &differs);
}

struct fs_error *fs_keys_offer(const struct fs_keys *keys, bool *ret_is_other)
{
	const struct fs_peer_ops *peers = keys->store->ops->peers;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(buffer) struct fs_buffer all = { 0 };
	struct fs_shared_entry entry;
	bool has_any = false;
	FS_TRY(read_all(keys, &all, &has_any));
	const char *authority = fs_buffer_text(&all) + strlen(fs_buffer_text(&all)) + 1;
	if (!*authority)
		return NULL;
	FS_TRY(peers->share(keys->store, ENTRY, fs_bytes(all.data, all.size), FS_SHARE_ONCE));
	FS_TRY(peers->get_shared(keys->store, ENTRY, &arena, &entry));
	*ret_is_other = !memmem(entry.data.data, entry.data.len, authority, strlen(authority));
	return NULL;
}

void fs_cleanup_keys(struct fs_keys *keys)
{
	for (size_t i = 0; i < FS_KEY_FILES; i++)
		fs_buffer_fini(&keys->files[i]);
}
