#include "agent/redact/reports.h"

static struct fs_error *redact_exceptions(const struct fs_redactor *redactor, struct fs_arena *arena,
					  Fs__Exception *outermost, Fs__Exception **inner, size_t count)
{
	FS_NEED(!outermost || (outermost->message = fs_redact(redactor, arena, outermost->message, false)));
	for (size_t i = 0; i < count; i++)
		FS_NEED(inner[i]->message = fs_redact(redactor, arena, inner[i]->message, false));
	return NULL;
}

struct fs_error *fs_redact_crash(const struct fs_redactor *redactor, struct fs_arena *arena, Fs__Crash *crash,
				 bool is_last_line_cut)
{
	FS_NEED(crash->message = fs_redact(redactor, arena, crash->message, false));
	for (size_t i = 0; i < crash->n_stderr_lines; i++)
		FS_NEED(crash->stderr_lines[i] =
				fs_redact(redactor, arena, crash->stderr_lines[i],
					  is_last_line_cut && i + 1 == crash->n_stderr_lines));
	return redact_exceptions(redactor, arena, crash->exception, crash->inner_exceptions,
				 crash->n_inner_exceptions);
}

struct fs_error *fs_redact_event(const struct fs_redactor *redactor, struct fs_arena *arena,
				 Fs__InspectEvent *event)
{
	if (event->hit && event->hit->crash)
		FS_TRY(fs_redact_crash(redactor, arena, event->hit->crash, false));
	for (size_t i = 0; event->heap && i < event->heap->n_exceptions; i++) {
		Fs__HeapException *found = event->heap->exceptions[i];
		FS_TRY(redact_exceptions(redactor, arena, found->exception, found->inner_exceptions,
					 found->n_inner_exceptions));
	}
	return NULL;
}
