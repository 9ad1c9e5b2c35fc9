#include "cli/render/checkup.h"

#include "cli/render/output.h"
#include "cli/render/table.h"

/* A later version's grade counts as the worst. */
static Fs__Health health_of(const Fs__Check *check)
{
	return (unsigned)check->health > FS__HEALTH__BROKEN ? FS__HEALTH__BROKEN : check->health;
}

static const char *state_name(Fs__Health health)
{
	return health == FS__HEALTH__HEALTHY ? "ok" : health == FS__HEALTH__IMPAIRED ? "warning" : "broken";
}

struct section {
	const char *key, *title;
	Fs__Check *const *checks;
	size_t count;
};

static void put_section(struct fs_page *page, const struct section *section)
{
	static const struct fs_column columns[] = {
		{ .title = "STATE" }, { .title = "CHECK" }, { "FINDING", .wraps = true }, { 0 }
	};
	static const enum fs_style styles[] = { FS_STYLE_GOOD, FS_STYLE_WARNING, FS_STYLE_BAD };
	struct fs_table table = { page, .columns = columns };
	if (page->text.size)
		fs_page_blank_line(page);
	fs_page_styled_line(page, FS_STYLE_HEADING, "%s", section->title);
	for (size_t i = 0; i < section->count; i++) {
		const Fs__Check *check = section->checks[i];
		FS_TABLE_ROW(&table, state_name(health_of(check)), check->topic, check->finding);
		fs_table_style(&table, 0, styles[health_of(check)]);
		if (*check->fix)
			FS_TABLE_ROW(&table, "", "", fs_page_format(page, "Fix: %s", check->fix));
	}
	fs_table_finish(&table);
}

static json_t *add_json(json_t *checks, const struct section *section)
{
	for (size_t i = 0; i < section->count; i++) {
		const Fs__Check *check = section->checks[i];
		checks = fs_json_append(checks,
					FS_JSON_OBJECT({ "subject", json_string(section->key) },
						       { "topic", json_string(check->topic) },
						       { "state", json_string(state_name(health_of(check))) },
						       { "finding", json_string(check->finding) },
						       { "fix", fs_json_optional(check->fix) }));
	}
	return checks;
}

static size_t list_sections(struct fs_page *page, const struct fs_checkup_view *view,
			    struct section ret[static 2])
{
	const Fs__Checkup *subject = view->subject;
	size_t count = 0;
	if (view->server)
		ret[count++] =
			(struct section){ "server",
					  fs_page_format(page, "The aggregator at %s", view->server_url),
					  view->server->items, view->server->count };
	if (!subject)
		ret[count++] = (struct section){ .key = "host",
						 "This host has no fleetstack-agent, so it is not checked." };
	else if (!view->is_of_process)
		ret[count++] = (struct section){ "host", fs_page_format(page, "This host, %s", view->host),
						 subject->checks, subject->n_checks };
	else
		ret[count++] =
			(struct section){ "process",
					  *subject->program
						  ? fs_page_format(page, "Process %u (%s) on %s",
								   subject->pid, subject->program, view->host)
						  : fs_page_format(page, "The process on %s", view->host),
					  subject->checks, subject->n_checks };
	return count;
}

Fs__Health fs_checkup_render(struct fs_page *page, const struct fs_checkup_view *view)
{
	struct section sections[2];
	size_t count = list_sections(page, view, sections);
	Fs__Health worst = FS__HEALTH__HEALTHY;
	json_t *checks = view->json ? json_array() : NULL;
	for (const struct section *section = sections; section < sections + count; section++) {
		for (size_t i = 0; i < section->count; i++)
			worst = FS_MAX(worst, health_of(section->checks[i]));
		if (view->json)
			checks = add_json(checks, section);
		else
			put_section(page, section);
	}
	if (!view->json)
		return worst;
	json_t *answer = FS_JSON_OBJECT({ "state", json_string(state_name(worst)) }, { "checks", checks });
	const Fs__Checkup *process = view->is_of_process ? view->subject : NULL;
	if (process)
		answer = fs_json_merge(
			answer, FS_JSON_OBJECT({ "pid", fs_json_count(process->pid) },
					       { "program", fs_json_optional(process->program) },
					       { "runtimes",
						 fs_json_strings(process->runtimes, process->n_runtimes) }));
	fs_page_json(page, answer, false);
	return worst;
}
