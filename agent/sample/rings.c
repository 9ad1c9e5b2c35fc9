#include "agent/sample/rings.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "common/base/clock.h"

#define PAGE (4 * FS_KIB)
#define RECORD_MAX (64 * FS_KIB)
#define CACHE_LINE 64
#define PREFETCH_BYTES (2 * FS_KIB)
/* Every sample takes the whole stack size, however shallow its stack. Rings count as our resident memory. */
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

size_t fs_rings_size_for(unsigned hz, uint32_t stack_size)
{
	size_t size = RING_MIN;
	while (size < (size_t)hz * stack_size / 5 && size < RING_MAX)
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
		fs_buffer_fini(&ring->chain);
	}
	fs_array_fini(&rings->all);
	free(fs_take(rings->scratch));
}

/* Records are made of aligned words, so a word never straddles the end of the ring. */
static void read_word(const struct fs_ring *ring, uint64_t position, void *out)
{
	memcpy(out, ring->data + (position & (ring->size - 1)), sizeof(uint64_t));
}

static void look_ahead(const struct fs_rings *rings, struct fs_ring *ring)
{
	ring->next_time = FS_NEVER;
	if (ring->tail >= ring->head)
		return;
	struct perf_event_header header;
	read_word(ring, ring->tail, &header);
	read_word(ring, ring->tail + fs_record_time_offset(&header), &ring->next_time);
	ring->next_time += rings->clock_lag;
}

/* A ring is cold, and each step of a walk needs the one before. So the next record loads while this one is
 * walked. */
static void prefetch_after(const struct fs_ring *ring, const struct perf_event_header *header)
{
	uint64_t next = ring->tail + header->size;
	if (next >= ring->head)
		return;
	for (size_t at = 0; at < PREFETCH_BYTES; at += CACHE_LINE)
		__builtin_prefetch(ring->data + ((next + at) & (ring->size - 1)));
	/* If it is a sample too, the size of its stack is in its last word. */
	__builtin_prefetch(ring->data + ((next + header->size - sizeof(uint64_t)) & (ring->size - 1)));
}

static bool is_chain(const struct fs_ring *ring, const struct perf_event_header *header)
{
	uint64_t event = 0;
	if (header->type == PERF_RECORD_SAMPLE)
		read_word(ring, ring->tail + fs_record_time_offset(header) + sizeof(uint64_t), &event);
	return event && event == ring->chain_event;
}

/* A chain counts only for the very next record: if that sample was lost, the news of that comes first. */
static void decode(struct fs_ring *ring, const struct perf_event_header *header, const uint8_t *data,
		   struct fs_record *ret)
{
	size_t chain_size = ring->chain.failed ? 0 : ring->chain.size;
	ring->chain.size = ring->chain.failed = 0;
	if (is_chain(ring, header)) {
		fs_buffer_append(&ring->chain, data, header->size);
		ret->kind = FS_RECORD_OTHER;
		return;
	}
	fs_record_decode(data, header->size, ret);
	ret->time = ring->next_time;
	if (ret->kind != FS_RECORD_SAMPLE || !chain_size)
		return;
	struct fs_sampled_chain chain = fs_record_decode_chain(ring->chain.data, chain_size);
	if (chain.tid == ret->tid)
		ret->sample.chain = chain;
}

static void take_record(struct fs_rings *rings, size_t set, struct fs_ring *ring, fs_record_fn *handle,
			void *context)
{
	struct perf_event_header header;
	read_word(ring, ring->tail, &header);
	prefetch_after(ring, &header);
	size_t offset = ring->tail & (ring->size - 1), before_end = ring->size - offset;
	const uint8_t *data = ring->data + offset;
	if (header.size > before_end) {
		memcpy(rings->scratch, data, before_end);
		memcpy(rings->scratch + before_end, ring->data, header.size - before_end);
		data = rings->scratch;
	}
	struct fs_record record;
	decode(ring, &header, data, &record);
	if (record.kind != FS_RECORD_OTHER)
		handle(context, &record, set, (size_t)(ring - rings->all.items));

	/* The kernel tells of a loss only with its next record in this ring, which may never come. */
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	if (!ring->full_at && ring->size - (head - ring->tail) < rings->stack_size + FS_KIB)
		ring->full_at = head;
	ring->tail += FS_MAX(header.size, sizeof header);
	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
	if (ring->full_at && ring->tail >= ring->full_at) {
		ring->full_at = 0;
		handle(context, &(struct fs_record){ .kind = FS_RECORD_RING_FULL }, set,
		       (size_t)(ring - rings->all.items));
	}
	look_ahead(rings, ring);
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
