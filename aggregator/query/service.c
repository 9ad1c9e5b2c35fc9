#include "aggregator/query/query.h"
#include "aggregator/sharing/mirror.h"

enum {
	REVISION = 1, /* as in Scope */
	WAITING_FOR_EACH = 8,
};

int64_t fs_query_settle(const Fs__Moment *moment, int64_t now, int64_t otherwise)
{
	if (!moment)
		return otherwise;
	int64_t value = FS_MAX(moment->ns, 0);
	return moment->ago ? FS_MAX(now - value, 0) : value;
}

struct fs_error *fs_query_start(const struct fs_rpc_context *context, const Fs__Filter *terms,
				struct fs_query *ret)
{
	static const Fs__Filter everything = FS__FILTER__INIT;
	terms = terms ?: &everything;
	FS_TRY(fs_sieve_check(terms));
	int64_t now = context->received;
	struct fs_filter filter = { terms, fs_query_settle(terms->since, now, 0),
				    fs_query_settle(terms->until, now, FS_NEVER), now, context->deadline };
	if (terms->span_ns > 0 && !terms->since)
		filter.since = FS_MAX(FS_MIN(filter.until, now) - terms->span_ns, 0);
	char since[FS_TIME_TEXT_MAX], until[FS_TIME_TEXT_MAX];
	if (filter.since >= filter.until)
		return fs_error_remedy(fs_error_new(FS_USAGE, "--since (%s) is not before --until (%s)",
						    fs_format_time(filter.since, since),
						    fs_format_time(filter.until, until)),
				       "swap them");
	/* With room for the clock of a script that asks "since this second". */
	if (!terms->until && filter.since > now + 5 * FS_MINUTE)
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "--since (%s) is in the future: it is %s on the aggregator",
				     fs_format_time(filter.since, since), fs_format_time(now, until)),
			"check the date and its zone");
	const struct fs_queries *queries = context->state;
	FS_TRY(queries->library ? fs_mirror_catch_up(queries->library->mirror) : NULL);
	*ret = (struct fs_query){ .store = queries->store,
				  .rules = queries->rules,
				  .library = queries->library,
				  .shelf = queries->shelf,
				  .arena = context->arena,
				  .filter = filter };
	FS_NEED(FS_MESSAGE_NEW(context->arena, ret->scope, scope));
	ret->scope->revision = REVISION;
	ret->scope->now_ns = now;
	ret->scope->since_ns = filter.since;
	ret->scope->until_ns = terms->until ? filter.until : now;
	return NULL;
}

size_t fs_query_limit(const struct fs_query *query, size_t total)
{
	query->scope->total = total;
	return query->filter.terms->limit ? FS_MIN(total, query->filter.terms->limit) : total;
}

struct fs_rpc_service fs_query_service(struct fs_queries *queries)
{
	static const struct fs_rpc_method methods[] = {
		{ "About", FS_ROLE_READER, fs_query_about },
		{ "Hosts", FS_ROLE_READER, fs_query_hosts },
		{ "Top", FS_ROLE_READER, fs_query_top },
		{ "Stacks", FS_ROLE_READER, fs_query_stacks },
		{ "Crashes", FS_ROLE_READER, fs_query_crashes },
		{ "Crash", FS_ROLE_READER, fs_query_crash },
		{ "Arrivals", FS_ROLE_READER, fs_query_arrivals },
		{ "AllStacks", FS_ROLE_READER, fs_query_all_stacks },
		{ "Deepest", FS_ROLE_READER, fs_query_deepest },
		{ "Exceptions", FS_ROLE_READER, fs_query_exceptions },
		{ "Alerts", FS_ROLE_READER, fs_query_alerts },
		{ "Memory", FS_ROLE_READER, fs_query_memory },
		{ "Groups", FS_ROLE_READER, fs_query_groups },
		{ "Calls", FS_ROLE_READER, fs_query_calls },
		{ "Releases", FS_ROLE_READER, fs_query_releases },
		{ "Diff", FS_ROLE_READER, fs_query_diff },
		{ "Outliers", FS_ROLE_READER, fs_query_outliers },
		{ "Symbols", FS_ROLE_READER, fs_query_symbols },
		{ "MissingSymbols", FS_ROLE_READER, fs_query_missing_symbols },
	};
	return (struct fs_rpc_service){ &fs__query__descriptor,
					methods,
					FS_COUNT(methods),
					.threads = queries->at_once,
					.queue_max = WAITING_FOR_EACH * queries->at_once,
					.state = queries,
					.cost = queries->cost };
}
