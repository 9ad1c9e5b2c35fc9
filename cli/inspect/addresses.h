/*
 * The addresses that this user has been shown, in a file for each process under the user's cache directory.
 * An address may be another object's by the next command, and only this end knows which one was meant.
 */
#pragma once

#include "common/base/buffer.h"
#include "proto/heap.pb-c.h"

/* Zeroed, with the first group set, it is ready for use. */
struct fs_addresses {
	const char *host;
	uint32_t pid;
	int64_t started;

	struct fs_buffer records;
};
void fs_cleanup_addresses(struct fs_addresses *addresses);

/* FS_GONE: when its address was last shown, that was, or may have been, another object's. */
FS_MUST_CHECK struct fs_error *fs_addresses_check(const struct fs_addresses *addresses,
						  const Fs__HeapObject *object);
void fs_addresses_add(struct fs_addresses *addresses, Fs__HeapObject *const *objects, size_t count);
/* Where nothing can be written, nothing is remembered. */
void fs_addresses_save(const struct fs_addresses *addresses);
