/* Who seals batches: a host, and one run of one program on it. */
#pragma once

#include "common/base/arena.h"
#include "proto/ingest.pb-c.h"

/* Zeroed, it is ready to be identified. */
struct fs_origin {
	Fs__Host host;
	uint8_t run[16]; /* never stored for reuse, so a cloned state directory repeats no identity */
	uint64_t sequence;
};

/* `host_name` is NULL for the system's. The names live in `arena`. It may be called again. */
FS_MUST_CHECK struct fs_error *fs_origin_identify(struct fs_origin *origin, struct fs_arena *arena,
						  const char *host_name);
/* Gives the batch the next identity and, unless it has them, this host and `clocks`, which it sets to now. */
void fs_origin_seal(struct fs_origin *origin, Fs__Clocks *clocks, Fs__Batch *batch);
