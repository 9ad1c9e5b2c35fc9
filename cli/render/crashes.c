#include "cli/render/render.h"
#include "cli/render/table.h"

enum {
	SHORT_ID = 8
};

static struct fs_error *crashes_text(struct fs_page *page, const void *message)
{
	static const struct fs_column columns[] = {
		{ .title = "ID" },
		{ .title = "STATE" },
		{ .title = "COUNT", .right_aligned = true },
		{ .title = "HOSTS", .right_aligned = true },
		{ .title = "LAST SEEN" },
		{ .title = "SERVICES", .shrinks_to = 8 },
		{ .title = "TITLE", .shrinks_to = 24, .wraps = true },
		{ 0 },
	};
	const Fs__CrashesReply *reply = message;
	if (!reply->n_signatures)
		return NULL;
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_signatures; i++) {
		const Fs__Signature *signature = reply->signatures[i];
		/* A terminal's columns are better spent on the title. */
		FS_TABLE_ROW(
			&table,
			page->width ? fs_page_format(page, "%.*s", SHORT_ID, signature->id) : signature->id,
			signature->state, fs_page_number(page, signature->count),
			fs_page_number(page, signature->hosts),
			fs_page_age(page, signature->last_seen_ns, reply->scope->now_ns),
			fs_page_list(page, signature->services, signature->n_services), signature->title);
		fs_table_style(&table, 1, fs_state_style(signature->state));
	}
	fs_table_finish(&table);
	fs_page_more(page, reply->n_signatures, reply->scope, "crashes");
	return NULL;
}

static struct fs_error *crashes_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__CrashesReply *reply = message;
	json_t *list = json_array();
	for (size_t i = 0; i < reply->n_signatures; i++)
		list = fs_json_append(list, fs_json_signature(reply->signatures[i]));
	*ret = FS_JSON_OBJECT({ "crashes", list });
	return NULL;
}

const struct fs_renderer fs_crashes_renderer = { crashes_text, crashes_json };
