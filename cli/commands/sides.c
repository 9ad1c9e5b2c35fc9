#include "cli/commands/sides.h"

#include "cli/commands/invocation.h"
#include "cli/commands/range.h"
#include "common/base/text.h"
#include "proto/labels.h"

#define RANGE_MARK ".."

/* NULL unless `text` is KEY=VALUE with that key. */
static const char *value_of(const char *text, const char *key)
{
	return fs_starts_with(text, key) && text[strlen(key)] == '=' ? text + strlen(key) + 1 : NULL;
}

/* "FROM..TO", where one end may be left out, or "FROM" alone. An end that is not given is NULL. */
static struct fs_error *split_range(struct fs_arena *arena, const char *text, const char *ends[static 2])
{
	const char *mark = strstr(text, RANGE_MARK), *end = mark ? mark + strlen(RANGE_MARK) : "";
	if (*text && mark != text)
		FS_NEED(ends[0] = fs_arena_copy(arena, text, mark ? (size_t)(mark - text) : strlen(text)));
	ends[1] = *end ? end : mark && ends[0] ? "now" : NULL;
	if (!ends[0] && !ends[1])
		return fs_error_new(FS_USAGE, "the range is empty; fix: write time=2h..1h");
	return fs_moment_check(ends[0] ?: "now") ?: fs_moment_check(ends[1] ?: "now");
}

static struct fs_error *parse_range(struct fs_arena *arena, const char *text, Fs__Filter *side)
{
	const char *ends[2] = { 0 };
	if (side->since || side->until)
		return fs_error_new(FS_USAGE, "a side has one range of time; fix: give time=FROM..TO once");
	FS_TRY(split_range(arena, text, ends) ?: fs_range_settle(arena, &ends[0], &ends[1]));
	return fs_range_encode(arena, ends[0], ends[1], side);
}

struct fs_error *fs_side_check(const char *text)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	if (!strchr(text, '='))
		return fs_error_new(
			FS_USAGE,
			"'%s' has no key; fix: write release=%s, or host=, service=, time= or a label's key",
			text, text);
	const char *range = value_of(text, "time");
	return range ? split_range(&arena, range, (const char *[2]){ 0 }) : fs_label_check(text);
}

static struct fs_error *parse_side(struct fs_arena *arena, const struct fs_strings *terms, Fs__Filter **ret)
{
	struct fs_strings services = { 0 }, hosts = { 0 }, releases = { 0 }, labels = { 0 };
	if (!terms->count)
		return NULL;
	Fs__Filter *side;
	FS_NEED(*ret = FS_MESSAGE_NEW(arena, side, filter));
	for (size_t i = 0; i < terms->count; i++) {
		const char *term = terms->items[i], *value;
		if ((value = value_of(term, "time")))
			FS_TRY(parse_range(arena, value, side));
		else if ((value = value_of(term, "service")))
			FS_TRY(fs_strings_add(&services, arena, value));
		else if ((value = value_of(term, "host")))
			FS_TRY(fs_strings_add(&hosts, arena, value));
		else if ((value = value_of(term, "release")))
			FS_TRY(fs_strings_add(&releases, arena, value));
		else
			FS_TRY(fs_strings_add(
				&labels, arena,
				term + (fs_starts_with(term, "label:") ? strlen("label:") : 0)));
	}
	side->services = services.items;
	side->n_services = services.count;
	side->hosts = hosts.items;
	side->n_hosts = hosts.count;
	side->releases = releases.items;
	side->n_releases = releases.count;
	FS_TRY(fs_labels_parse(arena, labels.items, labels.count, &side->labels, &side->n_labels));
	if (side->n_labels < labels.count)
		return fs_error_remedy(fs_error_new(FS_USAGE, "a side names one label twice"),
				       "give each key once; its value may be a glob");
	return NULL;
}

/* A start alone lasts as long as the default range, or until the other side starts. */
static struct fs_error *end_range(struct fs_arena *arena, Fs__Filter *side, const Fs__Filter *other,
				  int64_t span)
{
	if (!side || !side->since || side->until)
		return NULL;
	const Fs__Moment *start = side->since, *next = other ? other->since : NULL;
	if (next && next->ago == start->ago) {
		int64_t lead = start->ago ? start->ns - next->ns : next->ns - start->ns;
		span = lead > 0 ? FS_MIN(span, lead) : span;
	}
	FS_NEED(FS_MESSAGE_NEW(arena, side->until, moment));
	side->until->ago = start->ago;
	side->until->ns =
		start->ago ? FS_MAX(start->ns - span, 0) : FS_MIN(start->ns, FS_NEVER - span) + span;
	return NULL;
}

struct fs_error *fs_invocation_diff_request(const struct fs_invocation *invocation, Fs__DiffRequest **ret)
{
	struct fs_arena *arena = invocation->arena;
	Fs__DiffRequest *request;
	FS_NEED(*ret = FS_MESSAGE_NEW(arena, request, diff_request));
	FS_TRY(fs_invocation_filter(invocation, &request->filter));
	FS_TRY(parse_side(arena, &invocation->profile.base, &request->base_side)
		       ?: parse_side(arena, &invocation->profile.latest, &request->latest_side));
	int64_t span = invocation->command->default_span ?: FS_HOUR;
	return end_range(arena, request->base_side, request->latest_side, span)
		       ?: end_range(arena, request->latest_side, request->base_side, span);
}

struct fs_error *fs_invocation_sides(const struct fs_invocation *invocation, Fs__Filter **ret_base,
				     Fs__Filter **ret_latest)
{
	Fs__DiffRequest *request = NULL;
	Fs__DiffReply *reply = NULL;
	FS_TRY(fs_invocation_diff_request(invocation, &request));
	request->only_sides = true;
	FS_TRY(fs_invocation_call(invocation, "Diff", &request->base, (void **)&reply));
	FS_TRY(fs_reply_needs(reply->scope, "scope"));
	if (!reply->n_comparisons)
		return fs_error_new(FS_GONE, "nothing to compare: %s", reply->scope->empty_reason);
	if (reply->n_comparisons > 1)
		return fs_error_new(
			FS_USAGE,
			"%zu services have releases to compare; fix: choose one, as in --service %s",
			reply->n_comparisons, reply->comparisons[0]->service);
	const Fs__Comparison *comparison = reply->comparisons[0];
	*ret_base = comparison->base_side ? comparison->base_side->filter : NULL;
	*ret_latest = comparison->latest_side ? comparison->latest_side->filter : NULL;
	return fs_reply_needs(*ret_base, "base side") ?: fs_reply_needs(*ret_latest, "new side");
}
