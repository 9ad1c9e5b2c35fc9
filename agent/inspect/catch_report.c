#include "agent/inspect/catch_report.h"

#include <inttypes.h>

#include "agent/crash/report.h"
#include "agent/inspect/catch_wishes.h"
#include "common/base/text.h"
#include "proto/message.h"

#define OTHER_HOOKS "a library has its own copy of the code that throws, and throws through that are not seen"

enum {
	TEXT_MAX = 1000
};

struct fs_error *fs_catch_add_note(struct fs_arena *arena, Fs__Crash *crash, const char *note)
{
	const char **notes;
	FS_NEED(FS_ARENA_NEW(arena, notes, crash->n_notes + 1) &&
		(notes[crash->n_notes] = fs_text_clean(arena, note, TEXT_MAX)));
	for (size_t i = 0; i < crash->n_notes; i++)
		notes[i] = crash->notes[i];
	crash->notes = notes;
	crash->n_notes++;
	return NULL;
}

static struct fs_error *add_exception(struct fs_arena *arena, Fs__Crash *crash,
				      const struct fs_last_words *words, bool withholds)
{
	crash->kind = "exception";
	crash->signal = "";
	if (crash->exception) /* the plug-in has read more of it */
		return NULL;
	FS_NEED(FS_MESSAGE_NEW(arena, crash->exception, exception) &&
		(crash->exception->type = fs_text_clean(arena, words->exception_type, TEXT_MAX)) &&
		(crash->exception->message =
			 fs_text_clean(arena, withholds ? "" : words->exception_message, TEXT_MAX)));
	return NULL;
}

struct fs_error *fs_catch_report(struct fs_arena *arena, struct fs_remains *remains,
				 const struct fs_catch_news *hit, Fs__Crash **ret)
{
	int signal = hit->hit.signal.si_signo;
	struct fs_last_words words = remains->process.last_words;
	/* A crash's report would take it for one that is being handled. */
	if (!signal)
		remains->process.last_words = (struct fs_last_words){ 0 };
	FS_TRY(fs_crash_report(arena, remains, 0, ret));
	Fs__Crash *crash = *ret;
	char name[FS_SIGNAL_NAME_MAX];
	crash->death_id = 0;
	if (signal)
		FS_NEED(crash->signal = fs_arena_strdup(arena, fs_signal_name(signal, name)));
	else
		FS_TRY(add_exception(arena, crash, &words, remains->process.secrecy == FS_SET_UID));
	if (!hit->hit.late)
		return NULL;
	return fs_catch_add_note(
		arena, crash,
		"The thread could not be stopped at the throw, as happens where SIGURG and SIGWINCH are "
		"blocked "
		"or caught. Its stack is from a sample of that moment, without the exception's message; all "
		"else, a core or a held process too, is from just after.");
}

static unsigned count_children(pid_t pid)
{
	FS_AUTO(array) fs_pids all = { 0 };
	struct fs_proc_stat stat;
	unsigned count = 0;
	fs_error_free(fs_proc_list(0, &all));
	FS_ARRAY_EACH(other, &all)
		count += !fs_failed(fs_proc_stat(*other, &stat)) && stat.parent == pid && !stat.exiting;
	return count;
}

static uint64_t blocked_by_all(pid_t pid)
{
	FS_AUTO(array) fs_pids threads = { 0 };
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	uint64_t blocked = fs_failed(fs_proc_list(pid, &threads)) ? 0 : UINT64_MAX;
	FS_ARRAY_EACH(tid, &threads)
		if (blocked && !fs_failed(fs_proc_read(*tid, "status", &status)))
			blocked &= fs_proc_status_field(&status, "SigBlk", 16);
	return blocked;
}

void fs_catch_describe_start(struct fs_buffer *out, pid_t pid, const char *program,
			     const struct fs_catch_wishes *wishes, const struct fs_catch_news *armed)
{
	struct fs_proc_stat stat = { .name = "?" };
	fs_error_free(fs_proc_stat(pid, &stat));
	fs_buffer_printf(out, "Waiting in %s (PID %d) for ", program ?: stat.name, pid);
	fs_catch_wishes_describe(wishes, out);
	fs_buffer_puts(out, ".");
	if (program)
		return;
	unsigned children = count_children(pid);
	if (children)
		fs_buffer_printf(out, " Its future children are watched too, but not the %u that it has now.",
				 children);
	if (*wishes->types && !armed->armed.can_throw)
		fs_buffer_puts(out, " It has loaded nothing yet in which throws can be seen.");
	if (armed->armed.has_other_hooks)
		fs_buffer_puts(out, " Note that " OTHER_HOOKS ".");
	if (armed->armed.unbraked_threads)
		fs_buffer_printf(
			out,
			" %u of its threads cannot be stopped at a throw, and will be sampled there instead.",
			armed->armed.unbraked_threads);
	uint64_t blocked = wishes->signals & blocked_by_all(pid);
	char name[FS_SIGNAL_NAME_MAX];
	if (blocked)
		fs_buffer_printf(out,
				 " Every thread blocks %s now; a signal that is taken by signalfd or sigwait "
				 "is not seen.",
				 fs_signal_name(__builtin_ctzll(blocked) + 1, name));
}

static void describe_exit(struct fs_buffer *out, pid_t pid, const struct fs_catch_news *over)
{
	char name[FS_SIGNAL_NAME_MAX];
	if (over->over.fatal_signal)
		fs_buffer_printf(out, "process %d was killed by %s", pid,
				 fs_signal_name(over->over.fatal_signal, name));
	else
		fs_buffer_printf(out, "process %d exited with status %d", pid, over->over.exit_code);
}

static void describe_gaps(struct fs_buffer *out, const struct fs_catch_gaps *gaps)
{
	if (gaps->has_other_hooks)
		fs_buffer_puts(out, "; " OTHER_HOOKS);
	if (gaps->throws)
		fs_buffer_printf(out, "; the types of %" PRIu64 " throws could not be read in time",
				 gaps->throws);
	if (gaps->threads)
		fs_buffer_printf(out, "; %" PRIu64 " threads could not be given a breakpoint", gaps->threads);
	if (gaps->hits)
		fs_buffer_printf(out, "; %" PRIu64 " hits could not be reported", gaps->hits);
}

void fs_catch_describe_end(struct fs_buffer *out, pid_t pid, const char *own_reason,
			   const struct fs_catch_news *over)
{
	if (over->over.ending == FS_ENDED_BY_LEASE) {
		fs_buffer_puts(out, "the inspector stalled in a pause, so the tracer let the process go on");
	} else if (over->over.ending == FS_ENDED_BY_RELEASE) {
		fs_buffer_puts(out, "the tracer that served this catch has let go");
	} else if (over->over.ending == FS_ENDED_BY_HOLD) {
		fs_buffer_puts(out, "another catch has left the process stopped for a debugger");
	} else if (over->over.ending == FS_ENDED_AS_ASKED) {
		fs_buffer_puts(out, own_reason ?: "the tracer ended the catch");
		if (over->over.first_has_ended) {
			fs_buffer_puts(out, "; before that, ");
			describe_exit(out, pid, over);
		}
	} else if (over->over.first_has_ended) {
		describe_exit(out, pid, over);
		fs_buffer_puts(out, over->over.had_forks ? ", and its children have ended too" : "");
	} else {
		fs_buffer_printf(out, "process %d has ended", pid);
	}
	describe_gaps(out, &over->over.gaps);
}
