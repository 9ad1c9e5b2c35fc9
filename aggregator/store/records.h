/* What goes into a store and what comes out. No integer ID of a store appears here. */
#pragma once

#include "aggregator/policy/alerts.h"
#include "aggregator/policy/reports.h"
#include "aggregator/policy/retention.h"
#include "aggregator/policy/roll.h"
#include "aggregator/policy/routing.h"
#include "aggregator/policy/standing.h"
#include "common/stack/stack.h"
#include "proto/curve.h"
#include "proto/ingest.pb-c.h"
#include "proto/query.pb-c.h"
#include "proto/quota.h"

enum {
	FS_SIGNATURE_ID_LENGTH = 16
};

struct fs_delivered_stack {
	struct fs_hash hash;
	const struct fs_stack *definition; /* NULL if the sender believes that we have it */
};

struct fs_delivered_death {
	uint64_t id; /* 0 if unknown */
	int64_t time, process_start;
};

struct fs_delivered_crash {
	const Fs__Crash *crash;		   /* without its more_deaths */
	struct fs_delivered_death *deaths; /* the one that it describes, and then those */
	size_t death_count;
	struct fs_hash fingerprint;
	const struct fs_hash *plain_fingerprints; /* those of its plainer forms, the fullest first */
	size_t plain_count;
	const struct fs_hash *place_fingerprint; /* a second one of its own; may be NULL */
	uint32_t rules_version;
	uint64_t trail; /* see fs_report_trail */
	const char *title;
	Fs__Evidence *evidence;
};

struct fs_delivered_throw {
	const Fs__Exception *exception;
	struct fs_delivered_stack stack; /* with its definition */
	uint64_t count;

	/* Only where new exceptions alert. */
	struct fs_hash fingerprint;
	const char *title;
	struct fs_stack named; /* the stack, with the names that symbols give */
	size_t guilty;	       /* a position in that */
};

/* As Throws of ingest.proto, cut to a bounded number. */
struct fs_delivered_throws {
	const Fs__Workload *workload;
	struct fs_delivered_throw *thrown;
	size_t thrown_count;
	uint64_t uncounted, late_processes;
};

/* How many of each a store makes room for, as docs/quotas.md tells. 0 is no limit. */
struct fs_room_limits {
	uint64_t hosts;
	uint64_t workloads, signatures, stacks, throw_sites; /* new in a day, of one service on one host */
	uint64_t thread_names;				     /* of one release of a service */
};

/* One call of an agent, validated. Times are the aggregator's. */
struct fs_delivery {
	int64_t now, clock_skew;
	const Fs__AgentStatus *status; /* may be NULL */

	const Fs__Batch *batch; /* may be NULL, and then so is all below */
	int64_t time;
	struct fs_delivered_stack *stacks;  /* one for each of the batch's */
	struct fs_delivered_crash *crashes; /* likewise */
	struct fs_delivered_throws *throws; /* likewise */
	Fs__Footprint *footprints;	    /* likewise */
	const struct fs_alerting *alerting;

	struct fs_room_limits limits;
	bool status_is_cut;
	uint64_t throws_cut; /* those that became uncounted here */
};

/* Something that people are told of, whether or not a channel takes it. */
struct fs_news {
	const char *type;		     /* static text */
	const char *subject;		     /* a title or a service, lent by the delivery */
	char id[FS_SIGNATURE_ID_LENGTH + 1]; /* empty if it is of no signature */
};

/* Zeroed, it is ready for use. */
struct fs_receipt {
	bool duplicate;
	FS_ARRAY(const struct fs_hash *) missing; /* into the delivery's stacks; if any, nothing was stored */
	FS_ARRAY(struct fs_news) news;
	uint64_t limited[FS_QUOTA_COUNT]; /* what each limit has added to the counts of hosts */
};

void fs_receipt_fini(struct fs_receipt *receipt);
#define fs_cleanup_receipt fs_receipt_fini

struct fs_agent_record {
	Fs__AgentStatus *status;
	int64_t last_seen;
	enum fs_presence presence;
};

struct fs_host_record {
	Fs__HostSummary *summary;	/* without `online` and `status` */
	struct fs_agent_record *agents; /* the last heard first */
	size_t agent_count;
	bool forgotten; /* by an operator, and not heard since */
};

/* One workload on one host, and when it has data: 0 where it has none. */
struct fs_source {
	const Fs__Host *host;
	const Fs__Workload *workload;
	int64_t first_profile, last_profile, first_crash, last_crash, first_memory, last_memory;
};

struct fs_sampled_stack {
	struct fs_stack stack; /* a fold has the highest repeat count seen; equal frames are one object */
	uint64_t samples, cpu_ns;
	uint64_t stack_used, stack_size; /* in bytes, where it came closest to overflowing; 0 if unknown */
	FS_ARRAY(uint32_t) hosts;	 /* each once, and below the profile's host_count */
};

/* What retention has done to a range of time. */
struct fs_thinning {
	int64_t resolution;   /* the longest span in it of which only sums are left; 0 if there is none */
	int64_t since, until; /* the range, widened so that it cuts no such span */
	int64_t profiles_removed, deaths_removed, alerts_removed; /* before when; 0 if none ever was */
	const char *shortfall; /* a sentence on why the latest data may be missing; NULL if nothing says so */
};

/* The error of a read that retention has overtaken. */
static inline struct fs_error *fs_store_just_thinned(void)
{
	return fs_error_remedy(fs_error_new(FS_UNAVAILABLE, "retention has just thinned this range"),
			       "ask again");
}

/* What a step of retention has found. */
struct fs_expiry {
	bool more;
	bool is_stuck; /* the store has `size` bytes, which is too much, and all that is left must stay */
	uint64_t size;
	int64_t audit_horizon;
};

/* Zeroed, it is empty. */
struct fs_merged_profile {
	struct fs_thinning thinning; /* the samples are those of its range */
	FS_ARRAY(struct fs_sampled_stack) stacks;
	uint32_t host_count;
	uint64_t lost;
	int64_t unsampled_ns;
	uint64_t by_ptrace; /* samples */
};

void fs_merged_profile_fini(struct fs_merged_profile *profile);
#define fs_cleanup_merged_profile fs_merged_profile_fini
/* Counts samples of the last of its hosts for the stack at `position`. False when memory runs out. */
FS_MUST_CHECK bool fs_merged_profile_add(struct fs_merged_profile *profile, size_t position, uint64_t samples,
					 uint64_t period);

struct fs_slice_row {
	uint32_t stack; /* a position in the merged profile */
	uint64_t samples;
	const char *thread; /* "" if unknown */
};

/* Some samples of one workload on one host, in one step. The rows last only for the visit. */
struct fs_profile_slice {
	const Fs__Host *host;
	const Fs__Workload *workload;
	uint32_t host_number; /* as in the merged profile. One host's slices follow one another. */
	size_t step;
	int64_t first, last; /* when the first and the last batch of these came, over all steps */
	uint64_t period;     /* what one sample weighs */
	bool by_ptrace;
	const struct fs_slice_row *rows; /* a stack may stand more than once */
	size_t row_count;
};

/*
 * Step N starts at start + N * step. The first and the last reach to the ends of the filter's range. Several
 * steps must cut no span of the range's resolution.
 */
struct fs_slicing {
	int64_t start, step;
	size_t count; /* at least 1 */
	/* It may replace the profile's stacks by others that have as many folds. */
	struct fs_error *(*visit)(void *context, const struct fs_profile_slice *slice);
	void *context;
};

/* The deaths of a signature in one workload on one host. */
struct fs_share {
	const Fs__Host *host;
	const Fs__Workload *workload;
	uint64_t count;
	int64_t last_death;
	int64_t release_reported; /* when the service first reported that release */
};

/* Zeroed, it is empty. */
struct fs_dossier {
	Fs__Timeline
		*timeline; /* the caller's, with its start and step set, to be counted into; may be NULL */
	FS_ARRAY(struct fs_share) shares;
	FS_ARRAY(Fs__Event *) history; /* oldest first */
	struct fs_strings aliases;
	int64_t latest_source; /* of the latest death; means something only to its store */
};

void fs_dossier_fini(struct fs_dossier *dossier);
#define fs_cleanup_dossier fs_dossier_fini

/* Some of a signature's deaths. Set the first two fields, and zero the rest. */
struct fs_death_list {
	bool only_reported;
	size_t limit;
	FS_ARRAY(Fs__ListedDeath *) deaths; /* the last known first */
	uint64_t total;			    /* before the limit */
};

/* Deaths of one signature in one workload on one host. */
struct fs_arrived_deaths {
	const char *signature;
	Fs__Arrival *message; /* without its `signature` */
};

typedef FS_ARRAY(struct fs_arrived_deaths) fs_arrivals;

/* Exceptions of one type from one stack. */
struct fs_throw_site {
	Fs__Exception *exception;
	struct fs_stack stack;
};

/* `site` lasts only for the call. */
typedef struct fs_error *fs_throw_identifier(const void *context, const struct fs_throw_site *site,
					     struct fs_hash *ret);

struct fs_throw_count {
	const Fs__Host *host;
	const Fs__Workload *workload;
	size_t site; /* an index into the sites */
	uint64_t count;
	int64_t last_time;
};

struct fs_throw_gap {
	const Fs__Workload *workload;
	uint64_t uncounted, late_processes;
};

/* Zeroed, it is empty. */
struct fs_throw_records {
	struct fs_thinning thinning;	      /* the counts are those of its range */
	FS_ARRAY(struct fs_throw_site) sites; /* all that are known of the types that have a count */
	FS_ARRAY(struct fs_throw_count) counts;
	FS_ARRAY(struct fs_throw_gap) gaps;
};

void fs_throw_records_fini(struct fs_throw_records *records);
#define fs_cleanup_throw_records fs_throw_records_fini

/* After its last point, a store may forget a footprint. */
#define FS_FOOTPRINT_RETENTION (35 * FS_DAY)

/* The host and the workload live in the arena; the rest lasts only for the visit. */
struct fs_stored_footprint {
	const Fs__Host *host;
	const Fs__Workload *workload;
	const Fs__Footprint *footprint; /* has its parts, and no workload */
	const fs_curve *curve;		/* its whole curve, decoded */
};

typedef struct fs_error *fs_footprint_visitor(void *context, const struct fs_stored_footprint *stored);

struct fs_stored_report {
	uint64_t key; /* means something only to its store */
	const char *signature;
	int64_t signature_first_seen, time;
	const Fs__Crash *crash; /* NULL if it cannot be read */
};

/* Zeroed, it is all reports. */
struct fs_report_choice {
	const char *signature; /* a whole ID; may be NULL */
	uint64_t after;	       /* a key: only those of deaths that arrived later */
};

/* What each of these is given lasts only for the call. */
typedef struct fs_error *fs_frame_visitor(void *context, const Fs__Frame *frame);
typedef struct fs_error *fs_report_visitor(void *context, const struct fs_stored_report *report);

/* A signature as it is to be under new rules. */
struct fs_new_group {
	const char *keeps;	    /* the ID of the signature that it goes on as; NULL if it splits off */
	const char *parent;	    /* if it splits off: from which */
	struct fs_hash fingerprint; /* its first */
	const char *title;
};

/* A report that leaves its signature. With it go the deaths there that have its trail and no report. */
struct fs_move {
	uint64_t report;
	size_t group;
};

/* A signature that becomes an alias, and hands over all that no move has taken. */
struct fs_merge {
	const char *id;
	size_t group;
};

struct fs_mapping {
	struct fs_hash fingerprint;
	bool claimed; /* as a plain fingerprint, it has led a richer one to a signature, and leads no other */
	size_t group;
};

/* Each `group` is an index into `groups`. Zeroed, it is empty. */
struct fs_regrouping {
	const char *rules; /* NULL if they are the same, and some signatures have got symbols */
	uint32_t rules_version;
	FS_ARRAY(struct fs_new_group) groups;
	FS_ARRAY(struct fs_move) moves;
	FS_ARRAY(struct fs_merge) merges;
	FS_ARRAY(struct fs_mapping)
	mappings; /* in place of those of every signature that is kept or merged */
};

void fs_regrouping_fini(struct fs_regrouping *regrouping);
#define fs_cleanup_regrouping fs_regrouping_fini

/* One alert for one channel. */
struct fs_pending_alert {
	const char *id; /* the same for every attempt */
	const Fs__Alert *alert;
	unsigned attempts; /* so far */
	enum fs_alert_outcome outcome;
};

/* One message of a digest, in place of the held alerts that it lists. */
struct fs_digest_part {
	const Fs__Alert *alert;
	const struct fs_pending_alert *members;
	size_t member_count;
	int64_t due;
};

struct fs_alert_attempt {
	enum fs_alert_outcome outcome; /* pending, delivered or abandoned */
	int64_t time;		       /* of the next attempt if pending; else of this one */
	const char *error;	       /* "" if delivered */
	int64_t closes_at; /* when to end the incident that it opened; 0 to leave that to an operator */
};

/* The alerts that a channel should have by now, and has not taken. */
struct fs_backlog {
	uint64_t count;
	int64_t oldest; /* when it was raised */
};

enum {
	FS_TOKEN_DIGEST_SIZE = 32
};

struct fs_token_record {
	uint8_t digest[FS_TOKEN_DIGEST_SIZE];
	unsigned role; /* not 0 */
	const char *name;
	const char *host; /* the only one that it speaks for; "" for any */
	int64_t created;
	int64_t revoked; /* 0 while it is valid */
};

typedef FS_ARRAY(struct fs_token_record) fs_token_records;
typedef FS_ARRAY(struct fs_agent_record) fs_agent_records;
typedef FS_ARRAY(struct fs_host_record) fs_host_records;
typedef FS_ARRAY(struct fs_source) fs_sources;
typedef FS_ARRAY(Fs__Signature *) fs_signatures;
typedef FS_ARRAY(struct fs_pending_alert) fs_pending_alerts;
typedef FS_ARRAY(struct fs_digest_part) fs_digest_parts;
typedef FS_ARRAY(Fs__AlertRecord *) fs_alert_records;
typedef FS_ARRAY(Fs__Baseline *) fs_baselines;

/* The ID that a signature gets from its first fingerprint, and keeps whatever maps to it later. Returns `id`.
 */
const char *fs_signature_id(const struct fs_hash *fingerprint, char id[static FS_SIGNATURE_ID_LENGTH + 1]);
