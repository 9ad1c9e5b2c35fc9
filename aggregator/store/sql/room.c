#include "aggregator/store/sql/room.h"

#include <stdio.h>

#include "common/base/text.h"

#define OTHER "(other)"
#define SPAN FS_DAY
#define AGENT_BYTES_MAX (2 * FS_MIB)

enum {
	/* A host has this many times the allowance of one of its services. For signatures, so has a service.
	 */
	SHARES = 10,
	/* One name may have this part of all hosts, with machine IDs of their own. */
	NAME_DIVISOR = 100,
	NAMESAKES_MIN = 4,
	AGENTS_MAX = 256,
	WRITERS_MAX = 512, /* transactions at once, over all aggregators */
	ALL_HOSTS = 0,
};

/* It is not UTF-8, so no service has this name. */
static const char all_services[] = "\xff";

struct allowance {
	struct {
		int64_t quota, host;
		char service[FS_NAME_MAX + 1];
	} key;
	int64_t since;
	uint64_t used;
	bool is_fresh, changed;
	enum {
		UNASKED,
		NEWCOMER,
		ESTABLISHED
	} service_is;
};

void fs_cleanup_room(struct fs_room *room)
{
	fs_map_fini(&room->allowances);
}

#define KEY(allowance)                                                                                       \
	FS_TEXT(fs_quota_words[(allowance)->key.quota].name), FS_INT((allowance)->key.host),                 \
		FS_BLOB((allowance)->key.service, strlen((allowance)->key.service))

static struct fs_error *get(const struct fs_arrival *arrival, enum fs_quota quota, int64_t host,
			    const char *service, struct allowance **ret)
{
	struct allowance wanted = { .key = { quota, host, "" } };
	size_t length = strnlen(service, FS_NAME_MAX);
	memcpy(wanted.key.service, service, length);
	bool added = false;
	FS_NEED(*ret = fs_map_put(&arrival->room->allowances, &wanted.key,
				  sizeof wanted.key - sizeof wanted.key.service + length, sizeof wanted,
				  &added));
	if (!added)
		return NULL;
	int64_t now = arrival->delivery->now;
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(arrival->db,
			    "SELECT since, used FROM allowances WHERE quota = ? AND host = ? AND service = ?"
			    " AND abs(since - ?) < ?",
			    FS_VALUES(KEY(&wanted), FS_INT(now), FS_INT(SPAN)));
	wanted.is_fresh = !fs_rows_next(&rows);
	wanted.since = wanted.is_fresh ? now : fs_rows_integer(&rows, 0);
	wanted.used = wanted.is_fresh ? 0 : (uint64_t)fs_rows_integer(&rows, 1);
	**ret = wanted;
	return fs_rows_check(&rows);
}

static void draw(struct allowance *allowance)
{
	allowance->used++;
	allowance->changed = true;
}

struct fs_error *fs_sql_save_room(const struct fs_arrival *arrival)
{
	/* Old rows go below, and may be other hosts'. */
	FS_MAP_EACH(const struct allowance, allowance, &arrival->room->allowances)
		if (allowance->changed && allowance->is_fresh)
			FS_TRY(fs_db_exclude(arrival->db));
	size_t fresh = 0;
	FS_MAP_EACH(struct allowance, allowance, &arrival->room->allowances) {
		if (!allowance->changed)
			continue;
		fresh += allowance->is_fresh;
		FS_TRY(fs_db_run(
			arrival->db,
			"INSERT INTO allowances VALUES (?1, ?2, ?3, ?4, ?5)"
			" ON CONFLICT (quota, host, service) DO UPDATE SET since = ?4, used = ?5",
			FS_VALUES(KEY(allowance), FS_INT(allowance->since), FS_INT(allowance->used))));
	}
	/* More may go than have come, so the table cannot outgrow its span. */
	return fresh ? fs_db_run(arrival->db,
				 "DELETE FROM allowances WHERE rowid IN"
				 " (SELECT rowid FROM allowances WHERE since < ? LIMIT ?)",
				 FS_VALUES(FS_INT(arrival->delivery->now - SPAN), FS_INT(2 * fresh)))
		     : NULL;
}

/* What a new row of one service on one host draws on. */
struct claim {
	struct allowance *own, *of_host;
	bool host_is_full;
};

/*
 * The host's allowance stops a flood of new service names. It does not bind a service that the fleet had
 * before that flood could begin.
 */
static struct fs_error *stake(const struct fs_arrival *arrival, enum fs_quota quota, const char *service,
			      uint64_t limit, struct claim *ret)
{
	*ret = (struct claim){ 0 };
	FS_TRY(get(arrival, quota, arrival->host, service, &ret->own));
	FS_TRY(get(arrival, quota, arrival->host, all_services, &ret->of_host));
	if (ret->of_host->used < SHARES * limit)
		return NULL;
	if (ret->own->service_is == UNASKED) {
		int64_t known = 0;
		FS_TRY(fs_db_integer(arrival->db, "SELECT 1 FROM releases WHERE service = ? AND reported < ?",
				     FS_VALUES(FS_TEXT(service), FS_INT(ret->of_host->since)), &known));
		ret->own->service_is = known ? ESTABLISHED : NEWCOMER;
	}
	ret->host_is_full = ret->own->service_is == NEWCOMER;
	return NULL;
}

static bool grant(const struct claim *claim, uint64_t limit)
{
	if (claim->host_is_full || claim->own->used >= limit)
		return false;
	draw(claim->own);
	draw(claim->of_host);
	return true;
}

struct fs_error *fs_sql_take_room(const struct fs_arrival *arrival, enum fs_quota quota, const char *service,
				  uint64_t limit, bool *ret_taken)
{
	struct claim claim;
	*ret_taken = true;
	if (!limit)
		return NULL;
	FS_TRY(stake(arrival, quota, service, limit, &claim));
	*ret_taken = grant(&claim, limit);
	return NULL;
}

struct fs_error *fs_sql_make_other_stack(struct fs_arena *arena, struct fs_delivered_stack *ret)
{
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	struct fs_frame *frame;
	struct fs_stack *stack;
	FS_NEED(FS_ARENA_NEW(arena, frame, 1) && FS_ARENA_NEW(arena, stack, 1) &&
		FS_ARENA_NEW(arena, stack->frames, 1));
	*frame = (struct fs_frame){ .function = OTHER, .module = "", .runtime = "native", .file = "" };
	stack->frames[stack->frame_count++] = frame;
	ret->definition = stack;
	return fs_frame_seal(frame) ?: fs_stack_hash(stack, &scratch, &ret->hash);
}

static struct fs_error *find_source(const struct fs_arrival *arrival, const Fs__Workload *workload,
				    int64_t *ret_id)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_pack(&workload->base, &packed));
	return fs_db_integer(arrival->db,
			     "SELECT id FROM sources WHERE host = ?"
			     " AND workload = (SELECT id FROM workloads WHERE message = ?)",
			     FS_VALUES(FS_INT(arrival->host), FS_BLOB(packed.data, packed.size)), ret_id);
}

struct fs_error *fs_sql_place_source(const struct fs_arrival *arrival, const Fs__Workload *workload,
				     int64_t *ret_id)
{
	FS_TRY(find_source(arrival, workload, ret_id));
	if (*ret_id)
		return NULL;
	uint64_t limit = arrival->delivery->limits.workloads;
	struct claim claim;
	if (limit)
		FS_TRY(stake(arrival, FS_QUOTA_WORKLOADS, workload->service, limit, &claim));
	if (!limit || grant(&claim, limit))
		return fs_sql_intern_source(arrival->db, arrival->host, workload, arrival->delivery->now,
					    ret_id);

	arrival->limited[FS_QUOTA_WORKLOADS]++;
	Fs__Label label = FS__LABEL__INIT, *labels[] = { &label };
	label.key = "overflow";
	label.value = "true";
	Fs__Workload plainer = FS__WORKLOAD__INIT;
	plainer.service = workload->service;
	plainer.release = workload->release;
	plainer.labels = labels;
	plainer.n_labels = 1;
	/* The labels go first. Releases have as much room again, as regressions are told by them. */
	FS_TRY(find_source(arrival, &plainer, ret_id));
	if (*ret_id)
		return NULL;
	if (!grant(&claim, 2 * limit)) {
		plainer.release = OTHER;
		plainer.service = claim.host_is_full && !claim.own->used ? OTHER : workload->service;
	}
	return fs_sql_intern_source(arrival->db, arrival->host, &plainer, arrival->delivery->now, ret_id);
}

struct fs_error *fs_sql_place_signature(const struct fs_arrival *arrival, const char *service,
					struct fs_mixed_signature *ret)
{
	uint64_t limit = arrival->delivery->limits.signatures;
	struct claim claim;
	struct allowance *of_service = NULL;
	*ret = (struct fs_mixed_signature){ 0 };
	if (!limit)
		return NULL;
	FS_TRY(stake(arrival, FS_QUOTA_SIGNATURES, service, limit, &claim));
	FS_TRY(get(arrival, FS_QUOTA_SIGNATURES, ALL_HOSTS, service, &of_service));
	/* However many hosts flood, another one's first new crash of the day is told apart. */
	if (grant(&claim, of_service->used < SHARES * limit ? limit : 1)) {
		draw(of_service);
		return NULL;
	}
	/* A new one each day, so that a flood which goes on is alerted again. */
	struct allowance *owner = claim.host_is_full ? claim.of_host : of_service;
	owner->changed |= owner->is_fresh;
	FS_AUTO(buffer) struct fs_buffer identity = { 0 };
	fs_buffer_printf(&identity, FS_MIXED_KIND " %lld %lld %s", (long long)owner->since,
			 (long long)owner->key.host, owner->key.service);
	FS_TRY(fs_buffer_check(&identity));
	ret->fingerprint = fs_hash_bytes(identity.data, identity.size);
	snprintf(ret->title, sizeof ret->title, "More new crashes %s %s than --max-new-signatures allows",
		 claim.host_is_full ? "on" : "in",
		 claim.host_is_full ? arrival->delivery->batch->host->name : service);
	return NULL;
}

struct fs_error *fs_sql_place_host(struct fs_db *db, uint64_t limit, Fs__Host *host, bool *ret_replaced)
{
	const struct fs_value *key = FS_VALUES(FS_TEXT(host->name), FS_TEXT(host->machine_id));
	int64_t known = 0, all = 0, namesakes = 0;
	*ret_replaced = false;
	FS_TRY(fs_db_integer(db, "SELECT id FROM hosts WHERE name = ? AND machine_id = ?", key, &known));
	if (known || !limit)
		return NULL;
	/*
	 * The highest ID bounds the count, which reads every host. Far from the limit, new hosts need not
	 * wait for each other either. Past it, they share a row.
	 */
	FS_TRY(fs_db_integer(db, "SELECT max(id) FROM hosts", NULL, &all));
	if ((uint64_t)all + (db->driver->exclude ? WRITERS_MAX : 0) >= limit)
		FS_TRY(fs_db_exclude(db)
			       ?: fs_db_integer(db,
						"SELECT count(*) FROM hosts WHERE name != '" OTHER
						"' AND NOT forgotten",
						NULL, &all));
	FS_TRY(fs_db_integer(db, "SELECT count(*) FROM hosts WHERE name = ? AND NOT forgotten", key,
			     &namesakes));
	uint64_t share = FS_MAX(limit / NAME_DIVISOR, NAMESAKES_MIN);
	*ret_replaced = (uint64_t)all >= limit || (uint64_t)namesakes >= share;
	if (*ret_replaced)
		host->machine_id = OTHER;
	if ((uint64_t)all >= limit && (uint64_t)namesakes <= share)
		host->name = OTHER;
	return NULL;
}

struct fs_error *fs_sql_bound_agents(struct fs_db *db, int64_t host, int64_t now, uint64_t *ret_forgotten)
{
	const struct fs_value *values = FS_VALUES(FS_INT(host), FS_INT(AGENTS_MAX), FS_INT(AGENT_BYTES_MAX));
	int64_t is_over = 0;
	*ret_forgotten = 0;
	FS_TRY(fs_db_integer(db,
			     "SELECT count(*) > ?2 OR sum(length(message)) > ?3 FROM agents WHERE host = ?1",
			     values, &is_over));
	if (!is_over)
		return NULL;
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"DELETE FROM agents WHERE host = ?1 AND instance IN (SELECT instance FROM ("
		" SELECT instance, row_number() OVER later AS place, sum(length(message)) OVER later AS bytes"
		" FROM agents WHERE host = ?1 WINDOW later AS (ORDER BY last_seen DESC, instance))"
		" AS ranked WHERE place > ?2 OR bytes > ?3) RETURNING " FS_DROPPED_AGENT,
		values);
	size_t closed = 0;
	return fs_sql_end_dropped(&rows, "Its host has too many agents to remember.", now, ret_forgotten,
				  &closed);
}

struct fs_error *fs_sql_put_limited(const struct fs_arrival *arrival, const uint64_t *counts)
{
	for (size_t i = 0; i < FS_QUOTA_COUNT; i++) {
		if (!counts[i])
			continue;
		arrival->receipt->limited[i] += counts[i];
		FS_TRY(fs_db_run(
			arrival->db,
			"INSERT INTO limited VALUES (?1, ?2, ?3, ?4) ON CONFLICT (host, quota) DO UPDATE"
			" SET count = limited.count + min(?3, 9223372036854775807 - limited.count),"
			" last_time = ?4",
			FS_VALUES(FS_INT(arrival->host), FS_TEXT(fs_quota_words[i].name),
				  FS_INT(FS_MIN(counts[i], INT64_MAX)), FS_INT(arrival->delivery->now))));
	}
	return NULL;
}
