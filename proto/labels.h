/* The names by which data is filed and found: hosts, services, releases and KEY=VALUE labels. */
#pragma once

#include "proto/fleet.pb-c.h"
#include "proto/message.h"

enum {
	FS_NAME_MAX = 255, /* bytes in any of them */
	FS_LABELS_MAX = 64,
	FS_PROFILE_THREADS_MAX = 64, /* names in one profile */
};

/* Stands for the threads whose names are past a bound. */
#define FS_OTHER_THREADS "(other)"

/* Option checks: FS_USAGE for text that cannot be a name, or a KEY=VALUE label. */
FS_MUST_CHECK struct fs_error *fs_name_check(const char *text);
FS_MUST_CHECK struct fs_error *fs_label_check(const char *text);
/* Parses checked labels into a list that is sorted by key. Of two with one key the later wins. */
FS_MUST_CHECK struct fs_error *fs_labels_parse(struct fs_arena *arena, const char *const *texts, size_t count,
					       Fs__Label ***ret_labels, size_t *ret_count);

/* For messages from outside: FS_MALFORMED if absent or against the rules of fleet.proto. */
FS_MUST_CHECK struct fs_error *fs_host_validate(const Fs__Host *host);
FS_MUST_CHECK struct fs_error *fs_workload_validate(const Fs__Workload *workload);
