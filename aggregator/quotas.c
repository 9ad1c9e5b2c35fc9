#include "aggregator/quotas.h"

#include "aggregator/settings.h"
#include "aggregator/symbols/namer.h"

#define SETTINGS struct fs_aggregator_settings
#define MANY UINT64_C(1000000000000)

enum {
	/* For the store, the alerts' channels, uploads of symbols, and the symbols that ingestion reads. */
	SPARE_DESCRIPTORS = 512,
	/* Its connection to the store, with files for sorting, and the symbols of two sides of a comparison.
	 */
	DESCRIPTORS_OF_A_QUERY = 8 + 2 * FS_NAMER_OPEN_MAX,
};

// clang-format off
const struct fs_option fs_quota_options[] = {
	{ .name = "max-connections", .arg = "N", .preset = "50000",
	  FS_OPTION_UINT(SETTINGS, quotas.gate.connections, 1, 10000000),
	  .help = "Connections that have shown a token; an agent has one" },
	{ .name = "max-unauthenticated", .arg = "N", .preset = "1024",
	  FS_OPTION_UINT(SETTINGS, quotas.gate.strangers, 2, 100000),
	  .help = "Connections that have not shown one yet" },
	{ .name = "unauthenticated-memory", .arg = "SIZE", .preset = "128M",
	  FS_OPTION_SIZE(SETTINGS, quotas.gate.stranger_bytes, 9 * FS_MIB, MANY),
	  .help = "What those may have sent, together" },
	{ .name = "unauthenticated-time", .arg = "DURATION", .preset = "30s",
	  FS_OPTION_DURATION(SETTINGS, quotas.gate.stranger_time, FS_SECOND, FS_HOUR),
	  .help = "How long each has to show one" },
	{ .name = "max-queries", .arg = "N", .preset = "4", FS_OPTION_UINT(SETTINGS, quotas.queries, 1, 256),
	  .help = "Queries that run at once; 8 times as many may wait" },
	{ .name = "query-time", .arg = "DURATION", .preset = "5m",
	  FS_OPTION_DURATION(SETTINGS, quotas.query_cost.time, FS_MILLISECOND, 10 * FS_MINUTE),
	  .help = "How long one may run" },
	{ .name = "query-rows", .arg = "N", .preset = "100000000",
	  FS_OPTION_UINT(SETTINGS, quotas.query_cost.rows, 1, MANY),
	  .help = "The rows of the store that it may read" },
	{ .name = "query-memory", .arg = "SIZE", .preset = "768M",
	  FS_OPTION_SIZE(SETTINGS, quotas.query_cost.memory, FS_MIB, MANY),
	  .help = "The memory that it may use" },
	{ .name = "max-hosts", .arg = "N", .preset = "100000", FS_OPTION_UINT(SETTINGS, quotas.room.hosts, 1, MANY),
	  .help = "Hosts that the store tells apart" },
	{ .name = "max-new-workloads", .arg = "N", .preset = "2000",
	  FS_OPTION_UINT(SETTINGS, quotas.room.workloads, 1, MANY),
	  .help = "Sets of release and labels that a service may add on a host in a day" },
	{ .name = "max-new-signatures", .arg = "N", .preset = "1000",
	  FS_OPTION_UINT(SETTINGS, quotas.room.signatures, 1, MANY),
	  .help = "Likewise, crash signatures" },
	{ .name = "max-new-stacks", .arg = "N", .preset = "5000000",
	  FS_OPTION_UINT(SETTINGS, quotas.room.stacks, 1, MANY),
	  .help = "Likewise, sampled stacks" },
	{ .name = "max-new-exception-sites", .arg = "N", .preset = "20000",
	  FS_OPTION_UINT(SETTINGS, quotas.room.throw_sites, 1, MANY),
	  .help = "Likewise, pairs of an exception's type and its stack" },
	{ .name = "max-thread-names", .arg = "N", .preset = "256",
	  FS_OPTION_UINT(SETTINGS, quotas.room.thread_names, 1, 65536),
	  .help = "Names of threads in one release of a service" },
	{ 0 },
};
// clang-format on

void fs_quotas_guard_connections(const struct fs_quota_settings *settings)
{
	struct fs_gate_limits limits = settings->gate;
	limits.spare_descriptors = SPARE_DESCRIPTORS + settings->queries * DESCRIPTORS_OF_A_QUERY;
	fs_gate_set_limits(limits);
}
