/* What retention has done, as far as writers and readers must know. */
#include "aggregator/store/sqlite/tables.h"

/* The longest thinned span that overlaps first <= time <= last; 0 if none does. */
static struct fs_error *find_longest(struct fs_db *db, int64_t first, int64_t last, int64_t *ret)
{
	*ret = 0;
	for (size_t i = FS_SPAN_COUNT; !*ret && i--;)
		FS_TRY(fs_db_integer(
			db, "SELECT span FROM thinned WHERE span = ?1 AND start > ?2 - ?1 AND start <= ?3",
			FS_VALUES(FS_INT(fs_rollup_spans[i]), FS_INT(first), FS_INT(last)), ret));
	return NULL;
}

struct fs_error *fs_sqlite_resolution_at(struct fs_db *db, int64_t time, int64_t *ret)
{
	return find_longest(db, time, time, ret);
}

struct fs_error *fs_sqlite_get_thinning(struct fs_db *db, const struct fs_filter *filter,
					struct fs_thinning *ret)
{
	*ret = (struct fs_thinning){ .since = filter->since, .until = filter->until };
	FS_TRY(fs_sql_get_mark(db, FS_MARK_PROFILES, &ret->profiles_removed));
	FS_TRY(fs_sql_get_mark(db, FS_MARK_DEATHS, &ret->deaths_removed));
	FS_TRY(fs_sql_get_mark(db, FS_MARK_ALERTS, &ret->alerts_removed));
	FS_TRY(find_longest(db, filter->since, filter->until - 1, &ret->resolution));
	if (!ret->resolution)
		return NULL;
	int64_t first = 0, last = 0;
	FS_TRY(fs_sqlite_resolution_at(db, filter->since, &first));
	FS_TRY(fs_sqlite_resolution_at(db, filter->until - 1, &last));
	ret->since -= first ? filter->since % first : 0;
	ret->until += last ? last - 1 - (filter->until - 1) % last : 0;
	return NULL;
}
