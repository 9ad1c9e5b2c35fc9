#include "cli/render/processes.h"

#include <math.h>

#include "cli/render/output.h"
#include "cli/render/table.h"
#include "common/base/clock.h"

static int compare(const void *left, const void *right)
{
	const struct fs_listed_process *a = left, *b = right;
	return strcmp(a->host, b->host) ?: FS_COMPARE(a->process->pid, b->process->pid);
}

static double cpu_percent(const Fs__WatchedProcess *process)
{
	return isfinite(process->cpu_percent) ? FS_MIN(FS_MAX(process->cpu_percent, 0), 1e6) : 0;
}

/* By this machine's clock, which the user trusts. */
static int64_t started(const Fs__WatchedProcess *process, int64_t now)
{
	return now - FS_MIN(FS_MAX(process->age_ns, 0), now);
}

static void put_table(struct fs_page *page, const fs_listed_processes *processes, int64_t now)
{
	static const struct fs_column columns[] = {
		{ .title = "HOST", .shrinks_to = 12 },
		{ .title = "PID", .right_aligned = true },
		{ .title = "SERVICE", .shrinks_to = 12 },
		{ .title = "PROGRAM", .shrinks_to = 12 },
		{ .title = "RELEASE", .shrinks_to = 8 },
		{ .title = "THREADS", .right_aligned = true },
		{ .title = "CPU", .right_aligned = true },
		{ .title = "STARTED" },
		{ 0 },
	};
	struct fs_table table = { .page = page, .columns = columns };
	FS_ARRAY_EACH(listed, processes) {
		const Fs__WatchedProcess *process = listed->process;
		const Fs__Workload *workload = process->workload;
		FS_TABLE_ROW(&table, listed->host, fs_page_format(page, "%u", process->pid),
			     workload->service, process->program,
			     *workload->release ? workload->release : "-",
			     fs_page_number(page, process->threads),
			     fs_page_format(page, "%.0f%%", cpu_percent(process)),
			     fs_page_age(page, started(process, now), now));
	}
	fs_table_finish(&table);
}

static json_t *process_json(const struct fs_listed_process *listed, int64_t now)
{
	const Fs__WatchedProcess *process = listed->process;
	return FS_JSON_OBJECT({ "host", json_string(listed->host) }, { "pid", fs_json_count(process->pid) },
			      { "service", json_string(process->workload->service) },
			      { "program", json_string(process->program) },
			      { "release", json_string(process->workload->release) },
			      { "threads", fs_json_count(process->threads) },
			      { "cpu_percent", json_real(cpu_percent(process)) },
			      { "cpu_seconds", fs_json_seconds(process->cpu_ns) },
			      { "started", fs_json_time(started(process, now)) });
}

void fs_processes_render(struct fs_page *page, fs_listed_processes *processes, const fs_absences *absences,
			 bool json)
{
	int64_t now = fs_clock_wall();
	fs_array_sort(processes, compare);
	if (json) {
		json_t *list = json_array();
		FS_ARRAY_EACH(listed, processes)
			list = fs_json_append(list, process_json(listed, now));
		fs_page_json(
			page,
			FS_JSON_OBJECT({ "processes", list }, { "left_out", fs_absences_json(absences) }),
			false);
		return;
	}
	if (processes->count)
		put_table(page, processes, now);
	else
		fs_page_line(page, "No such process is watched by an agent that allows inspection.");
	if (absences->count)
		fs_page_blank_line(page);
	fs_absences_text(page, absences);
}
