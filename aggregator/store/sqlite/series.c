#include "aggregator/store/sqlite/series.h"

/* Where only roll-ups are left, the batches are taken to have filled them. */
static struct fs_error *date_slice(struct fs_db *db, const struct fs_thinning *thinning, int64_t series,
				   struct fs_profile_slice *slice)
{
	const struct fs_value *range =
		FS_VALUES(FS_INT(series), FS_INT(thinning->since), FS_INT(thinning->until));
	FS_TRY(fs_db_integer(db, "SELECT min(time) FROM samples WHERE series = ? AND time >= ? AND time < ?",
			     range, &slice->first));
	FS_TRY(fs_db_integer(db, "SELECT max(time) FROM samples WHERE series = ? AND time >= ? AND time < ?",
			     range, &slice->last));
	if (!thinning->resolution)
		return NULL;
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"SELECT max(min(start), first_time), min(max(start + span - 1), last_time)"
		" FROM series CROSS JOIN rollups ON series = id CROSS JOIN thinned USING (span, start)"
		" WHERE id = ?1 AND span IN (?4, ?5, ?6) AND start >= ?2 AND start + span <= ?3 AND start < "
		"?3",
		FS_VALUES(range[0], range[1], range[2], FS_INT(fs_rollup_spans[0]),
			  FS_INT(fs_rollup_spans[1]), FS_INT(fs_rollup_spans[2])));
	if (fs_rows_next(&rows) && fs_rows_integer(&rows, 1)) {
		slice->first = FS_MIN(slice->first ?: FS_NEVER, fs_rows_integer(&rows, 0));
		slice->last = FS_MAX(slice->last, fs_rows_integer(&rows, 1));
	}
	return fs_rows_check(&rows);
}

static struct fs_error *list_series(struct fs_db *db, const struct fs_filter *filter,
				    const struct fs_thinning *range, struct fs_arena *arena,
				    fs_series_list *out)
{
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = filter->terms, .arena = arena };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT series.id, source, workload, period, sampler = 'ptrace' FROM series"
			    " JOIN sources ON sources.id = source"
			    " WHERE last_time >= ? AND first_time < ? ORDER BY host",
			    FS_VALUES(FS_INT(range->since), FS_INT(range->until)));
	while (fs_rows_next(&rows)) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sql_match_source(&matcher, fs_rows_integer(&rows, 1), &source));
		if (!source)
			continue;
		struct fs_series series = { .id = fs_rows_integer(&rows, 0),
					    .source = fs_rows_integer(&rows, 1),
					    .host = source->host_id,
					    .workload = fs_rows_integer(&rows, 2),
					    .slice = { .host = source->host,
						       .workload = source->workload,
						       .period = (uint64_t)fs_rows_integer(&rows, 3),
						       .by_ptrace = fs_rows_integer(&rows, 4) } };
		FS_NEED(fs_array_push(out, series));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sqlite_choose_series(struct fs_long_read *read, const struct fs_filter *filter,
					 const struct fs_slicing *slicing, struct fs_arena *arena,
					 struct fs_thinning *ret_thinning, fs_series_list *out)
{
	FS_TRY(fs_long_read_begin(read, filter, ret_thinning));
	int64_t resolution = ret_thinning->resolution;
	if (resolution && slicing && slicing->count > 1 &&
	    (slicing->start % resolution || slicing->step % resolution))
		return fs_store_just_thinned();
	FS_TRY(list_series(read->db, filter, ret_thinning, arena, out));
	for (size_t i = 0; slicing && i < out->count; i++)
		FS_TRY(fs_long_read_go_on(read)
			       ?: date_slice(read->db, ret_thinning, out->items[i].id, &out->items[i].slice));
	return NULL;
}

bool fs_series_bound_step(const struct fs_series *series, const struct fs_thinning *thinning,
			  const struct fs_slicing *slicing, size_t step, int64_t *ret_since,
			  int64_t *ret_until)
{
	*ret_since = thinning->since;
	*ret_until = thinning->until;
	if (!slicing)
		return true;
	int64_t start = slicing->start + (int64_t)step * slicing->step;
	*ret_since = step ? start : *ret_since;
	*ret_until = step + 1 < slicing->count ? start + slicing->step : *ret_until;
	return *ret_since <= series->slice.last && *ret_until > series->slice.first;
}
