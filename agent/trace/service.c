#include "agent/trace/service.h"

#include <errno.h>

#include "agent/trace/catch_verb.h"
#include "agent/trace/halt.h"
#include "agent/trace/proof.h"
#include "agent/trace/round.h"
#include "common/base/watchdog.h"

/* For the first request. */
#define STRANGER_TIMEOUT (10 * FS_SECOND)

enum {
	/* Other users than root and our own get half of the places, and one of them only a few. */
	STRANGERS_MAX = FS_CLIENTS_MAX / 2,
	ONE_STRANGER_MAX = 8,
};

static fs_verb_fn *const verbs[FS_SERVICE_VERB_COUNT] = {
	[FS_SERVICE_VISIT] = fs_round_start,
	[FS_SERVICE_CATCH] = fs_catch_verb_start,
	[FS_SERVICE_PAUSE] = fs_halt_begin,
	[FS_SERVICE_RESUME] = fs_halt_resume,
};

static const struct fs_duty duties[] = {
	{ fs_round_turn, fs_round_end },
	{ NULL, fs_catch_verb_end },
	{ fs_halt_turn, fs_halt_end },
};

static bool is_stranger(uid_t user)
{
	return user != 0 && user != geteuid();
}

/* Descriptors may still be on their way in it. */
static void close_connection(int socket, uid_t user)
{
	shutdown(socket, SHUT_RDWR);
	if (is_stranger(user))
		fs_discard(&(struct fs_descriptors){ { socket }, 1 });
	else
		close(socket);
}

void fs_service_init(struct fs_service *service, struct fs_stops *stops)
{
	*service = (struct fs_service){ .stops = stops, .listener = -1 };
	struct sockaddr_un address;
	socklen_t size = fs_service_address(getpid(), &address);
	FS_AUTO(fd) int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (size && listener >= 0 && bind(listener, (struct sockaddr *)&address, size) == 0 &&
	    listen(listener, FS_CLIENTS_MAX) == 0)
		service->listener = fs_take_fd(&listener);
}

static bool has_room(const struct fs_service *service, uid_t user)
{
	size_t strangers = 0, own = 0;
	for (size_t i = 0; i < service->count; i++) {
		strangers += is_stranger(service->clients[i]->user);
		own += service->clients[i]->user == user;
	}
	return service->count < FS_CLIENTS_MAX &&
	       (!is_stranger(user) || (strangers < STRANGERS_MAX && own < ONE_STRANGER_MAX));
}

static void add(struct fs_service *service, int socket, uid_t user, bool is_parent)
{
	struct fs_client *client = has_room(service, user) ? malloc(sizeof *client) : NULL;
	if (!client) {
		close_connection(socket, user);
		return;
	}
	*client = (struct fs_client){ .service = service,
				      .socket = socket,
				      .is_parent = is_parent,
				      .user = user,
				      .connected = fs_clock_boot(),
				      .proof = -1 };
	service->clients[service->count++] = client;
}

void fs_service_add_parent(struct fs_service *service, int socket)
{
	add(service, socket, geteuid(), true);
}

static void accept_one(struct fs_service *service)
{
	int socket = accept4(service->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred peer = { .uid = (uid_t)-1 };
	if (socket < 0)
		return;
	getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });
	add(service, socket, peer.uid, false);
}

static void hang_up(struct fs_service *service, size_t index)
{
	struct fs_client *client = service->clients[index];
	for (size_t i = 0; i < FS_COUNT(duties); i++)
		if (duties[i].hang_up)
			duties[i].hang_up(client);
	close_connection(client->socket, client->user);
	fs_cleanup_fd(&client->proof);
	free(client);
	service->clients[index] = service->clients[--service->count];
}

void fs_service_fini(struct fs_service *service)
{
	while (service->count)
		hang_up(service, service->count - 1);
	/* The listener is left to our exit, as a close could wait for what strangers have sent. */
}

void fs_client_answer(struct fs_client *client, struct fs_service_answer answer,
		      const struct fs_descriptors *files)
{
	answer.format = FS_SERVICE_FORMAT;
	client->broken |= !fs_packet_send(client->socket, &answer, sizeof answer, files, MSG_DONTWAIT);
}

bool fs_client_is_entitled(const struct fs_client *client)
{
	return client->is_parent || fs_proof_holds(client->proof, client->reader);
}

int fs_client_attach(const struct fs_client *client, const struct fs_service_request *request,
		     pid_t *ret_other)
{
	struct fs_tracees *tracees = &client->service->stops->catches.tracees;
	if (!fs_client_is_entitled(client))
		return ESTALE;
	/* We may have had the thread only for a visit, and nobody would tell us to let go again. */
	if (!client->is_parent)
		return fs_tracees_has(tracees, request->reader) ? 0 : ENOTCONN;
	int error = fs_hold_attach(request->pid, ret_other);
	fs_tracees_add_process(tracees, request->pid);
	return error == EAGAIN ? ESTALE : error;
}

/* 0, or the answer's errno. */
static int admit(const struct fs_client *client, const struct fs_service_request *request)
{
	struct fs_proc_stat stat;
	if (request->pid <= 0 || fs_failed(fs_proc_stat(request->pid, &stat)) ||
	    stat.started != request->started)
		return ESRCH;
	if (client->is_parent)
		return 0;
	if (!fs_hold_is_thread_of(request->pid, request->reader))
		return ESTALE;
	/* Or anybody could have us read a process that was made to stall its reader. */
	if (is_stranger(client->user) && !fs_hold_is_ours(request->reader))
		return ENOTCONN;
	return fs_client_is_entitled(client) ? 0 : ESTALE;
}

/* It is only peeked at first: the kernel would close here and now those descriptors that we had no room for.
 */
static enum fs_arrival receive(struct fs_client *client, struct fs_service_request *ret)
{
	struct fs_descriptors files = { 0 };
	enum fs_arrival arrival = fs_packet_receive(client->socket, ret, sizeof *ret, &files, MSG_PEEK);
	if (arrival == FS_NOTHING_YET)
		return arrival;
	bool has_proof = files.count == 1 && fs_proof_is_harmless(files.fds[0], client->user == 0);
	if (!has_proof && files.count)
		fs_discard(&files);
	fs_cleanup_fd(&client->proof);
	client->proof = has_proof ? files.fds[0] : -1;
	if (arrival != FS_ARRIVED || !(has_proof || client->is_parent) || ret->format != FS_SERVICE_FORMAT ||
	    ret->verb >= FS_SERVICE_VERB_COUNT)
		return FS_PEER_GONE;
	return fs_packet_receive(client->socket, ret, sizeof *ret, NULL, 0);
}

static void serve(struct fs_client *client)
{
	struct fs_service_request request;
	enum fs_arrival arrival = receive(client, &request);
	client->broken |= arrival == FS_PEER_GONE;
	if (arrival != FS_ARRIVED)
		return;
	fs_watchdog_feed();
	client->reader = request.reader;
	int error = admit(client, &request);
	if (error) {
		fs_client_answer(client, (struct fs_service_answer){ .verb = request.verb, .error = error },
				 NULL);
		return;
	}
	client->connected = FS_NEVER;
	verbs[request.verb](client, &request);
}

int64_t fs_service_turn(struct fs_service *service)
{
	int64_t next = FS_NEVER;
	for (size_t at = service->count; at--;) {
		struct fs_client *client = service->clients[at];
		for (size_t i = 0; i < FS_COUNT(duties) && !client->broken; i++) {
			int64_t wanted = duties[i].turn ? duties[i].turn(client) : FS_NEVER;
			next = FS_MIN(next, wanted);
		}
		if (client->broken ||
		    (is_stranger(client->user) && fs_clock_boot() - STRANGER_TIMEOUT > client->connected))
			hang_up(service, at);
	}
	return next;
}

size_t fs_service_waits(const struct fs_service *service, struct pollfd waits[static FS_SERVICE_WAITS_MAX])
{
	for (size_t i = 0; i < service->count; i++)
		waits[i] = (struct pollfd){ .fd = service->clients[i]->socket, .events = POLLIN };
	waits[service->count] =
		(struct pollfd){ .fd = fs_discard_is_clogged() ? -1 : service->listener, .events = POLLIN };
	return service->count + 1;
}

void fs_service_react(struct fs_service *service, const struct pollfd *waits, size_t count)
{
	for (size_t i = 0; i + 1 < count; i++)
		if (waits[i].revents)
			serve(service->clients[i]);
	if (waits[count - 1].revents)
		accept_one(service);
}
