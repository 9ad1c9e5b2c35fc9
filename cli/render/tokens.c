#include "cli/render/tokens.h"

#include "cli/render/table.h"

const char *fs_token_summary(struct fs_page *page, const Fs__Token *token)
{
	return fs_page_format(page, "the %s token %s (ID %s)%s%s", token->role, token->name, token->id,
			      *token->host ? " for the host " : "", token->host);
}

json_t *fs_token_json(const Fs__Token *token)
{
	return FS_JSON_OBJECT({ "id", json_string(token->id) }, { "name", json_string(token->name) },
			      { "role", json_string(token->role) }, { "host", fs_json_optional(token->host) },
			      { "created", fs_json_time(token->created_ns) },
			      { "revoked", fs_json_optional_time(token->revoked_ns) });
}

static const char *day(struct fs_page *page, int64_t time)
{
	return time ? fs_page_format(page, "%.10s", fs_page_time(page, time)) : "-";
}

void fs_tokens_put(struct fs_page *page, const Fs__TokensReply *reply, bool as_json)
{
	if (as_json) {
		json_t *tokens = json_array();
		for (size_t i = 0; i < reply->n_tokens; i++)
			tokens = fs_json_append(tokens, fs_token_json(reply->tokens[i]));
		fs_page_json(page, FS_JSON_OBJECT({ "tokens", tokens }), false);
		return;
	}
	bool any_revoked = false;
	for (size_t i = 0; i < reply->n_tokens; i++)
		any_revoked |= reply->tokens[i]->revoked_ns != 0;
	const struct fs_column columns[] = { { .title = "ID" },
					     { .title = "NAME", .shrinks_to = 12 },
					     { .title = "ROLE" },
					     { .title = "HOST", .shrinks_to = 12 },
					     { .title = "CREATED", .yields = 1 },
					     { .title = any_revoked ? "REVOKED" : NULL },
					     { 0 } };
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_tokens; i++) {
		const Fs__Token *token = reply->tokens[i];
		FS_TABLE_ROW(&table, token->id, token->name, token->role, *token->host ? token->host : "-",
			     day(page, token->created_ns), day(page, token->revoked_ns));
	}
	fs_table_finish(&table);
}
