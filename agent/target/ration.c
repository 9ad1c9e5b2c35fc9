#include "agent/target/ration.h"

#include <sys/resource.h>

#include "common/base/log.h"
#include "common/base/map.h"

#define SYMBOL_BYTES_MAX (192 * FS_MIB)

static const char *const refusals[FS_RESOURCE_COUNT] = {
	[FS_OPEN_FILES] =
		"descriptors, so stacks end in further ones; fix: raise the agent's limit on open files",
	[FS_SYMBOL_BYTES] = "the memory for symbols, so further ones stay unnamed; fix: upload their symbols",
};

static size_t totals[FS_RESOURCE_COUNT];
static struct fs_map by_owner; /* to an fs_ration with the sums */

static size_t whole(enum fs_resource resource)
{
	struct rlimit files = { 0 };
	if (resource == FS_SYMBOL_BYTES)
		return SYMBOL_BYTES_MAX;
	getrlimit(RLIMIT_NOFILE, &files);
	return files.rlim_cur / 4 * 3;
}

static bool has_room(uid_t owner, enum fs_resource resource, size_t more)
{
	const struct fs_ration *sums = fs_map_get(&by_owner, &owner, sizeof owner);
	size_t limit = whole(resource), total = totals[resource] + more;
	size_t own = (sums ? sums->amounts[resource] : 0) + more;
	return total <= limit / 2 || (total <= limit && (owner == 0 || own <= limit / 4));
}

bool fs_ration_claim(struct fs_ration *ration, enum fs_resource resource, size_t amount)
{
	static bool told[FS_RESOURCE_COUNT];
	if (amount <= ration->amounts[resource])
		return true;
	size_t more = amount - ration->amounts[resource];
	if (!has_room(ration->owner, resource, more)) {
		if (!told[resource])
			fs_log(FS_LOG_WARNING, "share_used_up", "the files of user %u have their share of %s",
			       ration->owner, refusals[resource]);
		told[resource] = true;
		return false;
	}
	struct fs_ration *sums =
		fs_map_put(&by_owner, &ration->owner, sizeof ration->owner, sizeof *sums, NULL);
	if (!sums)
		return false;
	sums->amounts[resource] += more;
	totals[resource] += more;
	ration->amounts[resource] = amount;
	return true;
}

void fs_ration_release(struct fs_ration *ration)
{
	struct fs_ration *sums = fs_map_get(&by_owner, &ration->owner, sizeof ration->owner);
	size_t left = 0;
	for (size_t i = 0; sums && i < FS_RESOURCE_COUNT; i++) {
		totals[i] -= ration->amounts[i];
		sums->amounts[i] -= ration->amounts[i];
		ration->amounts[i] = 0;
		left += sums->amounts[i];
	}
	if (sums && !left)
		fs_map_remove(&by_owner, sums);
}
