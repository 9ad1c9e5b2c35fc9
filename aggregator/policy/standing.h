/* A signature's state, and when a death or an operator changes it. No I/O: every store calls these. */
#pragma once

#include "aggregator/policy/rules.h"
#include "proto/alert.pb-c.h"

/* For so long is a signature new. */
#define FS_NEW_FOR FS_DAY

/* Times, or 0 for never. */
struct fs_standing {
	int64_t first_seen;
	int64_t announced;   /* when its first death, or the one that brought it back, arrived */
	int64_t resolved;    /* stays when it regresses: older releases still prove nothing */
	int64_t regressed;   /* 0 again once it is resolved */
	int64_t muted_until; /* FS_NEVER for good */
	int64_t spiked;
	/* Counting a day of deaths is too dear to do for each one. */
	int64_t usual_per_day, usual_measured;
};

/* Sets the fields of `signature` that follow from its standing. */
void fs_standing_describe(const struct fs_standing *standing, int64_t now, Fs__Signature *signature);

/* Applies an operator's event, and tells whether that ends the signature's open incidents. */
bool fs_standing_apply(struct fs_standing *standing, const Fs__Event *event);
/* Muted wins, and the two are resolved only if both were. */
void fs_standing_merge(struct fs_standing *survivor, const struct fs_standing *other);
/*
 * For an open signature that proves to be the same crash as one that was resolved at `resolved`. `event` has
 * the workload of its first death after that fix, if there is one. If it becomes resolved or regressed,
 * completes the event and returns true.
 */
bool fs_standing_share_fix(struct fs_standing *open, int64_t resolved, Fs__Event *event);

/* Deaths of one signature in one workload, which have just been stored. */
struct fs_sighting {
	int64_t now;
	bool is_first, is_first_in_service;
	const Fs__Workload *workload;
	int64_t release_reported; /* when the service first reported this release */
	int64_t process_start;	  /* the latest among them */
	size_t deaths;
	int64_t last_seen_before, last_seen; /* of the signature, without them and with them */
	/* Counts all of the signature's deaths with since <= time < until. */
	struct fs_error *(*count)(void *context, int64_t since, int64_t until, int64_t *ret);
	void *context;
};

/* Which of the channels that take the service are told. */
enum fs_audience {
	FS_TO_ALL,
	FS_TO_UNTOLD,	/* those that are limited to some services, and have never heard of the crash */
	FS_TO_OUTDATED, /* those that last heard of it before it regressed */
};

struct fs_verdict {
	const char *alert; /* the type; NULL if nobody is to be told */
	enum fs_audience audience;
	const char *action; /* for the history; NULL if nothing happened */
	char reason[512];
};

/* Updates `standing`. Fails only if counting does. */
FS_MUST_CHECK struct fs_error *fs_standing_judge(struct fs_standing *standing,
						 const struct fs_alert_rules *rules,
						 const struct fs_sighting *sighting, struct fs_verdict *ret);
