#include "agent/trace/breakpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "agent/sample/rings.h"
#include "agent/trace/brake.h"

#define PAGE (4 * FS_KIB)
#define SAMPLE_MAX (32 * FS_KIB)
#define SAMPLE_HEADING 512
/* Rings are locked memory. The first threads get room for bursts, and a crowd gets little each. */
#define RING_MAX (1 * FS_MIB)
#define RING_MIN (64 * FS_KIB)
#define ALL_RINGS (32 * FS_MIB)

static size_t ring_bytes;

static size_t next_ring_size(void)
{
	size_t size = RING_MAX;
	while (size > RING_MIN && ring_bytes + 16 * size > ALL_RINGS)
		size /= 2;
	return size;
}

struct perf_event_attr fs_breakpoint_attributes(uint64_t address, bool is_variable, uint32_t stack_size)
{
	struct perf_event_attr attributes = fs_perf_attributes(CLOCK_MONOTONIC);
	attributes.type = PERF_TYPE_BREAKPOINT;
	attributes.bp_type = is_variable ? HW_BREAKPOINT_W : HW_BREAKPOINT_X;
	attributes.bp_addr = address;
	attributes.bp_len = is_variable ? HW_BREAKPOINT_LEN_4 : sizeof(long);
	attributes.sample_period = attributes.wakeup_events = 1;
	attributes.disabled = attributes.exclude_kernel = attributes.remove_on_exec = 1;
	attributes.exclude_callchain_user = attributes.exclude_callchain_kernel = 1;
	attributes.sample_type = FS_SAMPLE_FIELDS;
	attributes.sample_regs_user = FS_PERF_REGISTER_MASK;
	attributes.sample_stack_user = stack_size;
	return attributes;
}

int fs_breakpoint_open(struct perf_event_attr *attributes, pid_t tid)
{
	FS_AUTO(fd)
	int fd = (int)syscall(SYS_perf_event_open, attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 || fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, tid }) < 0
		       ? -1
		       : fs_take_fd(&fd);
}

static int set_with_ring(struct fs_breakpoint *breakpoint, pid_t tid, const struct fs_throw_hook *hook,
			 size_t size)
{
	struct perf_event_attr attributes = fs_breakpoint_attributes(
		hook->address, hook->is_variable, FS_MIN(size / 4, SAMPLE_MAX) - SAMPLE_HEADING);
	FS_AUTO(fd) int fd = fs_breakpoint_open(&attributes, tid);
	if (fd < 0)
		return errno;
	void *ring = mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return ENOMEM;
	ring_bytes += size;
	*breakpoint = (struct fs_breakpoint){ .fd = fs_take_fd(&fd), .control = ring, .ring_size = size };
	return 0;
}

int fs_breakpoint_set(struct fs_breakpoint *breakpoint, pid_t tid, const struct fs_throw_hook *hook,
		      uint64_t taken)
{
	int error = ENOMEM;
	for (size_t size = next_ring_size(); error == ENOMEM && size >= RING_MIN; size /= 2)
		error = set_with_ring(breakpoint, tid, hook, size);
	if (error)
		return error;
	fs_breakpoint_choose_brake(breakpoint, taken);
	ioctl(breakpoint->fd, PERF_EVENT_IOC_ENABLE, 0);
	return 0;
}

uint64_t fs_breakpoint_clear(struct fs_breakpoint *breakpoint)
{
	if (!fs_breakpoint_is_set(breakpoint))
		return 0;
	uint64_t passes = 0;
	if (read(breakpoint->fd, &passes, sizeof passes) < 0)
		passes = 0;
	munmap(fs_take(breakpoint->control), PAGE + breakpoint->ring_size);
	close(breakpoint->fd);
	ring_bytes -= breakpoint->ring_size;
	return passes - FS_MIN(passes, breakpoint->samples);
}

void fs_breakpoint_choose_brake(struct fs_breakpoint *breakpoint, uint64_t taken)
{
	if (fs_breakpoint_is_set(breakpoint))
		breakpoint->brake = fs_brake_choose(breakpoint->fd, breakpoint->brake, taken);
}

bool fs_breakpoint_sent(const struct fs_breakpoint *breakpoint, const siginfo_t *info)
{
	return breakpoint->ring_size && fs_brake_is_of(breakpoint->fd, info);
}

bool fs_breakpoint_has_sample(const struct fs_breakpoint *breakpoint)
{
	const struct perf_event_mmap_page *control = breakpoint->control;
	return control && __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE) != control->data_tail;
}

static void copy_out(const struct fs_breakpoint *breakpoint, void *out, size_t size)
{
	const uint8_t *data = (const uint8_t *)breakpoint->control + PAGE;
	size_t offset = breakpoint->control->data_tail & (breakpoint->ring_size - 1);
	size_t first = FS_MIN(size, breakpoint->ring_size - offset);
	memcpy(out, data + offset, first);
	memcpy((uint8_t *)out + first, data, size - first);
}

static struct perf_event_header next_header(const struct fs_breakpoint *breakpoint)
{
	struct perf_event_header header;
	copy_out(breakpoint, &header, sizeof header);
	header.size = FS_MAX(header.size, sizeof header);
	return header;
}

static void skip_record(struct fs_breakpoint *breakpoint)
{
	struct perf_event_mmap_page *control = breakpoint->control;
	__atomic_store_n(&control->data_tail, control->data_tail + next_header(breakpoint).size,
			 __ATOMIC_RELEASE);
}

bool fs_breakpoint_peek(struct fs_breakpoint *breakpoint, struct fs_record *ret)
{
	static uint8_t record[SAMPLE_MAX];
	for (; fs_breakpoint_has_sample(breakpoint); skip_record(breakpoint)) {
		struct perf_event_header header = next_header(breakpoint);
		if (header.type != PERF_RECORD_SAMPLE || header.size > sizeof record)
			continue;
		copy_out(breakpoint, record, header.size);
		fs_record_decode(record, header.size, ret);
		if (ret->kind == FS_RECORD_SAMPLE && ret->sample.has_registers)
			return true;
	}
	return false;
}

bool fs_breakpoint_has_later_sample(const struct fs_breakpoint *breakpoint)
{
	const struct perf_event_mmap_page *control = breakpoint->control;
	return __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE) !=
	       control->data_tail + next_header(breakpoint).size;
}

void fs_breakpoint_drop(struct fs_breakpoint *breakpoint)
{
	skip_record(breakpoint);
	breakpoint->samples++;
}
