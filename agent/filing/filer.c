#include "agent/filing/filer.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>

#include "agent/crash/report.h"
#include "agent/crash/verdict.h"
#include "agent/discover/match.h"
#include "agent/discover/workload.h"
#include "agent/redact/reports.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/clocks.h"

struct fs_filer {
	const Fs__FilingSettings *settings;
	struct fs_arena arena;
	struct fs_strings debug_dirs;
	struct fs_origin origin;
	const struct fs_redactor *redactor;		/* NULL withholds every text */
	int inbox, ledger;				/* -1 if the disk refused them */
	struct fs_modules *modules[FS_DETAIL_NONE + 1]; /* by enum fs_detail */
};

/* One capture on its way. */
struct filing {
	struct fs_filer *filer;
	const struct fs_descriptors *files;
	bool selected;
	struct fs_naming naming;
	struct fs_workload workload;
	struct fs_hash group;
	struct fs_listed_death death;
	bool out_of_memory;
};

Fs__FilingSettings *fs_filing_settings_read(int fd)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	bool is_read = !fs_failed(fs_file_read_all(fd, 16 * FS_MIB, &packed)) && packed.size;
	return is_read ? fs__filing_settings__unpack(NULL, packed.size, packed.data) : NULL;
}

void fs_cleanup_filing_settings(Fs__FilingSettings **settings)
{
	fs__filing_settings__free_unpacked(fs_take(*settings), NULL);
}

static int open_folder(struct fs_filer *filer, const char *name)
{
	const char *path = fs_arena_printf(&filer->arena, "%s/%s", filer->settings->state_dir, name);
	int fd = -1;
	fs_log_failure(FS_LOG_WARNING, "filing_failed", path ? fs_dir_open(path, &fd) : &fs_error_nomem);
	return fd;
}

struct fs_error *fs_filer_open(const Fs__FilingSettings *settings, struct fs_filer **ret)
{
	FS_AUTO(filer) struct fs_filer *filer = calloc(1, sizeof *filer);
	FS_NEED(filer);
	filer->settings = settings;
	filer->debug_dirs = (struct fs_strings){ settings->debug_dirs, settings->n_debug_dirs };
	if (!settings->lacks_rules)
		fs_log_failure(
			FS_LOG_WARNING, "texts_withheld",
			fs_redactor_new(&filer->arena,
					&(struct fs_strings){ settings->redactions, settings->n_redactions },
					&filer->redactor));
	filer->inbox = open_folder(filer, FS_INBOX_DIR);
	filer->ledger = open_folder(filer, FS_STORMS_DIR);
	TEMP_FAILURE_RETRY(flock(filer->inbox, LOCK_EX));
	FS_TRY(fs_origin_identify(&filer->origin, &filer->arena,
				  *settings->host_name ? settings->host_name : NULL));
	for (enum fs_detail detail = FS_DETAIL_SOURCE; detail <= FS_DETAIL_NONE; detail++) {
		FS_TRY(fs_modules_new(&filer->debug_dirs, &filer->modules[detail]));
		fs_modules_set_detail(filer->modules[detail], detail);
	}
	*ret = fs_take(filer);
	return NULL;
}

void fs_filer_close(struct fs_filer *filer)
{
	if (!filer)
		return;
	for (size_t i = 0; i < FS_COUNT(filer->modules); i++)
		fs_modules_free(filer->modules[i]);
	fs_cleanup_fd(&filer->inbox);
	fs_cleanup_fd(&filer->ledger);
	fs_arena_fini(&filer->arena);
	free(filer);
}

/* It may have died before the agent found it, or while the agent was down. */
static bool would_be_selected(const Fs__FilingSettings *settings, const struct fs_remains *remains)
{
	struct fs_strings matches = { settings->matches, settings->n_matches };
	bool selected = settings->all || fs_program_matches(&matches, remains->process.executable,
							    remains->threads.items[0].name);
	for (size_t i = 0; i < settings->n_cgroups && !selected; i++)
		selected = fs_cgroup_holds(settings->cgroups[i], (const char *)remains->cgroup.data,
					   remains->cgroup.size);
	return selected;
}

static void name_workload(struct filing *filing, const struct fs_remains *remains)
{
	const Fs__FilingSettings *settings = filing->filer->settings;
	filing->selected = filing->selected || would_be_selected(settings, remains);
	filing->naming =
		(struct fs_naming){ filing->selected && *settings->service ? settings->service : NULL,
				    filing->selected && *settings->release ? settings->release : NULL,
				    { settings->labels, settings->n_labels } };
	struct fs_placement placement;
	/* A core handler of another version may have made the capture. */
	FS_AUTO(free)
	char *cgroup = remains->cgroup.size
			       ? strndup((const char *)remains->cgroup.data, remains->cgroup.size)
			       : NULL;
	if (remains->placement.size == sizeof placement)
		memcpy(&placement, remains->placement.data, sizeof placement);
	else
		fs_placement_parse(cgroup ?: "", &(struct fs_buffer){ 0 }, &placement);
	struct fs_application application;
	fs_runtimes_describe(&remains->runtimes, &remains->target, &application);
	placement.service[FS_NAME_MAX] = placement.release[FS_NAME_MAX] = '\0';
	memset(placement.labels.texts + FS_LABEL_BYTES_MAX - 1, 0, 2);
	fs_workload_identify(&filing->naming, &placement, &application, &filing->workload);
}

/* Without names, which in a large program cost far more than the walk. In a storm nothing else is done. */
static struct fs_error *find_group(struct filing *filing)
{
	const struct fs_filer *filer = filing->filer;
	FS_AUTO(remains) struct fs_remains remains = { 0 };
	FS_AUTO(walk) struct fs_walk walk = { 0 };
	struct fs_verdict verdict;
	FS_TRY(fs_remains_open(&remains, filing->files, filer->modules[FS_DETAIL_NONE]));
	FS_TRY(fs_verdict_reach(&remains, &walk, &verdict));
	name_workload(filing, &remains);
	FS_AUTO(buffer) struct fs_buffer preimage = { 0 };
	fs_hash_put_text(&preimage, fs_clocks_read().boot_id);
	fs_hash_put_text(&preimage, filer->origin.host.name);
	fs_buffer_append(&preimage, &filing->workload.hash, sizeof filing->workload.hash);
	for (size_t i = 0; i < filing->naming.labels.count; i++)
		fs_hash_put_text(&preimage, filing->naming.labels.items[i]);
	fs_verdict_put_likeness(&preimage, &remains, &walk, &verdict);
	filing->group = fs_hash_bytes(preimage.data, preimage.size);
	const struct fs_capture_process *process = &remains.process;
	filing->out_of_memory = process->out_of_memory;
	filing->death = (struct fs_listed_death){ process->death_id, process->died,
						  process->died - process->started, (uint64_t)process->pid };
	return fs_buffer_check(&preimage);
}

/* While the agent is down, the spool's limit holds for the inbox. */
static bool inbox_has_room(const struct fs_filer *filer)
{
	FS_AUTO(dir) DIR *dir = fs_dir_list(filer->inbox, ".");
	uint64_t bytes = 0;
	struct stat status;
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (fstatat(filer->inbox, entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
			bytes += (uint64_t)status.st_blocks * 512;
	return bytes < filer->settings->spool_limit;
}

static struct fs_error *add_group(const struct filing *filing, const Fs__Batch *batch)
{
	Fs__Crash abridged = fs_crash_abridge(batch->crashes[0]), *crashes[] = { &abridged };
	Fs__Batch example = *batch;
	example.crashes = crashes;
	return fs_storms_add_group(filing->filer->ledger, &filing->group, &example);
}

static struct fs_error *save(const struct fs_filer *filer, const Fs__Batch *batch, bool is_repeat,
			     struct fs_buffer *unsaved)
{
	char name[FS_SPOOL_NAME_MAX];
	FS_TRY(fs_spool_file_encode(batch, unsaved));
	if (!fs_log_failure(FS_LOG_WARNING, "filing_failed",
			    fs_file_replace(filer->inbox, fs_spool_file_name(name, batch, is_repeat),
					    unsaved->data, unsaved->size, true)))
		fs_buffer_fini(unsaved);
	return NULL;
}

static struct fs_error *report(struct filing *filing, enum fs_admission admission, bool has_room,
			       bool cautious, struct fs_buffer *unsaved)
{
	struct fs_filer *filer = filing->filer;
	FS_AUTO(remains) struct fs_remains remains = { 0 };
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Crash *crash = NULL;
	FS_TRY(fs_remains_open(&remains, filing->files,
			       filer->modules[cautious ? FS_DETAIL_SYMBOLS : FS_DETAIL_SOURCE]));
	remains.lacks_source = cautious;
	FS_TRY(fs_crash_report(&arena, &remains, filer->settings->stderr_lines, &crash));
	const struct fs_region *tail = &remains.stderr_tail;
	FS_TRY(fs_redact_crash(filer->redactor, &arena, crash,
			       tail->size && tail->data[tail->size - 1] != '\n'));
	FS_TRY(fs_workload_encode(&arena, &filing->naming, &filing->workload, &crash->workload));
	fs_log(FS_LOG_INFO, "crash", "%s of %s, process %u", crash->kind, crash->program, crash->pid);
	Fs__Clocks clocks;
	Fs__Batch batch = FS__BATCH__INIT;
	batch.crashes = &crash;
	batch.n_crashes = 1;
	fs_origin_seal(&filer->origin, &clocks, &batch);
	if (admission == FS_UNKNOWN_GROUP)
		fs_log_failure(FS_LOG_WARNING, "filing_failed", add_group(filing, &batch));
	if (has_room)
		return save(filer, &batch, admission == FS_AGAIN, unsaved);
	FS_TRY(fs_storms_admit(filer->ledger, &filing->group, &filing->death, false, &admission));
	return admission == FS_LISTED
		       ? NULL
		       : fs_error_remedy(fs_error_new(FS_LIMIT, "the inbox is full"), "start the agent");
}

struct fs_error *fs_filer_file(struct fs_filer *filer, const struct fs_capture_label *label,
			       const struct fs_descriptors *files, bool cautious, struct fs_filed *out)
{
	struct filing filing = { .filer = filer, .files = files, .selected = label->selected };
	for (size_t i = 0; i < FS_COUNT(filer->modules); i++)
		fs_modules_sweep(filer->modules[i], fs_clock_boot());
	FS_TRY(find_group(&filing));
	if (filing.selected && filer->settings->crashes_off)
		return NULL;
	bool has_room = inbox_has_room(filer);
	enum fs_admission admission = FS_UNKNOWN_GROUP;
	if (fs_log_failure(
		    FS_LOG_WARNING, "filing_failed",
		    fs_storms_admit(filer->ledger, &filing.group, &filing.death, has_room, &admission)))
		admission = FS_FIRST_THIS_HOUR;
	if (admission == FS_LISTED)
		return NULL;
	out->reported = filing.death;
	out->out_of_memory = filing.out_of_memory;
	return report(&filing, admission, has_room, cautious, &out->unsaved);
}
