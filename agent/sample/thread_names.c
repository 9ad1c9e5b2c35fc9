#include "agent/sample/thread_names.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define TRUSTED_WITH_RECORDS FS_MINUTE
#define TRUSTED_WITHOUT FS_SECOND

enum {
	HEX_ID_MIN = 4 /* so that "C2" is a word */
};

static struct fs_thread_name *slot_of(struct fs_thread_names *names, pid_t tid)
{
	return &names->slots[(uint32_t)tid % FS_THREAD_NAMES_MAX];
}

static void learn(struct fs_thread_names *names, pid_t tid, const char *name, int64_t time)
{
	struct fs_thread_name learnt = { .tid = tid, .learnt = time };
	memcpy(learnt.name, name, strnlen(name, FS_COMM_LENGTH));
	*slot_of(names, tid) = learnt;
}

/* A thread that has ended keeps the name that it had. */
static struct fs_thread_name *look_up(struct fs_thread_names *names, const struct fs_record *record,
				      int64_t trusted)
{
	struct fs_thread_name *slot = slot_of(names, record->tid);
	if (slot->tid == record->tid && slot->learnt >= names->doubted &&
	    record->time - slot->learnt < trusted)
		return slot;
	char path[FS_PROC_PATH_MAX], name[FS_COMM_MAX] = "";
	snprintf(path, sizeof path, "/proc/%d/task/%d/comm", record->pid, record->tid);
	FS_AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, name, sizeof name);
	if (size > 0)
		name[size - 1] = '\0'; /* in place of the newline */
	learn(names, record->tid, size <= 0 && slot->tid == record->tid ? slot->name : name,
	      FS_MAX(record->time, names->doubted));
	return slot;
}

void fs_thread_names_note(struct fs_thread_names *names, const struct fs_record *record)
{
	if (record->kind == FS_RECORD_EXEC || record->kind == FS_RECORD_RENAME)
		learn(names, record->renamed.tid, record->renamed.name, record->time);
	if (record->kind != FS_RECORD_FORK && record->kind != FS_RECORD_THREAD_START)
		return;
	const char *inherited = look_up(names, record, TRUSTED_WITH_RECORDS)->name;
	learn(names, record->child, inherited, *inherited ? record->time : 0);
}

const char *fs_thread_names_get(struct fs_thread_names *names, const struct fs_record *sample,
				const char *program, bool is_polled)
{
	struct fs_thread_name *slot =
		look_up(names, sample, is_polled ? TRUSTED_WITHOUT : TRUSTED_WITH_RECORDS);
	if (!slot->is_shown) {
		memcpy(slot->shown, slot->name, sizeof slot->shown);
		fs_thread_name_generalise(slot->shown, program);
		slot->is_shown = true;
	}
	return slot->shown;
}

/* How much of a word is no number: none of "17" or "7f3a9c", and at the name's end the "worker" of
 * "worker17". */
static size_t stem_of(const char *word, size_t length)
{
	size_t digits = 0, hex = 0, stem = length;
	for (size_t i = 0; i < length; i++) {
		digits += isdigit((unsigned char)word[i]) != 0;
		hex += isxdigit((unsigned char)word[i]) != 0;
	}
	if (digits == length || (digits && hex == length && length >= HEX_ID_MIN))
		return 0;
	while (!word[length] && isdigit((unsigned char)word[stem - 1]))
		stem--;
	return stem;
}

void fs_thread_name_generalise(char *name, const char *program)
{
	if (fs_starts_with(program, name))
		return;
	char *out = name;
	for (const char *at = name; *at;) {
		size_t length = 0;
		while (isalnum((unsigned char)at[length]))
			length++;
		size_t stem = length ? stem_of(at, length) : ++length;
		memmove(out, at, stem);
		out += stem;
		if (stem < length)
			*out++ = '*';
		at += length;
	}
	*out = '\0';
}
