#include "agent/core/handler.h"

#include <errno.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "agent/capture/signals.h"
#include "agent/capture/writer.h"
#include "agent/core/budget.h"
#include "agent/core/chain.h"
#include "agent/core/installation.h"
#include "agent/filing/filer.h"
#include "agent/filing/handover.h"
#include "agent/target/core_notes.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/map.h"
#include "common/base/watchdog.h"

/* Without progress. The process's parent, which may want to restart it, waits meanwhile. */
#define COPYING_TIME_MAX (10 * FS_SECOND)

/* The kernel starts us with only standard input open. */
static void open_outputs(void)
{
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) >= 0)
			continue;
		const char *path =
			fd == STDERR_FILENO && access("/dev/kmsg", W_OK) == 0 ? "/dev/kmsg" : "/dev/null";
		if (open(path, O_WRONLY) < 0 && open("/", O_RDONLY) < 0)
			_exit(1);
	}
}

static void fs_cleanup_core_dump(struct fs_core_dump *dump)
{
	fs_buffer_fini(&dump->head);
	fs_cleanup_fd(&dump->proc);
}

/*
 * A SIGKILL frees the process and its IDs in the middle of the dump. The directory stays bound to whichever
 * thread had the ID when it was opened, so it is checked afterwards, once. -1 if that is another.
 */
static int open_dying_thread(const struct fs_specifiers *specifiers, const struct fs_core_notes *notes)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd)
	int proc = open(fs_proc_path(path, (pid_t)fs_specifier_number(specifiers, 'I'), ""),
			O_PATH | O_DIRECTORY | O_CLOEXEC);
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	FS_AUTO(buffer) struct fs_buffer auxv = { 0 };
	struct fs_proc_stat stat;
	if (proc < 0 || fs_failed(fs_proc_stat_at(proc, "stat", &stat)) ||
	    fs_failed(fs_file_read(proc, "status", FS_MIB, &status)) ||
	    fs_failed(fs_file_read(proc, "auxv", FS_MIB, &auxv)))
		return -1;
	int pidfd = (int)fs_specifier_number(specifiers, 'F');
	bool is_same = stat.dumped_core &&
		       fs_proc_status_field(&status, "Tgid", 10) == fs_specifier_number(specifiers, 'P') &&
		       notes->auxv.size && auxv.size >= notes->auxv.size &&
		       memcmp(auxv.data, notes->auxv.data, notes->auxv.size) == 0 &&
		       (!pidfd || pidfd_send_signal(pidfd, 0, NULL, 0) == 0);
	return is_same ? fs_take_fd(&proc) : -1;
}

/* The core numbers threads as their own namespace does. */
static struct fs_error *map_thread_ids(int proc, struct fs_map *outer_by_inner)
{
	FS_AUTO(dir) DIR *tasks = fs_dir_list(proc, "task");
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
		char path[NAME_MAX + sizeof "/status"];
		snprintf(path, sizeof path, "%s/status", entry->d_name);
		fs_watchdog_feed();
		if (*entry->d_name == '.' || fs_failed(fs_file_read(dirfd(tasks), path, FS_MIB, &status)))
			continue;
		pid_t inner = (pid_t)fs_proc_status_field(&status, "NSpid", 10);
		pid_t *outer = fs_map_put(outer_by_inner, &inner, sizeof inner, sizeof *outer, NULL);
		FS_NEED(outer);
		*outer = (pid_t)fs_proc_status_field(&status, "Pid", 10);
	}
	return NULL;
}

static struct fs_error *add_threads(const struct fs_core_dump *dump, const struct fs_core_notes *notes,
				    struct fs_held_process *held)
{
	FS_AUTO(map) struct fs_map outer_by_inner = { 0 };
	pid_t offender = (pid_t)fs_specifier_number(&dump->specifiers, 'I');
	if (fs_specifier_number(&dump->specifiers, 'p') != (uint64_t)held->process.pid ||
	    (notes->threads.count && notes->threads.items[0].tid != offender))
		FS_TRY(map_thread_ids(dump->proc, &outer_by_inner));
	FS_ARRAY_EACH(noted, &notes->threads) {
		struct fs_capture_thread thread = { .tid = noted->tid,
						    .crashed = noted == notes->threads.items,
						    .has_registers = true,
						    .registers = noted->registers };
		const pid_t *outer = fs_map_get(&outer_by_inner, &thread.tid, sizeof thread.tid);
		thread.tid = outer ? *outer : thread.tid;
		char path[FS_PROC_PATH_MAX];
		struct fs_proc_stat stat;
		snprintf(path, sizeof path, "task/%d/stat", thread.tid);
		memcpy(thread.name,
		       fs_failed(fs_proc_stat_at(dump->proc, path, &stat)) ? notes->name : stat.name,
		       sizeof thread.name);
		FS_NEED(fs_array_push(&held->threads, thread));
	}
	FS_NEED(held->threads.count ||
		fs_array_push(&held->threads,
			      (struct fs_capture_thread){ .tid = offender, .crashed = true }));
	return NULL;
}

static struct fs_error *capture(const struct fs_core_dump *dump, const struct fs_core_notes *notes,
				size_t budget, struct fs_descriptors *out)
{
	const struct fs_specifiers *specifiers = &dump->specifiers;
	siginfo_t signal = notes->signal.si_signo
				   ? notes->signal
				   : (siginfo_t){ .si_signo = (int)fs_specifier_number(specifiers, 's'),
						  .si_code = SI_KERNEL };
	FS_AUTO(held_process)
	struct fs_held_process held = {
		.proc = dump->proc < 0 ? -1 : fcntl(dump->proc, F_DUPFD_CLOEXEC, 0),
		.process = { .pid = (pid_t)fs_specifier_number(specifiers, 'P'),
			     .by_core_handler = true,
			     .signal = fs_signal_describe(&signal),
			     .sent_from_outside = fs_signal_is_from_outside(
				     &signal, (pid_t)fs_specifier_number(specifiers, 'p')),
			     .blocked_signals = notes->blocked_signals,
			     .secrecy = fs_specifier_number(specifiers, 'd') == FS_DUMP_MODE_ROOT
						? FS_PROTECTED
						: FS_ORDINARY },
	};
	memcpy(held.process.executable, notes->name, sizeof notes->name);
	FS_TRY(add_threads(dump, notes, &held));
	return fs_capture_write(&held, budget, out);
}

/* Passes `error` on. */
static struct fs_error *count_loss(int state, struct fs_error *error)
{
	mkdirat(state, FS_STORMS_DIR, 0700);
	FS_AUTO(fd)
	int ledger = openat(state, FS_STORMS_DIR, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	fs_storms_add_loss(ledger);
	return error;
}

/* In a child, which a file that breaks a parser ends in our place. False unless the report is safe. */
static bool try_filing(struct fs_filer *filer, const struct fs_descriptors *files, bool cautious)
{
	pid_t child = fork();
	if (child == 0) {
		struct fs_filed filed = { 0 };
		fs_raise_file_limit();
		struct fs_error *error = fs_watchdog_start(FS_FILING_TIME_MAX)
						 ?: fs_filer_file(filer, &(struct fs_capture_label){ 0 },
								  files, cautious, &filed);
		_exit(fs_log_failure(FS_LOG_ERROR, "filing_failed", error) || filed.unsaved.size);
	}
	int status = 1;
	return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

static struct fs_error *file_alone(int state, const char *state_dir, const struct fs_descriptors *files)
{
	FS_AUTO(fd) int fd = openat(state, FS_FILING_SETTINGS_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	bool has_run = fd >= 0 || errno != ENOENT;
	FS_AUTO(filing_settings) Fs__FilingSettings *last = fs_filing_settings_read(fd);
	/* An agent that has never run has left none. */
	Fs__FilingSettings settings = FS__FILING_SETTINGS__INIT;
	settings.spool_limit = FS_DEFAULT_SPOOL_MIB * FS_MIB;
	settings.stderr_lines = FS_DEFAULT_STDERR_LINES;
	settings.lacks_rules = has_run;
	settings = last ? *last : settings;
	settings.state_dir = state_dir;
	FS_AUTO(filer) struct fs_filer *filer = NULL;
	FS_TRY(fs_filer_open(&settings, &filer));
	if (try_filing(filer, files, false) || try_filing(filer, files, true))
		return NULL;
	return count_loss(state, fs_error_new(FS_OS, "a crash could not be filed in %s", state_dir));
}

/* The agent hears of the process while that is still there. Then it can go, and the slow part begins. */
static struct fs_error *report(const char *state_dir, const struct fs_core_dump *dump,
			       const struct fs_core_notes *notes, int copied)
{
	FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
	FS_AUTO(fd) int state = -1;
	FS_TRY(fs_watchdog_start(COPYING_TIME_MAX));
	FS_TRY(fs_core_state_dir_open(state_dir, &state));
	FS_AUTO(fd) int share = -1;
	struct fs_error *error = capture(dump, notes, fs_core_budget_claim(state, &share), &files);
	if (error)
		return count_loss(state, error);
	FS_AUTO(fd)
	int agent = fs_handover_offer(state, (pid_t)fs_specifier_number(&dump->specifiers, 'P'), &files);
	fs_watchdog_stop();
	/* Whichever of them keeps the process: no other descriptor may take the number. */
	dup2(STDOUT_FILENO, copied);
	return fs_handover_await(agent) ? NULL : file_alone(state, state_dir, &files);
}

/* A child reports, so that neither that nor the previous handler can delay or spoil the other's work. */
static struct fs_error *report_and_pass_on(const struct fs_core_record *record,
					   const struct fs_core_dump *dump, const struct fs_core_notes *notes)
{
	int ends[2];
	pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (child == 0) {
		dup2(STDOUT_FILENO, STDIN_FILENO);
		_exit(fs_log_failure(FS_LOG_ERROR, "crash_lost",
				     report(record->state_dir, dump, notes, ends[1])));
	}
	if (child < 0) {
		fs_log_failure(FS_LOG_ERROR, "crash_lost", fs_error_os(errno, "start a process"));
	} else {
		close(ends[1]);
		fs_packet_await(ends[0], FS_NEVER);
		close(ends[0]);
	}
	return fs_chain_pass_on(record, dump);
}

struct fs_error *fs_core_handle(char *const *arguments)
{
	open_outputs();
	signal(SIGPIPE, SIG_IGN);
	fs_log_set_level(FS_LOG_WARNING);
	FS_AUTO(core_dump)
	struct fs_core_dump dump = { .specifiers = fs_specifiers_parse(arguments), .proc = -1 };
	if (!fs_specifier_number(&dump.specifiers, 'P') || !fs_specifier_number(&dump.specifiers, 'I'))
		return fs_error_remedy(fs_error_new(FS_USAGE, "'" FS_CORE_RUN "' is for the kernel to call"),
				       "use install, remove or status");
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_core_record record = { 0 };
	bool has_record =
		!fs_log_failure(FS_LOG_ERROR, "record_unreadable", fs_core_record_load(&arena, &record));
	FS_NEED(has_record || (record.state_dir = fs_default_state_dir(&arena, "agent")));
	FS_AUTO(core_notes) struct fs_core_notes notes = { 0 };
	fs_core_read_head(STDIN_FILENO, &dump.head);
	FS_TRY(fs_core_notes_parse(dump.head.data, dump.head.size, &notes));
	dump.proc = open_dying_thread(&dump.specifiers, &notes);
	bool chains = has_record && fs_chain_is_wanted(&record, &dump);
	if (!fs_signal_is_crash((int)fs_specifier_number(&dump.specifiers, 's')))
		return chains ? fs_chain_pass_on(&record, &dump) : NULL;
	return chains ? report_and_pass_on(&record, &dump, &notes)
		      : report(record.state_dir, &dump, &notes, STDIN_FILENO);
}
