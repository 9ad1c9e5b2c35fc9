#include "agent/trace/requests.h"

#include <inttypes.h>
#include <stdio.h>

#include "agent/trace/protocol.h"

socklen_t fs_service_address(pid_t tracer, struct sockaddr_un *ret)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	struct fs_proc_stat stat;
	if (fs_failed(fs_proc_stat(tracer, &stat)) || fs_failed(fs_proc_read(tracer, "status", &status)))
		return 0;
	*ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
	/* Containers may share a network namespace, and each have a tracer with this PID. */
	int size =
		snprintf(ret->sun_path + 1, sizeof ret->sun_path - 1, FS_TRACER_NAME "/%" PRIu64 "/%" PRId64,
			 fs_proc_status_field(&status, "NStgid", 10) ?: (uint64_t)tracer,
			 stat.started / FS_MILLISECOND);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)size);
}
