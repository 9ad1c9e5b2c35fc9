#include "aggregator/store/sql/tables.h"
#include "common/base/text.h"

/* Of a signature's services, and of its releases. */
enum {
	NAMES_MAX = 32
};

/* Keeps the list sorted, and leaves out the empty name. */
static void add_name(const char **names, size_t *count, const char *name)
{
	size_t at = 0;
	while (at < *count && strcmp(names[at], name) < 0)
		at++;
	if (!*name || *count == NAMES_MAX || (at < *count && fs_equal(names[at], name)))
		return;
	memmove(&names[at + 1], &names[at], ((*count)++ - at) * sizeof *names);
	names[at] = name;
}

static struct fs_error *tally_deaths(struct fs_db *db, int64_t signature, const struct fs_filter *filter,
				     fs_death_tallies *out)
{
	if (db->driver->tally_deaths)
		return db->driver->tally_deaths(db, signature, filter, out);
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT source, count(*), max(time) FROM occurrences"
			    " WHERE signature = ? AND time >= ? AND time < ? GROUP BY 1 ORDER BY 1",
			    FS_VALUES(FS_INT(signature), FS_INT(filter->since), FS_INT(filter->until)));
	while (fs_rows_next(&rows))
		FS_NEED(fs_array_push(out, (struct fs_source_deaths){ fs_rows_integer(&rows, 0),
								      (uint64_t)fs_rows_integer(&rows, 1),
								      fs_rows_integer(&rows, 2) }));
	return fs_rows_check(&rows);
}

static struct fs_error *count_occurrences(struct fs_source_matcher *matcher, const struct fs_filter *filter,
					  int64_t id, Fs__Signature *signature)
{
	FS_NEED(FS_ARENA_NEW(matcher->arena, signature->services, NAMES_MAX) &&
		FS_ARENA_NEW(matcher->arena, signature->releases, NAMES_MAX));
	FS_AUTO(map) struct fs_map hosts = { 0 };
	FS_AUTO(array) fs_death_tallies tallies = { 0 };
	FS_TRY(tally_deaths(matcher->db, id, filter, &tallies));
	FS_ARRAY_EACH(tally, &tallies) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sql_match_source(matcher, tally->source, &source));
		if (!source)
			continue;
		FS_NEED(fs_map_put(&hosts, &source->host_id, sizeof source->host_id, 0, NULL));
		signature->count += tally->count;
		signature->last_seen_ns = FS_MAX(signature->last_seen_ns, tally->last);
		add_name(signature->services, &signature->n_services, source->workload->service);
		add_name(signature->releases, &signature->n_releases, source->workload->release);
	}
	signature->hosts = (uint32_t)fs_map_count(&hosts);
	return NULL;
}

static struct fs_error *read_signature(struct fs_source_matcher *matcher, const struct fs_filter *filter,
				       int64_t id, Fs__Signature **ret)
{
	struct fs_arena *arena = matcher->arena;
	struct fs_standing standing;
	FS_TRY(fs_sql_load_standing(matcher->db, id, &standing));
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(matcher->db, "SELECT public_id, title, kind FROM signatures WHERE id = ?",
			    FS_VALUES(FS_INT(id)));
	Fs__Signature *signature;
	FS_NEED(FS_MESSAGE_NEW(arena, signature, signature));
	if (fs_rows_next(&rows))
		FS_NEED((signature->id = fs_rows_text(&rows, 0, arena)) &&
			(signature->title = fs_rows_text(&rows, 1, arena)) &&
			(signature->kind = fs_rows_text(&rows, 2, arena)));
	fs_standing_describe(&standing, filter->now, signature);
	*ret = signature;
	return fs_rows_check(&rows) ?: count_occurrences(matcher, filter, id, signature);
}

struct fs_error *fs_sql_get_signature(struct fs_db *db, int64_t id, int64_t now, struct fs_arena *arena,
				      Fs__Signature **ret)
{
	struct fs_filter everything = fs_filter_everything(now, 0);
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = everything.terms, .arena = arena };
	return read_signature(&matcher, &everything, id, ret);
}

struct fs_error *fs_sql_list_signatures(struct fs_db *db, const struct fs_filter *filter, const char *prefix,
					struct fs_arena *arena, fs_signatures *out)
{
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = filter->terms, .arena = arena };
	/* IDs are hexadecimal, so all that start with the prefix sort before the prefix and a "g". */
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT id FROM signatures WHERE last_seen >= ?2 AND first_seen < ?3 AND id IN ("
			    " SELECT id FROM signatures WHERE public_id >= ?1 AND public_id < ?1 || 'g' UNION"
			    " SELECT signature FROM aliases WHERE public_id >= ?1 AND public_id < ?1 || 'g')"
			    " ORDER BY public_id",
			    FS_VALUES(FS_TEXT(prefix), FS_INT(filter->since), FS_INT(filter->until)));
	while (fs_rows_next(&rows)) {
		Fs__Signature *signature = NULL;
		FS_TRY(read_signature(&matcher, filter, fs_rows_integer(&rows, 0), &signature));
		FS_NEED(!signature->count || fs_array_push(out, signature));
	}
	return fs_rows_check(&rows);
}

static struct fs_error *read_shares(struct fs_source_matcher *matcher, const struct fs_filter *filter,
				    int64_t signature, struct fs_dossier *out)
{
	int64_t last_death = 0, last_source = 0;
	FS_AUTO(array) fs_death_tallies tallies = { 0 };
	FS_TRY(tally_deaths(matcher->db, signature, filter, &tallies));
	FS_ARRAY_EACH(tally, &tallies) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sql_match_source(matcher, tally->source, &source));
		if (!source)
			continue;
		struct fs_share share = { source->host, source->workload, tally->count, tally->last,
					  source->release_reported };
		FS_NEED(fs_array_push(&out->shares, share));
		last_source = share.last_death > last_death ? tally->source : last_source;
		last_death = FS_MAX(last_death, share.last_death);
	}
	out->latest_source = last_source;
	return NULL;
}

static struct fs_error *read_timeline(struct fs_source_matcher *matcher, const struct fs_filter *filter,
				      int64_t signature, Fs__Timeline *timeline)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(matcher->db,
			    "SELECT +source, (time - ?4) / ?5, count(*) FROM occurrences"
			    " WHERE signature = ?1 AND time >= max(?2, ?4) AND time < ?3 GROUP BY 1, 2",
			    FS_VALUES(FS_INT(signature), FS_INT(filter->since), FS_INT(filter->until),
				      FS_INT(timeline->start_ns), FS_INT(timeline->step_ns)));
	while (fs_rows_next(&rows)) {
		const struct fs_matched_source *source = NULL;
		FS_TRY(fs_sql_match_source(matcher, fs_rows_integer(&rows, 0), &source));
		uint64_t step = (uint64_t)fs_rows_integer(&rows, 1);
		if (source && step < timeline->n_counts)
			timeline->counts[step] += (uint64_t)fs_rows_integer(&rows, 2);
	}
	return fs_rows_check(&rows);
}

static struct fs_error *read_history(struct fs_db *db, int64_t signature, struct fs_arena *arena,
				     struct fs_dossier *out)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db, "SELECT message FROM history WHERE signature = ? ORDER BY time, rowid",
			    FS_VALUES(FS_INT(signature)));
	while (fs_rows_next(&rows)) {
		Fs__Event *event = NULL;
		FS_TRY(fs_rows_message(&rows, 0, arena, &fs__event__descriptor, &event));
		FS_NEED(fs_array_push(&out->history, event));
	}
	return fs_rows_check(&rows);
}

static struct fs_error *read_aliases(struct fs_db *db, int64_t signature, struct fs_arena *arena,
				     struct fs_dossier *out)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db, "SELECT public_id FROM aliases WHERE signature = ? ORDER BY public_id",
			    FS_VALUES(FS_INT(signature)));
	while (fs_rows_next(&rows)) {
		const char *alias = fs_rows_text(&rows, 0, arena);
		FS_NEED(alias);
		FS_TRY(fs_strings_add(&out->aliases, arena, alias));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sql_get_dossier(struct fs_db *db, const struct fs_filter *filter, const char *id,
				    struct fs_arena *arena, struct fs_dossier *out)
{
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = filter->terms, .arena = arena };
	int64_t signature = 0;
	FS_TRY(fs_sql_need_signature(db, id, &signature));
	FS_TRY(read_shares(&matcher, filter, signature, out));
	if (out->timeline)
		FS_TRY(read_timeline(&matcher, filter, signature, out->timeline));
	return read_history(db, signature, arena, out) ?: read_aliases(db, signature, arena, out);
}
