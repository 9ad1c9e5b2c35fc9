#include "agent/trace/halt.h"

#include <errno.h>

static struct fs_tracees *tracees_of(const struct fs_client *client)
{
	return &client->service->stops->catches.tracees;
}

void fs_halt_end(struct fs_client *client)
{
	fs_pause_end(&client->pause, tracees_of(client));
}

/* 0, or the answer's errno. */
static int pause_process(struct fs_client *client, const struct fs_service_request *request)
{
	int64_t start = fs_clock_boot();
	FS_AUTO(array) fs_hold hold = { 0 };
	if (fs_failed(fs_hold_stop_within(request->pid, request->lease, &hold)))
		return ESTALE;
	if (!fs_pause_begin(&client->pause, tracees_of(client), request->pid, &hold))
		return ENOMEM;
	fs_pause_renew(&client->pause, request->lease - (fs_clock_boot() - start));
	/* One in state D runs no code of its own before it stops. */
	FS_ARRAY_EACH(thread, &hold)
		if (!thread->stop && !thread->lost)
			return ETIMEDOUT;
	return fs_client_is_entitled(client) ? 0 : ESTALE;
}

void fs_halt_begin(struct fs_client *client, const struct fs_service_request *request)
{
	struct fs_service_answer answer = { .verb = request->verb };
	fs_halt_end(client);
	answer.error =
		fs_client_attach(client, request, &answer.other_tracer) ?: pause_process(client, request);
	if (answer.error)
		fs_halt_end(client);
	fs_client_answer(client, answer, NULL);
}

void fs_halt_resume(struct fs_client *client, const struct fs_service_request *request)
{
	struct fs_service_answer answer = { .verb = request->verb,
					    .error = client->pause.pid ? 0 : ETIMEDOUT };
	fs_halt_end(client);
	fs_client_answer(client, answer, NULL);
}

int64_t fs_halt_turn(struct fs_client *client)
{
	if (fs_clock_boot() >= fs_pause_deadline(&client->pause))
		fs_halt_end(client);
	return fs_pause_deadline(&client->pause);
}
