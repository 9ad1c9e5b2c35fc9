#include "aggregator/store/sqlite/tables.h"

/* Every profile has some, so a source keeps only the deepest few of each span. */
#define SPAN (5 * FS_MINUTE)
#define RELEASE_OF_SOURCE                                                                                    \
	"(SELECT release_id FROM sources JOIN workloads ON workloads.id = workload WHERE sources.id = ?1)"

enum {
	KEPT_MAX = 8
};

static double percent_of(const Fs__StackUse *use)
{
	return fs_stack_percent(use->used_bytes, use->size_bytes);
}

/* The innermost frames are whatever ran at that instant, and say nothing of why the stack is deep. */
static size_t first_frame(const Fs__Profile *profile, const Fs__StackUse *use, const struct fs_stack *stack)
{
	const uint64_t *repeats = profile->repeats;
	for (size_t i = 0; profile->stacks[i] != use->stack; i++)
		repeats += 1 + *repeats;
	return fs_stack_find_bulk(stack, repeats + 1, *repeats);
}

static struct fs_error *raise_warning(const struct fs_arrival *arrival, const Fs__Profile *profile,
				      const Fs__StackUse *use, int64_t stack_id)
{
	const struct fs_delivery *delivery = arrival->delivery;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(map) struct fs_map frames = { 0 };
	struct fs_stack stack;
	Fs__Evidence *evidence = NULL;
	Fs__Alert *alert = NULL;
	const Fs__Workload *workload = profile->workload;
	FS_TRY(fs_sqlite_read_stack(arrival->db, (uint64_t)stack_id, &frames, &arena, &stack));
	FS_TRY(fs_evidence_new(&arena, delivery->batch->host->name, workload, &stack,
			       first_frame(profile, use, &stack), &evidence));
	evidence->stack_used_bytes = use->used_bytes;
	evidence->stack_size_bytes = use->size_bytes;
	FS_TRY(fs_alert_of_stack(&arena, delivery->now, delivery->time, evidence, &alert));
	FS_NEED(fs_array_push(&arrival->receipt->news,
			      (struct fs_news){ .type = alert->type, .subject = workload->service }));
	return fs_sqlite_raise_alert(arrival->db, delivery->alerting, 0, alert, FS_TO_ALL);
}

/* A sample on the way to an overflow arrives after that crash, of which it would be a second alert. */
static struct fs_error *count_recent_overflows(const struct fs_arrival *arrival, int64_t source, int64_t *ret)
{
	return fs_db_integer(
		arrival->db,
		"SELECT count(*) FROM occurrences JOIN signatures ON signatures.id = signature"
		" WHERE source = ? AND time BETWEEN ?2 - ?3 AND ?2 + ?3 AND kind = 'stack-overflow'",
		FS_VALUES(FS_INT(source), FS_INT(arrival->delivery->time), FS_INT(FS_MINUTE)), ret);
}

static struct fs_error *consider_warning(const struct fs_arrival *arrival, int64_t source,
					 const Fs__Profile *profile, const Fs__StackUse *use,
					 int64_t stack_id)
{
	const struct fs_delivery *delivery = arrival->delivery;
	const struct fs_value *release = FS_VALUES(FS_INT(source), FS_INT(delivery->now));
	int64_t warned = 0, overflows = 0;
	FS_TRY(fs_db_integer(arrival->db, "SELECT warned FROM releases WHERE id = " RELEASE_OF_SOURCE,
			     release, &warned));
	if (!fs_stack_is_alarming(&delivery->alerting->rules, percent_of(use), FS_MAX(warned, 0),
				  delivery->now))
		return NULL;
	FS_TRY(count_recent_overflows(arrival, source, &overflows));
	if (overflows)
		return NULL;
	FS_TRY(fs_db_run(arrival->db, "UPDATE releases SET warned = ?2 WHERE id = " RELEASE_OF_SOURCE,
			 release));
	return raise_warning(arrival, profile, use, stack_id);
}

struct fs_error *fs_sqlite_trim_depths(struct fs_db *db, int64_t source, int64_t end)
{
	return fs_db_run(db,
			 "DELETE FROM depths WHERE source = ?1 AND end = ?2 AND stack IN ("
			 " SELECT stack FROM depths WHERE source = ?1 AND end = ?2"
			 " ORDER BY 1.0 * used / size DESC LIMIT -1 OFFSET ?3)",
			 FS_VALUES(FS_INT(source), FS_INT(end), FS_INT(KEPT_MAX)));
}

/* What a source has for one span. */
struct kept {
	int64_t stacks[KEPT_MAX];
	size_t count;
	double lowest; /* share of the stack */
};

static struct fs_error *read_kept(struct fs_db *db, int64_t source, int64_t end, struct kept *ret)
{
	*ret = (struct kept){ .lowest = 100 };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db, "SELECT stack, used, size FROM depths WHERE source = ? AND end = ?",
			    FS_VALUES(FS_INT(source), FS_INT(end)));
	while (ret->count < KEPT_MAX && fs_rows_next(&rows)) {
		ret->stacks[ret->count++] = fs_rows_integer(&rows, 0);
		ret->lowest = FS_MIN(ret->lowest, fs_stack_percent((uint64_t)fs_rows_integer(&rows, 1),
								   (uint64_t)fs_rows_integer(&rows, 2)));
	}
	return fs_rows_check(&rows);
}

static bool is_kept(const struct kept *kept, int64_t stack)
{
	bool found = false;
	for (size_t i = 0; i < kept->count; i++)
		found |= kept->stacks[i] == stack;
	return found;
}

static struct fs_error *find_shallowest(struct fs_db *db, int64_t source, int64_t end, int64_t *ret_stack,
					size_t *ret_count)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db, "SELECT stack, count(*), min(1.0 * used / size) FROM depths WHERE source = ? AND end = ?",
		FS_VALUES(FS_INT(source), FS_INT(end)));
	if (fs_rows_next(&rows)) {
		*ret_stack = fs_rows_integer(&rows, 0);
		*ret_count = (size_t)fs_rows_integer(&rows, 1);
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sqlite_put_depths(const struct fs_arrival *arrival, int64_t source,
				      const Fs__Profile *profile, const int64_t *stack_ids)
{
	if (!profile->n_deepest)
		return NULL;
	int64_t time = arrival->delivery->time, end = time - time % SPAN + SPAN;
	struct kept kept;
	FS_TRY(read_kept(arrival->db, source, end, &kept));
	const Fs__StackUse *deepest = profile->deepest[0];
	size_t count = kept.count;
	for (size_t i = 0; i < profile->n_deepest; i++) {
		const Fs__StackUse *use = profile->deepest[i];
		deepest = percent_of(use) > percent_of(deepest) ? use : deepest;
		bool is_new = !is_kept(&kept, stack_ids[use->stack]);
		if (is_new && kept.count == KEPT_MAX && percent_of(use) <= kept.lowest)
			continue;
		count += is_new;
		FS_TRY(fs_db_run(
			arrival->db,
			"INSERT INTO depths VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6) ON CONFLICT DO UPDATE SET"
			" first_time = min(first_time, ?6), last_time = max(last_time, ?6),"
			" used = iif(1.0 * ?4 / ?5 > 1.0 * used / size, ?4, used),"
			" size = iif(1.0 * ?4 / ?5 > 1.0 * used / size, ?5, size)",
			FS_VALUES(FS_INT(source), FS_INT(end), FS_INT(stack_ids[use->stack]),
				  FS_INT(use->used_bytes), FS_INT(use->size_bytes), FS_INT(time))));
	}
	/* Row by row, as fs_sqlite_trim_depths makes two temporary tables. */
	while (count > KEPT_MAX) {
		int64_t stack = 0;
		FS_TRY(find_shallowest(arrival->db, source, end, &stack, &count));
		if (count > KEPT_MAX)
			FS_TRY(fs_db_run(arrival->db,
					 "DELETE FROM depths WHERE source = ? AND end = ? AND stack = ?",
					 FS_VALUES(FS_INT(source), FS_INT(end), FS_INT(stack))));
		count--;
	}
	return consider_warning(arrival, source, profile, deepest, stack_ids[deepest->stack]);
}
