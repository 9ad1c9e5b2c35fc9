#include "cli/render/names.h"
#include "cli/render/output.h"
#include "cli/render/overview_items.h"
#include "common/base/clock.h"
#include "common/base/text.h"

enum {
	/* Of 24: one is for the command, one for the prompt, and two begin and end the overview. */
	SCREEN_LINES = 20,
	ITEM_LINES = 2,
	CODE_WIDTH_MIN = 24,
};

static const struct topic {
	const char *key, *title, *absence, *listing;
} topics[FS_TOPIC_COUNT] = {
	[FS_TOPIC_CRASHES] = { "crashes", "New and spiking crashes", "crashes", "crashes" },
	[FS_TOPIC_HOTTER] = { "hotter", "Hotter, in share of the service's CPU", "CPU", "diff" },
	[FS_TOPIC_OUTLIERS] = { "outliers", "Hosts unlike their service", "outliers", "outliers" },
	[FS_TOPIC_GROWING] = { "growing", "Steadily growing memory", "memory", "memory" },
	[FS_TOPIC_HOSTS] = { "hosts", "Agents", "agents", "hosts" },
	[FS_TOPIC_SERVICES] = { "services", "Hottest services, in cores", NULL, "top --by service" },
};

/* Each topic gets an item in turn, so that none is crowded out. */
static void share_out(const struct fs_overview *overview, const struct fs_items *items,
		      size_t ret[static FS_TOPIC_COUNT])
{
	size_t lines = 0, room = overview->fits_screen ? SCREEN_LINES : SIZE_MAX;
	for (size_t round = 0, before = SIZE_MAX; lines != before && round < (overview->limit ?: SIZE_MAX);
	     round++) {
		before = lines;
		for (size_t topic = 0; topic < FS_TOPIC_COUNT; topic++) {
			size_t needed = ITEM_LINES + (round == 0);
			if (round >= items->of[topic].count || lines + needed > room)
				continue;
			lines += needed;
			ret[topic]++;
		}
	}
}

static void put_item(struct fs_page *page, const struct fs_item *item, int lead_width)
{
	const char *code = fs_page_escape(page, item->code), *text = item->text;
	size_t margin = (size_t)lead_width + 3;
	if (page->width > margin + CODE_WIDTH_MIN + 8) {
		size_t room = page->width - margin;
		text = fs_page_cut(page, fs_page_escape(page, text),
				   room - FS_MIN(fs_text_width(code), CODE_WIDTH_MIN));
		code = fs_page_shorten(page, code, FS_MAX(room - fs_text_width(text), 1));
	}
	fs_page_put(page, item->style, "  %*s", lead_width, item->lead);
	fs_page_line(page, " %s%s", text, code);
	fs_page_put(page, FS_STYLE_PLAIN, "%*s",
		    page->width && strlen(item->command) + margin > page->width ? 2 : (int)margin, "");
	fs_page_put(page, FS_STYLE_COMMAND, "%s", item->command);
	fs_page_blank_line(page);
}

static void put_topic(struct fs_page *page, const struct topic *topic, const struct fs_item *items,
		      size_t count, size_t shown)
{
	fs_page_put(page, FS_STYLE_HEADING, "%s", topic->title);
	if (shown < count)
		fs_page_put(page, FS_STYLE_FAINT, " (%zu of %zu: fleetstack %s)", shown, count,
			    topic->listing);
	fs_page_blank_line(page);
	size_t lead_width = 0;
	for (size_t i = 0; i < shown; i++)
		lead_width = FS_MAX(lead_width, strlen(items[i].lead));
	for (size_t i = 0; i < shown; i++)
		put_item(page, &items[i], (int)lead_width);
}

static size_t count_online(const Fs__HostsReply *reply)
{
	size_t online = 0;
	for (size_t i = 0; i < reply->n_hosts; i++)
		online += reply->hosts[i]->online != 0;
	return online;
}

/* Only of what was looked for. */
static void put_absences(struct fs_page *page, const struct fs_overview *overview,
			 const struct fs_items *items)
{
	const char *absent[FS_TOPIC_COUNT];
	size_t count = 0;
	for (size_t topic = 0; topic < FS_TOPIC_COUNT; topic++)
		if (!items->of[topic].count && topics[topic].absence &&
		    (topic != FS_TOPIC_HOTTER || overview->changes) &&
		    (topic != FS_TOPIC_GROWING || overview->memory) &&
		    (topic != FS_TOPIC_OUTLIERS || (overview->outliers && overview->outliers->judged)))
			absent[count++] = topics[topic].absence;
	if (count)
		fs_page_styled_line(page, FS_STYLE_GOOD, "All quiet: %s.", fs_page_list(page, absent, count));
}

static void put_text(struct fs_page *page, const struct fs_overview *overview, const struct fs_items *items,
		     const size_t *shown)
{
	const Fs__Scope *scope = overview->services ? overview->services->scope : NULL;
	char span[FS_TIME_TEXT_MAX];
	if (!overview->hosts->n_hosts && !overview->crashes->n_signatures &&
	    *overview->hosts->scope->empty_reason) {
		fs_page_paragraph(page, 0, overview->hosts->scope->empty_reason);
		return;
	}
	fs_page_put(page, FS_STYLE_PLAIN, "%s online",
		    fs_page_count(page, count_online(overview->hosts), "host", "hosts"));
	if (scope)
		fs_page_put(page, FS_STYLE_PLAIN, "; CPU over %s up to %s",
			    fs_format_duration(
				    FS_MAX(FS_MAX(scope->until_ns, 0) - FS_MAX(scope->since_ns, 0), 0), span),
			    fs_page_time(page, scope->until_ns));
	fs_page_line(page, ".");
	for (size_t topic = 0; topic < FS_TOPIC_COUNT; topic++)
		if (shown[topic])
			put_topic(page, &topics[topic], items->of[topic].items, items->of[topic].count,
				  shown[topic]);
	put_absences(page, overview, items);
	if (scope)
		fs_page_paragraph(page, 0, scope->note);
	if (scope && !overview->services->n_groups)
		fs_page_paragraph(page, 0, scope->empty_reason);
	if (overview->missing)
		fs_page_styled_line(page, FS_STYLE_WARNING, "Not all was checked: %s", overview->missing);
}

static json_t *make_json(const struct fs_overview *overview, const struct fs_items *items,
			 const size_t *shown)
{
	json_t *answer = FS_JSON_OBJECT({ "online", fs_json_count(count_online(overview->hosts)) },
					{ "incomplete", fs_json_optional(overview->missing ?: "") });
	json_t *totals = json_object();
	for (size_t topic = 0; topic < FS_TOPIC_COUNT; topic++) {
		json_t *list = json_array();
		for (size_t i = 0; i < shown[topic]; i++)
			list = fs_json_append(list, json_incref(items->of[topic].items[i].json));
		answer = fs_json_merge(answer, FS_JSON_OBJECT({ topics[topic].key, list }));
		totals = fs_json_merge(
			totals, FS_JSON_OBJECT({ topics[topic].key, fs_json_count(items->of[topic].count) }));
	}
	return fs_json_merge(answer, FS_JSON_OBJECT({ "totals", totals }));
}

struct fs_error *fs_overview_render(struct fs_page *page, const struct fs_overview *overview)
{
	FS_AUTO(items) struct fs_items items = { 0 };
	size_t shown[FS_TOPIC_COUNT] = { 0 };
	FS_TRY(fs_items_find(page, overview, &items));
	share_out(overview, &items, shown);
	if (overview->json)
		fs_page_json(page, make_json(overview, &items, shown), false);
	else
		put_text(page, overview, &items, shown);
	return NULL;
}
