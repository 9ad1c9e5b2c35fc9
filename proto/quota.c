#include "proto/quota.h"

#include <stdatomic.h>

#include "common/base/text.h"

#define RAISE(option) "raise the aggregator's --" option
#define NARROW "narrow it with --since or --service, or "

const struct fs_quota_words fs_quota_words[FS_QUOTA_COUNT] = {
	[FS_QUOTA_MESSAGE_SIZE] = { "message-size", .remedy = "send less in one call" },
	[FS_QUOTA_BATCH_TABLES] = { "batch-tables",
				    .remedy = "send less in one batch, as with a shorter --flush" },
	[FS_QUOTA_STATUS_SIZE] = { "status-size", "status", "statuses", "shortened",
				   "run the agent of this release" },
	[FS_QUOTA_CONNECTIONS] = { "connections",
				   .remedy = RAISE("max-connections") ", and its limit on open files" },
	[FS_QUOTA_DESCRIPTORS] = { "descriptors", .remedy = "raise the aggregator's limit on open files" },
	[FS_QUOTA_STRANGERS] = { "unauthenticated", .remedy = RAISE("max-unauthenticated") },
	[FS_QUOTA_STRANGER_MEMORY] = { "unauthenticated-memory", .remedy = RAISE("unauthenticated-memory") },
	[FS_QUOTA_STRANGER_TIME] = { "unauthenticated-time", .remedy = RAISE("unauthenticated-time") },
	[FS_QUOTA_CONNECTION_CALLS] = { "connection-calls",
					.remedy = "await each answer before the next call" },
	[FS_QUOTA_WAITING_CALLS] = { "waiting-calls", .remedy = "try again shortly" },
	[FS_QUOTA_RELAY_AGENTS] = { "relay-agents", .remedy = "give --allow-inspect to fewer agents" },
	[FS_QUOTA_QUERY_TIME] = { "query-time", .remedy = NARROW RAISE("query-time") },
	[FS_QUOTA_QUERY_ROWS] = { "query-rows", .remedy = NARROW RAISE("query-rows") },
	[FS_QUOTA_QUERY_MEMORY] = { "query-memory", .remedy = NARROW RAISE("query-memory") },
	[FS_QUOTA_HOSTS] = { "hosts", "report", "reports", "of further hosts filed here, without memory",
			     RAISE("max-hosts") },
	[FS_QUOTA_HOST_AGENTS] = { "host-agents", "agent", "agents", "left out of this list",
				   "let the host's agents reuse their state directories" },
	[FS_QUOTA_WORKLOADS] = { "new-workloads", "record", "records", "filed under the label overflow=true",
				 "use fewer label values, or " RAISE("max-new-workloads") },
	[FS_QUOTA_SIGNATURES] = { "new-signatures", "death", "deaths", "filed under a mixed signature",
				  RAISE("max-new-signatures") },
	[FS_QUOTA_STACKS] = { "new-stacks", "sample", "samples", "filed under the stack (other)",
			      RAISE("max-new-stacks") },
	[FS_QUOTA_THROW_SITES] = { "new-exception-sites", "throw", "throws", "counted without a site",
				   RAISE("max-new-exception-sites") },
	[FS_QUOTA_BATCH_THROWS] = { "batch-exception-sites", "throw", "throws", "counted without a site",
				    "give the agent a shorter --flush" },
	[FS_QUOTA_THREAD_NAMES] = { "thread-names", "sample", "samples", "filed under the thread (other)",
				    RAISE("max-thread-names") },
};

static _Atomic uint64_t enforced[FS_QUOTA_COUNT];

const struct fs_quota_words *fs_quota_find(const char *name)
{
	for (size_t i = 0; i < FS_QUOTA_COUNT; i++)
		if (fs_equal(fs_quota_words[i].name, name))
			return &fs_quota_words[i];
	return NULL;
}

void fs_quota_note(enum fs_quota quota, uint64_t times)
{
	enforced[quota] += times;
}

uint64_t fs_quota_times(enum fs_quota quota)
{
	return enforced[quota];
}

struct fs_error *fs_quota_refuse(enum fs_quota quota, struct fs_error *error)
{
	fs_quota_note(quota, 1);
	return fs_error_remedy(error, fs_quota_words[quota].remedy);
}
