#include "aggregator/intake/adopt.h"

#include <errno.h>
#include <stdio.h>

#include "aggregator/ingest/regroup.h"
#include "aggregator/ingest/throws.h"
#include "aggregator/sharing/filing.h"
#include "aggregator/sharing/mirror.h"
#include "aggregator/symbols/crash.h"
#include "common/base/text.h"

/* Looks for the signatures that the new symbols change. */
struct search {
	const struct fs_intake *intake;
	struct fs_arena arena;
	struct fs_namer before, after;
	struct fs_map found;
	struct fs_strings ids;
	uint64_t last_report;
};

static void fs_cleanup_search(struct search *search)
{
	fs_namer_fini(&search->before);
	fs_namer_fini(&search->after);
	fs_map_fini(&search->found);
	fs_arena_fini(&search->arena);
}

static bool has_build(const Fs__Crash *crash, const struct fs_build *build)
{
	for (size_t i = 0; i < crash->n_frames; i++) {
		const ProtobufCBinaryData *id = &crash->frames[i]->build_id;
		if (id->len == build->size && memcmp(id->data, build->id, id->len) == 0)
			return true;
	}
	return false;
}

static struct fs_error *consider(void *context, const struct fs_stored_report *report)
{
	struct search *search = context;
	size_t length = strlen(report->signature);
	search->last_report = report->key;
	if (search->intake->stopping)
		return fs_error_new(FS_UNAVAILABLE, "the aggregator is stopping");
	if (!report->crash || !has_build(report->crash, search->after.staged) ||
	    fs_map_get(&search->found, report->signature, length))
		return NULL;
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	const struct fs_skip_rules *rules = search->intake->rules;
	struct fs_fingerprint before = { .title = "" }, after = { .title = "" };
	FS_AUTO(error)
	struct fs_error *error =
		fs_crash_fingerprint_named(&search->before, &scratch, rules, report->crash, &before)
			?: fs_crash_fingerprint_named(&search->after, &scratch, rules, report->crash, &after);
	FS_NEED(error != &fs_error_nomem);
	if (error || (fs_hash_equal(&before.hash, &after.hash) && fs_equal(before.title, after.title)))
		return NULL;
	const char *id = fs_arena_strdup(&search->arena, report->signature);
	FS_NEED(id && fs_map_put(&search->found, id, length, 0, NULL));
	return fs_strings_add(&search->ids, &search->arena, id);
}

static struct fs_error *search_on(struct search *search)
{
	struct fs_store *store = search->intake->store;
	return store->ops->visit_reports(store, (struct fs_report_choice){ .after = search->last_report },
					 consider, search);
}

struct fs_error *fs_adopt(struct fs_intake *intake, const struct fs_build *build, Fs__UploadReply *reply)
{
	struct fs_library *library = intake->library;
	FS_AUTO(search) struct search search = { .intake = intake };
	search.before = search.after = (struct fs_namer){ library, &search.arena, .marks_machinery = true };
	search.after.staged = build;
	/* The long search holds nobody up. The second is only of what has come meanwhile. */
	FS_TRY(search_on(&search));
	FS_AUTO(filing_hold) struct fs_filing_hold hold = { 0 };
	FS_TRY(fs_hold_for_regrouping(library, &intake->stopping, &hold));
	FS_TRY(search_on(&search));
	size_t merged = 0;
	FS_TRY(fs_regroup_some(intake->store, intake->rules, &search.after, &search.ids, fs_clock_wall(),
			       &merged));
	reply->crashes_named = (uint32_t)search.ids.count;
	reply->crashes_merged = (uint32_t)merged;
	struct fs_file_name staged = fs_library_name(build, FS_STAGED),
			    in_use = fs_library_name(build, FS_IN_USE);
	if (renameat(library->dir, staged.text, library->dir, in_use.text) < 0)
		return fs_error_os(errno, "store the symbols");
	FS_TRY(fs_mirror_promote(library->mirror, build));
	return intake->alerts_on_exceptions ? fs_throws_recall(intake->store, intake->rules, library) : NULL;
}
