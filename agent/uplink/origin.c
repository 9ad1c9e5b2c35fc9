#include "agent/uplink/origin.h"

#include <limits.h>

#include "common/base/file.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "proto/clocks.h"
#include "proto/labels.h"
#include "proto/message.h"

struct fs_error *fs_origin_identify(struct fs_origin *origin, struct fs_arena *arena, const char *host_name)
{
	char name[HOST_NAME_MAX + 1] = "";
	gethostname(name, sizeof name - 1);
	FS_AUTO(buffer) struct fs_buffer machine = { 0 };
	bool has_id = !fs_failed(fs_file_read(AT_FDCWD, "/etc/machine-id", FS_NAME_MAX, &machine));
	Fs__Host host = FS__HOST__INIT;
	FS_NEED(host.name = fs_text_clean(arena, host_name ?: (*name ? name : "localhost"), FS_NAME_MAX));
	FS_NEED(host.machine_id =
			fs_text_clean(arena, has_id ? fs_text_trim((char *)machine.data) : "", FS_NAME_MAX));
	origin->host = host;
	if (!origin->sequence)
		fs_random_bytes(origin->run, sizeof origin->run);
	return NULL;
}

void fs_origin_seal(struct fs_origin *origin, Fs__Clocks *clocks, Fs__Batch *batch)
{
	*clocks = fs_clocks_read();
	batch->run = fs_bytes(origin->run, sizeof origin->run);
	batch->sequence = ++origin->sequence;
	batch->host = batch->host ?: &origin->host;
	batch->sealed = batch->sealed ?: clocks;
}
