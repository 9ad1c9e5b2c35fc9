#include "agent/filing/storms.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/message.h"

#define DEATHS_SUFFIX ".deaths"
#define LOSSES "lost"
#define LIST_BYTES_MAX (32 * FS_MIB)
#define SWEEP_INTERVAL (10 * FS_MINUTE)

enum {
	GROUPS_MAX = 4096,
	DEATHS_PER_BATCH = 10000,
	NAME_SIZE = 2 * sizeof(struct fs_hash) + sizeof DEATHS_SUFFIX,
};

/* Starts a group's file. The example follows, as a file of the spool. */
struct allowance {
	int64_t since; /* on the boot clock; a group lasts for one boot */
	uint64_t used;
};

_Static_assert(sizeof(struct allowance) == 16 && sizeof(struct fs_listed_death) == 32,
	       "the layout is a stored format");

/* Closing it lets go. -1 if it could not be had. */
static int lock(int ledger, int flags)
{
	FS_AUTO(fd) int own = openat(ledger, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return own >= 0 && TEMP_FAILURE_RETRY(flock(own, LOCK_EX | flags)) == 0 ? fs_take_fd(&own) : -1;
}

static const char *name_of(char name[static NAME_SIZE], const struct fs_hash *group, const char *suffix)
{
	char digits[2 * sizeof *group + 1];
	snprintf(name, NAME_SIZE, "%s%s", fs_text_hex(digits, group, sizeof *group), suffix);
	return name;
}

/* A torn entry at the end is written over. */
static struct fs_error *append(int ledger, const char *name, const void *entry, size_t size)
{
	FS_AUTO(fd) int fd = openat(ledger, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	off_t end = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
	if (end >= (off_t)LIST_BYTES_MAX)
		return fs_error_new(FS_LIMIT, "the list of a storm's deaths is full");
	if (end < 0 || pwrite(fd, entry, size, end - end % (off_t)size) != (ssize_t)size)
		return fs_error_os(errno, "add to " FS_STORMS_DIR "/%s", name);
	return NULL;
}

struct fs_error *fs_storms_admit(int ledger, const struct fs_hash *group, const struct fs_listed_death *death,
				 bool may_report, enum fs_admission *ret)
{
	char name[NAME_SIZE];
	FS_AUTO(fd) FS_UNUSED int locked = lock(ledger, 0);
	FS_AUTO(fd) int fd = openat(ledger, name_of(name, group, ""), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	struct allowance allowance;
	*ret = FS_UNKNOWN_GROUP;
	if (fd < 0 || !fs_read_at(fd, &allowance, sizeof allowance, 0))
		return NULL;
	if (allowance.since < death->time - FS_HOUR)
		allowance = (struct allowance){ .since = death->time };
	if (!may_report || allowance.used >= FS_STORM_REPORTS) {
		FS_TRY(append(ledger, name_of(name, group, DEATHS_SUFFIX), death, sizeof *death));
		*ret = FS_LISTED;
		return NULL;
	}
	*ret = allowance.used++ && death->id ? FS_AGAIN : FS_FIRST_THIS_HOUR;
	if (*ret == FS_AGAIN)
		FS_TRY(append(ledger, name_of(name, group, DEATHS_SUFFIX), death, sizeof *death));
	return fs_write_all(fd, &allowance, sizeof allowance);
}

static size_t count_files(int ledger)
{
	FS_AUTO(dir) DIR *dir = fs_dir_list(ledger, ".");
	size_t count = 0;
	while (dir && readdir(dir))
		count++;
	return count;
}

struct fs_error *fs_storms_add_group(int ledger, const struct fs_hash *group, const Fs__Batch *example)
{
	if (count_files(ledger) > GROUPS_MAX)
		return fs_error_new(FS_LIMIT, "over %d different crashes have happened within two hours",
				    GROUPS_MAX);
	FS_AUTO(buffer) struct fs_buffer batch = { 0 };
	FS_AUTO(buffer) struct fs_buffer content = { 0 };
	FS_TRY(fs_spool_file_encode(example, &batch));
	fs_buffer_append(&content, &(struct allowance){ example->crashes[0]->boot_ns, 1 },
			 sizeof(struct allowance));
	fs_buffer_append(&content, batch.data, batch.size);
	char name[NAME_SIZE];
	return fs_buffer_check(&content)
		       ?: fs_file_replace(ledger, name_of(name, group, ""), content.data, content.size,
					  false);
}

void fs_storms_add_loss(int ledger)
{
	FS_AUTO(fd) FS_UNUSED int locked = lock(ledger, 0);
	fs_error_free(append(ledger, LOSSES, "\n", 1));
}

/* The example's crash becomes the first of the deaths, and its clocks those of the last. */
static struct fs_error *submit_deaths(struct fs_uplink *uplink, const Fs__Batch *example,
				      const struct fs_listed_death *deaths, size_t count)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Crash crash = *example->crashes[0], *crashes[] = { &crash };
	Fs__Clocks clocks = *example->sealed;
	FS_NEED(FS_ARENA_NEW(&arena, crash.more_deaths, count));
	crash.death_id = deaths[0].id;
	crash.boot_ns = deaths[0].time;
	crash.uptime_ns = deaths[0].uptime;
	crash.pid = (uint32_t)deaths[0].pid;
	for (size_t i = 0; i < count; i++) {
		clocks.boot_ns = FS_MAX(clocks.boot_ns, deaths[i].time);
		Fs__Death *death;
		FS_NEED(FS_MESSAGE_NEW(&arena, death, death));
		death->id = deaths[i].id;
		death->boot_ns = deaths[i].time;
		death->uptime_ns = deaths[i].uptime;
		if (i)
			crash.more_deaths[crash.n_more_deaths++] = death;
	}
	clocks.wall_ns = (int64_t)((uint64_t)clocks.wall_ns + (uint64_t)clocks.boot_ns -
				   (uint64_t)example->sealed->boot_ns);
	Fs__Batch batch = *example;
	batch.crashes = crashes;
	batch.sealed = &clocks;
	fs_uplink_submit(uplink, &batch);
	return NULL;
}

static struct fs_error *read_example(int ledger, const char *group, struct fs_arena *arena, Fs__Batch **ret)
{
	FS_AUTO(buffer) struct fs_buffer content = { 0 };
	FS_TRY(fs_file_read(ledger, group, FS_SPOOL_FILE_MAX, &content));
	size_t skipped = FS_MIN(content.size, sizeof(struct allowance));
	FS_TRY(fs_spool_file_decode(arena, fs_buffer_text(&content) + skipped, content.size - skipped, ret));
	return (*ret)->n_crashes == 1 && (*ret)->sealed ? NULL
							: fs_error_new(FS_MALFORMED, "it holds no crash");
}

/* If we die before the list is removed it is sent again, and the deaths' IDs keep them from counting twice.
 */
static struct fs_error *collect_list(int ledger, const char *name, struct fs_uplink *uplink)
{
	char group[NAME_MAX + 1];
	snprintf(group, sizeof group, "%.*s", (int)(strlen(name) - strlen(DEATHS_SUFFIX)), name);
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(fd) int fd = openat(ledger, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct fs_listed_death *deaths;
	Fs__Batch *example = NULL;
	if (fd < 0)
		return fs_error_os(errno, "open " FS_STORMS_DIR "/%s", name);
	FS_NEED(FS_ARENA_NEW(&arena, deaths, DEATHS_PER_BATCH));
	FS_AUTO(error) struct fs_error *damage = read_example(ledger, group, &arena, &example);
	if (damage && damage->code != FS_MALFORMED && damage->code != FS_GONE)
		return fs_take(damage);
	for (ssize_t size;
	     (size = read(fd, deaths, DEATHS_PER_BATCH * sizeof *deaths)) >= (ssize_t)sizeof *deaths;) {
		size_t count = (size_t)size / sizeof *deaths;
		if (damage)
			fs_uplink_count_dropped(uplink, &(struct fs_tally){ .crashes = count });
		else
			FS_TRY(submit_deaths(uplink, example, deaths, count));
	}
	unlinkat(ledger, name, 0);
	if (!damage)
		return NULL;
	unlinkat(ledger, group, 0);
	return fs_error_wrap(fs_take(damage), "the deaths in " FS_STORMS_DIR "/%s are dropped", name);
}

static void forget_if_idle(int ledger, const char *name)
{
	char list[NAME_MAX + sizeof DEATHS_SUFFIX];
	snprintf(list, sizeof list, "%s" DEATHS_SUFFIX, name);
	struct stat status;
	if (fstatat(ledger, name, &status, 0) == 0 &&
	    llabs(fs_clock_wall() / FS_SECOND - status.st_mtime) > 2 * FS_HOUR / FS_SECOND &&
	    faccessat(ledger, list, F_OK, 0) < 0)
		unlinkat(ledger, name, 0);
}

bool fs_storms_collect(int ledger, struct fs_uplink *uplink)
{
	static int64_t next_sweep;
	FS_AUTO(fd) int locked = lock(ledger, LOCK_NB);
	FS_AUTO(dir) DIR *dir = locked < 0 ? NULL : fs_dir_list(ledger, ".");
	if (!dir)
		return false;
	bool sweeps = fs_clock_boot() >= next_sweep;
	next_sweep = sweeps ? fs_clock_boot() + SWEEP_INTERVAL : next_sweep;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		const char *name = entry->d_name;
		struct stat status;
		if (fs_ends_with(name, DEATHS_SUFFIX))
			fs_log_failure(FS_LOG_ERROR, "storm_unreadable", collect_list(ledger, name, uplink));
		else if (fs_equal(name, LOSSES) && fstatat(ledger, name, &status, 0) == 0 &&
			 unlinkat(ledger, name, 0) == 0)
			fs_uplink_count_dropped(uplink,
						&(struct fs_tally){ .crashes = (uint64_t)status.st_size });
		else if (sweeps && *name != '.')
			forget_if_idle(ledger, name);
	}
	return true;
}
