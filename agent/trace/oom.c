#include "agent/trace/oom.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/packet.h"
#include "common/base/text.h"

/* The kernel counts a kill, sends the signal, and only then logs it. */
#define LOG_DELAY_MAX (200 * FS_MILLISECOND)

static uint64_t count_kills(const char *path)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	const char *line = fs_failed(fs_file_read(AT_FDCWD, path, FS_MIB, &text))
				   ? NULL
				   : strstr(fs_buffer_text(&text), "\noom_kill ");
	return line ? strtoull(line + strlen("\noom_kill "), NULL, 10) : 0;
}

static uint64_t count_host_kills(void)
{
	return count_kills("/proc/vmstat");
}

void fs_oom_witness_init(struct fs_oom_witness *witness)
{
	uint64_t kills = count_host_kills();
	*witness = (struct fs_oom_witness){ .log = fs_kernel_log_open(),
					    .kills_explained = kills,
					    .kills_a_tick_ago = kills };
}

void fs_oom_witness_fini(struct fs_oom_witness *witness)
{
	fs_cleanup_fd(&witness->log);
}

static void read_log(struct fs_oom_witness *witness)
{
	for (struct fs_oom_kill kill; fs_kernel_log_next_kill(witness->log, &kill);
	     witness->kills_explained++) {
		witness->recent[witness->next_recent++ % FS_RECENT_KILLS] = kill;
		witness->last_tick = fs_clock_boot();
	}
}

void fs_oom_witness_tick(struct fs_oom_witness *witness)
{
	int64_t now = fs_clock_boot();
	if (now - witness->last_tick < (witness->log < 0 ? FS_SECOND : 10 * FS_SECOND))
		return;
	witness->last_tick = now;
	if (witness->log >= 0) {
		memset(witness->recent, 0, sizeof witness->recent);
		read_log(witness);
		return;
	}
	witness->kills_explained = FS_MAX(witness->kills_explained, witness->kills_a_tick_ago);
	witness->kills_a_tick_ago = count_host_kills();
}

static bool is_logged(struct fs_oom_witness *witness, pid_t pid, struct fs_oom_kill *ret)
{
	uint64_t kills = count_host_kills();
	int64_t deadline = fs_clock_boot() + LOG_DELAY_MAX;
	do
		read_log(witness);
	while (witness->kills_explained < kills && fs_clock_boot() < deadline &&
	       fs_packet_await(witness->log, deadline));
	witness->kills_explained = FS_MAX(witness->kills_explained, kills);
	for (size_t i = 0; i < FS_RECENT_KILLS; i++) {
		if (witness->recent[i].pid == pid) {
			*ret = witness->recent[i];
			witness->recent[i].pid = 0;
			return true;
		}
	}
	return false;
}

static bool cgroup_has_had_kills(pid_t pid)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (fs_failed(fs_proc_read(fs_proc_live_thread(pid), "cgroup", &text)))
		return false;
	for (char *rest = (char *)text.data, *line; (line = fs_text_next_line(&rest));) {
		char path[PATH_MAX] = "";
		if (fs_starts_with(line, "0::/"))
			snprintf(path, sizeof path, "/sys/fs/cgroup%s/memory.events", strchr(line, '/'));
		else if (strstr(line, ":memory:/"))
			snprintf(path, sizeof path, "/sys/fs/cgroup/memory%s/memory.oom_control",
				 strchr(line, '/'));
		if (*path && count_kills(path))
			return true;
	}
	return false;
}

bool fs_oom_witness_saw(struct fs_oom_witness *witness, pid_t pid, struct fs_oom_kill *ret)
{
	if (witness->log >= 0)
		return is_logged(witness, pid, ret);
	/* As in a container: each kill that the host has just counted explains one death in a cgroup that had
	 * one. */
	if (count_host_kills() <= witness->kills_explained || !cgroup_has_had_kills(pid))
		return false;
	witness->kills_explained++;
	*ret = (struct fs_oom_kill){ .pid = pid };
	return true;
}
