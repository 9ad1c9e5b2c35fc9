#include "aggregator/ingest/regroup.h"

#include "aggregator/symbols/crash.h"
#include "common/base/log.h"
#include "common/base/map.h"
#include "common/base/text.h"

struct old_signature {
	const char *id;
	int64_t first_seen;
	struct print *heir; /* what it goes on as */
	int64_t heir_time;
};

/* One fingerprint under the new rules. */
struct print {
	struct fs_hash hash;
	const char *title;
	const struct old_signature
		*origin;      /* of its first report; NULL if it is only the plain form of others */
	struct print *joined; /* the one whose group it is in; NULL if it leads its own */
	bool claimed;
	/* Of a leader. */
	const struct old_signature *survivor;
	size_t group;
};

struct report {
	uint64_t key;
	const struct old_signature *signature;
	struct print *print;
	const struct fs_hash *plain_hashes;
	size_t plain_count;
};

struct planner {
	const struct fs_skip_rules *rules;
	struct fs_namer *namer;
	struct fs_arena arena;
	struct fs_map signatures, prints; /* by ID, and by hash */
	FS_ARRAY(struct report) reports;
	size_t unreadable;
};

static void fs_cleanup_planner(struct planner *planner)
{
	fs_map_fini(&planner->signatures);
	fs_map_fini(&planner->prints);
	fs_array_fini(&planner->reports);
	fs_arena_fini(&planner->arena);
}

static struct print *leader_of(struct print *print)
{
	while (print->joined)
		print = print->joined;
	return print;
}

/*
 * The fingerprint that gave it its ID, if the rules still lead to that, and else that of its earliest
 * report.
 */
static void consider_heir(struct old_signature *signature, struct print *print, const struct fs_hash *hash,
			  int64_t time)
{
	char id[FS_SIGNATURE_ID_LENGTH + 1];
	if (signature->id && fs_equal(signature->id, fs_signature_id(hash, id)))
		time = INT64_MIN;
	if (time < signature->heir_time) {
		signature->heir = print;
		signature->heir_time = time;
	}
}

/* `hash` may be NULL. */
static struct fs_error *add_place(struct planner *planner, const struct fs_hash *hash, struct print *owner)
{
	bool added = false;
	struct print *place =
		hash ? fs_map_put(&planner->prints, hash, sizeof *hash, sizeof *place, &added) : NULL;
	FS_NEED(place || !hash);
	if (added)
		*place = (struct print){ .hash = *hash, .origin = owner->origin, .joined = owner };
	return NULL;
}

static struct fs_error *add_report(void *context, const struct fs_stored_report *stored)
{
	struct planner *planner = context;
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	struct fs_fingerprint fingerprint;
	FS_AUTO(error)
	struct fs_error *error =
		stored->crash ? fs_crash_fingerprint_named(planner->namer, &scratch, planner->rules,
							   stored->crash, &fingerprint)
			      : NULL;
	FS_NEED(error != &fs_error_nomem);
	if (!stored->crash || error) {
		planner->unreadable++;
		return NULL;
	}
	struct old_signature *signature = fs_map_put(&planner->signatures, stored->signature,
						     strlen(stored->signature), sizeof *signature, NULL);
	struct print *print =
		fs_map_put(&planner->prints, &fingerprint.hash, sizeof fingerprint.hash, sizeof *print, NULL);
	FS_NEED(signature && print);
	if (!signature->id)
		*signature = (struct old_signature){ fs_arena_strdup(&planner->arena, stored->signature),
						     stored->signature_first_seen, print, FS_NEVER };
	consider_heir(signature, print, &fingerprint.hash, stored->time);
	if (!print->title)
		*print = (struct print){ .hash = fingerprint.hash,
					 .title = fs_arena_strdup(&planner->arena, fingerprint.title),
					 .origin = signature };
	const struct fs_hash *plain = fs_arena_copy(&planner->arena, fingerprint.plain_hashes,
						    fingerprint.plain_count * sizeof *plain);
	FS_NEED(signature->id && print->title && plain &&
		fs_array_push(&planner->reports, (struct report){ stored->key, signature, print, plain,
								  fingerprint.plain_count }));
	return add_place(planner, fingerprint.place_hash, print);
}

/* As on arrival, the first richer form claims a plain one. With `only_together`, only within a signature. */
static struct fs_error *claim(struct planner *planner, const struct report *report,
			      const struct fs_hash *hash, bool only_together)
{
	struct print *plain = fs_map_put(&planner->prints, hash, sizeof *hash, sizeof *plain, NULL);
	FS_NEED(plain);
	if (plain->claimed || (only_together && plain->origin != report->signature))
		return NULL;
	plain->hash = *hash;
	plain->claimed = true;
	if (leader_of(plain) != leader_of(report->print))
		leader_of(plain)->joined = leader_of(report->print);
	return NULL;
}

static struct fs_error *claim_plain_forms(struct planner *planner, bool only_together)
{
	FS_ARRAY_EACH(report, &planner->reports)
		for (size_t i = 0; i < report->plain_count; i++)
			FS_TRY(claim(planner, report, &report->plain_hashes[i], only_together));
	return NULL;
}

static struct fs_error *make_groups(struct planner *planner, struct fs_regrouping *out)
{
	FS_MAP_EACH(struct old_signature, signature, &planner->signatures) {
		struct print *leader = leader_of(signature->heir);
		if (!leader->survivor || signature->first_seen < leader->survivor->first_seen)
			leader->survivor = signature;
	}
	FS_MAP_EACH(struct print, print, &planner->prints) {
		if (print->joined)
			continue;
		const struct old_signature *survivor = print->survivor;
		struct fs_new_group group = { survivor ? survivor->id : NULL, print->origin->id, print->hash,
					      survivor ? survivor->heir->title : print->title };
		print->group = out->groups.count;
		FS_NEED(fs_array_push(&out->groups, group));
	}
	return NULL;
}

static struct fs_error *plan(struct planner *planner, struct fs_regrouping *out)
{
	FS_TRY(claim_plain_forms(planner, true) ?: claim_plain_forms(planner, false));
	FS_TRY(make_groups(planner, out));
	FS_ARRAY_EACH(report, &planner->reports) {
		const struct print *leader = leader_of(report->print);
		FS_NEED(leader == leader_of(report->signature->heir) ||
			fs_array_push(&out->moves, (struct fs_move){ report->key, leader->group }));
	}
	FS_MAP_EACH(struct old_signature, signature, &planner->signatures) {
		const struct print *leader = leader_of(signature->heir);
		FS_NEED(leader->survivor == signature ||
			fs_array_push(&out->merges, (struct fs_merge){ signature->id, leader->group }));
	}
	FS_MAP_EACH(struct print, print, &planner->prints)
		FS_NEED(fs_array_push(&out->mappings, (struct fs_mapping){ print->hash, print->claimed,
									   leader_of(print)->group }));
	return NULL;
}

static void describe_rules(const struct fs_skip_rules *rules, struct fs_buffer *out)
{
	fs_buffer_printf(out, "version %d\n", FS_RULES_VERSION);
	for (size_t i = 0; i < rules->functions.count; i++)
		fs_buffer_printf(out, "skip-function %s\n", rules->functions.items[i]);
	for (size_t i = 0; i < rules->modules.count; i++)
		fs_buffer_printf(out, "skip-module %s\n", rules->modules.items[i]);
}

struct fs_error *fs_regroup(struct fs_store *store, const struct fs_skip_rules *rules,
			    const struct fs_library *library, int64_t now)
{
	FS_AUTO(arena) struct fs_arena names = { 0 };
	FS_AUTO(namer) struct fs_namer namer = { library, &names, .marks_machinery = true };
	FS_AUTO(planner) struct planner planner = { .rules = rules, .namer = &namer };
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	const char *stored = "";
	describe_rules(rules, &text);
	FS_TRY(fs_buffer_check(&text));
	FS_TRY(store->ops->get_rules(store, &planner.arena, &stored));
	if (fs_equal(stored, fs_buffer_text(&text)))
		return NULL;

	FS_AUTO(regrouping)
	struct fs_regrouping regrouping = { .rules = fs_buffer_text(&text),
					    .rules_version = FS_RULES_VERSION };
	struct fs_error *error =
		store->ops->visit_reports(store, (struct fs_report_choice){ 0 }, add_report, &planner);
	error = error ?: plan(&planner, &regrouping);
	error = error ?: store->ops->regroup(store, &regrouping, now);
	if (error)
		return fs_error_wrap(error, "group the stored crashes by the new rules");
	size_t before = fs_map_count(&planner.signatures), kept = before - regrouping.merges.count;
	if (before)
		fs_log(FS_LOG_INFO, "regrouped",
		       "the rules have changed: of %zu signatures %zu merged into others, and %zu split off",
		       before, regrouping.merges.count, regrouping.groups.count - kept);
	if (planner.unreadable)
		fs_log(FS_LOG_WARNING, "reports_unreadable", "%zu stay in the signatures that they had",
		       planner.unreadable);
	return NULL;
}

/* Adds the reports of a signature, unless it has them already. */
static struct fs_error *add_signature(struct planner *planner, struct fs_store *store, const char *id)
{
	if (!*id || fs_map_get(&planner->signatures, id, strlen(id)))
		return NULL;
	return store->ops->visit_reports(store, (struct fs_report_choice){ .signature = id }, add_report,
					 planner);
}

static struct fs_error *add_owner(struct planner *planner, struct fs_store *store, const struct fs_hash *hash)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	const char *id = "";
	return store->ops->find_owner(store, hash, &scratch, &id) ?: add_signature(planner, store, id);
}

struct fs_error *fs_regroup_some(struct fs_store *store, const struct fs_skip_rules *rules,
				 struct fs_namer *namer, const struct fs_strings *ids, int64_t now,
				 size_t *ret_merged)
{
	FS_AUTO(planner) struct planner planner = { .rules = rules, .namer = namer };
	FS_AUTO(regrouping) struct fs_regrouping regrouping = { .rules_version = FS_RULES_VERSION };
	for (size_t i = 0; i < ids->count; i++)
		FS_TRY(add_signature(&planner, store, ids->items[i]));
	/* The list grows on the way. */
	for (size_t i = 0; i < planner.reports.count; i++) {
		struct report report = planner.reports.items[i];
		FS_TRY(add_owner(&planner, store, &report.print->hash));
		for (size_t j = 0; j < report.plain_count; j++)
			FS_TRY(add_owner(&planner, store, &report.plain_hashes[j]));
	}
	fs_array_sort(&planner.reports, fs_compare_leading_u64);
	FS_TRY(plan(&planner, &regrouping));
	*ret_merged = regrouping.merges.count;
	return regrouping.groups.count ? store->ops->regroup(store, &regrouping, now) : NULL;
}
