#include "agent/trace/wire.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include "agent/trace/brake.h"
#include "agent/trace/breakpoint.h"
#include "common/base/clock.h"

#define PAGE (4 * FS_KIB)
#define RING (32 * FS_KIB)
#define SAMPLE_HEADING 512

enum {
	CHEAP_RINGS = 256
};

static size_t ring_count;

bool fs_wire_set(struct fs_wire *wire, pid_t tid, const struct fs_tripwire *place, enum fs_wire_memory memory,
		 uint64_t taken)
{
	struct perf_event_attr attributes =
		fs_breakpoint_attributes(place->address, place->is_variable, RING - SAMPLE_HEADING);
	/* In a ring that is mapped read-only, the newest sample then starts at the head. */
	attributes.write_backward = 1;
	int fd = fs_breakpoint_open(&attributes, tid);
	if (fd < 0)
		return false;
	bool remembers =
		memory == FS_WIRE_REMEMBERS || (memory != FS_WIRE_FORGETS && ring_count < CHEAP_RINGS);
	void *ring = remembers ? mmap(NULL, PAGE + RING, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
	ring_count += ring != MAP_FAILED;
	*wire = (struct fs_wire){ true, fd, fs_brake_choose(fd, 0, taken),
				  .control = ring == MAP_FAILED ? NULL : ring };
	ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	return true;
}

void fs_wire_clear(struct fs_wire *wire)
{
	if (wire->control) {
		munmap((void *)wire->control, PAGE + RING);
		ring_count--;
	}
	if (wire->is_set)
		close(wire->fd);
	*wire = (struct fs_wire){ 0 };
}

bool fs_wire_was_tripped(struct fs_wire *wire)
{
	uint64_t before = wire->passes;
	return wire->is_set && read(wire->fd, &wire->passes, sizeof wire->passes) > 0 &&
	       wire->passes != before;
}

bool fs_wire_last_sample(const struct fs_wire *wire, struct fs_record *ret)
{
	static uint8_t record[RING];
	uint64_t head = wire->control ? __atomic_load_n(&wire->control->data_head, __ATOMIC_ACQUIRE) : 0;
	if (!head)
		return false;
	const uint8_t *data = (const uint8_t *)wire->control + PAGE;
	size_t offset = head % RING;
	memcpy(record, data + offset, RING - offset);
	memcpy(record + RING - offset, data, offset);
	struct perf_event_header header;
	memcpy(&header, record, sizeof header);
	if (header.type != PERF_RECORD_SAMPLE || header.size > RING)
		return false;
	fs_record_decode(record, header.size, ret);
	ret->time += fs_clock_suspended();
	return ret->kind == FS_RECORD_SAMPLE && ret->sample.has_registers;
}
