#include "common/monitor/http.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <microhttpd.h>
#include <stdio.h>

#include "common/base/text.h"

/*
 * It brings GnuTLS and seven more libraries. Linked, they would cost every tracer, core handler and helper
 * memory and start time, as those are the same executable.
 */
#define LIBRARY "libmicrohttpd.so.12"

enum {
	CONNECTIONS_MAX = 64,
	CONNECTIONS_OF_ONE_ADDRESS_MAX = 16,
	IDLE_SECONDS_MAX = 5,
	CONNECTION_MEMORY = 16 * 1024, /* which also bounds a request's headers */
};

struct fs_http_server {
	struct MHD_Daemon *daemon;
	fs_http_handler *handle;
	void *context;
	unsigned port;

	__typeof__(MHD_start_daemon) *start_daemon;
	__typeof__(MHD_stop_daemon) *stop_daemon;
	__typeof__(MHD_create_response_from_buffer) *create_response_from_buffer;
	__typeof__(MHD_add_response_header) *add_response_header;
	__typeof__(MHD_queue_response) *queue_response;
	__typeof__(MHD_destroy_response) *destroy_response;
};

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static bool parse(const char *text, union address *ret)
{
	const char *colon = strrchr(text, ':');
	uint64_t port = 0;
	char host[INET6_ADDRSTRLEN + 2];
	if (!colon || colon - text >= (ptrdiff_t)sizeof host || !fs_parse_uint(colon + 1, &port) ||
	    port > UINT16_MAX)
		return false;
	snprintf(host, sizeof host, "%.*s", (int)(colon - text), text);
	if (*host == '[' && fs_ends_with(host, "]")) {
		host[strlen(host) - 1] = '\0';
		ret->v6 =
			(struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port) };
		return inet_pton(AF_INET6, host + 1, &ret->v6.sin6_addr) == 1;
	}
	ret->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons((uint16_t)port) };
	return inet_pton(AF_INET, fs_equal(host, "localhost") ? "127.0.0.1" : host, &ret->v4.sin_addr) == 1;
}

static struct fs_error *read_address(const char *text, union address *ret)
{
	if (parse(text, ret))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not an IP address with a port", text),
			       "write 127.0.0.1:PORT or [::1]:PORT, or 0.0.0.0:PORT for every interface");
}

struct fs_error *fs_http_server_check(const char *address)
{
	return read_address(address, &(union address){ 0 });
}

/* The socket is ours, as the library would not say why it could not have one. */
static struct fs_error *listen_on(const char *text, int *ret_fd, unsigned *ret_port)
{
	union address address = { 0 };
	FS_TRY(read_address(text, &address));
	socklen_t size = sizeof address;
	FS_AUTO(fd) int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, &address.any, size) < 0 || listen(fd, CONNECTIONS_MAX) < 0 ||
	    getsockname(fd, &address.any, &size) < 0)
		return fs_error_remedy(fs_error_os(errno, "listen on %s", text),
				       "give --metrics-listen an address of this host and a free port");
	*ret_port = ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
	*ret_fd = fs_take_fd(&fd);
	return NULL;
}

/* It stays loaded. */
static struct fs_error *load_library(struct fs_http_server *server)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
#define BIND(name) (server->name = dlsym(library, "MHD_" #name))
	if (library && BIND(start_daemon) && BIND(stop_daemon) && BIND(create_response_from_buffer) &&
	    BIND(add_response_header) && BIND(queue_response) && BIND(destroy_response))
		return NULL;
#undef BIND
	return fs_error_remedy(fs_error_new(FS_UNSUPPORTED, "load the HTTP server: %s", dlerror()),
			       "install libmicrohttpd12, or leave out --metrics-listen");
}

/* It answers as soon as the headers are in, so no body is read, and the connection then closes. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version FS_UNUSED,
				  const char *upload FS_UNUSED,
				  size_t *upload_size FS_UNUSED, // NOLINT(readability-non-const-parameter)
				  void **state FS_UNUSED)
{
	struct fs_http_server *server = context;
	struct fs_http_answer answer = { .status = FS_STATUS_OK, .type = "text/plain; charset=utf-8" };
	bool reads = fs_equal(method, "GET") || fs_equal(method, "HEAD");
	if (reads)
		server->handle(server->context, path, &answer);
	FS_AUTO(buffer) struct fs_buffer body = answer.body;
	struct MHD_Response *response =
		body.failed
			? NULL
			: server->create_response_from_buffer(body.size, body.data, MHD_RESPMEM_MUST_COPY);
	if (!response)
		return MHD_NO;
	bool queued = server->add_response_header(response, "Content-Type", answer.type) &&
		      server->add_response_header(response, "Allow", "GET, HEAD") &&
		      server->queue_response(connection, reads ? answer.status : MHD_HTTP_METHOD_NOT_ALLOWED,
					     response);
	server->destroy_response(response);
	return queued ? MHD_YES : MHD_NO;
}

struct fs_error *fs_http_server_open(const char *address, fs_http_handler *handle, void *context,
				     struct fs_http_server **ret)
{
	FS_AUTO(http_server) struct fs_http_server *server = calloc(1, sizeof *server);
	FS_NEED(server);
	server->handle = handle;
	server->context = context;
	int fd = -1;
	FS_TRY(load_library(server));
	FS_TRY(listen_on(address, &fd, &server->port));
	/* The socket is the library's from here on: most of its failures close it. */
	// clang-format off
	// NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it overlooks that an error is never NULL
	server->daemon = server->start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
		on_request, server,
		MHD_OPTION_LISTEN_SOCKET, fd,
		MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, (unsigned)CONNECTIONS_OF_ONE_ADDRESS_MAX,
		MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS_MAX,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
		MHD_OPTION_END);
	// clang-format on
	if (!server->daemon)
		return fs_error_os(errno, "start the HTTP server on %s", address);
	*ret = fs_take(server);
	return NULL;
}

unsigned fs_http_server_port(const struct fs_http_server *server)
{
	return server->port;
}

void fs_http_server_close(struct fs_http_server *server)
{
	if (server && server->daemon)
		server->stop_daemon(server->daemon);
	free(server);
}
