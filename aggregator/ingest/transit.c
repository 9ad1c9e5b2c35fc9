#include "aggregator/ingest/transit.h"

#include "common/base/clock.h"
#include "common/base/hash.h"

/* No caller waits this long: a clock has jumped, as when a virtual machine was paused. */
#define DELAY_MAX FS_MINUTE

enum {
	HOSTS_MAX = 1 << 18,
	DRIFT_DIVISOR = 2000 /* two clocks may part by 500 millionths */
};

/* The quickest request so far, by both boot clocks. */
struct quickest {
	int64_t sent, arrived;
};

int64_t fs_transit_delay(struct fs_transit *transit, const Fs__Clocks *sender, int64_t arrival)
{
	FS_LOCK(&transit->mutex);
	if (fs_map_count(&transit->by_boot_id) > HOSTS_MAX)
		fs_map_fini(&transit->by_boot_id);
	struct fs_hash boot = fs_hash_bytes(sender->boot_id, strlen(sender->boot_id));
	bool added = false;
	struct quickest *quickest =
		fs_map_put(&transit->by_boot_id, &boot, sizeof boot, sizeof *quickest, &added);
	if (!quickest || !*sender->boot_id)
		return 0;
	int64_t passed = arrival - quickest->arrived, delay = 0;
	if (!added &&
	    !__builtin_sub_overflow(passed - passed / DRIFT_DIVISOR, sender->boot_ns - quickest->sent,
				    &delay) &&
	    delay > 0 && delay < DELAY_MAX)
		return delay;
	*quickest = (struct quickest){ sender->boot_ns, arrival };
	return 0;
}

void fs_transit_fini(struct fs_transit *transit)
{
	fs_map_fini(&transit->by_boot_id);
}
