/* What goes into a store and what comes out. No integer ID of a store appears here. */
#pragma once

#include "common/base/options.h"
#include "common/stack/stack.h"
#include "proto/ingest.pb-c.h"
#include "proto/query.pb-c.h"

struct fs_delivered_stack {
	struct fs_hash hash;
	const struct fs_stack *definition; /* NULL if the sender believes that we have it */
};

struct fs_delivered_crash {
	const Fs__Crash *crash;
	int64_t time;
	struct fs_hash fingerprint;
	uint32_t rules_version;
	const char *title;
};

/* One call of an agent, validated. Times are the aggregator's. */
struct fs_delivery {
	int64_t now, clock_skew;
	const Fs__AgentStatus *status; /* may be NULL */

	const Fs__Batch *batch; /* may be NULL, and then so is all below */
	int64_t time;
	struct fs_delivered_stack *stacks;  /* one for each of the batch's */
	struct fs_delivered_crash *crashes; /* likewise */
	const struct fs_strings *channels;  /* each is owed an alert for a new signature */
};

/* Zeroed, it is ready for use. */
struct fs_receipt {
	bool duplicate;
	FS_ARRAY(const struct fs_hash *) missing; /* into the delivery's stacks; if any, nothing was stored */
	FS_ARRAY(const struct fs_delivered_crash *)
	new_crashes; /* each gave a new signature, and its alerts */
};

void fs_receipt_fini(struct fs_receipt *receipt);
#define fs_cleanup_receipt fs_receipt_fini

struct fs_agent_record {
	Fs__AgentStatus *status;
	int64_t last_seen;
};

struct fs_host_record {
	Fs__HostSummary *summary;	/* without `online` and `status` */
	struct fs_agent_record *agents; /* the last heard first */
	size_t agent_count;
};

/* One workload on one host, and when it has data: 0 where it has none. */
struct fs_source {
	const Fs__Host *host;
	const Fs__Workload *workload;
	int64_t first_profile, last_profile, first_crash, last_crash;
};

struct fs_sampled_stack {
	struct fs_stack stack; /* a fold has the highest repeat count seen; equal frames are one object */
	uint64_t samples, cpu_ns;
	FS_ARRAY(uint32_t) hosts; /* each once, and below the profile's host_count */
};

/* Zeroed, it is empty. */
struct fs_merged_profile {
	FS_ARRAY(struct fs_sampled_stack) stacks;
	uint32_t host_count;
	uint64_t lost;
	int64_t unsampled_ns;
};

void fs_merged_profile_fini(struct fs_merged_profile *profile);
#define fs_cleanup_merged_profile fs_merged_profile_fini

struct fs_pending_alert {
	const char *id; /* the same for every attempt */
	const Fs__Alert *alert;
	unsigned attempts; /* so far */
};

enum fs_alert_outcome {
	FS_ALERT_PENDING,
	FS_ALERT_DELIVERED,
	FS_ALERT_ABANDONED,
};

struct fs_alert_attempt {
	enum fs_alert_outcome outcome; /* stored: never renumber */
	int64_t time;		       /* of the next attempt if pending; else of this one */
	const char *error;	       /* "" if delivered */
};

typedef FS_ARRAY(struct fs_host_record) fs_host_records;
typedef FS_ARRAY(struct fs_source) fs_sources;
typedef FS_ARRAY(Fs__Signature *) fs_signatures;

enum {
	FS_SIGNATURE_ID_LENGTH = 16
};

/* The ID that a signature gets from its first fingerprint, and keeps whatever maps to it later. Returns `id`.
 */
const char *fs_signature_id(const struct fs_hash *fingerprint, char id[static FS_SIGNATURE_ID_LENGTH + 1]);
/* Static text. */
const char *fs_signature_state(int64_t first_seen, int64_t now);
