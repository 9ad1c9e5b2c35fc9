/*
 * Deaths that are an exit status. They dump no core, so only the tracer sees them, and only a plug-in can
 * tell them from an ordinary exit. Either the guilty stack is still there when the process exits, and `judge`
 * alone is needed. Or it has gone by then: the plug-in names tripwires, the tracer keeps a capture of a pass
 * that may be the death, and `judge` picks it at the exit.
 *
 * All these functions run in the tracer while a thread waits: read little, and never block. `state` is that
 * of `detect`, which must have said yes; it may be released and made anew between any two calls. Modules have
 * their `elf` but no loaded symbols, so use fs_symbol_address.
 *
 * A capture is written as for a signal: `read_last_words` and `preserve` read what the report will need, and
 * later `classify` names the kind and fills the findings. Each finds a struct fs_exit_mark in its argument.
 */
#pragma once

#include "agent/target/registers.h"
#include "agent/target/target.h"

enum {
	FS_TRIPWIRES_MAX = 2, /* a thread has four breakpoints; `catch` and counting take one each */
	FS_PASSES_MAX = 4,
	FS_RUNTIME_NAME_MAX = 16,
};

enum fs_tripwire_threads {
	FS_FIRST_THREAD,
	FS_SECOND_THREAD, /* the first that the program started, as a launcher does to run `main` */
	FS_EVERY_THREAD,
};

struct fs_tripwire {
	uint64_t address; /* of an instruction, in the process; the thread is held before it */
	bool is_variable; /* instead, of 4 aligned bytes; the thread is held after it has written to them */
	enum fs_tripwire_threads threads;
};

/* A thread that is held, at a tripwire or at its process's exit. */
struct fs_exit_scene {
	const struct fs_target *target;
	const struct fs_memory *memory;
	const struct fs_registers *registers;
	uint64_t thread_pointer;
	bool is_first_thread;
};

enum fs_pass_verdict {
	FS_PASS_HARMLESS, /* nothing is copied, and the thread's earlier pass stays */
	FS_PASS_CLEARS,	  /* likewise, but its earlier pass is forgotten, as when a handler has taken it */
	FS_PASS_SUSPECT,  /* this thread is copied; the others run on, and the report lacks them */
	FS_PASS_DOOMED,	  /* the process is all but sure to end, so all threads are stopped and copied */
};

/* A thread's last pass that may be the death. */
struct fs_pass {
	unsigned tripwire; /* its position in what `find_tripwires` gave */
	uint64_t note;	   /* as `on_pass` left it */
	int64_t age;	   /* at the exit, in nanoseconds */
	bool is_first_thread, thread_has_ended;
	/*
	 * The thread could not be held there: it passes too often, or blocks the signals that would stop it.
	 * Only its registers and innermost stack are of that moment; all other memory is as it is at the
	 * exit, and `on_pass` was not asked.
	 */
	bool is_sampled;
};

/* What `judge` answers, if not the position of a pass. */
enum {
	FS_EXIT_ORDINARY = -1,
	FS_EXIT_DIES_HERE = -2, /* all threads are copied now, with the caller of exit as the offender */
};

struct fs_exit_ops {
	/*
	 * Which processes are worth a `detect`; all others cost the tracer one look-up at each exec. Either
	 * may be NULL. The first is asked once for each executable file. The globs, ended by NULL, are for
	 * the names of the libraries that the executable needs, and of those that are mapped when the tracer
	 * attaches.
	 */
	bool (*is_program)(const struct fs_elf *executable);
	const char *const *libraries;
	/*
	 * Gives how many there are, or 0 for "not yet". Asked until it gives some: when the tracer attaches,
	 * at the exec, at the program's entry (its needed libraries are then mapped, and none of its code has
	 * run), and at the birth of each of its first few threads. A fork inherits the answer, and one that
	 * is given at the exec is remembered for the file. The scene has no registers. May be NULL.
	 */
	size_t (*find_tripwires)(void *state, const struct fs_exit_scene *scene,
				 struct fs_tripwire ret[static FS_TRIPWIRES_MAX]);
	/* `*note` starts as 0, and is the plug-in's own. NULL takes each pass for a suspect. */
	enum fs_pass_verdict (*on_pass)(void *state, const struct fs_exit_scene *scene, unsigned tripwire,
					uint64_t *note);
	/*
	 * The process exits with `status`, which is not 0. All its threads are held, and the scene is of the
	 * one that made the call. `passes` are those of the last few threads to pass, the newest first.
	 */
	int (*judge)(void *state, const struct fs_exit_scene *scene, int status, const struct fs_pass *passes,
		     size_t pass_count);
};

/* Why a capture was taken, if not for a signal. */
struct fs_exit_mark {
	char runtime[FS_RUNTIME_NAME_MAX]; /* the name of the plug-in that asked for it; "" if none did */
	int status;			   /* 0 while a capture is written at a tripwire */
	bool is_pass;			   /* the offender is at a tripwire, not at the exit */
	struct fs_pass pass;
};

static inline bool fs_exit_is_of(const struct fs_exit_mark *mark, const char *runtime)
{
	return strncmp(mark->runtime, runtime, sizeof mark->runtime) == 0;
}
