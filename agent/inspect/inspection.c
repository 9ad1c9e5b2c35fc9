#include "agent/inspect/inspection.h"

#include "common/base/packet.h"
#include "proto/stream.h"

struct fs_error *fs_inspection_emit(const struct fs_inspection *inspection, const Fs__InspectEvent *event)
{
	return fs_stream_send(inspection->socket, &event->base);
}

struct fs_error *fs_inspection_progress(const struct fs_inspection *inspection, uint32_t done, uint32_t total,
					const char *note)
{
	Fs__Progress progress = FS__PROGRESS__INIT;
	Fs__InspectEvent event = FS__INSPECT_EVENT__INIT;
	progress.done = done;
	progress.total = total;
	progress.note = note ?: "";
	event.progress = &progress;
	return fs_inspection_emit(inspection, &event);
}

bool fs_inspection_wait(const struct fs_inspection *inspection, int64_t deadline)
{
	return !fs_packet_await(inspection->socket, deadline);
}
