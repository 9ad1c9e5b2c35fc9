#include "aggregator/upkeep/audit_files.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>

#include "aggregator/relay/audit.h"
#include "common/base/clock.h"
#include "common/base/file.h"

#define LINE_START "{\"time\":\""
#define DATE "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"

enum {
	DATE_LENGTH = sizeof "2000-01-01" - 1
};

/* The name has the day on which that happens. If it is taken, the log waits for another day. */
static struct fs_error *set_aside(int dir, int64_t now)
{
	char today[FS_TIME_TEXT_MAX], start[sizeof LINE_START + DATE_LENGTH] = "", name[64];
	fs_format_time(now, today);
	FS_AUTO(fd) int fd = openat(dir, FS_AUDIT_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 || !fs_read_at(fd, start, sizeof start - 1, 0) ||
	    strncmp(start + strlen(LINE_START), today, DATE_LENGTH) == 0)
		return NULL;
	snprintf(name, sizeof name, "audit-%.*s.jsonl", (int)DATE_LENGTH, today);
	if (faccessat(dir, name, F_OK, 0) < 0 && renameat(dir, FS_AUDIT_FILE, dir, name) < 0)
		return fs_error_os(errno, "rename " FS_AUDIT_FILE " to %s", name);
	return NULL;
}

struct fs_error *fs_audit_files_expire(int dir, int64_t now, int64_t horizon)
{
	FS_TRY(set_aside(dir, now));
	FS_AUTO(dir) DIR *listing = fs_dir_list(dir, ".");
	if (!listing)
		return fs_error_os(errno, "list the data directory");
	for (const struct dirent *entry; (entry = readdir(listing));) {
		struct stat status;
		if (fnmatch("audit-" DATE ".jsonl", entry->d_name, 0) == 0 &&
		    fstatat(dir, entry->d_name, &status, 0) == 0 && status.st_mtime < horizon / FS_SECOND &&
		    unlinkat(dir, entry->d_name, 0) < 0)
			return fs_error_os(errno, "remove %s", entry->d_name);
	}
	return NULL;
}
