#include "aggregator/intake/indexer.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/helper.h"
#include "common/base/limit.h"
#include "common/base/packet.h"
#include "common/elf/dwarf_file.h"
#include "common/elf/functions.h"
#include "common/elf/inlines.h"
#include "common/elf/lines.h"
#include "common/elf/symbol_file.h"

#define STOP_CHECK (100 * FS_MILLISECOND)

/* Among the descriptors that come with a job. */
enum {
	TABLES,
	FILE_ITSELF,
	SHARED,
};

struct answer {
	struct fs_index_result result;
	uint32_t code; /* an enum fs_code; 0 for success */
	char message[FS_ERROR_TEXT_MAX];
};

static uint64_t size_of(int fd)
{
	struct stat status;
	return fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
}

/* The files are mapped, which takes addresses and no memory. */
static struct fs_error *limit_resources(const struct fs_index_job *job)
{
	FS_AUTO(fd) int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	if (score >= 0)
		fs_error_free(fs_write_all(score, "1000", strlen("1000")));
	setpriority(PRIO_PROCESS, 0, 10);
	FS_AUTO(buffer) struct fs_buffer sizes = { 0 };
	FS_TRY(fs_file_read(AT_FDCWD, "/proc/self/statm", FS_KIB, &sizes));
	uint64_t mapped = strtoull(fs_buffer_text(&sizes), NULL, 10) * (uint64_t)getpagesize();
	mapped += job->step == FS_INDEX_DWARF ? size_of(job->file) + size_of(job->shared) : 0;
	FS_TRY(fs_limit_lower(RLIMIT_AS, mapped + job->memory_max));
	FS_TRY(fs_limit_lower(RLIMIT_FSIZE, job->tables_max));
	return fs_limit_lower(RLIMIT_CORE, 0);
}

static struct fs_error *index_symbols(const struct fs_elf *elf, int tables, struct fs_index_result *out)
{
	out->build = fs_build_of(elf->build_id, elf->build_id_size);
	out->needs.size = (uint8_t)fs_symbol_file_needs(elf, out->needs.id);
	out->is_shared = fs_symbol_file_is_shared(elf);
	out->has_dwarf = !out->is_shared && elf->parts[FS_ELF_DEBUG_INFO].size;
	if (out->is_shared)
		return NULL;
	FS_TRY(fs_functions_write(elf, tables, &out->functions));
	return out->functions ? NULL
			      : fs_error_remedy(fs_error_new(FS_MALFORMED, "its symbols include no function"),
						"give the file as it was before strip, or its debug file");
}

/* The process ends next, so nothing is closed. */
static struct fs_error *index_dwarf(const struct fs_elf *elf, const struct fs_index_job *job,
				    struct fs_index_result *out)
{
	static struct fs_dwarf_file file, shared_file;
	static struct fs_elf *shared;
	if (job->shared >= 0)
		FS_TRY(fs_elf_open(job->shared, &shared));
	if (!fs_dwarf_file_open_whole(&file, elf) ||
	    (shared && !fs_dwarf_file_open_whole(&shared_file, shared)))
		return fs_error_new(FS_MALFORMED, "it is damaged, or does not fit into --symbols-memory");
	if (shared)
		dwarf_setalt(file.dwarf, shared_file.dwarf);
	FS_TRY(fs_inlines_write_with_lines(file.dwarf, job->tables));
	out->lines = (uint64_t)lseek(job->tables, 0, SEEK_CUR);
	return fs_lines_write(file.dwarf, job->tables);
}

static struct fs_error *work(struct fs_index_result *out)
{
	struct fs_index_job job;
	struct fs_descriptors files = { .count = 0 };
	if (!fs_packet_await(FS_HELPER_SOCKET, FS_NEVER) ||
	    fs_packet_receive(FS_HELPER_SOCKET, &job, sizeof job, &files, 0) != FS_ARRIVED ||
	    files.count <= FILE_ITSELF)
		return fs_error_new(FS_OS, "the indexer got no job");
	job.tables = files.fds[TABLES];
	job.file = files.fds[FILE_ITSELF];
	job.shared = files.count > SHARED ? files.fds[SHARED] : -1;
	FS_TRY(limit_resources(&job));
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	FS_TRY(fs_symbol_file_open(job.file, &elf));
	lseek(job.tables, (off_t)job.offset, SEEK_SET);
	FS_TRY(job.step == FS_INDEX_SYMBOLS ? index_symbols(elf, job.tables, out)
					    : index_dwarf(elf, &job, out));
	out->end = (uint64_t)lseek(job.tables, 0, SEEK_CUR);
	return NULL;
}

void fs_indexer_serve(void)
{
	static struct answer answer;
	prctl(PR_SET_NAME, FS_INDEXER_NAME);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	struct fs_error *error = work(&answer.result);
	if (error) {
		answer.code = error->code;
		fs_error_format(error, answer.message);
	}
	_exit(!fs_packet_send(FS_HELPER_SOCKET, &answer, sizeof answer, NULL, 0));
}

#define fs_cleanup_helper fs_helper_stop

static struct fs_error *await_answer(int socket, int64_t timeout, const atomic_bool *stopping,
				     struct answer *ret)
{
	char limit[FS_TIME_TEXT_MAX];
	for (int64_t deadline = fs_clock_boot() + timeout;
	     !fs_packet_await(socket, FS_MIN(deadline, fs_clock_boot() + STOP_CHECK));) {
		if (*stopping)
			return fs_error_new(FS_UNAVAILABLE, "the aggregator is stopping");
		if (fs_clock_boot() >= deadline)
			return fs_error_remedy(fs_error_new(FS_LIMIT, "reading it takes over %s",
							    fs_format_duration(timeout, limit)),
					       "raise the aggregator's --symbols-timeout");
	}
	if (fs_packet_receive(socket, ret, sizeof *ret, NULL, 0) != FS_ARRIVED)
		return fs_error_new(
			FS_MALFORMED,
			"the indexer died: the file is damaged, or needs more than --symbols-memory");
	ret->message[sizeof ret->message - 1] = '\0';
	return NULL;
}

struct fs_error *fs_index(const struct fs_index_job *job, const atomic_bool *stopping,
			  struct fs_index_result *ret)
{
	FS_AUTO(helper) struct fs_helper helper = { 0 };
	struct fs_descriptors files = { { job->tables, job->file, job->shared },
					job->shared < 0 ? SHARED : SHARED + 1 };
	struct answer answer = { .code = 0 };
	FS_TRY(fs_helper_start(&(struct fs_helper_setup){ FS_INDEXER_NAME, .logs = true }, &helper));
	if (!fs_packet_send(helper.socket, job, sizeof *job, &files, 0))
		return fs_error_os(errno, "hand a file to the indexer");
	FS_TRY(await_answer(helper.socket, job->timeout, stopping, &answer));
	if (answer.code == FS_NOMEM)
		return fs_error_remedy(fs_error_new(FS_LIMIT, "reading it takes too much memory"),
				       "raise the aggregator's --symbols-memory");
	if (answer.code)
		return fs_error_new(answer.code == FS_MALFORMED ? FS_MALFORMED : FS_LIMIT, "%s",
				    answer.message);
	*ret = answer.result;
	ret->build = fs_build_of(answer.result.build.id, answer.result.build.size);
	ret->needs = fs_build_of(answer.result.needs.id, answer.result.needs.size);
	if ((job->step == FS_INDEX_SYMBOLS && !ret->build.size) || ret->end < job->offset ||
	    ret->end > job->tables_max)
		return fs_error_new(FS_MALFORMED, "the indexer's answer makes no sense");
	return NULL;
}
