#include "agent/inspect/ending.h"

#include <arpa/inet.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "common/base/clock.h"
#include "common/base/packet.h"
#include "common/base/procfs.h"

/* The event follows the moment at which the process counts as ended. */
#define EVENT_DELAY_MAX (200 * FS_MILLISECOND)
#define HOST_PID_NAMESPACE 0xEFFFFFFCU
#define EVENT_OFFSET (NLMSG_HDRLEN + sizeof(struct cn_msg))
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, field))

/* The start of struct pidfd_info, of Linux 6.15. */
struct exit_info {
	uint64_t mask, cgroup;
	uint32_t ids[11];
	int32_t status;
};
#define GET_INFO _IOWR(0xFF, 11, struct exit_info)
#define INFO_EXIT 8

static bool subscribe(int events, enum proc_cn_mcast_op operation)
{
	uint8_t message[EVENT_OFFSET + sizeof operation];
	memcpy(message, &(struct nlmsghdr){ .nlmsg_len = sizeof message, .nlmsg_type = NLMSG_DONE },
	       NLMSG_HDRLEN);
	memcpy(message + NLMSG_HDRLEN,
	       &(struct cn_msg){ .id = { CN_IDX_PROC, CN_VAL_PROC }, .len = sizeof operation },
	       sizeof(struct cn_msg));
	memcpy(message + EVENT_OFFSET, &operation, sizeof operation);
	return send(events, message, sizeof message, 0) > 0;
}

int fs_ending_listen(pid_t pid)
{
	struct utsname system;
	struct stat namespace;
	/* The events have the host's PIDs. */
	if (uname(&system) < 0 || strverscmp(system.release, "6.15") >= 0 ||
	    stat("/proc/self/ns/pid", &namespace) < 0 || namespace.st_ino != HOST_PID_NAMESPACE)
		return -1;
	/* The exit of its first thread, and any other with a status. Loads are big-endian. */
	struct sock_filter steps[] = {
		LOAD(what),
		BPF_JUMP(BPF_JMP | BPF_JEQ, htonl(PROC_EVENT_EXIT), 0, 7),
		LOAD(event_data.exit.process_tgid),
		BPF_JUMP(BPF_JMP | BPF_JEQ, htonl((uint32_t)pid), 0, 5),
		LOAD(event_data.exit.process_pid),
		BPF_JUMP(BPF_JMP | BPF_JEQ, htonl((uint32_t)pid), 2, 0),
		LOAD(event_data.exit.exit_code),
		BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 1, 0),
		BPF_STMT(BPF_RET, UINT32_MAX),
		BPF_STMT(BPF_RET, 0),
	};
	struct sock_fprog filter = { FS_COUNT(steps), steps };
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC };
	FS_AUTO(fd)
	int events = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_CONNECTOR);
	bool listens = events >= 0 &&
		       setsockopt(events, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0 &&
		       bind(events, (struct sockaddr *)&address, sizeof address) == 0 &&
		       subscribe(events, PROC_CN_MCAST_LISTEN);
	return listens ? fs_take_fd(&events) : -1;
}

void fs_ending_close(int *events)
{
	if (*events >= 0)
		subscribe(*events, PROC_CN_MCAST_IGNORE);
	fs_cleanup_fd(events);
}

/* A first thread that left early had a status of 0, and the last to go has the process's. */
static int read_events(int events)
{
	int status = -1;
	uint8_t message[EVENT_OFFSET + sizeof(struct proc_event)] = { 0 };
	for (int64_t deadline = fs_clock_boot() + EVENT_DELAY_MAX;
	     status <= 0 && fs_packet_await(events, deadline);) {
		struct proc_event event;
		if (recv(events, message, sizeof message, 0) <= 0)
			continue;
		memcpy(&event, message + EVENT_OFFSET, sizeof event);
		status = (int)event.event_data.exit.exit_code;
	}
	return status;
}

int fs_ending_status(int proc, int pidfd, int events)
{
	struct fs_proc_stat stat;
	struct exit_info info = { .mask = INFO_EXIT };
	bool is_zombie = !fs_failed(fs_proc_stat_at(proc, "stat", &stat));
	if (is_zombie && (stat.exit_status || stat.threads))
		return stat.exit_status;
	if (ioctl(pidfd, GET_INFO, &info) == 0 && (info.mask & INFO_EXIT))
		return info.status;
	return events < 0 ? -1 : read_events(events);
}
