/*
 * alternator PATH CONNECTIONS WINDOW-MICROSECONDS ROUNDS PORT,PID[,PID]... PORT,PID[,PID]...
 * Loads two HTTP servers on loopback in turn, in windows so short that both meet the same machine. Prints a
 * line for each window: the server (0 or 1), its requests, and the nanoseconds of its CPU time and of ours.
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "target.h"

enum {
	PROCESSES_MAX = 4,
	CONNECTIONS_MAX = 64,
};

struct server {
	int port;
	clockid_t clocks[PROCESSES_MAX]; /* ended by 0 */
	int sockets[CONNECTIONS_MAX];	 /* 0 if closed */
	long began, requests, own_cpu;	 /* of its last window; the first is its CPU time */
};

static char request[256];

static long read_clock(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void ask(int port, int *fd)
{
	if (!*fd) {
		struct sockaddr_in address = { .sin_family = AF_INET,
					       .sin_port = htons((uint16_t)port),
					       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
		*fd = socket(AF_INET, SOCK_STREAM, 0);
		/* Closing resets it, so that no table of closed connections grows. */
		setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
			   sizeof(struct linger));
		if (connect(*fd, (struct sockaddr *)&address, sizeof address) < 0)
			err(1, "connect to port %d", port);
	}
	if (write(*fd, request, strlen(request)) < 0)
		err(1, "write to port %d", port);
}

/* An answer comes in chunks, or ends with its connection. */
static void hear(int port, int *fd)
{
	static const char last_chunk[] = "\r\n0\r\n\r\n";
	static char answer[1 << 16];
	size_t size = 0, end = strlen(last_chunk);
	bool closes = false;
	for (ssize_t count; (count = read(*fd, answer + size, sizeof answer - 1 - size)) > 0;) {
		size += (size_t)count;
		answer[size] = '\0';
		closes = strstr(answer, "Connection: close");
		if (!closes && size > end && memcmp(answer + size - end, last_chunk, end) == 0)
			break;
	}
	if (!size || strncmp(answer, "HTTP/1.1 200", strlen("HTTP/1.1 200")) != 0)
		errx(1, "port %d answered '%.*s'", port, (int)size, answer);
	if (closes) {
		close(*fd);
		*fd = 0;
	}
}

/* Only just before its next window, so that all that a server does after an answer counts. */
static void settle(struct server *server, int number)
{
	long cpu = 0;
	for (size_t i = 0; i < PROCESSES_MAX && server->clocks[i]; i++)
		cpu += read_clock(server->clocks[i]);
	if (server->requests)
		printf("%d %ld %ld %ld\n", number, server->requests, cpu - server->began, server->own_cpu);
	server->began = cpu;
	server->requests = 0;
}

static void load(struct server *server, long connections, long window)
{
	long start = read_clock(CLOCK_THREAD_CPUTIME_ID), until = read_clock(CLOCK_MONOTONIC) + window;
	while (server->requests < connections)
		ask(server->port, &server->sockets[server->requests++]);
	for (long heard = 0; heard < server->requests; heard++) {
		hear(server->port, &server->sockets[heard % connections]);
		if (read_clock(CLOCK_MONOTONIC) < until)
			ask(server->port, &server->sockets[server->requests++ % connections]);
	}
	server->own_cpu = read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
}

static void parse_server(char *text, struct server *out)
{
	out->port = (int)strtol(text, &text, 10);
	for (size_t i = 0; i < PROCESSES_MAX && *text; i++)
		if (clock_getcpuclockid((pid_t)strtol(text + 1, &text, 10), &out->clocks[i]) != 0)
			errx(1, "a process of port %d has ended", out->port);
}

int main(int argc, char **argv)
{
	static struct server servers[2];
	long connections = argc == 7 ? strtol(argv[2], NULL, 10) : 0;
	if (connections < 1 || connections > CONNECTIONS_MAX)
		errx(2,
		     "usage: alternator PATH CONNECTIONS WINDOW-MICROSECONDS ROUNDS PORT,PID... PORT,PID...");
	snprintf(request, sizeof request,
		 "GET %s HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n", argv[1]);
	long window = 1000 * strtol(argv[3], NULL, 10), rounds = strtol(argv[4], NULL, 10);
	parse_server(argv[5], &servers[0]);
	parse_server(argv[6], &servers[1]);
	for (long round = 0; round <= rounds; round++) {
		/* It varies, so that nothing keeps step with a timer. */
		long length = window * 3 / 4 + random() % (window / 2 + 1);
		for (int number = 0; number < 2; number++) {
			settle(&servers[number], number);
			load(&servers[number], connections, length);
		}
	}
	return 0;
}
