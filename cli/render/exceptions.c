#include "cli/render/occurrence.h"
#include "cli/render/render.h"

static struct fs_error *decode(struct fs_arena *arena, const Fs__ExceptionsReply *reply,
			       struct fs_stack **ret)
{
	struct fs_frame *frames = NULL;
	FS_TRY(fs_frames_decode(arena, reply->frames, reply->n_frames, &frames));
	FS_NEED(FS_ARENA_NEW(arena, *ret, reply->n_sites));
	for (size_t i = 0; i < reply->n_sites; i++) {
		FS_TRY(fs_reply_needs(reply->sites[i]->exception, "exception"));
		FS_TRY(fs_stack_decode(arena, reply->sites[i]->stack, frames, reply->n_frames, &(*ret)[i]));
	}
	return NULL;
}

static void put_gaps(struct fs_page *page, const Fs__ExceptionsReply *reply)
{
	if (reply->uncounted)
		fs_page_paragraph(
			page, 2,
			fs_page_format(page,
				       "Counts are a lower bound: there %s %s whose type and site are "
				       "unknown. That happens in a storm, as a process starts, and where "
				       "'fleetstack hosts' names a problem.",
				       reply->uncounted == 1 ? "was" : "were",
				       fs_page_count(page, reply->uncounted, "more throw", "more throws")));
	if (reply->late_processes)
		fs_page_paragraph(
			page, 2,
			fs_page_format(page,
				       "Counts are a lower bound: a process ran before counting began, or "
				       "could not be counted whole (%s).",
				       fs_page_count(page, reply->late_processes, "time", "times")));
}

static struct fs_error *exceptions_text(struct fs_page *page, const void *message)
{
	const Fs__ExceptionsReply *reply = message;
	struct fs_stack *stacks = NULL;
	FS_TRY(decode(page->arena, reply, &stacks));
	for (size_t i = 0; i < reply->n_sites; i++) {
		const Fs__ThrowSite *site = reply->sites[i];
		fs_page_paragraph(page, 2, site->title);
		fs_page_paragraph(
			page, 2,
			fs_page_format(page, "  %s%s in %s on %s, the last %s",
				       site->lower_bound ? "at least " : "",
				       fs_page_count(page, site->count, "throw", "throws"),
				       fs_page_list(page, site->services, site->n_services),
				       fs_page_count(page, site->hosts, "host", "hosts"),
				       fs_page_age(page, site->last_seen_ns, reply->scope->now_ns)));
		if (*site->exception->message)
			fs_page_paragraph(page, 4,
					  fs_page_format(page, "  One said: %s", site->exception->message));
		fs_stack_text(page, &stacks[i], NULL);
		fs_page_blank_line(page);
	}
	fs_page_more(page, reply->n_sites, reply->scope, "throw sites");
	put_gaps(page, reply);
	return NULL;
}

static struct fs_error *exceptions_json(struct fs_page *page, const void *message, json_t **ret)
{
	const Fs__ExceptionsReply *reply = message;
	struct fs_stack *stacks = NULL;
	FS_TRY(decode(page->arena, reply, &stacks));
	json_t *list = json_array();
	for (size_t i = 0; i < reply->n_sites; i++) {
		const Fs__ThrowSite *site = reply->sites[i];
		json_t *facts =
			FS_JSON_OBJECT({ "id", json_string(site->id) }, { "title", json_string(site->title) },
				       { "type", json_string(site->exception->type) },
				       { "message", json_string(site->exception->message) },
				       { "count", fs_json_count(site->count) },
				       { "lower_bound", json_boolean(site->lower_bound) },
				       { "hosts", fs_json_count(site->hosts) },
				       { "services", fs_json_strings(site->services, site->n_services) },
				       { "last_seen", fs_json_time(site->last_seen_ns) });
		list = fs_json_append(list, fs_json_merge(facts, fs_stack_json(page, &stacks[i], NULL)));
	}
	*ret = FS_JSON_OBJECT({ "exceptions", list }, { "uncounted", fs_json_count(reply->uncounted) },
			      { "late_processes", fs_json_count(reply->late_processes) });
	return NULL;
}

const struct fs_renderer fs_exceptions_renderer = { exceptions_text, exceptions_json };
