#include "agent/uplink/spool.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/queue.h>

#include "agent/uplink/loss_note.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/text.h"

#define BLOCK (4 * FS_KIB)
#define IN_MEMORY_MAX (8 * FS_MIB)
#define DISK_REMEDY "free space in the state directory; until then batches wait in memory"

FS_GAUGE(spooled, "fleetstack_agent_spool_batches", "Batches that the aggregator has yet to acknowledge.");
FS_GAUGE(spooled_bytes, "fleetstack_agent_spool_bytes", "The disk that they take.");
FS_GAUGE(spool_limit, "fleetstack_agent_spool_limit_bytes", "The value of --spool-limit.");
FS_COUNTER(sent, "fleetstack_agent_sent_total", "What the aggregator has acknowledged.", "kind");
FS_COUNTER(lost, "fleetstack_agent_dropped_total", "What was captured and will never be sent.", "kind");

/* In the order in which they are dropped. */
enum kind {
	PROFILE,
	REPEAT,
	CRASH,
	KIND_COUNT
};

static const char *const suffixes[KIND_COUNT] = { FS_PROFILE_SUFFIX, FS_REPEAT_SUFFIX, FS_CRASH_SUFFIX };

struct fs_spool_entry {
	TAILQ_ENTRY(fs_spool_entry) link;
	enum kind kind;
	uint64_t bytes; /* in whole blocks, as the disk counts */
	struct fs_tally tally;
	struct fs_buffer unsaved; /* the content, if the disk refused it */
	bool borrowed, set_aside;
	bool is_later; /* of a later version, so it is not ours to drop, nor to count against the limit */
	char name[];
};

TAILQ_HEAD(queue, fs_spool_entry);

struct fs_spool {
	int dir;
	uint64_t limit;
	pthread_mutex_t mutex;
	struct queue queues[KIND_COUNT]; /* oldest first */
	struct fs_spool_usage usage;
	uint64_t unsaved_bytes;
	struct fs_tally dropped, noted;
};

static struct fs_spool_entry *new_entry(const char *name, enum kind kind, uint64_t size)
{
	struct fs_spool_entry *entry = calloc(1, sizeof *entry + strlen(name) + 1);
	if (!entry)
		return NULL;
	entry->kind = kind;
	entry->bytes = (size + BLOCK - 1) / BLOCK * BLOCK;
	memcpy(entry->name, name, strlen(name) + 1);
	return entry;
}

static void count_tally(struct fs_metric *metric, const struct fs_tally *tally)
{
	fs_count(metric, tally->samples, "samples");
	fs_count(metric, tally->crashes, "crashes");
}

static void gauge(const struct fs_spool *spool)
{
	fs_gauge(&spooled, spool->usage.batches);
	fs_gauge(&spooled_bytes, spool->usage.bytes);
	fs_gauge(&spool_limit, spool->limit);
}

static void add(struct fs_spool *spool, struct fs_spool_entry *entry)
{
	TAILQ_INSERT_TAIL(&spool->queues[entry->kind], entry, link);
	spool->usage.batches++;
	spool->usage.bytes += entry->bytes;
	spool->unsaved_bytes += entry->unsaved.size;
	gauge(spool);
}

static void release_content(struct fs_spool *spool, struct fs_spool_entry *entry)
{
	spool->unsaved_bytes -= entry->unsaved.size;
	fs_buffer_fini(&entry->unsaved);
}

static void forget(struct fs_spool *spool, struct fs_spool_entry *entry)
{
	TAILQ_REMOVE(&spool->queues[entry->kind], entry, link);
	spool->usage.batches--;
	spool->usage.bytes -= entry->bytes;
	spool->usage.set_aside -= entry->set_aside;
	release_content(spool, entry);
	free(entry);
	gauge(spool);
}

/* Were we to end now, what waits only in memory would be lost too. */
static void note_losses(struct fs_spool *spool)
{
	struct fs_tally losses = spool->dropped;
	for (enum kind kind = PROFILE; kind < KIND_COUNT && spool->unsaved_bytes; kind++)
		for (const struct fs_spool_entry *entry = TAILQ_FIRST(&spool->queues[kind]); entry;
		     entry = TAILQ_NEXT(entry, link))
			if (entry->unsaved.size)
				fs_tally_add(&losses, &entry->tally);
	fs_loss_note_update(spool->dir, &spool->noted, &losses);
}

static void discard(struct fs_spool *spool, struct fs_spool_entry *entry, bool delivered)
{
	if (!delivered)
		fs_tally_add(&spool->dropped, &entry->tally);
	count_tally(delivered ? &sent : &lost, &entry->tally);
	release_content(spool, entry);
	note_losses(spool);
	unlinkat(spool->dir, entry->name, 0);
	forget(spool, entry);
}

/* A batch that only reports losses must survive the pressure that caused them. */
static void enforce_bounds(struct fs_spool *spool, const struct fs_spool_entry *spared)
{
	for (enum kind kind = PROFILE; kind < KIND_COUNT; kind++) {
		for (struct fs_spool_entry *entry = TAILQ_FIRST(&spool->queues[kind]), *next; entry;
		     entry = next) {
			next = TAILQ_NEXT(entry, link);
			bool over_limit = spool->usage.bytes > spool->limit + (spared ? spared->bytes : 0);
			if (!over_limit && spool->unsaved_bytes <= IN_MEMORY_MAX)
				return;
			if (entry->borrowed || entry->is_later || entry == spared ||
			    (!over_limit && !entry->unsaved.size))
				continue;
			fs_log(FS_LOG_WARNING, "spool_full",
			       "dropped %s; fix: bring the aggregator back, or raise --spool-limit",
			       entry->name);
			discard(spool, entry, false);
		}
	}
}

/* Crashes first, as there may be room for only some. */
static struct fs_error *save_unsaved(struct fs_spool *spool)
{
	for (int kind = CRASH; kind >= PROFILE && spool->unsaved_bytes; kind--) {
		for (struct fs_spool_entry *entry = TAILQ_FIRST(&spool->queues[kind]); entry;
		     entry = TAILQ_NEXT(entry, link)) {
			if (!entry->unsaved.size || entry->borrowed)
				continue;
			FS_TRY(fs_file_replace(spool->dir, entry->name, entry->unsaved.data,
					       entry->unsaved.size, kind != PROFILE));
			release_content(spool, entry);
		}
	}
	return NULL;
}

static struct fs_error *keep(struct fs_spool *spool, const Fs__Batch *batch, bool *ret_kept)
{
	FS_AUTO(buffer) struct fs_buffer content = { 0 };
	FS_TRY(fs_spool_file_encode(batch, &content));
	enum kind kind = batch->n_crashes ? CRASH : PROFILE;
	char name[FS_SPOOL_NAME_MAX];
	fs_spool_file_name(name, batch, false);
	struct fs_spool_entry *entry = new_entry(name, kind, content.size);
	FS_NEED(entry);
	entry->tally = fs_tally_of(batch);
	struct fs_error *error = fs_file_replace(spool->dir, name, content.data, content.size, kind == CRASH);
	if (error) {
		entry->unsaved = content;
		content = (struct fs_buffer){ 0 };
	}

	FS_LOCK(&spool->mutex);
	*ret_kept = true;
	add(spool, entry);
	enforce_bounds(spool, batch->n_crashes || batch->n_profiles || batch->n_throws ? NULL : entry);
	error = error ?: save_unsaved(spool);
	note_losses(spool);
	return error ? fs_error_remedy(error, DISK_REMEDY) : NULL;
}

struct fs_error *fs_spool_put(struct fs_spool *spool, const Fs__Batch *batch)
{
	bool kept = false;
	struct fs_error *error = keep(spool, batch, &kept);
	if (!kept) {
		struct fs_tally tally = fs_tally_of(batch);
		fs_spool_count_dropped(spool, &tally);
	}
	return error;
}

void fs_spool_count_dropped(struct fs_spool *spool, const struct fs_tally *tally)
{
	FS_LOCK(&spool->mutex);
	fs_tally_add(&spool->dropped, tally);
	count_tally(&lost, tally);
	note_losses(spool);
}

struct fs_tally fs_spool_take_dropped(struct fs_spool *spool)
{
	FS_LOCK(&spool->mutex);
	struct fs_tally dropped = spool->dropped;
	spool->dropped = (struct fs_tally){ 0 };
	return dropped;
}

struct fs_spool_entry *fs_spool_borrow(struct fs_spool *spool, bool crashes_only)
{
	FS_LOCK(&spool->mutex);
	struct fs_spool_entry *entry = NULL;
	for (enum kind kind = CRASH; kind > PROFILE && !entry; kind--) {
		entry = TAILQ_FIRST(&spool->queues[kind]);
		while (entry && (entry->borrowed || entry->set_aside))
			entry = TAILQ_NEXT(entry, link);
	}
	if (!entry && !crashes_only) {
		entry = TAILQ_LAST(&spool->queues[PROFILE], queue);
		while (entry && (entry->borrowed || entry->set_aside))
			entry = TAILQ_PREV(entry, queue, link);
	}
	if (entry)
		entry->borrowed = true;
	return entry;
}

bool fs_spool_entry_has_crashes(const struct fs_spool_entry *entry)
{
	return entry->kind != PROFILE;
}

struct fs_error *fs_spool_read(struct fs_spool *spool, const struct fs_spool_entry *entry,
			       struct fs_arena *arena, Fs__Batch **ret)
{
	FS_AUTO(buffer) struct fs_buffer saved = { 0 };
	const struct fs_buffer *content = entry->unsaved.size ? &entry->unsaved : &saved;
	struct fs_error *error =
		content == &saved ? fs_file_read(spool->dir, entry->name, FS_SPOOL_FILE_MAX, &saved) : NULL;
	error = error ?: fs_spool_file_decode(arena, content->data, content->size, ret);
	return error ? fs_error_wrap(error, "read spooled batch %s", entry->name) : NULL;
}

void fs_spool_settle(struct fs_spool *spool, struct fs_spool_entry *entry, enum fs_spool_outcome outcome)
{
	FS_LOCK(&spool->mutex);
	entry->borrowed = false;
	entry->set_aside = outcome == FS_SPOOL_SET_ASIDE;
	spool->usage.set_aside += entry->set_aside;
	if (outcome == FS_SPOOL_DELIVERED || outcome == FS_SPOOL_DAMAGED)
		discard(spool, entry, outcome == FS_SPOOL_DELIVERED);
}

void fs_spool_reconsider(struct fs_spool *spool)
{
	FS_LOCK(&spool->mutex);
	for (enum kind kind = PROFILE; kind < KIND_COUNT && spool->usage.set_aside; kind++)
		for (struct fs_spool_entry *entry = TAILQ_FIRST(&spool->queues[kind]); entry;
		     entry = TAILQ_NEXT(entry, link))
			entry->set_aside = false;
	spool->usage.set_aside = 0;
}

void fs_spool_set_limit(struct fs_spool *spool, uint64_t limit)
{
	FS_LOCK(&spool->mutex);
	spool->limit = limit;
	gauge(spool);
}

struct fs_spool_usage fs_spool_usage(struct fs_spool *spool)
{
	FS_LOCK(&spool->mutex);
	struct fs_spool_usage usage = spool->usage;
	for (const struct fs_spool_entry *entry = TAILQ_FIRST(&spool->queues[CRASH]);
	     entry && !usage.has_crashes; entry = TAILQ_NEXT(entry, link))
		usage.has_crashes = !entry->set_aside;
	return usage;
}

/* Of several the last stays, and the next update has it say their sum. */
static void take_note(struct fs_spool *spool, const struct fs_tally *losses)
{
	fs_loss_note_update(spool->dir, &spool->noted, &(struct fs_tally){ 0 });
	spool->noted = *losses;
	fs_tally_add(&spool->dropped, losses);
}

static struct fs_error *take_in(struct fs_spool *spool, const char *name)
{
	struct fs_tally losses;
	if (fs_loss_note_read(name, &losses)) {
		take_note(spool, &losses);
		return NULL;
	}
	/* Its writer died. If it was finished, it is a batch like any other; if not, reading it will tell. */
	bool interrupted = fs_ends_with(name, FS_FILE_TEMPORARY_SUFFIX);
	enum kind kind = PROFILE;
	while (kind < KIND_COUNT && !strstr(name, suffixes[kind]))
		kind++;
	if (kind == KIND_COUNT || (!interrupted && !fs_ends_with(name, suffixes[kind])))
		return NULL;
	FS_AUTO(fd) int fd = openat(spool->dir, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return fs_error_os(errno, "open spooled batch %s", name);
	struct fs_spool_entry *entry = new_entry(name, kind, (uint64_t)status.st_size);
	FS_NEED(entry);
	uint8_t header[FS_SPOOL_HEADER_SIZE];
	ssize_t size = pread(fd, header, sizeof header, 0);
	FS_AUTO(error)
	struct fs_error *error = fs_spool_file_tally(header, (size_t)FS_MAX(size, 0), &entry->tally);
	entry->is_later = error && error->code == FS_UNSUPPORTED;
	entry->bytes = entry->is_later ? 0 : entry->bytes;
	if (error) /* the deaths of an unfinished file are still in the ledger of storms */
		entry->tally = (struct fs_tally){ .batches = 1, .crashes = kind == CRASH && !interrupted };
	if (kind == REPEAT) /* its death is in another batch too */
		entry->tally.crashes = 0;
	add(spool, entry);
	return NULL;
}

static struct fs_error *move_in(struct fs_spool *spool, int dir, const char *name)
{
	if (renameat(dir, name, spool->dir, name) < 0)
		return fs_error_os(errno, "move %s onto the spool", name);
	FS_LOCK(&spool->mutex);
	FS_TRY(take_in(spool, name));
	enforce_bounds(spool, NULL);
	return NULL;
}

static int is_whole_crash(const struct dirent *entry)
{
	return fs_ends_with(entry->d_name, FS_CRASH_SUFFIX);
}

size_t fs_spool_adopt(struct fs_spool *spool, int dir)
{
	FS_AUTO(free) struct dirent **names = NULL;
	int count = scandirat(dir, ".", &names, is_whole_crash, alphasort);
	size_t moved = 0;
	for (int i = 0; i < count; i++) {
		moved += !fs_log_failure(FS_LOG_WARNING, "spool_file_skipped",
					 move_in(spool, dir, names[i]->d_name));
		free(names[i]);
	}
	return moved;
}

struct fs_error *fs_spool_open(const char *path, uint64_t limit, struct fs_spool **ret)
{
	FS_AUTO(spool) struct fs_spool *spool = calloc(1, sizeof *spool);
	FS_NEED(spool);
	spool->dir = -1;
	spool->limit = limit;
	pthread_mutex_init(&spool->mutex, NULL);
	for (enum kind kind = PROFILE; kind < KIND_COUNT; kind++)
		TAILQ_INIT(&spool->queues[kind]);
	count_tally(&sent, &(struct fs_tally){ 0 });
	count_tally(&lost, &(struct fs_tally){ 0 });
	FS_TRY(fs_dir_open(path, &spool->dir));

	FS_AUTO(free) struct dirent **names = NULL;
	int count = scandir(path, &names, NULL, alphasort);
	if (count < 0)
		return fs_error_os(errno, "list %s", path);
	for (int i = 0; i < count; i++) {
		fs_log_failure(FS_LOG_WARNING, "spool_file_skipped", take_in(spool, names[i]->d_name));
		free(names[i]);
	}
	*ret = fs_take(spool);
	return NULL;
}

void fs_spool_close(struct fs_spool *spool)
{
	if (!spool)
		return;
	struct fs_error *error = save_unsaved(spool);
	note_losses(spool);
	if (error)
		fs_log_failure(
			FS_LOG_ERROR, "spool_lost",
			fs_error_wrap(error, "%" PRIu64 " bytes of batches are lost", spool->unsaved_bytes));
	for (enum kind kind = PROFILE; kind < KIND_COUNT; kind++)
		for (struct fs_spool_entry *entry = TAILQ_FIRST(&spool->queues[kind]), *next; entry;
		     entry = next) {
			next = TAILQ_NEXT(entry, link);
			forget(spool, entry);
		}
	fs_cleanup_fd(&spool->dir);
	free(spool);
}
