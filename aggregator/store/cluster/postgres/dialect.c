#include "aggregator/store/cluster/postgres/dialect.h"

#include "common/base/text.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz_"

/* The length of the hint for SQLite's planner that `sql` starts with; 0 if it starts with none. */
static size_t measure_hint(const char *sql)
{
	static const char indexed[] = " INDEXED BY ", unindexed[] = " NOT INDEXED";
	if (fs_starts_with(sql, indexed))
		return strlen(indexed) + strspn(sql + strlen(indexed), NAME_LETTERS);
	if (fs_starts_with(sql, unindexed))
		return strlen(unindexed);
	return fs_starts_with(sql, " CROSS JOIN ") ? strlen(" CROSS") : 0;
}

size_t fs_pg_translate(const char *sql, struct fs_buffer *out)
{
	size_t count = 0;
	for (bool is_quoted = false; *sql;) {
		size_t hint = is_quoted ? 0 : measure_hint(sql);
		if (hint) {
			sql += hint;
		} else if (!is_quoted && *sql == '?') {
			size_t digits = strspn(++sql, "0123456789");
			size_t number = digits ? strtoul(sql, NULL, 10) : count + 1;
			fs_buffer_printf(out, "$%zu", number);
			count = FS_MAX(count, number);
			sql += digits;
		} else {
			is_quoted ^= *sql == '\'';
			fs_buffer_append(out, sql++, 1);
		}
	}
	return count;
}
