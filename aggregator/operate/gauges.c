#include "aggregator/operate/gauges.h"

#include "aggregator/query/query.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "proto/quota.h"

FS_GAUGE(hosts, "fleetstack_aggregator_hosts", "Hosts, as 'fleetstack hosts' shows them.", "state");
FS_GAUGE(lowered, "fleetstack_aggregator_lowered_agents", "Online agents that have lowered their rate.");
FS_GAUGE(store_size, "fleetstack_aggregator_store_bytes",
	 "The disk that the data directory takes, without the symbols.");
FS_GAUGE(backlog, "fleetstack_aggregator_alerts_pending", "Alerts that a channel has yet to take.",
	 "channel");
FS_GAUGE(backlog_age, "fleetstack_aggregator_oldest_pending_alert_seconds", "The age of the oldest of those.",
	 "channel");
FS_COUNTER(limited, "fleetstack_aggregator_limited_total", "Times that a stated limit was enforced.",
	   "limit");

static struct fs_error *count_hosts(struct fs_store *store, int64_t now)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_host_records records = { 0 };
	FS_TRY(store->ops->list_hosts(store, &arena, &records));
	size_t online = 0, silent = 0, stopped = 0, slowed = 0;
	FS_ARRAY_EACH(host, &records) {
		bool is_online = false;
		for (const struct fs_agent_record *agent = host->agents;
		     agent < host->agents + host->agent_count; agent++) {
			if (!fs_agent_is_online(agent, now))
				continue;
			is_online = true;
			slowed += agent->status->budget && *agent->status->budget->lowered_for;
		}
		if (is_online)
			online++;
		else if (host->agent_count && !host->agents[0].status->stopping)
			silent++;
		else
			stopped += !host->forgotten;
	}
	fs_gauge(&hosts, online, "online");
	fs_gauge(&hosts, silent, "silent");
	fs_gauge(&hosts, stopped, "stopped");
	fs_gauge(&lowered, slowed);
	return NULL;
}

static struct fs_error *count_backlogs(const struct fs_gauges *gauges, int64_t now)
{
	for (size_t i = 0; i < gauges->alerting->route_count; i++) {
		const char *channel = gauges->alerting->routes[i].channel;
		struct fs_backlog found = { 0 };
		FS_TRY(gauges->store->ops->measure_backlog(gauges->store, channel, now, &found));
		fs_gauge(&backlog, found.count, channel);
		fs_gauge(&backlog_age, found.count ? (double)(now - found.oldest) / FS_SECOND : 0, channel);
	}
	return NULL;
}

static void measure_files(const char *directory)
{
	FS_AUTO(dir) DIR *list = fs_dir_list(AT_FDCWD, directory);
	int64_t size = 0;
	struct stat file;
	for (const struct dirent *entry; list && (entry = readdir(list));)
		if (fstatat(dirfd(list), entry->d_name, &file, 0) == 0 && S_ISREG(file.st_mode))
			size += file.st_blocks * S_BLKSIZE;
	if (list)
		fs_gauge(&store_size, size);
}

static void count_limits(void)
{
	static uint64_t counted[FS_QUOTA_COUNT];
	for (enum fs_quota quota = 0; quota < FS_QUOTA_COUNT; quota++) {
		uint64_t times = fs_quota_times(quota);
		fs_count(&limited, times - counted[quota], fs_quota_words[quota].name);
		counted[quota] = times;
	}
}

void fs_gauges_refresh(void *context)
{
	const struct fs_gauges *gauges = context;
	int64_t now = fs_clock_wall();
	count_limits();
	measure_files(gauges->data_dir);
	fs_log_failure(FS_LOG_WARNING, "metrics_failed",
		       count_hosts(gauges->store, now) ?: count_backlogs(gauges, now));
}
