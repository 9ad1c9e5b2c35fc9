#include "agent/trace/escrow.h"

#define BYTES_MAX (32 * FS_MIB)

enum {
	DEPOSITS_MAX = 1024,
	/* A capture and its process's root. The reporter can find the mapped files by their paths. */
	FILES_LEAST = 2,
	DESCRIPTORS_MAX = FILES_LEAST * DEPOSITS_MAX,
};

static void empty(struct fs_deposit *deposit)
{
	fs_descriptors_close(&deposit->files);
	free((void *)deposit->sample.data);
	deposit->sample = (struct fs_region){ 0 };
	deposit->size = deposit->files.count = 0;
}

static void discard(struct fs_escrow *escrow, struct fs_deposit *deposit)
{
	size_t kept = 0;
	FS_ARRAY_EACH(entry, &escrow->deposits)
		if (*entry != deposit)
			escrow->deposits.items[kept++] = *entry;
	escrow->deposits.count = kept;
	empty(deposit);
	free(deposit);
}

/* The least likely to be a death comes first. */
static int compare_worth(const struct fs_deposit *a, const struct fs_deposit *b)
{
	return FS_COMPARE(a->is_doomed, b->is_doomed) ?:
		FS_COMPARE(a->process.exit.pass.is_first_thread, b->process.exit.pass.is_first_thread) ?:
		FS_COMPARE(a->process.died, b->process.died);
}

/* Of a process, or with 0 of all. NULL if there is none. */
static struct fs_deposit *find_least(const struct fs_escrow *escrow, pid_t pid, size_t size_min,
				     size_t files_min)
{
	struct fs_deposit *least = NULL;
	FS_ARRAY_EACH(entry, &escrow->deposits)
		if ((!pid || (*entry)->process.pid == pid) && (*entry)->size >= size_min &&
		    (*entry)->files.count >= files_min && (!least || compare_worth(*entry, least) < 0))
			least = *entry;
	return least;
}

/* One that is too large by itself is kept for as long as it is alone. */
static size_t weight(const struct fs_deposit *deposit)
{
	return FS_MIN(deposit->size, BYTES_MAX);
}

static void make_room(const struct fs_escrow *escrow)
{
	size_t bytes = 0, descriptors = 0;
	FS_ARRAY_EACH(entry, &escrow->deposits) {
		bytes += weight(*entry);
		descriptors += (*entry)->files.count;
	}
	struct fs_deposit *least;
	while (bytes > BYTES_MAX && (least = find_least(escrow, 0, 1, 0))) {
		bytes -= weight(least);
		descriptors -= least->files.count;
		empty(least);
	}
	while (descriptors > DESCRIPTORS_MAX && (least = find_least(escrow, 0, 0, FILES_LEAST + 1)))
		for (; least->files.count > FILES_LEAST; descriptors--)
			fs_cleanup_fd(&least->files.fds[--least->files.count]);
}

void fs_escrow_put(struct fs_escrow *escrow, struct fs_deposit *deposit)
{
	pid_t pid = deposit->process.pid;
	struct fs_deposit *own[FS_PASSES_MAX];
	fs_escrow_drop(escrow, pid, deposit->thread.tid);
	bool is_full = fs_escrow_list(escrow, pid, own) == FS_PASSES_MAX;
	struct fs_deposit *least = is_full || escrow->deposits.count >= DEPOSITS_MAX
					   ? find_least(escrow, is_full ? pid : 0, 0, 0)
					   : NULL;
	if (least)
		discard(escrow, compare_worth(deposit, least) < 0 ? fs_take(deposit) : least);
	if (deposit && !fs_array_push(&escrow->deposits, deposit))
		discard(escrow, deposit);
	make_room(escrow);
}

size_t fs_escrow_list(const struct fs_escrow *escrow, pid_t pid, struct fs_deposit *ret[static FS_PASSES_MAX])
{
	size_t count = 0;
	FS_ARRAY_EACH(entry, &escrow->deposits) {
		if ((*entry)->process.pid != pid || count == FS_PASSES_MAX)
			continue;
		size_t at = count++;
		for (; at && ret[at - 1]->process.died < (*entry)->process.died; at--)
			ret[at] = ret[at - 1];
		ret[at] = *entry;
	}
	return count;
}

void fs_escrow_drop(struct fs_escrow *escrow, pid_t pid, pid_t tid)
{
	struct fs_deposit *own[FS_PASSES_MAX];
	for (size_t i = fs_escrow_list(escrow, pid, own); i--;)
		if (!tid || own[i]->thread.tid == tid)
			discard(escrow, own[i]);
}

void fs_escrow_fini(struct fs_escrow *escrow)
{
	FS_ARRAY_EACH(entry, &escrow->deposits) {
		empty(*entry);
		free(*entry);
	}
	fs_array_fini(&escrow->deposits);
}
