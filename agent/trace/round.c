#include "agent/trace/round.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "agent/capture/registers_x86_64.h"
#include "agent/trace/visit.h"
#include "common/base/file.h"
#include "common/base/watchdog.h"

/* Of stacks in one answer. Past it, each thread still gets the least. */
#define BUDGET (512 * FS_MIB)
#define STRANGER_BUDGET (64 * FS_MIB)
#define STACK_LEAST (16 * FS_KIB)
/* Stays in memory, so that an ordinary copy meets no page fault. */
#define WARM_BYTES (256 * FS_KIB)
/* For a stack that was not in the mappings, as they were read before the stop. */
#define NEW_STACK_MAX (8 * FS_MIB)
/* A chain gets a link for so many bytes of stack, within these bounds. */
#define LINK_WEIGHT (FS_CHAIN_WORDS_MAX * sizeof(uint64_t))
#define LINKS_LEAST ((size_t)512)
#define LINKS_MOST ((size_t)100000)
/* The plan is the client's, and all other tracees wait while it is followed. */
#define CHAIN_READS_MAX ((size_t)1 << 18)
#define TURN_TIME FS_MILLISECOND
#define RETRY_INTERVAL (2 * FS_MILLISECOND)
#define ROUND_TIMEOUT (5 * FS_SECOND)

struct fs_round {
	struct fs_visitor visitor; /* comes first */
	struct fs_visit_request request;
	struct fs_service_answer answer;
	size_t begun, ended, budget;
	int64_t deadline;
	bool answered;
	int file, memory;
	struct fs_buffer maps;
	fs_proc_mappings mappings;
	fs_chain_words chain; /* of the thread whose stack is in the scratch */
};

/* One copy at a time lies here, from the stop until it is in its round's file. */
static uint8_t *scratch;
static size_t scratch_size;

/* Only the pages that are used cost memory, but a limit on address space may allow fewer. */
static bool prepare_scratch(void)
{
	for (size_t size = BUDGET; !scratch && size >= WARM_BYTES; size /= 2) {
		void *area = mmap(NULL, size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (area == MAP_FAILED)
			continue;
		madvise(area, size, MADV_NOHUGEPAGE);
		scratch = memset(area, 0, WARM_BYTES);
		scratch_size = size;
	}
	return scratch;
}

static size_t read_memory(const struct fs_round *round, pid_t tid, uint64_t address, void *out, size_t size)
{
	struct iovec here = { out, size },
		     there = { (void *)(uintptr_t)address, size }; /* NOLINT(performance-no-int-to-ptr) */
	ssize_t count = size ? process_vm_readv(tid, &here, 1, &there, 1, 0) : 0;
	if (count < 0 && errno != EFAULT) /* a container may forbid the faster call */
		count = pread(round->memory, out, size, (off_t)address);
	return (size_t)FS_MAX(count, 0);
}

static void find_spans(const struct fs_round *round, struct fs_visit_record *record)
{
	uint64_t sp = fs_held_sp(&record->registers);
	if (fs_proc_writable_mapping(round->mappings.items, round->mappings.count, sp))
		fs_stack_spans(&round->mappings, &record->registers, record->tid == round->visitor.pid,
			       round->memory, record->spans);
	else
		record->spans[0] = (struct fs_span){ sp, sp + NEW_STACK_MAX };
}

struct chain_reader {
	int memory;
	size_t *reads;
};

static bool read_for_chain(const void *context, uint64_t address, void *out, size_t size)
{
	const struct chain_reader *reader = context;
	return ++*reader->reads <= CHAIN_READS_MAX && fs_read_at(reader->memory, out, size, address);
}

static void follow_plan(struct fs_round *round, struct fs_visit_record *record)
{
	size_t room = FS_MIN(round->request.stack_max, round->budget) / LINK_WEIGHT;
	size_t links_max = FS_MIN(FS_MAX(room, LINKS_LEAST), LINKS_MOST), reads = 0;
	struct chain_reader reader = { round->memory, &reads };
	if (fs_chain_plan_is_sound(&round->request.plan) &&
	    !fs_failed(fs_chain_follow(
		    &round->request.plan, &(struct fs_memory){ .read = read_for_chain, .context = &reader },
		    fs_held_thread_pointer(&record->registers), links_max, &round->chain)) &&
	    reads <= CHAIN_READS_MAX)
		record->chain_words = round->chain.count;
}

static void copy(struct fs_visitor *visitor, struct fs_visit_record *record)
{
	struct fs_round *round = (struct fs_round *)visitor;
	size_t limit = FS_MIN(round->request.stack_max, FS_MAX(round->budget, STACK_LEAST)), used = 0;
	limit = FS_MIN(limit, scratch_size);
	find_spans(round, record);
	for (struct fs_span *span = record->spans; span < record->spans + FS_STACK_SPANS; span++) {
		size_t size = read_memory(round, record->tid, span->start, scratch + used,
					  FS_MIN(span->end - span->start, limit - used));
		span->end = span->start + size;
		used += size;
	}
	follow_plan(round, record);
	round->budget -= FS_MIN(round->budget, used + record->chain_words * sizeof(uint64_t));
}

static void done(struct fs_visitor *visitor, const struct fs_visit_record *record)
{
	struct fs_round *round = (struct fs_round *)visitor;
	size_t size = 0;
	for (size_t i = 0; i < FS_STACK_SPANS; i++)
		size += record->spans[i].end - record->spans[i].start;
	fs_watchdog_feed();
	if (fs_failed(fs_write_all(round->file, record, sizeof *record)
			      ?: fs_write_all(round->file, scratch, size) ?: fs_write_all(round->file, round->chain.items, record->chain_words * sizeof(uint64_t))))
		round->answer.error = ENOMEM;
	if (size > WARM_BYTES)
		madvise(scratch + WARM_BYTES, size - WARM_BYTES, MADV_DONTNEED);
	round->ended++;
}

void fs_round_end(struct fs_client *client)
{
	struct fs_round *round = fs_take(client->round);
	if (!round)
		return;
	fs_visits_abandon(&round->visitor);
	/* The memory counts as ours for as long as anybody holds the file. */
	if (round->file >= 0 && ftruncate(round->file, 0) < 0)
		client->broken = true;
	fs_cleanup_fd(&round->file);
	fs_cleanup_fd(&round->memory);
	fs_buffer_fini(&round->maps);
	fs_array_fini(&round->mappings);
	fs_array_fini(&round->chain);
	free(round);
}

/* 0 or an errno. */
static int prepare(struct fs_round *round, pid_t reader)
{
	char path[FS_PROC_PATH_MAX];
	round->memory = open(fs_proc_path(path, reader, "mem"), O_RDONLY | O_CLOEXEC);
	if (round->memory < 0 && errno != ENOENT && errno != ESRCH)
		return errno;
	round->file = memfd_create("fleetstack-visits", MFD_CLOEXEC);
	if (round->file < 0 || !prepare_scratch())
		return errno;
	if (!round->request.whole || fs_failed(fs_proc_read(reader, "maps", &round->maps)))
		return 0;
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)round->maps.data; fs_proc_next_mapping(&rest, &mapping);)
		if (mapping.writable && !fs_array_push(&round->mappings, mapping))
			return ENOMEM;
	return 0;
}

void fs_round_start(struct fs_client *client, const struct fs_service_request *request)
{
	struct fs_service_answer answer = { .verb = request->verb };
	if (client->round && !client->round->answered)
		answer.error = EBUSY;
	else if (request->visit.count > FS_VISITS_MAX)
		answer.error = EINVAL;
	else
		fs_round_end(client);
	if (!answer.error && !(client->round = malloc(sizeof *client->round)))
		answer.error = ENOMEM;
	if (answer.error) {
		fs_client_answer(client, answer, NULL);
		return;
	}
	*client->round = (struct fs_round){
		.visitor = { request->pid, copy, done },
		.request = request->visit,
		.answer = answer,
		.budget = client->user == 0 || client->user == geteuid() ? BUDGET : STRANGER_BUDGET,
		.deadline = fs_clock_boot() + ROUND_TIMEOUT,
		.file = -1,
	};
	client->round->answer.error = prepare(client->round, request->reader);
}

/* False if the thread cannot be had just now. */
static bool begin_next(struct fs_round *round)
{
	struct fs_visit_record missed = { .tid = round->request.tids[round->begun],
					  .outcome = FS_VISIT_LATE };
	int error = fs_clock_boot() < round->deadline
			    ? fs_visit_begin(&round->visitor, missed.tid, &round->answer.other_tracer)
			    : ETIMEDOUT;
	if (error == EAGAIN)
		return false;
	round->begun++;
	missed.outcome = error == ESRCH ? FS_VISIT_GONE : FS_VISIT_LATE;
	if (error == ESRCH || error == ETIMEDOUT)
		done(&round->visitor, &missed);
	else if (error)
		round->answer.error = error;
	return true;
}

static void answer(struct fs_client *client)
{
	struct fs_round *round = client->round;
	fs_visits_abandon(&round->visitor);
	round->answered = true;
	if (!round->answer.error && !fs_client_is_entitled(client))
		round->answer.error = ESTALE;
	fs_client_answer(client, round->answer,
			 &(struct fs_descriptors){ { round->file }, !round->answer.error });
}

int64_t fs_round_turn(struct fs_client *client)
{
	struct fs_round *round = client->round;
	if (!round || round->answered)
		return FS_NEVER;
	int64_t now = fs_clock_boot();
	while (!round->answer.error && round->begun < round->request.count && begin_next(round))
		if (fs_clock_boot() - now > TURN_TIME)
			return now;
	fs_visits_expire(&round->visitor);
	if (!round->answer.error && round->ended < round->request.count)
		return now + RETRY_INTERVAL;
	answer(client);
	return FS_NEVER;
}
