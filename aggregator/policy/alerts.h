/*
 * What an alert holds, so that it can be acted on by itself. Results live in the arena, and borrow their
 * inputs.
 */
#pragma once

#include "aggregator/policy/rules.h"
#include "common/stack/stack.h"
#include "proto/alerts.h"

#define FS_ALERT_NEW "crash.new"
#define FS_ALERT_REGRESSED "crash.regressed"
#define FS_ALERT_SPIKING "crash.spiking"
#define FS_ALERT_NEAR_LIMIT "stack.near_limit"
#define FS_ALERT_EXCEPTION "exception.new"
#define FS_ALERT_SILENT "agent.silent"
#define FS_ALERT_RETURNED "agent.returned"
#define FS_ALERT_DIGEST "alert.digest"
#define FS_ALERT_TEST "alert.test"

/* With the first few frames of `stack` from position `first`. */
FS_MUST_CHECK struct fs_error *fs_evidence_new(struct fs_arena *arena, const char *host,
					       const Fs__Workload *workload, const struct fs_stack *stack,
					       size_t first, Fs__Evidence **ret);
FS_MUST_CHECK struct fs_error *fs_alert_of_crash(struct fs_arena *arena, const char *type, int64_t now,
						 Fs__Signature *signature, Fs__Evidence *evidence,
						 Fs__Alert **ret);

/* `thrown` is when it was. */
FS_MUST_CHECK struct fs_error *fs_alert_of_exception(struct fs_arena *arena, int64_t now, int64_t thrown,
						     const char *title, Fs__ThrowSignature *signature,
						     Fs__Evidence *evidence, Fs__Alert **ret);
/* FS_ALERT_SILENT or FS_ALERT_RETURNED. Its service is the caller's to choose, for each channel. */
FS_MUST_CHECK struct fs_error *fs_alert_of_agent(struct fs_arena *arena, const char *type, int64_t now,
						 const Fs__AgentStatus *status, int64_t last_seen,
						 Fs__Alert **ret);
/* Whether an alert of that type tells of something that the process survived. */
bool fs_alert_is_warning(const char *type);

static inline double fs_stack_percent(uint64_t used, uint64_t size)
{
	return size ? 100.0 * (double)used / (double)size : 0;
}

/* `warned` is when the same service and release last had this alert, or 0. */
bool fs_stack_is_alarming(const struct fs_alert_rules *rules, double percent, int64_t warned, int64_t now);
/*
 * When the incident of an alert ends if it is of warnings alone, which no `resolve` would close: after
 * the cool-down. Else 0.
 */
int64_t fs_alert_lapse(const struct fs_alert_rules *rules, const Fs__Alert *alert);
/* Where the recursion starts that makes up most of `stack`, else 0. `repeats` has a count for each fold. */
size_t fs_stack_find_bulk(const struct fs_stack *stack, const uint64_t *repeats, size_t repeat_count);
/* `evidence` has the use of the stack. */
FS_MUST_CHECK struct fs_error *fs_alert_of_stack(struct fs_arena *arena, int64_t now, int64_t sampled,
						 Fs__Evidence *evidence, Fs__Alert **ret);
