#include "proto/clocks.h"

#include "common/base/file.h"
#include "common/base/text.h"

static char boot_id[37];

static void read_boot_id(void)
{
	FS_AUTO(fd) int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	if (fd < 0 || !fs_read_at(fd, boot_id, sizeof boot_id - 1, 0))
		boot_id[0] = '\0';
}

Fs__Clocks fs_clocks_read(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, read_boot_id);
	Fs__Clocks clocks = FS__CLOCKS__INIT;
	clocks.wall_ns = fs_clock_wall();
	clocks.boot_ns = fs_clock_boot();
	clocks.boot_id = boot_id;
	return clocks;
}

bool fs_clocks_are_valid(const Fs__Clocks *clocks)
{
	return clocks && clocks->wall_ns >= 0 && clocks->boot_ns >= 0;
}

int64_t fs_clocks_translate(const Fs__Clocks *then, const Fs__Clocks *sent, int64_t now)
{
	int64_t age = sent->boot_ns - then->boot_ns;
	/* What happened in an earlier boot is at least as old as this one. */
	if (!*then->boot_id || !fs_equal(then->boot_id, sent->boot_id))
		age = FS_MAX(sent->wall_ns - then->wall_ns, *then->boot_id ? sent->boot_ns : 0);
	return now - FS_MIN(FS_MAX(age, 0), now);
}
