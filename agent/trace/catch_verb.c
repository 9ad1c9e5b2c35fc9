#include "agent/trace/catch_verb.h"

#include <errno.h>

void fs_catch_verb_start(struct fs_client *client, const struct fs_service_request *request)
{
	struct fs_service_answer answer = { .verb = request->verb };
	FS_AUTO(descriptors) struct fs_descriptors line = { 0 };
	struct fs_entitlement entitlement = fs_entitlement_of(client->user, request->reader);
	answer.error = client->catch ? EBUSY : fs_client_attach(client, request, &answer.other_tracer);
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
