/* The aggregator's flags and config keys. */
#pragma once

#include "aggregator/access/certificates.h"
#include "aggregator/alert/notifier.h"
#include "aggregator/intake/intake.h"
#include "aggregator/quotas.h"
#include "aggregator/signature/rules.h"
#include "common/manual/manual.h"

#define FS_AGGREGATOR_NAME "fleetstack-aggregator"
#define FS_AUDIT_COMMAND "audit"

struct fs_aggregator_settings {
	struct fs_strings listen;
	const char *data_dir, *metrics_listen, *config;
	struct fs_certificate_settings tls;
	const char *backup;  /* its destination, if that is the command */
	const char *migrate; /* its source, likewise */
	struct fs_store_settings store;
	struct fs_retention retention;
	struct fs_skip_rules skip;
	struct fs_alert_settings alerts;
	struct fs_intake_settings symbols;
	struct fs_quota_settings quotas;
	bool prints_audit; /* that is the command */
	bool allow_plain_tcp, check_config, help, version;
};

/* Reads the arguments and the config file into zeroed settings, whose values live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_aggregator_settings_load(struct fs_aggregator_settings *settings,
							   struct fs_arena *arena, int argc, char **argv);
extern const struct fs_manual fs_aggregator_manual;
