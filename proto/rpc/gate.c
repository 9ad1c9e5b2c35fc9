#include "proto/rpc/gate.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/map.h"
#include "proto/quota.h"

#define REPLACES_LIBC __attribute__((visibility("default")))
#define HANDSHAKE_TIME (5 * FS_SECOND)

enum {
	PLACES_FOR_PEOPLE = 64, /* beyond those of agents, so that an operator can see what is going on */
	LISTEN_QUEUE = 4096,	/* nng asks for 128, past which the kernel leaves callers to time out */
	HELLO_MIN = 64,		/* bytes */
	CROWD = 32,
	STALE_MS = 2000, /* of the 5 s that a caller waits */
};

/* The strangers from one address. */
struct origin {
	uint64_t strangers, bytes;
};

struct connection {
	int fd;
	uint64_t serial;
	enum fs_gate_standing standing;

	/* Of a stranger. */
	struct origin *origin;
	int64_t since;
	uint64_t bytes;
	bool was_refused;
	TAILQ_ENTRY(connection) link;
};

static struct {
	pthread_mutex_t mutex; /* guards all below */
	struct fs_gate_limits limits;
	uint64_t fd_end; /* no connection has this descriptor or a higher one */
	struct fs_map by_fd, origins;
	TAILQ_HEAD(, connection) strangers; /* oldest first */
	struct fs_gate_usage usage;
	uint64_t stranger_bytes, last_serial;
} gate = {
	.mutex = PTHREAD_MUTEX_INITIALIZER,
	.limits = { INT_MAX, INT_MAX, UINT64_MAX, FS_NEVER, 0 },
	.fd_end = INT_MAX,
	.strangers = TAILQ_HEAD_INITIALIZER(gate.strangers),
};

void fs_gate_set_limits(struct fs_gate_limits limits)
{
	struct rlimit files = { INT_MAX, INT_MAX };
	getrlimit(RLIMIT_NOFILE, &files);
	uint64_t all = FS_MIN(files.rlim_cur, INT_MAX), wanted = limits.connections;
	uint64_t spare = FS_MIN(limits.spare_descriptors, all / 2);
	/* Half of the spare ones lie among those of the connections, and half above them all. */
	uint64_t room = all - spare;
	limits.strangers = FS_MIN(limits.strangers, room / 4);
	room -= limits.strangers;
	limits.connections = FS_MIN(wanted, room - FS_MIN(PLACES_FOR_PEOPLE, room / 2));
	if (limits.connections < wanted)
		fs_log(FS_LOG_INFO, "connections_limited",
		       "%" PRIu64 " open files leave room for %" PRIu64
		       " connections of agents, not %" PRIu64,
		       all, limits.connections, wanted);
	FS_LOCK(&gate.mutex);
	gate.limits = limits;
	gate.fd_end = all - spare / 2;
}

struct fs_gate_usage fs_gate_usage(void)
{
	FS_LOCK(&gate.mutex);
	return gate.usage;
}

static struct connection *find(int fd)
{
	return fs_map_get(&gate.by_fd, &fd, sizeof fd);
}

static void leave_counts(struct connection *connection)
{
	gate.usage.connections -= connection->standing == FS_GATE_ADMITTED;
	if (connection->standing == FS_GATE_STRANGER) {
		TAILQ_REMOVE(&gate.strangers, connection, link);
		gate.usage.strangers--;
		gate.stranger_bytes -= connection->bytes;
		connection->origin->bytes -= connection->bytes;
		if (!--connection->origin->strangers)
			fs_map_remove(&gate.origins, connection->origin);
	}
	connection->standing = FS_GATE_GONE;
}

static void forget(int fd)
{
	struct connection *connection = find(fd);
	if (!connection)
		return;
	leave_counts(connection);
	fs_map_remove(&gate.by_fd, connection);
}

/* Wakes nng, whose next read fails. It closes the descriptor itself. */
static void expel(struct connection *stranger, enum fs_quota quota)
{
	leave_counts(stranger);
	syscall(SYS_shutdown, stranger->fd, SHUT_RD);
	fs_quota_note(quota, 1);
	fs_log(FS_LOG_WARNING, "connection_closed",
	       "it had shown no token, and the limit '%s' is reached; fix: %s", fs_quota_words[quota].name,
	       fs_quota_words[quota].remedy);
}

/* The oldest from the address that has the most, so that one that floods pushes out only its own. */
static struct connection *choose_victim(bool by_bytes)
{
	struct connection *victim = TAILQ_FIRST(&gate.strangers);
	uint64_t most = by_bytes ? UINT64_MAX : gate.usage.strangers - fs_map_count(&gate.origins) + 1;
	for (struct connection *other = victim; other && victim->origin->strangers < most;
	     other = TAILQ_NEXT(other, link)) {
		bool is_worse =
			by_bytes ? other->origin->bytes > victim->origin->bytes ||
					   (other->origin == victim->origin && other->bytes > victim->bytes)
				 : other->origin->strangers > victim->origin->strangers;
		victim = is_worse ? other : victim;
	}
	return victim;
}

void fs_gate_close_lingering(void)
{
	FS_LOCK(&gate.mutex);
	int64_t now = fs_clock_boot();
	for (struct connection *oldest;
	     (oldest = TAILQ_FIRST(&gate.strangers)) && now - oldest->since >= gate.limits.stranger_time;)
		expel(oldest, FS_QUOTA_STRANGER_TIME);
}

/* One host has a whole /64 of IPv6 to choose from. All local sockets have one address. */
static struct in6_addr address_of(int fd)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} peer = { .v6 = { 0 } };
	struct in6_addr address = { 0 };
	if (getpeername(fd, &peer.any, &(socklen_t){ sizeof peer }) < 0)
		return address;
	if (peer.any.sa_family == AF_INET)
		memcpy(&address.s6_addr[12], &peer.v4.sin_addr, sizeof peer.v4.sin_addr);
	else if (peer.any.sa_family == AF_INET6)
		memcpy(&address, &peer.v6.sin6_addr,
		       IN6_IS_ADDR_V4MAPPED(&peer.v6.sin6_addr) ? sizeof address : sizeof address / 2);
	return address;
}

static bool let_in(int fd)
{
	struct in6_addr address = address_of(fd);
	FS_LOCK(&gate.mutex);
	forget(fd);
	/* Reached when nng is slow to close those that were expelled. */
	if ((uint64_t)fd >= gate.fd_end) {
		fs_quota_note(FS_QUOTA_DESCRIPTORS, 1);
		return false;
	}
	struct connection *connection = fs_map_put(&gate.by_fd, &fd, sizeof fd, sizeof *connection, NULL);
	struct origin *origin =
		connection ? fs_map_put(&gate.origins, &address, sizeof address, sizeof *origin, NULL) : NULL;
	if (!origin) {
		forget(fd);
		return false;
	}
	*connection = (struct connection){ fd, ++gate.last_serial, FS_GATE_STRANGER, origin,
					   .since = fs_clock_boot() };
	TAILQ_INSERT_TAIL(&gate.strangers, connection, link);
	origin->strangers++;
	if (++gate.usage.strangers <= gate.limits.strangers)
		return true;
	/* If each of a crowd pushed out a handshake that is under way, none would ever finish. */
	struct connection *victim = choose_victim(false);
	bool is_spared = !victim->was_refused && victim->bytes >= HELLO_MIN &&
			 connection->since - victim->since < HANDSHAKE_TIME &&
			 victim->origin->strangers <= origin->strangers;
	expel(is_spared ? connection : victim, FS_QUOTA_STRANGERS);
	if (is_spared)
		forget(fd);
	return !is_spared;
}

static bool is_in_nng(const void *code)
{
	Dl_info caller, nng;
	return dladdr(code, &caller) && dladdr(nng_version(), &nng) && caller.dli_fbase == nng.dli_fbase;
}

/*
 * A queue that takes longer than its callers wait would spend every handshake on one that has given up. So
 * while a crowd waits, those who have waited long are turned away, at no cost, and try again later.
 */
static bool is_stale(int listener, int fd)
{
	struct tcp_info queue = { 0 }, own = { 0 };
	/* For a listener, `unacked` is the length of its queue. Nothing has been sent since the connection
	 * began. */
	return syscall(SYS_getsockopt, listener, IPPROTO_TCP, TCP_INFO, &queue,
		       &(socklen_t){ sizeof queue }) == 0 &&
	       queue.tcpi_unacked >= CROWD &&
	       syscall(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, &own, &(socklen_t){ sizeof own }) == 0 &&
	       own.tcpi_last_data_sent >= STALE_MS;
}

static int accept_for(const void *caller, int listener, struct sockaddr *address, socklen_t *size, int flags)
{
	int fd = (int)syscall(SYS_accept4, listener, address, size, flags);
	if (fd < 0 || !is_in_nng(caller))
		return fd;
	if (is_stale(listener, fd))
		fs_quota_note(FS_QUOTA_WAITING_CALLS, 1);
	else if (let_in(fd))
		return fd;
	close(fd);
	errno = ECONNABORTED;
	return -1;
}

REPLACES_LIBC int listen(int fd, int n)
{
	return (int)syscall(SYS_listen, fd,
			    is_in_nng(__builtin_return_address(0)) ? FS_MAX(n, LISTEN_QUEUE) : n);
}

REPLACES_LIBC int accept(int fd, __SOCKADDR_ARG addr, socklen_t *addr_len)
{
	return accept_for(__builtin_return_address(0), fd, addr.__sockaddr__, addr_len, 0);
}

REPLACES_LIBC int accept4(int fd, __SOCKADDR_ARG addr, socklen_t *addr_len, int flags)
{
	return accept_for(__builtin_return_address(0), fd, addr.__sockaddr__, addr_len, flags);
}

/* False if the connection is expelled. */
static bool note_bytes(int fd, uint64_t size)
{
	FS_LOCK(&gate.mutex);
	struct connection *connection = find(fd);
	if (connection && connection->standing == FS_GATE_STRANGER) {
		connection->bytes += size;
		connection->origin->bytes += size;
		gate.stranger_bytes += size;
		while (gate.stranger_bytes > gate.limits.stranger_bytes)
			expel(choose_victim(true), FS_QUOTA_STRANGER_MEMORY);
	}
	return !connection || connection->standing != FS_GATE_GONE;
}

REPLACES_LIBC ssize_t readv(int fd, const struct iovec *iovec, int count)
{
	ssize_t size = syscall(SYS_readv, fd, iovec, count);
	int reason = errno;
	bool may_stay = note_bytes(fd, (uint64_t)FS_MAX(size, 0));
	errno = may_stay ? reason : ECONNRESET;
	return may_stay ? size : -1;
}

/* nng calls this before it closes a descriptor. */
REPLACES_LIBC int shutdown(int fd, int how)
{
	pthread_mutex_lock(&gate.mutex);
	forget(fd);
	pthread_mutex_unlock(&gate.mutex);
	return (int)syscall(SYS_shutdown, fd, how);
}

/* Outlasts the reuse of a descriptor. */
struct identity {
	int fd;
	uint64_t serial;
};

static _Thread_local struct identity *wanted_identity;

REPLACES_LIBC int getsockopt(int fd, int level, int optname, void *optval, socklen_t *optlen)
{
	if (wanted_identity) {
		FS_LOCK(&gate.mutex);
		const struct connection *connection = find(fd);
		*wanted_identity = (struct identity){ fd, connection ? connection->serial : 0 };
	}
	return (int)syscall(SYS_getsockopt, fd, level, optname, optval, optlen);
}

/* nng keeps a pipe's descriptor to itself, but for some options it asks the kernel. */
static struct identity identify(nng_pipe pipe)
{
	struct identity identity = { -1, 0 };
	wanted_identity = &identity;
	nng_pipe_get_bool(pipe, NNG_OPT_TCP_NODELAY, &(bool){ false });
	if (identity.fd < 0) /* for ipc://, nng gives that answer from its own settings */
		nng_pipe_get_uint64(pipe, NNG_OPT_IPC_PEER_PID, &(uint64_t){ 0 });
	wanted_identity = NULL;
	return identity;
}

static struct connection *recognise(struct identity identity)
{
	struct connection *connection = find(identity.fd);
	return connection && connection->serial == identity.serial ? connection : NULL;
}

enum fs_gate_standing fs_gate_standing(nng_pipe pipe)
{
	struct identity identity = identify(pipe);
	FS_LOCK(&gate.mutex);
	const struct connection *connection = recognise(identity);
	return connection ? connection->standing : FS_GATE_GONE;
}

void fs_gate_note_refusal(nng_pipe pipe)
{
	struct identity identity = identify(pipe);
	FS_LOCK(&gate.mutex);
	struct connection *connection = recognise(identity);
	if (connection)
		connection->was_refused = true;
}

struct fs_error *fs_gate_admit(nng_pipe pipe, enum fs_role role)
{
	struct identity identity = identify(pipe);
	FS_LOCK(&gate.mutex);
	struct connection *connection = recognise(identity);
	if (!connection || connection->standing != FS_GATE_STRANGER)
		return NULL;
	uint64_t most = gate.limits.connections + (role == FS_ROLE_AGENT ? 0 : PLACES_FOR_PEOPLE);
	if (gate.usage.connections >= most)
		return fs_quota_refuse(
			FS_QUOTA_CONNECTIONS,
			fs_error_new(FS_UNAVAILABLE,
				     "the aggregator is at its limit of %" PRIu64 " connections", most));
	leave_counts(connection);
	connection->standing = FS_GATE_ADMITTED;
	gate.usage.connections++;
	return NULL;
}
