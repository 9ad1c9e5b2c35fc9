/*
 * One process's /tmp/perf-PID.map, whose lines are "START SIZE NAME". It is read as it grows, and only ranges
 * stay in memory: a name is read when it is asked for. Nothing in it is trusted. Not thread-safe.
 */
#pragma once

#include "agent/runtime/perfmap/ranges.h"
#include "agent/target/space.h"
#include "agent/unwind/sites.h"
#include "common/base/map.h"

#define FS_PERF_MAP_PATTERN "/tmp/perf-#.map"

struct fs_perf_line {
	uint64_t start, size;
	char *name; /* any bytes but NUL; may be changed in place */
};

/* How one runtime's lines read. */
struct fs_perf_dialect {
	/* Sees each line once. False if it is not worth keeping. May be NULL. */
	bool (*admit)(void *context, const struct fs_perf_line *line);
	/* Sets the frame's texts, which may point into `name` and need not be clean, its line and its flags.
	 */
	void (*parse)(char *name, struct fs_frame *frame);
};

struct fs_perf_code {
	const struct fs_site *site; /* NULL if no line names the address */
	uint64_t start, end;
	uint64_t serial; /* differs for each line that the process ever writes */
};

struct fs_perf_map {
	const struct fs_space *space;
	const struct fs_perf_dialect *dialect;
	void *context;
	enum fs_own_file status;

	/* The rest is private. */
	int fd;
	uint64_t base;	  /* a line's serial is this plus its offset */
	uint64_t offset;  /* up to which the file has been read */
	uint8_t tail[32]; /* the bytes before that */
	bool in_long_line, is_behind, has_skipped;
	uint32_t round;
	int64_t refreshed, next_refresh, next_open;
	uint64_t last_walk;
	struct fs_ranges ranges;
	struct fs_map sites; /* by serial */
	struct fs_arena arena;
};

/* Borrows all three. The space must have been claimed. */
void fs_perf_map_init(struct fs_perf_map *map, const struct fs_space *space,
		      const struct fs_perf_dialect *dialect, void *context);
void fs_perf_map_fini(struct fs_perf_map *map);
/* Opens the file unless it is open, and reads none of it. Sets `status`, and tells whether it is open. */
bool fs_perf_map_open(struct fs_perf_map *map);
/* Reads what was written up to `taken`, on the boot clock. */
void fs_perf_map_refresh(struct fs_perf_map *map, int64_t taken);
/*
 * The code that was at `address` at the time `taken`. The site lasts until a call with another `walk` number.
 * There is none while a later line may be unread, or if the code there changed at about that time.
 */
struct fs_perf_code fs_perf_map_find(struct fs_perf_map *map, uint64_t address, int64_t taken, uint64_t walk);
/* Whether some of its lines have not been seen. */
bool fs_perf_map_is_partial(const struct fs_perf_map *map);
/* Static text, as find_problem gives it, if a file was there and was refused; else NULL. */
const char *fs_perf_map_refusal(const struct fs_perf_map *map);

/* A site whose frame is a clean, sealed copy of `frame`. NULL when memory runs out. */
const struct fs_site *fs_perf_site_new(struct fs_arena *arena, struct fs_frame frame);
