/* A socket's two ends, from the tables of the process's own network namespace. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include "agent/inspect/waits_parts.h"
#include "common/base/file.h"
#include "common/base/reader.h"
#include "common/base/text.h"

#define TABLE_BYTES_MAX (64 * FS_MIB)

enum {
	LOCAL_COLUMN = 1,
	REMOTE_COLUMN = 2,
	STATE_COLUMN = 3,
	INODE_COLUMN = 9,
	UNIX_NAME_MAX = sizeof(((struct sockaddr_un *)NULL)->sun_path),
};

struct end {
	uint32_t address[4];
	unsigned port;
	bool is_v6;
};

struct internet_socket {
	struct end local, remote;
	unsigned state;
};

struct unix_socket {
	char name[UNIX_NAME_MAX + 1];
	uint32_t peer;
	unsigned state;
};

/* Words of the address as they lie in memory, in hexadecimal, and then the port. */
static struct end parse_end(const char *text)
{
	struct end end = { 0 };
	size_t digits = strcspn(text, ":");
	end.is_v6 = digits == 2 * sizeof end.address;
	for (size_t i = 0; i < FS_MIN(digits / 8, FS_COUNT(end.address)); i++) {
		char word[9] = "";
		end.address[i] = (uint32_t)strtoul(memcpy(word, text + 8 * i, 8), NULL, 16);
	}
	end.port = text[digits] ? (unsigned)strtoul(text + digits + 1, NULL, 16) : 0;
	return end;
}

static void read_table(struct fs_waits *waits, const char *path)
{
	bool is_new = false;
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (!fs_map_put(&waits->socket_tables, fs_path_name(path), strlen(fs_path_name(path)), 0, &is_new) ||
	    !is_new || fs_failed(fs_file_read(waits->proc, path, TABLE_BYTES_MAX, &text)))
		return;
	for (char *rest = (char *)text.data, *line; (line = fs_text_next_line(&rest));) {
		char *words[INODE_COLUMN + 1], *more = NULL;
		for (size_t i = 0; i < FS_COUNT(words); i++)
			words[i] = strtok_r(i ? NULL : line, " ", &more);
		uint64_t inode = 0;
		struct internet_socket *socket =
			words[INODE_COLUMN] && fs_parse_uint(words[INODE_COLUMN], &inode) && inode
				? fs_map_put(&waits->sockets, &inode, sizeof inode, sizeof *socket, NULL)
				: NULL;
		if (socket)
			*socket =
				(struct internet_socket){ parse_end(words[LOCAL_COLUMN]),
							  parse_end(words[REMOTE_COLUMN]),
							  (unsigned)strtoul(words[STATE_COLUMN], NULL, 16) };
	}
}

static void put_end(struct fs_buffer *out, const char *preposition, const struct end *end)
{
	char text[INET6_ADDRSTRLEN] = "";
	inet_ntop(end->is_v6 ? AF_INET6 : AF_INET, end->address, text, sizeof text);
	fs_buffer_printf(out, " %s %s%s%s:%u", preposition, end->is_v6 ? "[" : "", text,
			 end->is_v6 ? "]" : "", end->port);
}

static void put_internet_socket(struct fs_wait *wait, const char *protocol, uint64_t inode)
{
	char path[FS_PROC_PATH_MAX];
	snprintf(path, sizeof path, "task/%d/net/%s%s", wait->waiter->thread->tid,
		 *protocol == 'T' ? "tcp" : "udp", fs_ends_with(protocol, "v6") ? "6" : "");
	read_table(wait->waits, path);
	const struct internet_socket *socket = fs_map_get(&wait->waits->sockets, &inode, sizeof inode);
	fs_buffer_printf(&wait->text, "%.3s socket", protocol);
	if (!socket)
		return;
	if (socket->remote.port)
		put_end(&wait->text, "to", &socket->remote);
	put_end(&wait->text,
		socket->remote.port	      ? "from"
		: socket->state == TCP_LISTEN ? "listening at"
					      : "at",
		&socket->local);
}

struct visit {
	int namespace, socket;
};

/* In a thread of its own, which takes the namespace with it when it ends. */
static void *open_inside(void *context)
{
	struct visit *visit = context;
	/* Without the right to enter it, ours is asked. No other socket has the inode, so it is right or
	 * silent. */
	setns(visit->namespace, CLONE_NEWNET);
	visit->socket = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
	return NULL;
}

static int open_diagnostics(const struct fs_wait *wait)
{
	char path[FS_PROC_PATH_MAX];
	snprintf(path, sizeof path, "task/%d/ns/net", wait->waiter->thread->tid);
	FS_AUTO(fd) int namespace = openat(wait->waits->proc, path, O_RDONLY | O_CLOEXEC);
	struct visit visit = { namespace, -1 };
	pthread_t thread;
	if (pthread_create(&thread, NULL, open_inside, &visit) == 0)
		pthread_join(thread, NULL);
	return visit.socket;
}

/* An abstract name starts with a NUL, which is written as "@". */
static void copy_unix_name(char out[static UNIX_NAME_MAX + 1], const void *name, size_t size)
{
	memset(out, 0, UNIX_NAME_MAX + 1);
	memcpy(out, name, FS_MIN(size, UNIX_NAME_MAX));
	if (size && !*out)
		*out = '@';
}

/* Only sock_diag knows the peer of a Unix socket. */
static struct unix_socket ask_about(int diagnostics, uint32_t inode)
{
	struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = {
		{ .nlmsg_len = sizeof request,
		  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
		  .nlmsg_flags = NLM_F_REQUEST },
		{ .sdiag_family = AF_UNIX,
		  .udiag_ino = inode,
		  .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
		  .udiag_cookie = { UINT32_MAX, UINT32_MAX } },
	};
	uint8_t reply[FS_KIB];
	ssize_t size = inode && send(diagnostics, &request, sizeof request, 0) > 0
			       ? recv(diagnostics, reply, sizeof reply, 0)
			       : 0;
	struct fs_reader reader = { .data = reply, .size = (size_t)FS_MAX(size, 0) };
	struct nlmsghdr header;
	struct unix_diag_msg message;
	struct unix_socket socket = { 0 };
	if (!fs_reader_copy(&reader, &header, sizeof header) || header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
	    !fs_reader_copy(&reader, &message, sizeof message))
		return socket;
	socket.state = message.udiag_state;
	for (struct rtattr field; fs_reader_copy(&reader, &field, sizeof field);) {
		size_t length = field.rta_len - sizeof field;
		const uint8_t *value = fs_reader_bytes(&reader, length);
		if (value && field.rta_type == UNIX_DIAG_NAME)
			copy_unix_name(socket.name, value, length);
		else if (value && field.rta_type == UNIX_DIAG_PEER && length == sizeof socket.peer)
			memcpy(&socket.peer, value, length);
		fs_reader_bytes(&reader, -length & 3);
	}
	return socket;
}

static uint64_t put_unix_socket(struct fs_wait *wait, uint64_t inode)
{
	if (!wait->waits->has_diagnostics)
		wait->waits->diagnostics = open_diagnostics(wait);
	wait->waits->has_diagnostics = true;
	struct unix_socket own = ask_about(wait->waits->diagnostics, (uint32_t)inode),
			   peer = ask_about(wait->waits->diagnostics, own.peer);
	fs_buffer_puts(&wait->text, "Unix socket");
	if (*peer.name)
		fs_buffer_printf(&wait->text, " to %s", peer.name);
	else if (*own.name)
		fs_buffer_printf(&wait->text, " %sat %s", own.state == TCP_LISTEN ? "listening " : "",
				 own.name);
	return own.peer;
}

uint64_t fs_put_socket(struct fs_wait *wait, const char *link, uint64_t inode)
{
	static const char *const internet[] = { "TCP", "TCPv6", "UDP", "UDPv6", NULL };
	char path[2 * FS_PROC_PATH_MAX], protocol[32] = "";
	snprintf(path, sizeof path, "/proc/self/fd/%d/%s", wait->waits->proc, link);
	getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
	if (fs_starts_with(protocol, "UNIX"))
		return put_unix_socket(wait, inode);
	if (fs_matches_any(internet, protocol))
		put_internet_socket(wait, protocol, inode);
	else
		fs_buffer_printf(&wait->text, "%s%ssocket", protocol, *protocol ? " " : "");
	return 0;
}

/* A Unix socket has no peer until it is let in, and a core has no tables. The call itself names it. */
void fs_wait_connect(struct fs_wait *wait)
{
	union {
		struct sockaddr_un local;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} peer = { 0 };
	size_t size = FS_MIN((uint32_t)wait->arguments[2], sizeof peer);
	int family = size > sizeof(sa_family_t) &&
				     fs_memory_read(&wait->waits->memory, wait->arguments[1], &peer, size)
			     ? peer.v4.sin_family
			     : AF_UNSPEC;
	if (family == AF_UNIX) {
		char name[UNIX_NAME_MAX + 1];
		copy_unix_name(name, peer.local.sun_path, size - sizeof(sa_family_t));
		fs_buffer_printf(&wait->text, "Unix socket to %s (fd %d)", name, (int)wait->arguments[0]);
		return;
	}
	fs_wait_descriptor(wait);
	struct end end = { { peer.v4.sin_addr.s_addr }, ntohs(peer.v4.sin_port), family == AF_INET6 };
	if (end.is_v6)
		memcpy(end.address, &peer.v6.sin6_addr, sizeof end.address);
	if (wait->waits->proc < 0 && (family == AF_INET || end.is_v6))
		put_end(&wait->text, "to", &end);
}
