#include "aggregator/policy/routing.h"

#include <fnmatch.h>

#include "aggregator/policy/alerts.h"
#include "common/base/text.h"

const char *fs_alert_outcome_name(enum fs_alert_outcome outcome)
{
	static const char *const names[] = {
		[FS_ALERT_PENDING] = "pending",	      [FS_ALERT_DELIVERED] = "delivered",
		[FS_ALERT_ABANDONED] = "abandoned",   [FS_ALERT_HELD_BY_FLOOD] = "held",
		[FS_ALERT_HELD_BY_BASELINE] = "held", [FS_ALERT_DIGESTED] = "digested",
		[FS_ALERT_WITHDRAWN] = "withdrawn",
	};
	return (size_t)outcome < FS_COUNT(names) ? names[outcome] : "unknown";
}

bool fs_service_fits(const char *glob, const char *service)
{
	return fs_equal(glob, service) || fnmatch(glob, service, 0) == 0;
}

bool fs_route_takes(const struct fs_route *route, const char *service)
{
	for (size_t i = 0; i < route->services.count; i++)
		if (fs_service_fits(route->services.items[i], service))
			return true;
	return !route->services.count;
}

const char *fs_route_choose_service(const struct fs_route *route, const Fs__Silence *silence)
{
	if (!route->services.count)
		return silence->n_services == 1 ? silence->services[0] : "";
	for (size_t i = 0; i < silence->n_services; i++)
		if (fs_route_takes(route, silence->services[i]))
			return silence->services[i];
	return NULL;
}

bool fs_route_may_adopt(const struct fs_alerting *alerting, const struct fs_strings *served,
			const struct fs_route *route, const char *channel, const char *service)
{
	for (size_t i = 0; i < alerting->route_count; i++)
		if (fs_equal(alerting->routes[i].channel, channel))
			return false;
	for (size_t i = 0; i < served->count; i++)
		if (fs_equal(served->items[i], channel))
			return false;
	return strncmp(route->channel, channel, strcspn(channel, "-") + 1) == 0 &&
	       fs_route_takes(route, service);
}

enum fs_alert_outcome fs_alert_admit(const struct fs_alert_rules *rules, const Fs__Alert *alert,
				     const struct fs_channel_load *load, int64_t *ret_due)
{
	*ret_due = 0;
	if ((fs_equal(alert->type, FS_ALERT_NEW) || alert->exception) &&
	    load->baseline_end > alert->time_ns) {
		*ret_due = load->baseline_end;
		return FS_ALERT_HELD_BY_BASELINE;
	}
	if (load->sent_alone < rules->burst)
		return FS_ALERT_PENDING;
	*ret_due = load->digest_due ?: alert->time_ns + rules->digest_delay;
	return FS_ALERT_HELD_BY_FLOOD;
}
