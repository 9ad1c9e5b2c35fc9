#include <signal.h>

#include "agent/inspect/catch.h"
#include "agent/inspect/checkup/checkup.h"
#include "agent/inspect/heap/heap.h"
#include "agent/inspect/sample.h"
#include "agent/inspect/threads.h"
#include "agent/unwind/cfi.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "proto/rpc/wire.h"
#include "proto/stream.h"

static const struct verb {
	const char *name;
	size_t field; /* of the request */
	struct fs_error *(*run)(struct fs_inspection *inspection);
	bool takes_core, takes_command, takes_no_target;
} verbs[] = {
	{ "sample", offsetof(Fs__InspectRequest, sample), .run = fs_inspect_sample },
	{ "threads", offsetof(Fs__InspectRequest, threads), fs_inspect_threads, .takes_core = true },
	{ "catch", offsetof(Fs__InspectRequest, catch_), fs_inspect_catch, .takes_command = true },
	{ "heap", offsetof(Fs__InspectRequest, heap), fs_inspect_heap, .takes_core = true },
	{ "doctor", offsetof(Fs__InspectRequest, checkup), fs_inspect_checkup, .takes_no_target = true },
};

static struct fs_error *check_target(const Fs__InspectTarget *target, const struct verb *verb)
{
	if (!target && verb->takes_no_target)
		return NULL;
	if (!target || (target->pid != 0) + (target->name[0] != 0) + (target->core_file.len != 0) +
				       (target->n_command != 0) !=
			       1)
		return fs_error_new(FS_USAGE, "%s needs one target; fix: give a PID or a process's name",
				    verb->name);
	if ((target->core_file.len && !verb->takes_core) || (target->n_command && !verb->takes_command))
		return fs_error_new(FS_USAGE, "%s takes no %s; fix: give a PID or a process's name",
				    verb->name, target->n_command ? "command" : "core file");
	return NULL;
}

/* NULL unless there is exactly one. */
static const struct verb *find_verb(const Fs__InspectRequest *request)
{
	const struct verb *found = NULL;
	size_t count = 0;
	for (const struct verb *verb = verbs; verb < verbs + FS_COUNT(verbs); verb++) {
		const void *message;
		memcpy(&message, (const char *)request + verb->field, sizeof message);
		found = message ? verb : found;
		count += message != NULL;
	}
	return count == 1 ? found : NULL;
}

static struct fs_error *inspect(struct fs_inspection *inspection)
{
	Fs__InspectRequest *request = NULL;
	FS_TRY(fs_stream_receive(inspection->socket, inspection->arena, &fs__inspect_request__descriptor,
				 &request));
	inspection->request = request;
	const struct verb *verb = find_verb(request);
	if (!verb || !verb->run)
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED, "this agent does not know what the request asks for"),
			"use the same version of fleetstack and fleetstack-agent");
	FS_TRY(check_target(request->target, verb));
	/* A command would inherit it. */
	if (!request->target || !request->target->n_command)
		fs_raise_file_limit();

	struct fs_strings debug_dirs = { 0 };
	for (size_t i = 0; i < request->n_debug_dirs; i++)
		FS_TRY(fs_strings_add(&debug_dirs, inspection->arena, request->debug_dirs[i]));
	FS_AUTO(modules) struct fs_modules *modules = NULL;
	FS_TRY(fs_cfi_self_test());
	FS_TRY(fs_modules_new(&debug_dirs, &modules));
	inspection->modules = modules;
	return verb->run(inspection);
}

static struct fs_error *send_end(const struct fs_inspection *inspection, const struct fs_error *error)
{
	char text[FS_ERROR_TEXT_MAX];
	Fs__InspectEnd end = FS__INSPECT_END__INIT;
	Fs__InspectEvent event = FS__INSPECT_EVENT__INIT;
	const char *message = error ? fs_error_format(error, text) : inspection->closing_words ?: "";
	end.code = error ? fs_status_of_code(error->code) : 0;
	end.message = fs_text_clean(inspection->arena, message, FS_STRING_MAX) ?: fs_error_nomem.message;
	event.end = &end;
	return fs_inspection_emit(inspection, &event);
}

static void do_nothing(int signal FS_UNUSED)
{
}

/* With a handler, since a command that we start would inherit SIG_IGN. */
static void disregard(int signal)
{
	struct sigaction before;
	if (sigaction(signal, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
		sigaction(signal, &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART },
			  NULL);
}

struct fs_error *fs_inspector_serve(int socket)
{
	struct stat status;
	if (fstat(socket, &status) < 0 || !S_ISSOCK(status.st_mode) || fcntl(socket, F_SETFD, FD_CLOEXEC) < 0)
		return fs_error_remedy(fs_error_new(FS_USAGE, "'" FS_INSPECT_COMMAND
							      "' is for the fleetstack command to run"),
				       "use 'fleetstack sample', 'threads' or 'catch'");
	/* Ctrl-C reaches the whole process group. Whoever asked turns it into a cancellation. */
	disregard(SIGINT);
	disregard(SIGPIPE);
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_inspection inspection = { .arena = &arena, .socket = socket };
	FS_AUTO(error) struct fs_error *error = inspect(&inspection);
	/* If this fails, nobody is left to tell. */
	fs_error_free(send_end(&inspection, error));
	return NULL;
}
