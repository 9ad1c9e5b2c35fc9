#include "agent/inspect/catch.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>

#include "agent/inspect/catch_cores.h"
#include "agent/inspect/catch_line.h"
#include "agent/inspect/catch_report.h"
#include "agent/inspect/catch_wishes.h"
#include "agent/launch/command.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "proto/message.h"

#define TRACER_FILE_MAX (1024 * FS_MIB)

struct catcher {
	struct fs_inspection *inspection;
	const Fs__CatchRequest *request;
	struct fs_catch_wishes wishes;
	struct fs_catch_cores cores;
	struct fs_command command;
	int signals; /* those that are meant for the command */
	struct fs_catch_line line;
	pid_t pid;
	int64_t started;
	bool files_are_lent;
	uint32_t hits;
	const char *own_reason; /* why we have had the tracer end it */
};

static void fs_cleanup_catcher(struct catcher *catcher)
{
	fs_catch_line_close(&catcher->line);
	fs_catch_cores_close(&catcher->cores);
	fs_cleanup_fd(&catcher->signals);
	/* A command that could not be watched is not run. */
	if (catcher->command.held)
		kill(catcher->command.pid, SIGKILL);
	fs_command_fini(&catcher->command);
}

/* NULL when memory runs out. */
static char *text_of(struct fs_arena *arena, ProtobufCBinaryData bytes)
{
	return fs_arena_copy(arena, bytes.len ? (const void *)bytes.data : "", bytes.len);
}

/* We share the command's process group, and must outlive what its terminal sends. */
static struct fs_error *catch_signals(struct catcher *catcher)
{
	static const int passed_on[] = { SIGINT, SIGQUIT, SIGHUP, SIGTERM, SIGWINCH, SIGUSR1, SIGUSR2 };
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < FS_COUNT(passed_on); i++)
		sigaddset(&set, passed_on[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	catcher->signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	return catcher->signals < 0 ? fs_error_os(errno, "create a signalfd") : NULL;
}

static void forward_signals(struct catcher *catcher)
{
	fs_command_check_group(&catcher->command);
	for (struct signalfd_siginfo info;
	     catcher->signals >= 0 && read(catcher->signals, &info, sizeof info) > 0;)
		fs_command_forward(&catcher->command, (int)info.ssi_signo, (pid_t)info.ssi_pid);
}

static struct fs_error *fork_command(struct catcher *catcher, const char **ret_program)
{
	const Fs__InspectTarget *target = catcher->inspection->request->target;
	struct fs_arena *arena = catcher->inspection->arena;
	char **arguments;
	FS_NEED(FS_ARENA_NEW(arena, arguments, target->n_command + 1));
	for (size_t i = 0; i < target->n_command; i++)
		FS_NEED(arguments[i] = text_of(arena, target->command[i]));
	*ret_program = fs_path_name(arguments[0]);
	/* The kernel hangs up on a stopped process whose group is orphaned, as ours will be when we end. */
	catcher->command.own_session = catcher->request->hold;
	FS_TRY(fs_command_fork(&catcher->command, arguments));
	fs_command_check_group(&catcher->command);
	return catch_signals(catcher);
}

static struct fs_error *arm(struct catcher *catcher, const char *lead, const char *program)
{
	struct fs_inspection *inspection = catcher->inspection;
	struct fs_catch_wishes wishes = catcher->wishes;
	struct fs_catch_news armed;
	wishes.count -= catcher->hits;
	FS_TRY(fs_catch_line_open(&catcher->line, catcher->pid, catcher->started, &wishes, &armed));
	catcher->started = catcher->line.subject.started;
	catcher->files_are_lent = armed.armed.lends_files;
	FS_AUTO(buffer) struct fs_buffer words = { 0 };
	fs_buffer_puts(&words, lead);
	fs_catch_describe_start(&words, catcher->pid, program, &wishes, &armed);
	const char *note = fs_text_clean(inspection->arena, fs_buffer_text(&words), FS_STRING_MAX);
	FS_NEED(note);
	return fs_inspection_progress(inspection, catcher->hits, catcher->wishes.count, note);
}

static struct fs_error *begin(struct catcher *catcher)
{
	const char *program = NULL;
	FS_AUTO(subject) struct fs_subject subject = { 0 };
	if (catcher->inspection->request->target->n_command)
		FS_TRY(fork_command(catcher, &program));
	else
		FS_TRY(fs_subject_find(catcher->inspection, &subject));
	catcher->pid = program ? catcher->command.pid : subject.pid;
	catcher->started = subject.started;
	FS_TRY(arm(catcher, "", program));
	fs_command_release(&catcher->command);
	return NULL;
}

static struct fs_error *keep_pausing(void *context)
{
	struct catcher *catcher = context;
	fs_catch_line_renew(&catcher->line, FS_LEASE_DEFAULT);
	return fs_inspection_wait(catcher->inspection, 0)
		       ? NULL
		       : fs_error_new(FS_UNAVAILABLE, "the catch was cancelled");
}

/* One hit on its way to the operator. */
struct delivery {
	const struct fs_catch_news *news;
	struct fs_arena arena;
	struct fs_remains remains;
	Fs__Hit hit;
	const char *core;	  /* its path, once it is saved */
	struct fs_error *failure; /* to save or to hold; the hit is reported all the same */
};

static void fs_cleanup_delivery(struct delivery *delivery)
{
	fs_error_free(delivery->failure);
	fs_remains_close(&delivery->remains);
	fs_arena_fini(&delivery->arena);
}

static struct fs_error *save_core(struct catcher *catcher, struct delivery *delivery, int regsets)
{
	FS_AUTO(buffer) struct fs_buffer registers = { 0 };
	FS_TRY(fs_file_read_all(regsets, TRACER_FILE_MAX, &registers));
	struct fs_dump_source source = { .pid = delivery->remains.process.pid,
					 .signal = delivery->news->hit.signal,
					 .regsets = { 0, registers.data, registers.size },
					 .keep_going = keep_pausing,
					 .context = catcher };
	return fs_catch_cores_save(&catcher->cores, catcher->hits, &source, &delivery->arena,
				   &delivery->core);
}

static struct fs_error *make_report(struct delivery *delivery)
{
	return delivery->hit.crash ? NULL
				   : fs_catch_report(&delivery->arena, &delivery->remains, delivery->news,
						     &delivery->hit.crash);
}

/* Ends the pause. */
static struct fs_error *use_pause(struct catcher *catcher, struct delivery *delivery, int regsets)
{
	bool holds = catcher->request->hold && catcher->hits == catcher->wishes.count && !catcher->own_reason;
	if (catcher->cores.path)
		FS_TRY(save_core(catcher, delivery, regsets));
	/* First, so that a file which kills us leaves nothing stopped that nobody knows of. */
	if (holds) {
		fs_catch_line_renew(&catcher->line, FS_LEASE_MAX);
		FS_TRY(make_report(delivery));
		FS_TRY(keep_pausing(catcher));
	}
	struct fs_error *error = fs_catch_line_end_pause(&catcher->line, holds);
	if (error && delivery->core) {
		fs_catch_cores_remove(&catcher->cores, fs_take(delivery->core));
		return fs_error_wrap(error, "save a core");
	}
	delivery->hit.held = holds && !error;
	if (error && holds)
		return fs_error_wrap(error, "hold the process");
	fs_error_free(error);
	return NULL;
}

static struct fs_error *emit(const struct catcher *catcher, struct delivery *delivery)
{
	FS_TRY(make_report(delivery));
	if (delivery->core)
		FS_NEED(delivery->hit.core_file =
				fs_text_clean(&delivery->arena, delivery->core, FS_STRING_MAX));
	Fs__InspectEvent event = FS__INSPECT_EVENT__INIT;
	event.hit = &delivery->hit;
	return fs_inspection_emit(catcher->inspection, &event);
}

static struct fs_error *copy_file(int *fd)
{
	FS_AUTO(fd) int lent = fs_take_fd(fd);
	FS_AUTO(buffer) struct fs_buffer bytes = { 0 };
	if (lseek(lent, 0, SEEK_SET) < 0)
		return fs_error_os(errno, "read the tracer's copy");
	FS_TRY(fs_file_read_all(lent, TRACER_FILE_MAX, &bytes));
	return fs_file_in_memory(bytes.data, bytes.size, fd);
}

static struct fs_error *on_hit(struct catcher *catcher, const struct fs_catch_news *news,
			       struct fs_descriptors *files)
{
	bool is_paused = catcher->wishes.pause || catcher->files_are_lent;
	FS_AUTO(fd) int regsets = is_paused && files->count ? files->fds[--files->count] : -1;
	FS_AUTO(delivery) struct delivery delivery = { .news = news, .hit = FS__HIT__INIT };
	delivery.hit.time_ns = news->hit.time;
	bool is_last = ++catcher->hits == catcher->wishes.count;
	/* Naming takes a while, and the process is not to stay traced for that. */
	if (is_last && !is_paused)
		fs_catch_line_close(&catcher->line);
	if (catcher->files_are_lent && files->count)
		FS_TRY(copy_file(&files->fds[0]));
	FS_TRY(fs_remains_open(&delivery.remains, files, catcher->inspection->modules));
	if (is_paused)
		delivery.failure = use_pause(catcher, &delivery, regsets);
	if (is_last || delivery.failure)
		fs_catch_line_close(&catcher->line);
	struct fs_error *error = emit(catcher, &delivery);
	if (error && delivery.hit.held)
		kill(delivery.remains.process.pid, SIGCONT);
	return error ?: fs_take(delivery.failure);
}

static struct fs_error *take_news(struct catcher *catcher)
{
	struct fs_catch_news news;
	FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
	FS_TRY(fs_catch_line_receive(&catcher->line, &news, &files));
	/* One that came as we ended the catch has lost what was lent with it. */
	bool is_void = catcher->own_reason && catcher->files_are_lent;
	return news.kind == FS_CATCH_HIT && !is_void ? on_hit(catcher, &news, &files) : NULL;
}

/* Until there is news, or we have had the catch end. */
static struct fs_error *await_news(struct catcher *catcher, int64_t deadline)
{
	while (!catcher->own_reason) {
		struct pollfd waits[] = { { catcher->line.news, POLLIN, 0 },
					  { catcher->inspection->socket, POLLIN, 0 },
					  { catcher->signals, POLLIN, 0 } };
		char waited[FS_TIME_TEXT_MAX];
		poll(waits, FS_COUNT(waits), fs_poll_timeout(deadline));
		forward_signals(catcher);
		if (waits[1].revents)
			catcher->own_reason = "the catch was cancelled";
		else if (fs_clock_boot() >= deadline)
			FS_NEED(catcher->own_reason = fs_arena_printf(
					catcher->inspection->arena, "the timeout of %s has passed",
					fs_format_duration(catcher->request->timeout_ns, waited)));
		else if (waits[0].revents)
			return NULL;
		if (catcher->own_reason)
			fs_catch_line_finish(&catcher->line);
	}
	return NULL;
}

/* It was an agent's or another inspection's, which has ended or no longer watches the process. */
static bool has_lost_tracer(const struct catcher *catcher)
{
	const struct fs_catch_line *line = &catcher->line;
	return line->is_over && line->over.over.ending == FS_ENDED_BY_RELEASE &&
	       !line->over.over.first_has_ended && !catcher->own_reason &&
	       catcher->hits < catcher->wishes.count;
}

static struct fs_error *arm_again(struct catcher *catcher)
{
	struct fs_catch_news over = catcher->line.over;
	struct fs_error *error =
		arm(catcher, "The tracer that served this catch has let go, so it starts anew. ", NULL);
	if (!error || error->code != FS_GONE)
		return error;
	/* An agent may let go of a process because it is ending. */
	fs_error_free(error);
	over.over.ending = FS_ENDED_BY_EXIT;
	catcher->line.over = over;
	catcher->line.is_over = true;
	return NULL;
}

static struct fs_error *gather_hits(struct catcher *catcher)
{
	int64_t now = fs_clock_boot(), timeout = catcher->request->timeout_ns;
	int64_t deadline = timeout > 0 && timeout < FS_NEVER - now ? now + timeout : FS_NEVER;
	while (catcher->hits < catcher->wishes.count && !catcher->line.is_over) {
		FS_TRY(await_news(catcher, deadline));
		FS_TRY(take_news(catcher));
		if (has_lost_tracer(catcher))
			FS_TRY(arm_again(catcher));
	}
	if (catcher->hits == catcher->wishes.count)
		return NULL;
	FS_AUTO(buffer) struct fs_buffer words = { 0 };
	fs_catch_describe_end(&words, catcher->pid, catcher->own_reason, &catcher->line.over);
	FS_NEED(catcher->inspection->closing_words =
			fs_arena_strdup(catcher->inspection->arena, fs_buffer_text(&words)));
	return NULL;
}

struct fs_error *fs_inspect_catch(struct fs_inspection *inspection)
{
	FS_AUTO(catcher)
	struct catcher catcher = { .inspection = inspection,
				   .request = inspection->request->catch_,
				   .cores.dir = -1,
				   .signals = -1,
				   .line = { .news = -1, .orders = -1 } };
	FS_TRY(fs_catch_wishes_parse(catcher.request, &catcher.wishes));
	if (catcher.request->save_core.len) {
		const char *path = text_of(inspection->arena, catcher.request->save_core);
		FS_NEED(path);
		FS_TRY(fs_catch_cores_open(&catcher.cores, path, catcher.wishes.count));
	}
	FS_TRY(begin(&catcher));
	signal(SIGXFSZ, SIG_IGN); /* a core over our limit is an error like a full disk */
	FS_TRY(gather_hits(&catcher));
	forward_signals(&catcher);
	return NULL;
}
