#include "agent/sample/chains.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "agent/sample/bpf/copier.h"
#include "agent/sample/bpf/kernel.h"
#include "agent/sample/bpf/programs.h"
#include "agent/sample/tap.h"
#include "common/base/clock.h"
#include "common/base/hash.h"

/* The kernel's constant. */
#define FIRST_PID_NAMESPACE 0xEFFFFFFC

enum {
	PROCESSES_MAX = 4096,
	FOLLOWERS_MAX = 64,
	WINDOWS_MAX = 1024,
};

struct fs_chains {
	struct fs_chain_maps maps;
	struct fs_stack_copier copier;
	int dispatcher;
	FS_ARRAY(int) outputs;
	bool share_pids;
	int32_t thread_pointer_at; /* 0 until it is needed */
	FS_ARRAY(uint64_t) shapes; /* the key of each follower's plan, without its anchor */
};

void fs_chains_close(struct fs_chains *chains)
{
	if (!chains)
		return;
	FS_ARRAY_EACH(fd, &chains->outputs)
		close(*fd);
	int *others[] = { &chains->dispatcher,	  &chains->maps.processes, &chains->maps.followers,
			  &chains->maps.outputs,  &chains->maps.scratch,   &chains->copier.pieces,
			  &chains->copier.windows };
	for (size_t i = 0; i < FS_COUNT(others); i++)
		fs_cleanup_fd(others[i]);
	fs_array_fini(&chains->outputs);
	fs_array_fini(&chains->shapes);
	free(chains);
}

/* It counts nothing by itself: it is only the way by which the program writes to that CPU's ring. */
static struct fs_error *open_output(struct fs_chains *chains, clockid_t clock, struct fs_ring *ring)
{
	struct perf_event_attr attributes = fs_perf_attributes(clock);
	attributes.config = PERF_COUNT_SW_BPF_OUTPUT;
	attributes.sample_type = FS_CHAIN_FIELDS;
	attributes.sample_period = attributes.sample_id_all = 1;
	FS_AUTO(fd) int fd = -1;
	FS_TRY(fs_perf_open(&attributes, -1, ring->cpu, 0, &fd));
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_ID, &ring->chain_event) < 0)
		return fs_error_os(errno, "connect a BPF program to its ring");
	FS_TRY(fs_bpf_map_put(chains->maps.outputs, (uint32_t)ring->cpu, &fd));
	FS_NEED(fs_array_push(&chains->outputs, fd));
	fs_take_fd(&fd);
	return NULL;
}

static struct fs_error *start(struct fs_chains *chains, struct fs_rings *rings)
{
	struct fs_chain_maps *maps = &chains->maps;
	FS_TRY(fs_bpf_map_new(BPF_MAP_TYPE_HASH, sizeof(struct fs_chain_order), PROCESSES_MAX,
			      &maps->processes));
	FS_TRY(fs_bpf_map_new(BPF_MAP_TYPE_PROG_ARRAY, sizeof(int), FOLLOWERS_MAX, &maps->followers));
	FS_TRY(fs_bpf_map_new(BPF_MAP_TYPE_PERF_EVENT_ARRAY, sizeof(int), rings->all.count, &maps->outputs));
	FS_AUTO(error) struct fs_error *refusal = NULL; /* an offline CPU's is no failure */
	FS_ARRAY_EACH(ring, &rings->all) {
		struct fs_error *error = open_output(chains, rings->clock, ring);
		refusal = refusal ?: fs_take(error);
		fs_error_free(error);
	}
	if (refusal && !chains->outputs.count)
		return fs_take(refusal);
	struct stat namespace;
	chains->share_pids =
		stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == FIRST_PID_NAMESPACE;
	return fs_bpf_load_dispatcher(maps, NULL, !chains->share_pids, &chains->dispatcher);
}

struct fs_error *fs_chains_open(struct fs_rings *rings, struct fs_chains **ret)
{
	struct fs_chains *chains = malloc(sizeof *chains);
	FS_NEED(chains);
	*chains = (struct fs_chains){ .maps = { -1, -1, -1, -1 },
				      .copier = { .pieces = -1, .windows = -1 },
				      .dispatcher = -1 };
	struct fs_error *error = start(chains, rings);
	if (error) {
		fs_chains_close(chains);
		return error;
	}
	rings->program = &chains->dispatcher;
	*ret = chains;
	return NULL;
}

/* No sample would have a stack, if its event refused the program. */
static struct fs_error *try_out(int program)
{
	struct perf_event_attr attributes = fs_perf_attributes(CLOCK_BOOTTIME);
	attributes.config = PERF_COUNT_SW_CPU_CLOCK;
	attributes.sample_period = FS_SECOND;
	attributes.disabled = attributes.exclude_kernel = 1;
	FS_AUTO(fd) int event = -1;
	FS_TRY(fs_perf_open(&attributes, 0, -1, 0, &event));
	return ioctl(event, PERF_EVENT_IOC_SET_BPF, program) < 0
		       ? fs_error_os(errno, "give a perf event a BPF program")
		       : NULL;
}

struct fs_error *fs_chains_copy_stacks(struct fs_chains *chains, struct fs_rings *rings, uint32_t most)
{
	/* An older one counts lost records only for a whole ring, so pieces would count as samples. */
	if (!fs_tap_kernel_counts_lost())
		return fs_error_new(FS_UNSUPPORTED, "the kernel is older than Linux 6.0");
	struct fs_stack_copier *copier = &chains->copier;
	FS_TRY(fs_bpf_locate_thread_pointer(&chains->thread_pointer_at));
	copier->thread_pointer_at = chains->thread_pointer_at;
	/* The rings may be smaller than was asked. Pieces that fill one would leave their sample no room. */
	most = (uint32_t)FS_MIN(most, rings->all.items[0].size / 4);
	copier->usual = FS_MIN(rings->stack_size, most);
	copier->most = most;
	FS_TRY(fs_bpf_map_new(BPF_MAP_TYPE_ARRAY, FS_PIECE_ROOM, rings->all.count, &copier->pieces));
	FS_TRY(fs_bpf_map_new(BPF_MAP_TYPE_HASH, sizeof(uint64_t), WINDOWS_MAX, &copier->windows));
	FS_AUTO(fd) int dispatcher = -1;
	FS_TRY(fs_bpf_load_dispatcher(&chains->maps, copier, !chains->share_pids, &dispatcher));
	FS_TRY(try_out(dispatcher));
	close(chains->dispatcher);
	chains->dispatcher = fs_take_fd(&dispatcher);
	rings->program_copies = true;
	return NULL;
}

struct fs_error *fs_chains_set_window(const struct fs_chains *chains, pid_t kernel_pid, uint32_t bytes)
{
	uint64_t window = FS_MIN(bytes, chains->copier.most);
	if (bytes)
		return fs_bpf_map_put(chains->copier.windows, (uint32_t)kernel_pid, &window);
	fs_bpf_map_forget(chains->copier.windows, (uint32_t)kernel_pid);
	return NULL;
}

uint64_t fs_chains_key(const struct fs_chain_plan *plan)
{
	struct fs_hash hash = fs_hash_bytes(plan, sizeof *plan);
	return fs_hash_short(&hash) | 1;
}

bool fs_chains_share_pids(const struct fs_chains *chains)
{
	return chains->share_pids;
}

/* Processes of one build share a program. */
static struct fs_error *find_follower(struct fs_chains *chains, struct fs_chain_plan plan, uint64_t *ret)
{
	plan.anchor = 0;
	uint64_t shape = fs_chains_key(&plan);
	for (*ret = 0; *ret < chains->shapes.count; ++*ret)
		if (chains->shapes.items[*ret] == shape)
			return NULL;
	if (*ret == FOLLOWERS_MAX)
		return fs_error_new(FS_LIMIT, "more than %d versions of runtimes are in use", FOLLOWERS_MAX);
	if (!chains->thread_pointer_at)
		FS_TRY(fs_bpf_locate_thread_pointer(&chains->thread_pointer_at));
	if (chains->maps.scratch < 0)
		FS_TRY(fs_bpf_map_new(BPF_MAP_TYPE_PERCPU_ARRAY, FS_CHAIN_RECORD_MAX, 1,
				      &chains->maps.scratch));
	FS_AUTO(fd) int follower = -1;
	FS_TRY(fs_bpf_load_follower(&chains->maps, &plan, chains->thread_pointer_at, &follower));
	FS_TRY(fs_bpf_map_put(chains->maps.followers, (uint32_t)*ret, &follower));
	FS_NEED(fs_array_push(&chains->shapes, shape));
	return NULL;
}

struct fs_error *fs_chains_follow(struct fs_chains *chains, pid_t kernel_pid,
				  const struct fs_chain_plan *plan)
{
	struct fs_chain_order order = { fs_chains_key(plan), plan->anchor, 0 };
	FS_TRY(find_follower(chains, *plan, &order.follower));
	return fs_bpf_map_put(chains->maps.processes, (uint32_t)kernel_pid, &order);
}

void fs_chains_forget(const struct fs_chains *chains, pid_t kernel_pid)
{
	fs_bpf_map_forget(chains->maps.processes, (uint32_t)kernel_pid);
}
