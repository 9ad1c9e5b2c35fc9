#include "common/base/procfs.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

/* Task flags, from the kernel's sched.h. */
enum {
	PF_EXITING = 0x4,
	PF_DUMPCORE = 0x200,
	PF_SIGNALED = 0x400,
	PF_KTHREAD = 0x200000
};

const char *fs_proc_path(char path[static FS_PROC_PATH_MAX], pid_t pid, const char *file)
{
	snprintf(path, FS_PROC_PATH_MAX, "/proc/%d/%s", pid, file);
	return path;
}

struct fs_error *fs_proc_read(pid_t pid, const char *file, struct fs_buffer *out)
{
	char path[FS_PROC_PATH_MAX];
	return fs_file_read(AT_FDCWD, fs_proc_path(path, pid, file), 256 * FS_MIB, out);
}

struct fs_error *fs_proc_stat(pid_t pid, struct fs_proc_stat *ret)
{
	char path[FS_PROC_PATH_MAX];
	return fs_proc_stat_at(AT_FDCWD, fs_proc_path(path, pid, "stat"), ret);
}

/* Bounded, so that sums and differences of such times are safe. */
static int64_t time_of_ticks(long long ticks)
{
	int64_t tick = FS_SECOND / sysconf(_SC_CLK_TCK);
	return FS_MIN(FS_MAX(ticks, 0), INT64_MAX / 4 / tick) * tick;
}

struct fs_error *fs_proc_stat_at(int dir, const char *path, struct fs_proc_stat *ret)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_TRY(fs_file_read(dir, path, FS_MIB, &text));
	/* The name may hold parentheses of its own. */
	const char *open = strchr(fs_buffer_text(&text), '('), *close = strrchr(fs_buffer_text(&text), ')');
	if (!open || !close || close < open || strlen(close) < 4)
		return fs_error_new(FS_GONE, "the process of %s has ended", path);

	/* Numbered as in proc(5). */
	enum {
		PARENT = 4,
		FLAGS = 9,
		MINOR_FAULTS = 10,
		MAJOR_FAULTS = 12,
		USER_TIME = 14,
		KERNEL_TIME = 15,
		THREADS = 20,
		STARTED = 22,
		RESIDENT = 24,
		CODE_START = 26,
		STACK_START = 28,
		EXIT_STATUS = 52
	};
	long long fields[EXIT_STATUS + 1] = { 0 };
	char *rest = (char *)close + 3;
	for (int i = PARENT; i <= EXIT_STATUS; i++)
		fields[i] = strtoll(rest, &rest, 10);
	*ret = (struct fs_proc_stat){
		.parent = (pid_t)fields[PARENT],
		.exiting = fields[FLAGS] & PF_EXITING,
		.uninterruptible = close[2] == 'D',
		.running = close[2] == 'R',
		.stopped = close[2] == 'T' || close[2] == 't',
		.signalled = fields[FLAGS] & PF_SIGNALED,
		.dumped_core = fields[FLAGS] & PF_DUMPCORE,
		.kernel_thread = fields[FLAGS] & PF_KTHREAD,
		.threads = (unsigned)fields[THREADS],
		.started = time_of_ticks(fields[STARTED]),
		.user_time = time_of_ticks(fields[USER_TIME]),
		.kernel_time = time_of_ticks(fields[KERNEL_TIME]),
		.exit_status = (int)fields[EXIT_STATUS],
		.faults = (uint64_t)fields[MINOR_FAULTS] + (uint64_t)fields[MAJOR_FAULTS],
		.resident_pages = (uint64_t)fields[RESIDENT],
	};
	for (int i = CODE_START; fields[CODE_START] && i <= STACK_START; i++)
		ret->layout = (ret->layout + (uint64_t)fields[i]) * UINT64_C(0x9e3779b97f4a7c15);
	snprintf(ret->name, sizeof ret->name, "%.*s", (int)(close - open - 1), open + 1);
	return NULL;
}

uint64_t fs_proc_status_field(const struct fs_buffer *status, const char *key, int base)
{
	char start[32];
	snprintf(start, sizeof start, "\n%s:", key);
	const char *line = strstr(fs_buffer_text(status), start);
	const char *tab = line ? memrchr(line + 1, '\t', strcspn(line + 1, "\n")) : NULL;
	return tab ? strtoull(tab, NULL, base) : 0;
}

struct fs_error *fs_proc_list(pid_t pid, fs_pids *out)
{
	char path[FS_PROC_PATH_MAX] = "/proc";
	FS_AUTO(dir) DIR *dir = fs_dir_list(AT_FDCWD, pid ? fs_proc_path(path, pid, "task") : path);
	if (!dir)
		return fs_error_os(errno, "list %s", path);
	out->count = 0;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		uint64_t number = 0;
		if (fs_parse_uint(entry->d_name, &number))
			FS_NEED(fs_array_push(out, (pid_t)number));
	}
	return NULL;
}

static bool has_memory(pid_t tid)
{
	char path[FS_PROC_PATH_MAX], first;
	return readlink(fs_proc_path(path, tid, "exe"), &first, 1) > 0 || errno != ENOENT;
}

pid_t fs_proc_live_thread(pid_t pid)
{
	FS_AUTO(array) fs_pids threads = { 0 };
	if (has_memory(pid) || fs_failed(fs_proc_list(pid, &threads)))
		return pid;
	FS_ARRAY_EACH(tid, &threads)
		if (has_memory(*tid))
			return *tid;
	return pid;
}

void fs_proc_executable(pid_t pid, char *path, size_t size)
{
	char link[FS_PROC_PATH_MAX];
	fs_proc_executable_at(AT_FDCWD, fs_proc_path(link, pid, "exe"), path, size);
}

void fs_proc_executable_at(int dir, const char *link, char *path, size_t size)
{
	ssize_t length = readlinkat(dir, link, path, size - 1);
	path[length > 0 ? length : 0] = '\0';
	fs_proc_trim_deleted(path);
}

bool fs_proc_is_protected(int proc)
{
	/* The directory is always the process's user's. Its files become root's. */
	struct stat directory, file;
	return fstat(proc, &directory) == 0 && fstatat(proc, "mem", &file, 0) == 0 &&
	       file.st_uid != directory.st_uid;
}

uint64_t fs_proc_auxv_entry(const struct fs_buffer *auxv, uint64_t type)
{
	/* Types are small, so in a 64-bit vector the second half of the first one is zero. */
	size_t word = auxv->size >= 8 && memcmp(auxv->data + 4, "\0\0\0", 4) == 0 ? 8 : 4;
	for (size_t at = 0; at + 2 * word <= auxv->size; at += 2 * word) {
		uint64_t key = 0, value = 0;
		memcpy(&key, auxv->data + at, word);
		memcpy(&value, auxv->data + at + word, word);
		if (key == type)
			return value;
	}
	return 0;
}

void fs_proc_trim_deleted(char *path)
{
	static const char mark[] = " (deleted)";
	if (fs_ends_with(path, mark))
		path[strlen(path) - strlen(mark)] = '\0';
}

const char *fs_proc_mapped_name(char name[static FS_PROC_PATH_MAX], const struct fs_proc_mapping *mapping)
{
	snprintf(name, FS_PROC_PATH_MAX, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
	return name;
}

const char *fs_proc_mapped_file(char path[static FS_PROC_PATH_MAX], pid_t pid,
				const struct fs_proc_mapping *mapping)
{
	char name[FS_PROC_PATH_MAX];
	return fs_proc_path(path, pid, fs_proc_mapped_name(name, mapping));
}

const struct fs_proc_mapping *fs_proc_writable_mapping(const struct fs_proc_mapping *mappings, size_t count,
						       uint64_t address)
{
	size_t below = fs_count_up_to(mappings, count, sizeof *mappings, address);
	const struct fs_proc_mapping *mapping = below ? &mappings[below - 1] : NULL;
	return mapping && address < mapping->end && mapping->writable ? mapping : NULL;
}

/* Reads a number and moves past the one separator behind it. */
static uint64_t take_number(char **rest, int base)
{
	uint64_t value = strtoull(*rest, rest, base);
	*rest += **rest != '\0';
	return value;
}

bool fs_proc_next_mapping(char **rest, struct fs_proc_mapping *ret)
{
	for (char *line; (line = fs_text_next_line(rest));) {
		ret->start = take_number(&line, 16);
		ret->end = take_number(&line, 16);
		if (ret->start >= ret->end || strnlen(line, 5) < 5)
			continue;
		ret->readable = line[0] == 'r';
		ret->writable = line[1] == 'w';
		ret->executable = line[2] == 'x';
		line += 5;
		ret->offset = take_number(&line, 16);
		unsigned major = (unsigned)take_number(&line, 16);
		ret->device = makedev(major, (unsigned)take_number(&line, 16));
		ret->inode = take_number(&line, 10);
		line += strspn(line, " ");
		fs_proc_trim_deleted(line);
		ret->path = line;
		return true;
	}
	return false;
}
