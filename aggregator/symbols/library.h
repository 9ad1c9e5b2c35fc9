/*
 * The symbols that the aggregator has: one file of tables for each build, in a folder of the data directory.
 * Stored frames never change; they are named from here whenever they are read. Thread-safe.
 */
#pragma once

#include "common/base/array.h"
#include "common/stack/frame.h"
#include "proto/symbols.pb-c.h"

#define FS_LIBRARY_FOLDER "symbols"

/* Fit to be the key of a map. */
struct fs_build {
	uint8_t size, id[FS_BUILD_ID_MAX];
};

/* Of size 0 if `size` is out of range. */
struct fs_build fs_build_of(const uint8_t *id, size_t size);

/* A build has files of these kinds. */
enum fs_library_file {
	FS_IN_USE,
	FS_STAGED, /* it takes the place of that one, once the stored crashes are grouped by its names */
	FS_SHARED, /* what dwz made, as it came */
};

struct fs_file_name {
	char text[2 * FS_BUILD_ID_MAX + sizeof ".shared"];
};

/* For FS_IN_USE it is the build ID, as people write it. */
struct fs_file_name fs_library_name(const struct fs_build *build, enum fs_library_file kind);

struct fs_library {
	int dir;
	/* For aggregator/sharing/. The last two are NULL on a single aggregator. */
	pthread_rwlock_t filing;
	struct fs_filing_turns *turns;
	struct fs_mirror *mirror;
};

/*
 * Creates the folder if need be, and removes the temporary files of an earlier run. FS_UNSUPPORTED: a file is
 * of a later version.
 */
FS_MUST_CHECK struct fs_error *fs_library_open(const char *data_dir, struct fs_library **ret);
void fs_library_close(struct fs_library *library); /* accepts NULL */
FS_DEFINE_CLEANUP(library, fs_library_close)

/* How a file of tables starts. The others are offsets in it; 0 for a table that it lacks. */
struct fs_tables_header {
	char magic[7];
	uint8_t version;
	uint64_t functions, inlines, lines, about;
};

struct fs_tables {
	int fd; /* negative if the build has none */
	struct fs_tables_header header;
};

/* A file that is damaged, or of a later version, counts as absent, and is logged. */
struct fs_tables fs_tables_open(const struct fs_library *library, const struct fs_build *build,
				enum fs_library_file kind);
void fs_cleanup_tables(struct fs_tables *tables);
/* Completes the file `fd`, whose tables are written, and makes it durable. */
FS_MUST_CHECK struct fs_error *fs_tables_finish(int fd, struct fs_tables_header header,
						const Fs__SymbolFile *about);

/* Of the file in use. *ret is NULL if there is none. */
FS_MUST_CHECK struct fs_error *fs_library_describe(const struct fs_library *library,
						   const struct fs_build *build, struct fs_arena *arena,
						   Fs__SymbolFile **ret);

typedef FS_ARRAY(struct fs_build) fs_builds;
FS_MUST_CHECK struct fs_error *fs_library_list(const struct fs_library *library, enum fs_library_file kind,
					       fs_builds *out);
