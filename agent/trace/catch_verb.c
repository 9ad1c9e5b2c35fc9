#include "agent/trace/catch_verb.h"

#include <errno.h>

/* 0, or the answer's errno. */
static int attach(const struct fs_client *client, const struct fs_service_request *request, pid_t *ret_other)
{
	struct fs_tracees *tracees = &client->service->stops->catches.tracees;
	/* We may have had the thread only for a visit, and nobody would tell us to let go again. */
	if (!client->is_parent)
		return fs_tracees_has(tracees, request->reader) ? 0 : ENOTCONN;
	int error = fs_hold_attach(request->pid, ret_other);
	fs_tracees_add_process(tracees, request->pid);
	return error == EAGAIN ? ESTALE : error;
}

void fs_catch_verb_start(struct fs_client *client, const struct fs_service_request *request)
{
	struct fs_service_answer answer = { .verb = request->verb };
	FS_AUTO(descriptors) struct fs_descriptors line = { 0 };
	struct fs_entitlement entitlement = fs_entitlement_of(client->user, request->reader);
	answer.error = client->catch			? EBUSY
		       : !fs_client_is_entitled(client) ? ESTALE
							: attach(client, request, &answer.other_tracer);
	if (!answer.error)
		answer.error = fs_catches_begin(&client->service->stops->catches, request->pid,
						&request->wishes, &entitlement, &client->catch, &line);
	fs_client_answer(client, answer, &line);
}

void fs_catch_verb_end(struct fs_client *client)
{
	if (client->catch)
		fs_catches_end(&client->service->stops->catches, fs_take(client->catch));
}
