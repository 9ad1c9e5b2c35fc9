#include "agent/uplink/loss_note.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define PREFIX "lost-"
/* A batch that reported more would be refused. */
#define COUNT_MAX (UINT64_C(1) << 39)

static const char *name_of(char name[static FS_SPOOL_NAME_MAX], const struct fs_tally *tally)
{
	snprintf(name, FS_SPOOL_NAME_MAX, PREFIX "%" PRIu64 "-%" PRIu64 "-%" PRIu64, tally->batches,
		 tally->samples, tally->crashes);
	return name;
}

static bool is_empty(const struct fs_tally *tally)
{
	return !(tally->batches | tally->samples | tally->crashes);
}

bool fs_loss_note_read(const char *name, struct fs_tally *ret)
{
	if (!fs_starts_with(name, PREFIX))
		return false;
	uint64_t *counts[] = { &ret->batches, &ret->samples, &ret->crashes };
	char *rest = (char *)name + strlen(PREFIX), spelled[FS_SPOOL_NAME_MAX];
	for (size_t i = 0; i < FS_COUNT(counts); i++) {
		*counts[i] = strtoull(rest, &rest, 10) % COUNT_MAX;
		rest += *rest == '-';
	}
	return fs_equal(name, name_of(spelled, ret));
}

void fs_loss_note_update(int dir, struct fs_tally *noted, const struct fs_tally *losses)
{
	char before[FS_SPOOL_NAME_MAX], after[FS_SPOOL_NAME_MAX];
	if (fs_equal(name_of(before, noted), name_of(after, losses)))
		return;
	int result = is_empty(losses) ? unlinkat(dir, before, 0) : renameat(dir, before, dir, after);
	bool was_missing = result < 0 && errno == ENOENT;
	FS_AUTO(fd)
	int made = was_missing && !is_empty(losses)
			   ? openat(dir, after, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)
			   : -1;
	if (result == 0 || made >= 0 || (was_missing && is_empty(losses)))
		*noted = *losses;
}
