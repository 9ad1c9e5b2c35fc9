#include "cli/commands/doctor_server.h"

#include <netdb.h>

#include "cli/commands/invocation.h"
#include "cli/render/progress.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "proto/rpc/address.h"
#include "proto/rpc/client.h"
#include "proto/rpc/servers.h"

#define SKEW_MAX (5 * FS_SECOND)
#define SYNCHRONISE "run NTP, as with 'timedatectl set-ntp true'"

static bool check_name(struct fs_checks *checks, const char *url)
{
	if (fs_starts_with(url, "ipc://"))
		return true;
	const char *start = strstr(url, "://") + 3, *end = strrchr(url, ':');
	bool is_bracketed = *start == '[' && end - start >= 2;
	char name[NI_MAXHOST], address[NI_MAXHOST] = "";
	snprintf(name, sizeof name, "%.*s", (int)(end - start) - 2 * is_bracketed, start + is_bracketed);
	struct addrinfo *found = NULL;
	int failure = getaddrinfo(name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
	if (failure) {
		fs_checks_add(
			checks, "name", FS__HEALTH__BROKEN,
			"%s cannot be resolved: %s; fix: check the spelling of --server, and this host's DNS",
			name, gai_strerror(failure));
		return false;
	}
	getnameinfo(found->ai_addr, found->ai_addrlen, address, sizeof address, NULL, 0, NI_NUMERICHOST);
	freeaddrinfo(found);
	if (!fs_equal(name, address))
		fs_checks_add(checks, "name", FS__HEALTH__HEALTHY, "%s is %s", name, address);
	return true;
}

static void check_encryption(struct fs_checks *checks, const char *url)
{
	if (fs_address_is_tls(url))
		fs_checks_add(checks, "TLS", FS__HEALTH__HEALTHY, "it has proved to be the aggregator");
	else if (fs_failed(fs_address_require_private(url)))
		fs_checks_add(checks, "TLS", FS__HEALTH__IMPAIRED,
			      "tokens and stacks cross the network unencrypted; fix: use tls+tcp://");
	else
		fs_checks_add(checks, "TLS", FS__HEALTH__HEALTHY, "none is needed within one host");
}

/* `before` is our wall time when the call began, so the true skew lies in a range. */
static void check_clock(struct fs_checks *checks, int64_t before, int64_t theirs)
{
	char text[FS_TIME_TEXT_MAX];
	int64_t behind = FS_MAX(theirs, 0) - fs_clock_wall(), ahead = before - FS_MAX(theirs, 0);
	if (FS_MAX(behind, ahead) <= SKEW_MAX)
		fs_checks_add(checks, "clock", FS__HEALTH__HEALTHY, "it agrees with ours");
	else
		fs_checks_add(checks, "clock", FS__HEALTH__IMPAIRED,
			      "ours is %s %s its own, so a time of day means another moment there; "
			      "fix: " SYNCHRONISE,
			      fs_format_duration(FS_MAX(behind, ahead), text),
			      behind > 0 ? "behind" : "ahead of");
}

static void check_agents(struct fs_checks *checks, const Fs__HostsReply *reply, const char *version)
{
	size_t online = 0, others = 0, skewed = 0;
	const Fs__HostSummary *other = NULL, *adrift = NULL;
	for (size_t i = 0; i < reply->n_hosts; i++) {
		const Fs__HostSummary *host = reply->hosts[i];
		if (!host->online || !host->host || !host->status)
			continue;
		online++;
		if (*version && !fs_equal(host->status->version, version) && !others++)
			other = host;
		if ((host->clock_skew_ns > SKEW_MAX || host->clock_skew_ns < -SKEW_MAX) && !skewed++)
			adrift = host;
	}
	fs_checks_add(
		checks, "hosts", online ? FS__HEALTH__HEALTHY : FS__HEALTH__IMPAIRED, "%zu online%s", online,
		online ? "" : "; fix: start fleetstack-agent with this --server, or see 'fleetstack hosts'");
	if (other)
		fs_checks_add(checks, "agents", FS__HEALTH__IMPAIRED,
			      "not all run %s (%zu differ): %s has %s; fix: upgrade the older side", version,
			      others, other->host->name, other->status->version);
	if (adrift)
		fs_checks_add(
			checks, "host clocks", FS__HEALTH__IMPAIRED,
			"some are off (%zu), such as that of %s; its data is corrected, its logs are not; "
			"fix: " SYNCHRONISE,
			skewed, adrift->host->name);
}

static struct fs_error *ask(const struct fs_invocation *invocation, struct fs_rpc_client *client,
			    const char *method, const ProtobufCMessage *request, void **ret)
{
	struct fs_rpc_call call = { &fs__query__descriptor, method, request, invocation->timeout,
				    .arena = invocation->arena };
	FS_WAITING("the aggregator");
	FS_TRY(fs_rpc_call(client, &call));
	*ret = call.reply;
	return NULL;
}

static void check_version(struct fs_checks *checks, const Fs__AboutReply *about)
{
	if (about && fs_equal(about->version, FS_VERSION))
		fs_checks_add(checks, "version", FS__HEALTH__HEALTHY, FS_VERSION ", as this command");
	else
		fs_checks_add(checks, "version", FS__HEALTH__IMPAIRED,
			      "it is %s and this command " FS_VERSION
			      ", so some queries may be refused; fix: upgrade "
			      "the older",
			      about ? about->version : "an earlier one");
}

static void check_answers(const struct fs_invocation *invocation, struct fs_rpc_client *client,
			  struct fs_checks *checks)
{
	Fs__Filter filter = FS__FILTER__INIT;
	Fs__AboutRequest request = FS__ABOUT_REQUEST__INIT;
	void *answer = NULL;
	int64_t before = fs_clock_wall();
	/* Every version has this method. */
	struct fs_error *error = ask(invocation, client, "Hosts", &filter.base, &answer);
	if (error && error->code != FS_UNAUTHENTICATED && error->code != FS_DENIED) {
		fs_checks_add_error(checks, "connection", FS__HEALTH__BROKEN, error);
		return;
	}
	fs_checks_add(checks, "connection", FS__HEALTH__HEALTHY, "it answers");
	check_encryption(checks, invocation->server);
	const Fs__HostsReply *hosts = answer;
	if (fs_checks_add_error(checks, "token", FS__HEALTH__BROKEN, error) || !hosts)
		return;
	const Fs__AboutReply *about =
		fs_failed(ask(invocation, client, "About", &request.base, &answer)) ? NULL : answer;
	fs_checks_add(checks, "token", FS__HEALTH__HEALTHY, "%s is valid%s%s", invocation->token_file,
		      about ? ", with the role " : "", about ? about->role : "");
	check_version(checks, about);
	if (hosts->scope)
		check_clock(checks, before, hosts->scope->now_ns);
	check_agents(checks, hosts, about ? about->version : "");
}

static void check_one(const struct fs_invocation *invocation, struct fs_checks *checks)
{
	FS_AUTO(rpc_client) struct fs_rpc_client *client = NULL;
	if (!check_name(checks, invocation->server))
		return;
	struct fs_error *error = fs_invocation_open_client(invocation, FS_ROLE_READER, &client);
	if (!fs_checks_add_error(checks, error && error->code == FS_USAGE ? "TLS" : "token",
				 FS__HEALTH__BROKEN, error))
		check_answers(invocation, client, checks);
}

/* Each by itself, as failing over would hide one that is down. */
void fs_doctor_check_server(const struct fs_invocation *invocation, struct fs_checks *checks)
{
	struct fs_strings urls = { 0 };
	checks->failed |= fs_failed(fs_servers_split(checks->arena, invocation->server, &urls));
	for (size_t i = 0; i < urls.count; i++) {
		struct fs_invocation one = *invocation;
		one.server = urls.items[i];
		if (urls.count > 1)
			fs_checks_add(checks, "aggregator", FS__HEALTH__HEALTHY, "%zu of %zu is %s", i + 1,
				      urls.count, one.server);
		check_one(&one, checks);
	}
}
