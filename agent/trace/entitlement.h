/*
 * What a caller may see in a catch. It has proved that it could trace the first process, but that one's forks
 * and execs may gain privileges, and no proof can be asked for at a hit.
 */
#pragma once

#include "common/base/hash.h"
#include "common/base/procfs.h"

struct fs_entitlement {
	bool is_limited; /* the caller is neither root nor our own user */
	struct fs_hash credentials;
};

/* `reader` is the thread that the proof is for. Check the proof again afterwards. */
struct fs_entitlement fs_entitlement_of(uid_t user, pid_t reader);
/* A limited one covers only threads with the very credentials of the first, and that may dump core. */
bool fs_entitlement_covers(const struct fs_entitlement *entitlement, pid_t tid);
