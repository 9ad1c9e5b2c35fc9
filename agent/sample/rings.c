#include "agent/sample/rings.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "common/base/clock.h"

#define PAGE (4 * FS_KIB)
#define RECORD_MAX (64 * FS_KIB)
#define CACHE_LINE 64
#define PREFETCH_BYTES (FS_KIB + FS_KIB / 2)
/* Rings count as our resident memory. */
#define RING_MIN (512 * FS_KIB)
#define RING_MAX (8 * FS_MIB)
#define ALL_RINGS_MAX (16 * FS_MIB)

struct perf_event_attr fs_perf_attributes(clockid_t clock)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = PERF_TYPE_SOFTWARE,
		.exclude_hv = 1,
		.use_clockid = 1,
		.clockid = clock,
	};
}

struct fs_error *fs_perf_open(struct perf_event_attr *attributes, int target, int cpu, unsigned long flags,
			      int *ret_fd)
{
	*ret_fd =
		(int)syscall(SYS_perf_event_open, attributes, target, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
	if (*ret_fd >= 0)
		return NULL;
	int number = errno;
	struct fs_error *error = fs_error_os(number, "perf_event_open");
	if (number == EMFILE)
		return fs_error_remedy(
			error, "raise the agent's limit on open files, or select the process with --cgroup");
	if (error->code == FS_DENIED || error->code == FS_UNSUPPORTED)
		return fs_error_remedy(
			error, "run the agent as root, outside any seccomp filter that forbids this call");
	return error;
}

size_t fs_rings_size_for(unsigned hz, uint32_t stack_size, uint32_t deepest)
{
	size_t size = RING_MIN;
	while (size < FS_MAX((size_t)hz * stack_size / 5, 4 * (size_t)deepest) && size < RING_MAX)
		size *= 2;
	return size;
}

/* The ring belongs to an event that never fires, so it outlives every watched process. */
static struct fs_error *open_ring(struct fs_rings *rings, int cpu, size_t size)
{
	struct perf_event_attr attributes = fs_perf_attributes(rings->clock);
	attributes.config = PERF_COUNT_SW_DUMMY;
	attributes.disabled = attributes.exclude_kernel = attributes.watermark = 1;
	attributes.wakeup_watermark = (uint32_t)(size / 3);
	FS_AUTO(fd) int fd = -1;
	FS_NEED(fs_array_reserve(&rings->all, rings->all.count + 1));
	FS_TRY(fs_perf_open(&attributes, 0, cpu, 0, &fd));
	uint8_t *memory = mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return fs_error_remedy(
			fs_error_new(FS_LIMIT, "map a perf ring of %zu bytes: %s", size, strerror(errno)),
			"run the agent as root, or raise its limit on locked memory");
	rings->all.items[rings->all.count++] = (struct fs_ring){ .cpu = cpu,
								 .fd = fs_take_fd(&fd),
								 .control = (void *)memory,
								 .data = memory + PAGE,
								 .size = size };
	return NULL;
}

static struct fs_error *open_all(struct fs_rings *rings, size_t cpus, size_t size)
{
	FS_NEED(rings->scratch = malloc(RECORD_MAX));
	/* An offline CPU gets a ring too: a task's events on it start to fire if it comes back. */
	for (size_t cpu = 0; cpu < cpus; cpu++)
		FS_TRY(open_ring(rings, (int)cpu, size));
	return NULL;
}

struct fs_error *fs_rings_open(struct fs_rings *rings, size_t size, uint32_t stack_size, clockid_t clock)
{
	size_t cpus = (size_t)sysconf(_SC_NPROCESSORS_CONF);
	while (size > RING_MIN && size * cpus > ALL_RINGS_MAX)
		size /= 2;
	for (;; size /= 2) {
		*rings = (struct fs_rings){ .stack_size = stack_size, .clock = clock };
		struct fs_error *error = open_all(rings, cpus, size);
		if (!error)
			return NULL;
		fs_rings_close(rings);
		if (error->code != FS_LIMIT || size <= 2 * RECORD_MAX)
			return error;
		fs_error_free(error);
	}
}

void fs_rings_close(struct fs_rings *rings)
{
	FS_ARRAY_EACH(ring, &rings->all) {
		munmap(ring->control, PAGE + ring->size);
		close(ring->fd);
	}
	fs_array_fini(&rings->all);
	free(fs_take(rings->scratch));
	fs_buffer_fini(&rings->stack);
}

/* Records are made of aligned words, so a word never straddles the end of the ring. */
static void read_word(const struct fs_ring *ring, uint64_t position, void *out)
{
	memcpy(out, ring->data + (position & (ring->size - 1)), sizeof(uint64_t));
}

static struct perf_event_header header_at(const struct fs_ring *ring, uint64_t position)
{
	struct perf_event_header header;
	read_word(ring, position, &header);
	header.size = FS_MAX(header.size, (uint16_t)sizeof header);
	return header;
}

static bool is_programs(const struct fs_ring *ring, uint64_t position, const struct perf_event_header *header)
{
	uint64_t event = 0;
	if (header->type == PERF_RECORD_SAMPLE)
		read_word(ring, position + fs_record_time_offset(header) + sizeof(uint64_t), &event);
	return event && event == ring->chain_event;
}

static void look_ahead(const struct fs_rings *rings, struct fs_ring *ring)
{
	ring->next_time = FS_NEVER;
	for (ring->next = ring->tail; ring->next < ring->head;) {
		struct perf_event_header header = header_at(ring, ring->next);
		if (!is_programs(ring, ring->next, &header)) {
			read_word(ring, ring->next + fs_record_time_offset(&header), &ring->next_time);
			ring->next_time += rings->clock_lag;
			return;
		}
		ring->next += header.size;
	}
}

/*
 * A ring is cold, and each step of a walk needs the one before. So later records load while this one is
 * walked: the next sample, and the stack that follows it, which is its own or else the next one's.
 */
static void prefetch_from(const struct fs_rings *rings, const struct fs_ring *ring, uint64_t next,
			  size_t size)
{
	if (next < ring->head && rings->program_copies)
		next += header_at(ring, next).size;
	if (next >= ring->head)
		return;
	for (size_t at = 0; at < PREFETCH_BYTES; at += CACHE_LINE)
		__builtin_prefetch(ring->data + ((next + at) & (ring->size - 1)));
	__asm__ volatile(""); /* or the compiler finds that this function does nothing */
	/* A sample has the size of its stack in its last word. */
	__builtin_prefetch(ring->data + ((next + size - sizeof(uint64_t)) & (ring->size - 1)));
}

/* In place, but for the one record at a time that wraps round. */
static const uint8_t *view(const struct fs_rings *rings, const struct fs_ring *ring, uint64_t position,
			   size_t size)
{
	size_t offset = position & (ring->size - 1), before_end = ring->size - offset;
	if (size <= before_end)
		return ring->data + offset;
	memcpy(rings->scratch, ring->data + offset, before_end);
	memcpy(rings->scratch + before_end, ring->data, size - before_end);
	return rings->scratch;
}

static void add_piece(struct fs_rings *rings, const struct fs_sampled_chain *chain, struct fs_record *record)
{
	const struct fs_stack_piece *piece = (const void *)(chain->words - 1);
	struct fs_region *stack = &record->sample.stack;
	size_t room = (chain->count + 1) * sizeof *chain->words;
	if (room < sizeof *piece || piece->size > room - sizeof *piece)
		return;
	if (piece->address == stack->address) {
		*stack = (struct fs_region){ piece->address, piece->bytes, piece->size };
		record->sample.has_pieces = true;
		fs_buffer_truncate(&rings->stack, 0);
	} else if (record->sample.has_pieces && piece->address == stack->address + stack->size) {
		if (!rings->stack.size)
			fs_buffer_append(&rings->stack, stack->data, stack->size);
		fs_buffer_append(&rings->stack, piece->bytes, piece->size);
		if (rings->stack.failed) {
			fs_buffer_fini(&rings->stack);
			record->sample.has_pieces = false;
			stack->size = 0;
			return;
		}
		*stack = (struct fs_region){ stack->address, rings->stack.data, rings->stack.size };
	}
	record->sample.fills_window = stack->address + stack->size == piece->window_end;
}

/* They count only for the very next record: if their sample was lost, the news of that comes first. */
static void add_programs_records(struct fs_rings *rings, const struct fs_ring *ring, struct fs_record *record)
{
	for (uint64_t at = ring->tail; at < ring->next;) {
		size_t size = header_at(ring, at).size;
		struct fs_sampled_chain chain = fs_record_decode_chain(view(rings, ring, at, size), size);
		at += size;
		if (chain.tid != record->tid)
			continue;
		if (chain.key != FS_STACK_PIECE_KEY) {
			record->sample.chain = chain;
		} else if (record->sample.has_registers) {
			record->sample.chain.kernel_pid = chain.kernel_pid;
			add_piece(rings, &chain, record);
		}
	}
}

/* The kernel tells of a loss only with its next record in this ring, which may never come. */
static void note_if_full(const struct fs_rings *rings, struct fs_ring *ring)
{
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	if (!ring->full_at && ring->size - (head - ring->tail) < rings->stack_size + FS_KIB)
		ring->full_at = head;
}

static void take_record(struct fs_rings *rings, size_t set, struct fs_ring *ring, fs_record_fn *handle,
			void *context)
{
	size_t size = header_at(ring, ring->next).size, number = (size_t)(ring - rings->all.items);
	prefetch_from(rings, ring, ring->next + size, size);
	struct fs_record record;
	fs_record_decode(view(rings, ring, ring->next, size), size, &record);
	record.time = ring->next_time;
	if (record.kind == FS_RECORD_SAMPLE) {
		add_programs_records(rings, ring, &record);
		record.sample.follows_loss = ring->has_lost;
	}
	ring->has_lost = record.kind == FS_RECORD_LOST;
	if (record.kind != FS_RECORD_OTHER)
		handle(context, &record, set, number);

	note_if_full(rings, ring);
	ring->tail = ring->next + size;
	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
	look_ahead(rings, ring);
	if (ring->full_at &&
	    (ring->tail >= ring->full_at || (ring->next >= ring->full_at && ring->next_time == FS_NEVER))) {
		ring->full_at = 0;
		handle(context, &(struct fs_record){ .kind = FS_RECORD_RING_FULL }, set, number);
	}
}

int64_t fs_rings_drain(struct fs_rings *sets, size_t count, fs_record_fn *handle, void *context)
{
	/* The clock first: whatever caused a record older than this is in some ring by the time we look. */
	int64_t until = fs_clock_boot();
	for (size_t set = 0; set < count; set++) {
		if (sets[set].clock == CLOCK_MONOTONIC)
			sets[set].clock_lag = fs_clock_suspended();
		FS_ARRAY_EACH(ring, &sets[set].all) {
			ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
			look_ahead(&sets[set], ring);
		}
	}
	for (;;) {
		struct fs_ring *oldest = NULL;
		size_t its_set = 0;
		for (size_t set = 0; set < count; set++) {
			FS_ARRAY_EACH(ring, &sets[set].all) {
				if (ring->next_time < (oldest ? oldest->next_time : until)) {
					oldest = ring;
					its_set = set;
				}
			}
		}
		if (!oldest)
			return until;
		take_record(&sets[its_set], its_set, oldest, handle, context);
	}
}
