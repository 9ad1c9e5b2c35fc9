/*
 * A caller proves that it could trace a process itself by sending that process's /proc/TID/mem, open for
 * reading: the kernel opens it under the rules of PTRACE_ATTACH. Anything may be sent instead, and none of
 * these calls blocks on it.
 */
#pragma once

#include "common/base/packet.h"

/* Whether `fd` is in /proc, and so safe to read and to close. Only root may use another mount of it than
 * ours. */
bool fs_proof_is_harmless(int fd, bool from_root);
/* Whether the harmless `fd` reads the memory that the thread `reader` has now. */
bool fs_proof_holds(int fd, pid_t reader);

/* Closes them on another thread: closing a FUSE file or a lingering socket can take for ever. Empties the
 * list. */
void fs_discard(struct fs_descriptors *descriptors);
/* So many closes are stuck that no more descriptors should be taken from strangers. */
bool fs_discard_is_clogged(void);
