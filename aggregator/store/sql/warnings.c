#include "aggregator/store/sql/tables.h"

#define RELEASE_OF_SOURCE                                                                                    \
	"(SELECT release_id FROM sources JOIN workloads ON workloads.id = workload WHERE sources.id = ?1)"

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

struct fs_error *fs_sql_raise_warning(const struct fs_arrival *arrival, const Fs__Profile *profile,
				      const Fs__StackUse *use, const struct fs_stack *stack)
{
	const struct fs_delivery *delivery = arrival->delivery;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Evidence *evidence = NULL;
	Fs__Alert *alert = NULL;
	const Fs__Workload *workload = profile->workload;
	FS_TRY(fs_evidence_new(&arena, delivery->batch->host->name, workload, stack,
			       first_frame(profile, use, stack), &evidence));
	evidence->stack_used_bytes = use->used_bytes;
	evidence->stack_size_bytes = use->size_bytes;
	FS_TRY(fs_alert_of_stack(&arena, delivery->now, delivery->time, evidence, &alert));
	FS_NEED(fs_array_push(&arrival->receipt->news,
			      (struct fs_news){ .type = alert->type, .subject = workload->service }));
	return fs_sql_raise_alert(arrival->db, delivery->alerting, 0, alert, FS_TO_ALL);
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

const Fs__StackUse *fs_sql_find_deepest(const Fs__Profile *profile)
{
	const Fs__StackUse *deepest = NULL;
	for (size_t i = 0; i < profile->n_deepest; i++)
		if (!deepest || percent_of(profile->deepest[i]) > percent_of(deepest))
			deepest = profile->deepest[i];
	return deepest;
}

struct fs_error *fs_sql_claim_warning(const struct fs_arrival *arrival, int64_t source,
				      const Fs__StackUse *use, bool *ret)
{
	const struct fs_delivery *delivery = arrival->delivery;
	const struct fs_alert_rules *rules = &delivery->alerting->rules;
	int64_t warned = 0, overflows = 0;
	*ret = false;
	if (!fs_stack_is_alarming(rules, percent_of(use), 0, delivery->now))
		return NULL;
	FS_TRY(fs_db_integer(arrival->db, "SELECT warned FROM releases WHERE id = " RELEASE_OF_SOURCE,
			     FS_VALUES(FS_INT(source)), &warned));
	if (!fs_stack_is_alarming(rules, percent_of(use), FS_MAX(warned, 0), delivery->now))
		return NULL;
	FS_TRY(count_recent_overflows(arrival, source, &overflows));
	if (overflows)
		return NULL;
	FS_TRY(fs_db_exclude(arrival->db));
	FS_TRY(fs_db_run(arrival->db,
			 "UPDATE releases SET warned = ?2 WHERE warned = ?3 AND id = " RELEASE_OF_SOURCE,
			 FS_VALUES(FS_INT(source), FS_INT(delivery->now), FS_INT(warned))));
	*ret = fs_db_changes(arrival->db);
	return NULL;
}
