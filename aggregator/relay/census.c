#include "aggregator/query/query.h"
#include "aggregator/relay/cluster.h"
#include "common/base/text.h"

#define NOT_ALLOWED "does not allow inspection; fix: give its agent --allow-inspect"

/* What is known of one agent: from the store, from its poll, or from both. */
struct member {
	const Fs__Host *host;
	const char *instance;
	const struct fs_agent_record *record; /* may be NULL */
	struct agent *agent;		      /* may be NULL, or lost */
};

struct taking {
	struct fs_arena *arena;
	const Fs__StartRequest *request;
	int64_t now;
	struct fs_map members; /* by host and instance */
	struct census *out;
};

bool fs_census_host_fits(const char *glob, const char *name)
{
	return fs_filter_allows(&glob, *glob != '\0', name);
}

bool fs_census_is_asked_for(const Fs__StartRequest *request, const Fs__Host *host)
{
	const char *asked = request->host;
	if (*request->order->service)
		return fs_census_host_fits(asked, host->name);
	if (!fs_starts_with(asked, host->name))
		return false;
	const char *rest = asked + strlen(host->name);
	return !*rest || (*rest == '@' && fs_equal(rest + 1, host->machine_id));
}

static bool is_connected(const struct member *member)
{
	return member->agent && !member->agent->lost;
}

static bool is_reporting(const struct taking *taking, const struct member *member)
{
	return member->record && fs_agent_is_online(member->record, taking->now);
}

static struct fs_error *find_member(struct taking *taking, const Fs__Host *host, const char *instance,
				    struct member **ret)
{
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	fs_hash_put_text(&key, host->name);
	fs_hash_put_text(&key, host->machine_id);
	fs_hash_put_text(&key, instance);
	FS_NEED(!key.failed && (*ret = fs_map_put(&taking->members, key.data, key.size, sizeof **ret, NULL)));
	(*ret)->host = (*ret)->host ?: host;
	(*ret)->instance = instance;
	return NULL;
}

static struct fs_error *gather(struct taking *taking, struct fs_relay *relay, const fs_host_records *hosts)
{
	struct member *member = NULL;
	FS_ARRAY_EACH(host, hosts) {
		for (size_t i = 0;
		     fs_census_is_asked_for(taking->request, host->summary->host) && i < host->agent_count;
		     i++) {
			FS_TRY(find_member(taking, host->summary->host, host->agents[i].status->instance,
					   &member));
			member->record = &host->agents[i];
		}
	}
	/* In order of arrival: of two runs of an agent that both seem to be there, the later is. */
	FS_MAP_EACH(struct agent, agent, &relay->agents) {
		if (!fs_census_is_asked_for(taking->request, &agent->host))
			continue;
		FS_TRY(find_member(taking, &agent->host, agent->instance, &member));
		if (!agent->lost || !is_connected(member))
			member->agent = agent;
	}
	return NULL;
}

/* An agent that has moved may still seem to be where it was. */
static struct fs_error *gather_from_peers(struct taking *taking, const struct question *enquiry)
{
	FS_MAP_EACH(const struct answer, answer, &enquiry->answers) {
		for (size_t i = 0; answer->agents && i < answer->letter->roster->n_agents; i++) {
			struct agent *agent = &answer->agents[i];
			struct member *member = NULL;
			FS_TRY(find_member(taking, &agent->host, agent->instance, &member));
			bool is_as_good = member->agent && is_connected(member) == !agent->lost;
			if (is_as_good ? agent->polled > member->agent->polled : !is_connected(member))
				member->agent = agent;
		}
	}
	return NULL;
}

static bool names_service(const struct member *member, const char *service)
{
	const Fs__AgentStatus *status = member->record ? member->record->status : NULL;
	for (size_t i = 0; status && i < status->n_services; i++)
		if (fs_filter_allows(&service, 1, status->services[i]))
			return true;
	return false;
}

/* Its connection closed, and it has not reported since. */
static bool has_left(const struct member *member)
{
	return member->agent && member->agent->lost &&
	       (!member->record || member->record->last_seen <= member->agent->lost);
}

static bool is_online(const struct taking *taking, const struct member *member)
{
	return is_connected(member) || (is_reporting(taking, member) && !has_left(member));
}

/* Words that follow the host's name. NULL when memory runs out. */
static const char *explain(struct taking *taking, const struct member *member)
{
	char age[FS_TIME_TEXT_MAX];
	if (!is_online(taking, member)) {
		int64_t heard = member->record ? member->record->last_seen : member->agent->lost;
		int64_t silence = FS_MAX(taking->now - heard, FS_SECOND);
		return fs_arena_printf(
			taking->arena,
			member->record && member->record->status->stopping
				? "is offline: its agent stopped %s ago; fix: start it again"
				: "is offline: last heard from %s ago; fix: check its agent and its network",
			fs_format_duration(silence - silence % FS_SECOND, age));
	}
	if (!member->record->status->allows_inspect)
		return NOT_ALLOWED;
	taking->out->incomplete = true;
	return "is offline for inspections: its agent has not connected for them; fix: see that agent's log";
}

static struct fs_error *leave_out(struct taking *taking, const struct member *member)
{
	Fs__LeftOut *entry;
	FS_NEED(FS_MESSAGE_NEW(taking->arena, entry, left_out) &&
		(entry->host = fs_arena_strdup(taking->arena, member->host->name)) &&
		(entry->reason = explain(taking, member)) && fs_array_push(&taking->out->left_out, entry));
	return NULL;
}

static struct fs_error *choose(struct taking *taking, const struct member *member)
{
	const char *service = taking->request->order->service;
	struct chosen chosen = { member->agent, !*service || names_service(member, service),
				 member->record && !is_reporting(taking, member) };
	FS_NEED(fs_array_push(&taking->out->chosen, chosen));
	return NULL;
}

/* Agents beside short commands stop all the time: of those that did, only a host's latest is missed. */
static struct fs_error *leave_out_offline(struct taking *taking)
{
	FS_AUTO(map) struct fs_map seen = { 0 };
	FS_MAP_EACH(const struct member, member, &taking->members) {
		bool is_latest = false;
		if (!names_service(member, taking->request->order->service))
			continue;
		/* The agents of one host share its record, and come with the last heard first. */
		const void *host = member->host;
		FS_NEED(fs_map_put(&seen, &host, sizeof host, 0, &is_latest));
		if (!is_online(taking, member) && (is_latest || !member->record->status->stopping))
			FS_TRY(leave_out(taking, member));
	}
	return NULL;
}

/* Every agent is asked, as its last status may be older than the service's first process. */
static struct fs_error *choose_for_service(struct taking *taking)
{
	const char *service = taking->request->order->service;
	FS_MAP_EACH(const struct member, member, &taking->members) {
		if (is_connected(member))
			FS_TRY(choose(taking, member));
		else if (is_online(taking, member) && names_service(member, service))
			FS_TRY(leave_out(taking, member));
	}
	FS_TRY(leave_out_offline(taking));
	const struct census *out = taking->out;
	if (out->chosen.count)
		return NULL;
	if (!out->left_out.count)
		return fs_error_remedy(
			fs_error_new(FS_GONE, "no host that is online runs the service '%s'", service),
			"see 'fleetstack hosts'");
	return fs_error_new(
		FS_UNAVAILABLE, "no host of the service '%s' can be inspected; the first of %zu, %s, %s",
		service, out->left_out.count, out->left_out.items[0]->host, out->left_out.items[0]->reason);
}

static struct fs_error *check_unambiguous(const struct taking *taking)
{
	const Fs__Host *first = NULL;
	FS_MAP_EACH(const struct member, member, &taking->members) {
		if (!is_online(taking, member))
			continue;
		first = first ?: member->host;
		if (!fs_equal(first->machine_id, member->host->machine_id))
			return fs_error_new(FS_GONE,
					    "host %s is ambiguous: several machines have that name; fix: say "
					    "--host %s@%s or --host %s@%s, and give each its own --host-name",
					    first->name, first->name, first->machine_id, member->host->name,
					    member->host->machine_id);
	}
	return NULL;
}

static struct fs_error *choose_for_host(struct taking *taking)
{
	const Fs__StartRequest *request = taking->request;
	const struct member *offline = NULL;
	FS_TRY(check_unambiguous(taking));
	FS_MAP_EACH(const struct member, member, &taking->members) {
		if (*request->agent && !fs_equal(request->agent, member->instance))
			continue;
		if (is_connected(member))
			FS_TRY(choose(taking, member));
		else if (is_online(taking, member))
			FS_TRY(leave_out(taking, member));
		else if (!offline || (member->record && offline->record &&
				      member->record->last_seen > offline->record->last_seen))
			offline = member;
	}
	const struct census *out = taking->out;
	if (out->chosen.count)
		return NULL;
	if (!out->left_out.count && !offline)
		return fs_error_remedy(fs_error_new(FS_GONE, "unknown host '%s'", request->host),
				       "take the name from 'fleetstack hosts'");
	if (!out->left_out.count)
		FS_TRY(leave_out(taking, offline));
	const char *reason = out->left_out.items[0]->reason;
	return fs_error_new(fs_equal(reason, NOT_ALLOWED) ? FS_DENIED : FS_UNAVAILABLE, "host %s %s",
			    request->host, reason);
}

struct fs_error *fs_census_take(struct fs_relay *relay, struct fs_arena *arena, const fs_host_records *hosts,
				const struct question *enquiry, const Fs__StartRequest *request,
				struct census *out)
{
	struct taking taking = { arena, request, fs_clock_wall(), .out = out };
	struct fs_error *error = gather(&taking, relay, hosts)
					 ?: enquiry ? gather_from_peers(&taking, enquiry)
						    : NULL;
	if (!error)
		error = *request->order->service ? choose_for_service(&taking) : choose_for_host(&taking);
	fs_map_fini(&taking.members);
	return error;
}

void fs_cleanup_census(struct census *census)
{
	fs_array_fini(&census->chosen);
	fs_array_fini(&census->left_out);
}
