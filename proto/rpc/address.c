#include "proto/rpc/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/un.h>

#include "common/base/text.h"

bool fs_address_is_tls(const char *url)
{
	return fs_starts_with(url, "tls+tcp://");
}

static bool is_valid(const char *url)
{
	if (fs_starts_with(url, "ipc://"))
		return url[6] && strlen(url + 6) < sizeof((struct sockaddr_un *)0)->sun_path;
	if (!fs_starts_with(url, "tcp://") && !fs_address_is_tls(url))
		return false;
	const char *host = strstr(url, "://") + 3, *colon = strrchr(host, ':');
	uint64_t port = 0;
	return colon && !strpbrk(host, " /@") && fs_parse_uint(colon + 1, &port) && port <= UINT16_MAX;
}

struct fs_error *fs_address_check(const char *url)
{
	if (is_valid(url))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not a fleetstack address", url),
			       "write tcp://HOST:PORT, tls+tcp://HOST:PORT or ipc://PATH");
}

const char *fs_address_host(struct fs_arena *arena, const char *url)
{
	const char *start = strstr(url, "://") + 3, *end = strrchr(url, ':');
	size_t brackets = *start == '[' && end - start >= 2;
	return fs_arena_copy(arena, start + brackets, (size_t)(end - start) - 2 * brackets);
}

struct fs_error *fs_address_require_private(const char *url)
{
	if (!fs_starts_with(url, "tcp://"))
		return NULL;
	char host[64];
	snprintf(host, sizeof host, "%.*s", (int)(strrchr(url, ':') - url - 6), url + 6);
	struct in_addr address;
	if (fs_equal(host, "localhost") || fs_equal(host, "[::1]") ||
	    (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "%s would carry tokens and stacks unencrypted", url),
			       "use tls+tcp://, which needs no set-up, or pass --allow-plain-tcp");
}
