#include "aggregator/signature/crash.h"

#include "common/base/text.h"
#include "proto/labels.h"
#include "proto/stacks.h"

/* One executable runs all sorts of .NET applications. */
static const char *program_of(const Fs__Crash *crash)
{
	const char *service = crash->workload->service;
	return fs_equal(crash->program, "dotnet") && *service ? service : crash->program;
}

struct fs_error *fs_crash_fingerprint(struct fs_arena *arena, const struct fs_skip_rules *rules,
				      const Fs__Crash *crash, struct fs_fingerprint *ret)
{
	FS_TRY(fs_workload_validate(crash->workload));
	if (!*crash->kind || strlen(crash->kind) > FS_NAME_MAX || crash->boot_ns < 0)
		return fs_error_new(FS_MALFORMED, "a crash needs a kind and a time");
	struct fs_frame *frames = NULL;
	FS_TRY(fs_frames_decode(arena, crash->frames, crash->n_frames, &frames));
	struct fs_crash_facts facts = {
		.kind = crash->kind,
		.signal = crash->signal,
		.program = program_of(crash),
		.application = crash->application,
		.message = crash->message,
		.exception = crash->exception ? crash->exception->type : NULL,
		.sent_from_outside = crash->sent_from_outside,
		.in_fault_handler = crash->in_fault_handler,
		.rules = rules,
	};
	FS_TRY(fs_exceptions_decode(arena, crash, frames, &facts.exceptions));
	for (size_t i = 0; i < crash->n_threads; i++) {
		struct fs_stack stack;
		FS_TRY(fs_thread_decode(arena, crash->threads[i], frames, crash->n_frames, &stack));
		if (i == 0 && crash->threads[i]->crashed) {
			facts.stack = stack;
			facts.lacks_middle = crash->threads[i]->omitted_frames;
		}
	}
	return fs_fingerprint(arena, &facts, ret);
}
