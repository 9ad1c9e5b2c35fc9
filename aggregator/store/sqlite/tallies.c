/* Deaths by source. GROUP BY would sort them, which takes several times as long as to read them. */
#include "aggregator/store/sqlite/tables.h"

enum {
	RECENT = 1024
};

struct tallying {
	struct fs_map by_source;
	struct fs_source_deaths *recent[RECENT]; /* spares most look-ups */
};

/* The arguments are a source, the time of the last of some deaths there, and their number. */
static void add_deaths(sqlite3_context *context, int count FS_UNUSED, sqlite3_value **arguments)
{
	struct tallying *tallying = ((struct fs_sqlite *)sqlite3_user_data(context))->tallying;
	int64_t source = sqlite3_value_int64(arguments[0]), time = sqlite3_value_int64(arguments[1]);
	struct fs_source_deaths **tally = &tallying->recent[(uint64_t)source % RECENT];
	if (!*tally || (*tally)->source != source)
		*tally = fs_map_put(&tallying->by_source, &source, sizeof source, sizeof **tally, NULL);
	if (*tally)
		**tally = (struct fs_source_deaths){ source,
						     (*tally)->count +
							     (uint64_t)sqlite3_value_int64(arguments[2]),
						     FS_MAX((*tally)->last, time) };
	else
		sqlite3_result_error_nomem(context);
}

static void finish(sqlite3_context *context FS_UNUSED)
{
}

static struct fs_error *add_singly(struct fs_db *db, int64_t signature, int64_t since, int64_t until)
{
	return fs_db_run(db,
			 "SELECT tally(source, time, 1) FROM occurrences WHERE signature = ? AND time >= ? "
			 "AND time < ?",
			 FS_VALUES(FS_INT(signature), FS_INT(since), FS_INT(until)));
}

/* Whole days have their sums. */
static struct fs_error *add_range(struct fs_db *db, int64_t signature, int64_t since, int64_t until)
{
	int64_t first_day = since / FS_DAY + (since % FS_DAY > 0), end_day = until / FS_DAY;
	if (first_day >= end_day)
		return add_singly(db, signature, since, until);
	FS_TRY(add_singly(db, signature, since, first_day * FS_DAY)
		       ?: add_singly(db, signature, end_day * FS_DAY, until));
	return fs_db_run(db,
			 "SELECT tally(source, last_time, count) FROM death_days WHERE signature = ? AND day "
			 ">= ? AND day < ?",
			 FS_VALUES(FS_INT(signature), FS_INT(first_day), FS_INT(end_day)));
}

struct fs_error *fs_sqlite_tally_deaths(struct fs_db *db, int64_t signature, const struct fs_filter *filter,
					fs_death_tallies *out)
{
	struct fs_sqlite *sqlite = FS_SQLITE(db);
	if (!sqlite->has_tally)
		FS_NEED(sqlite3_create_function(db->handle, "tally", 3, SQLITE_UTF8 | SQLITE_DIRECTONLY, db,
						NULL, add_deaths, finish) == SQLITE_OK);
	sqlite->has_tally = true;
	struct tallying tallying = { 0 };
	sqlite->tallying = &tallying;
	struct fs_error *error = add_range(db, signature, filter->since, filter->until);
	sqlite->tallying = NULL;
	FS_MAP_EACH(const struct fs_source_deaths, tally, &tallying.by_source)
		error = error ?: fs_array_push(out, *tally) ? NULL : &fs_error_nomem;
	fs_map_fini(&tallying.by_source);
	fs_array_sort(out, fs_compare_leading_u64);
	return error;
}
