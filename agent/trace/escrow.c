#include "agent/trace/escrow.h"

#define BYTES_MAX (32 * FS_MIB)

enum {
	DEPOSITS_MAX = 1024,
	DESCRIPTORS_MAX = 2048,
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
static struct fs_deposit *find_least(const struct fs_escrow *escrow, pid_t pid, size_t size_min)
{
	struct fs_deposit *least = NULL;
	FS_ARRAY_EACH(entry, &escrow->deposits)
		if ((!pid || (*entry)->process.pid == pid) && (*entry)->size >= size_min &&
		    (!least || compare_worth(*entry, least) < 0))
			least = *entry;
	return least;
}

static bool has_room(const struct fs_escrow *escrow, const struct fs_deposit *deposit)
{
	size_t bytes = deposit->size, descriptors = deposit->files.count;
	FS_ARRAY_EACH(entry, &escrow->deposits) {
		bytes += (*entry)->size;
		descriptors += (*entry)->files.count;
	}
	return bytes <= BYTES_MAX && descriptors <= DESCRIPTORS_MAX;
}

void fs_escrow_put(struct fs_escrow *escrow, struct fs_deposit *deposit)
{
	pid_t pid = deposit->process.pid;
	struct fs_deposit *own[FS_PASSES_MAX];
	fs_escrow_drop(escrow, pid, deposit->thread.tid);
	bool is_full = fs_escrow_list(escrow, pid, own) == FS_PASSES_MAX;
	struct fs_deposit *least = is_full || escrow->deposits.count >= DEPOSITS_MAX
					   ? find_least(escrow, is_full ? pid : 0, 0)
					   : NULL;
	if (least)
		discard(escrow, compare_worth(deposit, least) < 0 ? fs_take(deposit) : least);
	while (deposit && !has_room(escrow, deposit) && (least = find_least(escrow, 0, 1)))
		empty(least);
	if (deposit && !fs_array_push(&escrow->deposits, deposit))
		discard(escrow, deposit);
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
