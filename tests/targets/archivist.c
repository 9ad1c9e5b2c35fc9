/* Preloaded into an agent, it keeps each profile that leaves the spool, as a link in the folder that ARCHIVE
 * names. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved
int unlinkat(int dir, const char *name, int flags)
{
	const char *archive = getenv("ARCHIVE");
	char kept[4096];
	if (archive && strstr(name, ".profile")) {
		snprintf(kept, sizeof kept, "%s/%s", archive, name);
		syscall(SYS_linkat, dir, name, AT_FDCWD, kept, 0);
	}
	return (int)syscall(SYS_unlinkat, dir, name, flags);
}
