/* What the files of this folder share. Each section names the file that owns it. */
#pragma once

#include "aggregator/query/service.h"
#include "aggregator/query/sieve.h"

/* One call. All that it makes lives in `arena`. */
struct fs_query {
	struct fs_store *store;
	const struct fs_skip_rules *rules;
	const struct fs_library *library;
	struct fs_shelf *shelf;
	struct fs_arena *arena;
	struct fs_filter filter;
	Fs__Scope *scope;
	const Fs__LastMinute *last_minute; /* if not NULL, a profile has only these samples */
	bool is_one_of_many; /* of a call: its profile does without what takes a look at the whole fleet */
};

/* service.c */
/* `terms` may be NULL. FS_USAGE: the range is reversed. */
FS_MUST_CHECK struct fs_error *fs_query_start(const struct fs_rpc_context *context, const Fs__Filter *terms,
					      struct fs_query *ret);
/* `moment` may be NULL. */
int64_t fs_query_settle(const Fs__Moment *moment, int64_t now, int64_t otherwise);
/* Notes the total in the scope, and returns how many of that many rows to give. */
size_t fs_query_limit(const struct fs_query *query, size_t total);

/* hosts.c */
typedef FS_ARRAY(Fs__HostSummary *) fs_host_summaries;
/* The hosts that the filter's names match, whenever they were last heard. */
FS_MUST_CHECK struct fs_error *fs_query_matching_hosts(const struct fs_query *query, fs_host_summaries *out);
FS_MUST_CHECK struct fs_error *fs_query_hosts(struct fs_rpc_context *context, const void *request,
					      void *reply);

/* profile.c */
/*
 * The merged profile, as people see it: named by the symbols, and code that still has no name is one frame
 * for each function, not for each address. Two stacks may therefore be equal. Explains in the scope why there
 * is none. The stacks that the filter's patterns refuse are only in the coverage.
 */
FS_MUST_CHECK struct fs_error *fs_query_profile(const struct fs_query *query, bool with_depths,
						struct fs_merged_profile *out, Fs__Coverage **ret_coverage);

/* The steps of that, for those who look at stacks while the store still merges. Set the first two fields. */
struct fs_viewer {
	const struct fs_query *query;
	struct fs_merged_profile *profile;

	FS_ARRAY(bool) passes; /* for each stack so far: whether the filter's patterns let it through */
	struct fs_map shown;
	struct fs_namer namer;
	struct fs_sieve sieve;
};

/* Makes the stacks that are new since the last call as people see them. */
FS_MUST_CHECK struct fs_error *fs_viewer_catch_up(struct fs_viewer *viewer);
/* Once the profile is whole. Explains in the scope why no stack passes. */
FS_MUST_CHECK struct fs_error *fs_viewer_cover(struct fs_viewer *viewer, Fs__Coverage **ret);
void fs_viewer_fini(struct fs_viewer *viewer);
#define fs_cleanup_viewer fs_viewer_fini

/* The end of that, for a coverage that has its samples counted. The profile's stacks are not used. */
FS_MUST_CHECK struct fs_error *fs_query_cover(const struct fs_query *query,
					      const struct fs_merged_profile *profile,
					      Fs__Coverage *coverage);

/* Counts distinct hosts of a profile. Zeroed, it is empty. */
struct fs_host_set {
	uint8_t *bits;
	uint32_t count;
};

FS_MUST_CHECK struct fs_error *fs_host_set_add(struct fs_host_set *set, struct fs_arena *arena,
					       const struct fs_merged_profile *profile,
					       const struct fs_sampled_stack *stack);

/* stacks.c */
FS_MUST_CHECK struct fs_error *fs_query_hot_stacks(const struct fs_query *query, Fs__StacksReply *reply);
FS_MUST_CHECK struct fs_error *fs_query_stacks(struct fs_rpc_context *context, const void *request,
					       void *reply);
FS_MUST_CHECK struct fs_error *fs_query_deepest(struct fs_rpc_context *context, const void *request,
						void *reply);

/* top.c, crashes.c, crash.c, exceptions.c, alerts.c, memory.c */
FS_MUST_CHECK struct fs_error *fs_query_top(struct fs_rpc_context *context, const void *request, void *reply);
FS_MUST_CHECK struct fs_error *fs_query_crashes(struct fs_rpc_context *context, const void *request,
						void *reply);
FS_MUST_CHECK struct fs_error *fs_query_arrivals(struct fs_rpc_context *context, const void *request,
						 void *reply);
FS_MUST_CHECK struct fs_error *fs_query_crash(struct fs_rpc_context *context, const void *request,
					      void *reply);
FS_MUST_CHECK struct fs_error *fs_query_exceptions(struct fs_rpc_context *context, const void *request,
						   void *reply);
FS_MUST_CHECK struct fs_error *fs_query_alerts(struct fs_rpc_context *context, const void *request,
					       void *reply);
FS_MUST_CHECK struct fs_error *fs_query_memory(struct fs_rpc_context *context, const void *request,
					       void *reply);

/* about.c */
FS_MUST_CHECK struct fs_error *fs_query_about(struct fs_rpc_context *context, const void *request,
					      void *reply);

/* all_stacks.c */
FS_MUST_CHECK struct fs_error *fs_query_all_stacks(struct fs_rpc_context *context, const void *request,
						   void *reply);

/* call_tree.c. For a store with sum_profiles. Leaves the reply without a tree if that is too large for it. */
FS_MUST_CHECK struct fs_error *fs_query_call_tree(const struct fs_query *query, Fs__AllStacksReply *reply);

/* releases.c */
typedef FS_ARRAY(Fs__Release *) fs_releases;
/* Those that the filter matches, the latest first sighting first. */
FS_MUST_CHECK struct fs_error *fs_query_list_releases(const struct fs_query *query, const fs_sources *sources,
						      bool needs_samples, fs_releases *out);
FS_MUST_CHECK struct fs_error *fs_query_releases(struct fs_rpc_context *context, const void *request,
						 void *reply);

/* groups.c, calls.c, diff.c, outliers.c */
FS_MUST_CHECK struct fs_error *fs_query_groups(struct fs_rpc_context *context, const void *request,
					       void *reply);
FS_MUST_CHECK struct fs_error *fs_query_calls(struct fs_rpc_context *context, const void *request,
					      void *reply);
FS_MUST_CHECK struct fs_error *fs_query_diff(struct fs_rpc_context *context, const void *request,
					     void *reply);
FS_MUST_CHECK struct fs_error *fs_query_outliers(struct fs_rpc_context *context, const void *request,
						 void *reply);

/* symbols.c */
FS_MUST_CHECK struct fs_error *fs_query_symbols(struct fs_rpc_context *context, const void *request,
						void *reply);
FS_MUST_CHECK struct fs_error *fs_query_missing_symbols(struct fs_rpc_context *context, const void *request,
							void *reply);

/* victim.c */
FS_MUST_CHECK struct fs_error *fs_query_victim(const struct fs_query *query, const Fs__Occurrence *death,
					       Fs__Victim **ret);

/* thinning.c: each adds to the scope's note. */
FS_MUST_CHECK struct fs_error *fs_query_add_note(const struct fs_query *query, const char *note);
/* Of samples or throws. It also widens the scope's range. */
FS_MUST_CHECK struct fs_error *fs_query_note_thinning(const struct fs_query *query,
						      const struct fs_thinning *thinning);

enum fs_removal {
	FS_REMOVED_READINGS,
	FS_REMOVED_DEATHS,
	FS_REMOVED_ALERTS,
};

/* `first` is a time before which there were no such deaths or alerts anyway. */
FS_MUST_CHECK struct fs_error *fs_query_note_removal(const struct fs_query *query, enum fs_removal removal,
						     int64_t first);

/* empty.c */
enum fs_subject {
	FS_SUBJECT_HOSTS,
	FS_SUBJECT_SAMPLES,
	FS_SUBJECT_CRASHES,
	FS_SUBJECT_EXCEPTIONS,
	FS_SUBJECT_MEMORY,
};

/* Sets the scope's empty_reason. */
FS_MUST_CHECK struct fs_error *fs_query_explain_empty(const struct fs_query *query, enum fs_subject subject);
/* FS_GONE if one of the filter's services fits none that the fleet has. */
FS_MUST_CHECK struct fs_error *fs_query_require_services(const struct fs_query *query);

/* Whether it has kept reporting, and has not said that it stops. */
bool fs_agent_is_online(const struct fs_agent_record *agent, int64_t now);
