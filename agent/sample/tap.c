#include "agent/sample/tap.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "common/base/map.h"

enum {
	LISTING_ROUNDS_MAX = 4
};

static bool try_counting_lost(void)
{
	struct perf_event_attr attributes = fs_perf_attributes(CLOCK_BOOTTIME);
	attributes.config = PERF_COUNT_SW_DUMMY;
	attributes.disabled = attributes.exclude_kernel = 1;
	attributes.read_format = PERF_FORMAT_LOST;
	FS_AUTO(fd) int fd = -1;
	return !fs_failed(fs_perf_open(&attributes, 0, -1, 0, &fd));
}

bool fs_tap_kernel_counts_lost(void)
{
	static int counts_lost = -1;
	counts_lost = counts_lost < 0 ? try_counting_lost() : counts_lost;
	return counts_lost;
}

static struct perf_event_attr attributes_for(struct fs_tap *tap, const struct fs_rings *rings,
					     const struct fs_tap_target *target)
{
	tap->counts_lost = fs_tap_kernel_counts_lost();
	tap->needs_pieces = rings->program_copies && !target->copies_stack;
	struct perf_event_attr attributes = fs_perf_attributes(rings->clock);
	attributes.read_format = tap->counts_lost ? PERF_FORMAT_LOST : 0;
	attributes.sample_type = FS_SAMPLE_FIELDS;
	attributes.sample_regs_user = FS_PERF_REGISTER_MASK;
	attributes.sample_stack_user = tap->needs_pieces ? sizeof(uint64_t) : rings->stack_size;
	attributes.sample_id_all = attributes.exclude_callchain_user = 1;
	attributes.exclude_callchain_kernel = !target->with_kernel_stack;
	attributes.inherit = target->kind == FS_TAP_PROCESS || target->kind == FS_TAP_BREAKPOINT;
	if (target->kind == FS_TAP_BREAKPOINT) {
		attributes.type = PERF_TYPE_BREAKPOINT;
		attributes.bp_type = HW_BREAKPOINT_X;
		attributes.bp_addr = target->address;
		attributes.bp_len = sizeof(long);
		attributes.sample_period = attributes.remove_on_exec = tap->user_only = 1;
		return attributes;
	}
	attributes.config = PERF_COUNT_SW_CPU_CLOCK;
	attributes.sample_period = (uint64_t)target->period;
	attributes.disabled = attributes.enable_on_exec = target->from_exec;
	attributes.exclude_idle = target->kind == FS_TAP_HOST;
	attributes.task = attributes.comm = attributes.comm_exec = 1;
	attributes.mmap = attributes.mmap2 = 1; /* mmap2 alone gives no records */
	return attributes;
}

static struct fs_error *open_event(struct fs_tap *tap, struct perf_event_attr *attributes, int target,
				   const struct fs_ring *ring, unsigned long flags)
{
	FS_AUTO(fd) int fd = -1;
	attributes->exclude_kernel = tap->user_only;
	struct fs_error *error = fs_perf_open(attributes, target, ring->cpu, flags, &fd);
	if (error && error->code == FS_DENIED && !tap->user_only && !tap->events.count) {
		fs_error_free(error);
		attributes->exclude_kernel = tap->user_only = true;
		error = fs_perf_open(attributes, target, ring->cpu, flags, &fd);
	}
	FS_TRY(error);
	struct fs_tap_event event = { .fd = fd };
	/* Without it the samples still come, and count as late or lost. */
	if (tap->program)
		ioctl(fd, PERF_EVENT_IOC_SET_BPF, *tap->program);
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 || ioctl(fd, PERF_EVENT_IOC_ID, &event.id) < 0)
		return fs_error_os(errno, "connect a perf event to its ring");
	FS_NEED(fs_array_push(&tap->events, event));
	fs_take_fd(&fd);
	return NULL;
}

/* An inherited event can write to a ring only if it is bound to a CPU. */
static struct fs_error *open_thread(struct fs_tap *tap, const struct fs_rings *rings,
				    struct perf_event_attr *attributes, pid_t tid)
{
	FS_ARRAY_EACH(ring, &rings->all) {
		struct fs_error *error = open_event(tap, attributes, tid, ring, 0);
		if (error && error->code != FS_GONE)
			return error;
		fs_error_free(error);
	}
	return NULL;
}

/* Inheritance reaches only later threads, and one may start before its parent's turn comes. */
static struct fs_error *open_threads(struct fs_tap *tap, const struct fs_rings *rings,
				     struct perf_event_attr *attributes, pid_t pid)
{
	FS_AUTO(map) struct fs_map opened = { 0 };
	FS_AUTO(array) fs_pids threads = { 0 };
	bool found = true;
	for (int round = 0; found && round < LISTING_ROUNDS_MAX; round++) {
		found = false;
		FS_TRY(fs_proc_list(pid, &threads));
		FS_ARRAY_EACH(tid, &threads) {
			bool added = false;
			FS_NEED(fs_map_put(&opened, tid, sizeof *tid, 0, &added));
			if (added)
				FS_TRY(open_thread(tap, rings, attributes, *tid));
			found |= added;
		}
	}
	return tap->events.count ? NULL : fs_error_new(FS_GONE, "it has ended");
}

static struct fs_error *open_cpus(struct fs_tap *tap, const struct fs_rings *rings,
				  struct perf_event_attr *attributes, int target, unsigned long flags)
{
	FS_AUTO(error) struct fs_error *last = NULL;
	FS_ARRAY_EACH(ring, &rings->all) {
		fs_error_free(last);
		last = open_event(tap, attributes, target, ring, flags);
	}
	/* Only an offline CPU may refuse. */
	if (tap->events.count >= (size_t)sysconf(_SC_NPROCESSORS_ONLN))
		return NULL;
	return fs_take(last) ?: fs_error_new(FS_OS, "some CPUs refused the events");
}

struct fs_error *fs_tap_open(struct fs_tap *tap, const struct fs_rings *rings,
			     const struct fs_tap_target *target)
{
	struct perf_event_attr attributes = attributes_for(tap, rings, target);
	tap->program = rings->program;
	tap->inherited = attributes.inherit;
	bool is_cgroup = target->kind == FS_TAP_CGROUP;
	struct fs_error *error = attributes.inherit
					 ? open_threads(tap, rings, &attributes, target->id)
					 : open_cpus(tap, rings, &attributes, is_cgroup ? target->id : -1,
						     is_cgroup ? PERF_FLAG_PID_CGROUP : 0);
	if (!error)
		return NULL;
	fs_tap_close(tap);
	if (target->kind == FS_TAP_BREAKPOINT)
		return fs_error_remedy(fs_error_wrap(error, "set a breakpoint in process %d", target->id),
				       "it takes Linux 5.13, and a hardware breakpoint that no debugger or "
				       "other agent uses");
	return attributes.inherit ? fs_error_wrap(error, "sample process %d", target->id) : error;
}

bool fs_tap_set_period(const struct fs_tap *tap, int64_t period)
{
	/* What a kernel or a filter refuses, it refuses for the first. */
	FS_ARRAY_EACH(event, &tap->events)
		if (tap->inherited || ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &period) < 0)
			return false;
	return true;
}

struct fs_tap_totals fs_tap_read(const struct fs_tap *tap)
{
	struct fs_tap_totals sum = { 0 };
	FS_ARRAY_EACH(event, &tap->events) {
		struct fs_tap_totals one = { 0 };
		if (read(event->fd, &one, sizeof one) > 0) {
			sum.cpu_time += one.cpu_time;
			sum.lost += one.lost;
		}
	}
	return sum;
}

void fs_tap_close(struct fs_tap *tap)
{
	FS_ARRAY_EACH(event, &tap->events)
		close(event->fd);
	fs_array_fini(&tap->events);
	tap->user_only = false;
}
