#include "aggregator/upkeep/keeper.h"

#include <inttypes.h>

#include "aggregator/sharing/journal.h"
#include "aggregator/upkeep/audit_files.h"
#include "common/base/log.h"
#include "proto/clocks.h"

static const struct {
	const char *option, *what;
	int64_t shortest;
} tiers[FS_TIER_COUNT] = {
	[FS_TIER_BATCHES] = { "keep-batches", "profiles by batch", 10 * FS_MINUTE },
	[FS_TIER_MINUTES] = { "keep-minutes", "by 5 minutes", FS_HOUR },
	[FS_TIER_HOURS] = { "keep-hours", "by hour", FS_DAY },
	[FS_TIER_DAYS] = { "keep-profiles", "by day", FS_DAY },
	[FS_TIER_CRASHES] = { "keep-crashes", "deaths and alerts", FS_DAY },
	[FS_TIER_AUDIT] = { "keep-audit", "the audit log", FS_DAY },
};

#define SIZE_MIN FS_MIB

struct fs_error *fs_retention_check(const struct fs_retention *retention)
{
	char shortest[FS_TIME_TEXT_MAX];
	for (size_t tier = 0; tier < FS_TIER_COUNT; tier++)
		if (retention->ages[tier] && retention->ages[tier] < tiers[tier].shortest)
			return fs_error_remedy(
				fs_error_new(FS_USAGE, "--%s must be at least %s", tiers[tier].option,
					     fs_format_duration(tiers[tier].shortest, shortest)),
				"raise it, or give 0 for no limit");
	if (retention->size_max && retention->size_max < SIZE_MIN)
		return fs_error_remedy(fs_error_new(FS_USAGE, "--store-max-size must be at least 1M"),
				       "give it a unit, as in 20G");
	return NULL;
}

/* A resolution lasts no longer than a coarser one. */
static int64_t real_age(const struct fs_retention *retention, size_t tier)
{
	int64_t age = retention->ages[tier] ?: FS_NEVER;
	while (++tier <= FS_TIER_DAYS)
		age = FS_MIN(age, retention->ages[tier] ?: FS_NEVER);
	return age;
}

void fs_retention_announce(const struct fs_retention *retention)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	char length[FS_TIME_TEXT_MAX];
	bool is_bounded = retention->size_max;
	for (size_t tier = 0; tier < FS_TIER_COUNT; tier++) {
		int64_t age = real_age(retention, tier);
		is_bounded |= age != FS_NEVER;
		fs_buffer_printf(&text, "%s for %s%s", tiers[tier].what,
				 age == FS_NEVER ? "ever" : fs_format_duration(age, length),
				 tier < FS_TIER_DAYS ? ", " : "; ");
	}
	if (retention->size_max)
		fs_buffer_printf(&text, "less if the store outgrows %" PRIu64 " MiB",
				 retention->size_max / FS_MIB);
	else
		fs_buffer_puts(&text, "the store may have any size");
	fs_log(FS_LOG_INFO, "keeping", "%s",
	       is_bounded ? fs_buffer_text(&text)
			  : "every profile and crash for ever; give --keep-profiles, --keep-crashes or "
			    "--store-max-size to bound the store");
}

static struct fs_error *expire(struct fs_keeper *keeper, bool *ret_more)
{
	Fs__Clocks now = fs_clocks_read();
	struct fs_expiry expiry = { 0 };
	FS_TRY(keeper->store->ops->expire(keeper->store, keeper->retention, &now, &expiry));
	*ret_more = expiry.more;
	if (expiry.is_stuck)
		fs_log(FS_LOG_WARNING, "store_too_large",
		       "it has %" PRIu64 " MiB, and all that is left is too recent to go; fix: raise "
		       "--store-max-size, or sample less",
		       (expiry.size + FS_MIB - 1) / FS_MIB);
	if (!expiry.audit_horizon || expiry.audit_horizon == keeper->audit_horizon)
		return NULL;
	keeper->audit_horizon = expiry.audit_horizon;
	FS_TRY(fs_audit_files_expire(keeper->dir, now.wall_ns, expiry.audit_horizon));
	return keeper->store->ops->peers ? fs_journal_expire(keeper->store, expiry.audit_horizon) : NULL;
}

bool fs_keeper_step(struct fs_keeper *keeper)
{
	bool rolls_up = false, expires = false;
	if (fs_log_failure(FS_LOG_ERROR, "maintenance_failed",
			   keeper->store->ops->maintain(keeper->store, fs_clock_wall(), &rolls_up)))
		rolls_up = false;
	if (rolls_up)
		return true;
	fs_log_failure(FS_LOG_ERROR, "retention_failed", expire(keeper, &expires));
	return expires;
}
