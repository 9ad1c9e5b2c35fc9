/* The memory of the OOM killer's victim, up to its death. */
#include "aggregator/query/query.h"
#include "common/base/text.h"

/* From "... anon-rss:123kB, ...". The last one counts, as the victim's name comes before and is its own. */
static bool read_figure(const char *message, const char *name, uint64_t *ret)
{
	const char *found = NULL;
	for (const char *next = message; (next = strstr(next, name)); next++)
		found = next;
	char *end = NULL;
	uint64_t kib = found ? strtoull(found + strlen(name), &end, 10) : 0;
	*ret = kib * FS_KIB;
	return found && fs_starts_with(end, "kB") && kib <= FS_MEMORY_BYTES_MAX / FS_KIB;
}

static struct fs_error *read_kernels_parts(struct fs_arena *arena, const char *message, Fs__MemoryParts **ret)
{
	Fs__MemoryParts parts = FS__MEMORY_PARTS__INIT;
	if (read_figure(message, " anon-rss:", &parts.anonymous) &&
	    read_figure(message, " file-rss:", &parts.file) &&
	    read_figure(message, " shmem-rss:", &parts.shared))
		FS_NEED(*ret = fs_arena_copy(arena, &parts, sizeof parts));
	return NULL;
}

static struct fs_error *explain_absence(const struct fs_query *query, const Fs__Occurrence *death,
					const char **ret)
{
	FS_AUTO(array) fs_host_records hosts = { 0 };
	FS_TRY(query->store->ops->list_hosts(query->store, query->arena, &hosts));
	bool has_agent = false, reads_memory = false;
	FS_ARRAY_EACH(host, &hosts) {
		for (size_t i = 0;
		     i < host->agent_count && fs_equal(host->summary->host->name, death->host->name); i++) {
			has_agent = true;
			reads_memory |= host->agents[i].status->memory_interval_ms > 0;
		}
	}
	if (query->filter.now - death->time_ns > FS_FOOTPRINT_RETENTION)
		*ret = "The death is older than the curves that are kept.";
	else if (has_agent && !reads_memory)
		*ret = "The agent on its host is of a version that reports no memory.";
	else if (death->crash->uptime_ns < FS_SECOND)
		*ret = "The process died before the agent could read its memory.";
	else
		*ret = "No reading of its program has arrived: it ran too briefly, its agent was an older "
		       "one, or "
		       "the batch is on its way or was dropped.";
	return NULL;
}

struct fs_error *fs_query_victim(const struct fs_query *query, const Fs__Occurrence *death, Fs__Victim **ret)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	Fs__Footprint *footprint = NULL;
	Fs__Victim *victim;
	FS_NEED(*ret = FS_MESSAGE_NEW(query->arena, victim, victim));
	FS_TRY(read_kernels_parts(query->arena, death->crash->message, &victim->at_kill));
	FS_TRY(query->store->ops->get_footprint(query->store, death, query->arena, &footprint, &curve));
	/* What it held before an exec is not what it was killed for. */
	if (!footprint || footprint->end == FS__FOOTPRINT__END__EXEC)
		return explain_absence(query, death, &victim->empty_reason);
	victim->curve = footprint->curve;
	victim->parts = footprint->parts;
	victim->limit = footprint->limit;
	victim->reaches_death = footprint->end != FS__FOOTPRINT__END__NOT_SEEN;
	return NULL;
}
