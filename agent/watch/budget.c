/* Holds the agent to its budget. Nothing here touches the capture of crashes. */
#include <inttypes.h>

#include "agent/budget/usage.h"
#include "agent/capture/probe.h"
#include "agent/watch/internal.h"
#include "common/base/log.h"
#include "common/base/metrics.h"

FS_GAUGE(rate, "fleetstack_agent_rate_hertz", "Samples for each second of CPU time, just now.");
FS_GAUGE(full_rate, "fleetstack_agent_configured_rate_hertz", "The value of --hz.");
FS_GAUGE(cpu_budget, "fleetstack_agent_cpu_budget_ratio",
	 "The share of one core that it may use; 0 for any.");
FS_GAUGE(memory_budget, "fleetstack_agent_memory_budget_bytes", "The memory that it may use; 0 for any.");
FS_GAUGE(memory_used, "fleetstack_agent_memory_bytes", "Its memory, as the budget counts it.");
FS_COUNTER(lowerings, "fleetstack_agent_lowerings_total", "Times that it has lowered its rate.", "budget");
FS_COUNTER(sheddings, "fleetstack_agent_sheddings_total", "Times that it has emptied its caches.");

static const char *const shortages[] = {
	[FS_SHORT_OF_NOTHING] = "", [FS_SHORT_OF_CPU] = "cpu", [FS_SHORT_OF_MEMORY] = "memory"
};

static double rate_of(const struct fs_watch *watch)
{
	return (double)watch->settings->hz / watch->budget.governor.slowdown;
}

void fs_budget_start(struct fs_watch *watch)
{
	const struct fs_watch_settings *settings = watch->settings;
	watch->budget.governor =
		fs_governor_make(settings->cpu_budget, settings->memory_budget, settings->hz);
	watch->budget.looked = fs_clock_boot();
	watch->budget.cpu = fs_usage_cpu();
}

const char *fs_budget_explain(const struct fs_watch *watch, struct fs_arena *arena)
{
	const struct fs_governor *governor = &watch->budget.governor;
	if (!governor->shortage)
		return NULL;
	bool is_cpu = governor->shortage == FS_SHORT_OF_CPU;
	char limit[48];
	if (is_cpu)
		snprintf(limit, sizeof limit, "%.4g%% of a core", 100 * governor->cpu_share);
	else
		snprintf(limit, sizeof limit, "%.4g MiB", (double)governor->memory_limit / FS_MIB);
	return fs_arena_printf(
		arena,
		"samples at %.5g Hz instead of %" PRIu64 ", %s its budget of %s; CPU times are "
		"still right; fix: raise --%s-budget, or lower --hz",
		rate_of(watch), watch->settings->hz,
		governor->slowdown < governor->slowdown_max ? "to keep" : "its lowest rate, for", limit,
		shortages[governor->shortage]);
}

void fs_budget_describe(const struct fs_watch *watch, Fs__Budget *out)
{
	const struct budget *budget = &watch->budget;
	out->cpu_percent = 100 * budget->governor.cpu_share;
	out->memory_bytes = budget->governor.memory_limit;
	out->hz = rate_of(watch);
	out->lowered_for = shortages[budget->governor.shortage];
	out->lowerings = budget->lowerings;
	out->sheddings = budget->sheddings;
}

/* Returns the memory that is left in use. */
static uint64_t shed(struct fs_watch *watch, uint64_t before)
{
	fs_sampling_flush(watch);
	fs_profiles_fini(&watch->profiles);
	fs_modules_shed(watch->modules);
	fs_usage_trim();
	uint64_t after = fs_usage_memory();
	watch->budget.sheddings++;
	watch->next_flush = FS_MIN(watch->next_flush, watch->drained);
	fs_count(&sheddings, 1);
	fs_log(FS_LOG_WARNING, "caches_shed", "from %.1f to %.1f MiB, for a --memory-budget of %.4g MiB",
	       (double)before / FS_MIB, (double)after / FS_MIB,
	       (double)watch->settings->memory_budget / FS_MIB);
	return after;
}

static void change_rate(struct fs_watch *watch, bool is_lower)
{
	const struct fs_governor *governor = &watch->budget.governor;
	fs_sampling_set_period(watch, FS_SECOND / (int64_t)watch->settings->hz * governor->slowdown);
	watch->next_flush = FS_MIN(watch->next_flush, watch->drained);
	if (!is_lower) {
		fs_log(FS_LOG_INFO, "rate_raised", "samples at %.5g Hz of %" PRIu64 " again", rate_of(watch),
		       watch->settings->hz);
		return;
	}
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	watch->budget.lowerings++;
	fs_count(&lowerings, 1, shortages[governor->shortage]);
	fs_log(FS_LOG_WARNING, "rate_lowered", "%s", fs_budget_explain(watch, &arena) ?: "");
}

/* Only where it takes the samples. What crashes and signals cost it, no lower rate would save. */
static int64_t spent_by_tracer(struct fs_watch *watch)
{
	struct budget *budget = &watch->budget;
	int64_t before = budget->tracer == watch->tracer.pid ? budget->tracer_cpu : FS_NEVER;
	budget->tracer = watch->tracer.pid;
	budget->tracer_cpu = watch->poller.is_on && budget->tracer ? fs_probe_process_cpu(budget->tracer) : 0;
	return budget->tracer_cpu > before ? budget->tracer_cpu - before : 0;
}

static void look(struct fs_watch *watch, int64_t now)
{
	struct budget *budget = &watch->budget;
	int64_t cpu = fs_usage_cpu(), tracer = spent_by_tracer(watch);
	struct fs_spending spending = { .elapsed = now - budget->looked,
					.cpu = cpu - budget->cpu + tracer,
					.sampling = budget->sampling + tracer,
					.memory = fs_usage_memory() };
	budget->looked = now;
	budget->cpu = cpu;
	budget->sampling = 0;
	spending.has_shed = fs_governor_wants_shedding(&budget->governor, spending.memory, now);
	if (spending.has_shed)
		spending.memory = shed(watch, spending.memory);
	fs_gauge(&memory_used, spending.memory);
	unsigned before = budget->governor.slowdown;
	fs_governor_look(&budget->governor, &spending);
	if (budget->governor.slowdown != before)
		change_rate(watch, budget->governor.slowdown > before);
}

void fs_budget_turn(struct fs_watch *watch)
{
	int64_t now = fs_clock_boot();
	if (now - watch->budget.looked >= FS_GOVERNOR_INTERVAL)
		look(watch, now);
	fs_gauge(&rate, rate_of(watch));
	fs_gauge(&full_rate, watch->settings->hz);
	fs_gauge(&cpu_budget, watch->settings->cpu_budget);
	fs_gauge(&memory_budget, watch->settings->memory_budget);
	fs_count(&lowerings, 0, shortages[FS_SHORT_OF_CPU]);
	fs_count(&lowerings, 0, shortages[FS_SHORT_OF_MEMORY]);
}
