#include <errno.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "agent/filing/filer.h"
#include "agent/inspect/checkup/checkup.h"
#include "agent/uplink/spool_file.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

/* An agent that reaches its server sends a batch within seconds. */
#define WAIT_MAX (2 * FS_MINUTE)
#define ROOM_MIN (64 * FS_MIB)

struct backlog {
	size_t batches, crashes;
	int64_t oldest;
};

static struct fs_error *count_files(int state, const char *folder, struct backlog *backlog)
{
	DIR *listing = fs_dir_list(state, folder);
	if (!listing)
		return errno == ENOENT ? NULL : fs_error_os(errno, "read its folder %s", folder);
	for (const struct dirent *entry; (entry = readdir(listing));) {
		struct stat status;
		bool is_crash = fs_ends_with(entry->d_name, FS_CRASH_SUFFIX);
		if ((!is_crash && !fs_ends_with(entry->d_name, FS_PROFILE_SUFFIX)) ||
		    fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		backlog->batches++;
		backlog->crashes += is_crash;
		backlog->oldest = FS_MIN(backlog->oldest, status.st_mtim.tv_sec * FS_SECOND);
	}
	closedir(listing);
	return NULL;
}

/* An agent that starts in this instant waits for the lock. */
static bool has_agent(int state)
{
	if (flock(state, LOCK_SH | LOCK_NB) < 0)
		return errno == EWOULDBLOCK;
	flock(state, LOCK_UN);
	return false;
}

static void check_backlog(struct fs_checks *checks, int state, const char *path, bool is_served)
{
	struct backlog backlog = { .oldest = FS_NEVER };
	struct statvfs disk;
	char age[FS_TIME_TEXT_MAX];
	if (fs_checks_add_error(checks, "spool", FS__HEALTH__IMPAIRED,
				count_files(state, "spool", &backlog)
					?: count_files(state, FS_INBOX_DIR, &backlog)))
		return;
	int64_t wait = backlog.batches ? fs_clock_wall() - backlog.oldest : 0;
	fs_format_duration(FS_MAX(wait, FS_SECOND) / FS_SECOND * FS_SECOND, age);
	if (fstatvfs(state, &disk) == 0 &&
	    (disk.f_flag & ST_RDONLY || disk.f_bavail * disk.f_frsize < ROOM_MIN))
		fs_checks_add(checks, "spool", FS__HEALTH__BROKEN,
			      "the disk of %s is %s; fix: make room, or give the agent another --state-dir",
			      path, disk.f_flag & ST_RDONLY ? "read-only" : "nearly full");
	else if (!backlog.batches || (is_served && wait < WAIT_MAX))
		fs_checks_add(checks, "spool", FS__HEALTH__HEALTHY, "nothing is overdue");
	else
		fs_checks_add(checks, "spool", backlog.crashes ? FS__HEALTH__BROKEN : FS__HEALTH__IMPAIRED,
			      "batches have waited for up to %s: %zu, %zu of them with crashes; fix: %s", age,
			      backlog.batches, backlog.crashes,
			      is_served ? "see the agent's log for why it cannot send them"
					: "start the agent, or send them with 'fleetstack-agent --drain'");
}

void fs_checkup_spool(struct fs_checks *checks, const char *state_dir)
{
	FS_AUTO(fd) int state = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (state < 0) {
		fs_checks_add(checks, "agent", FS__HEALTH__IMPAIRED, "%s: %s; fix: %s", state_dir,
			      strerror(errno),
			      errno == ENOENT ? "start fleetstack-agent, or name its --state-dir"
					      : "run this as the agent's user");
		return;
	}
	bool is_served = has_agent(state);
	if (is_served)
		fs_checks_add(checks, "agent", FS__HEALTH__HEALTHY, "one is running on %s", state_dir);
	else
		fs_checks_add(checks, "agent", FS__HEALTH__IMPAIRED,
			      "none is running on %s; fix: start fleetstack-agent, or name its --state-dir",
			      state_dir);
	check_backlog(checks, state, state_dir, is_served);
}
