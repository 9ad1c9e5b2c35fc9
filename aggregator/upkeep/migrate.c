#include "aggregator/upkeep/migrate.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "aggregator/sharing/import.h"
#include "aggregator/store/cluster/migration.h"
#include "common/base/file.h"

#define REPORT_INTERVAL FS_SECOND

static void report(void *context, const char *what, uint64_t done, uint64_t total)
{
	int64_t *next = context, now = fs_clock_boot();
	if (done < total && now < *next)
		return;
	*next = now + REPORT_INTERVAL;
	printf("%s: %" PRIu64 " of %" PRIu64 "\n", what, done, total);
	fflush(stdout);
}

struct fs_error *fs_migrate(const char *from, const struct fs_store_settings *cluster)
{
	if (access(from, R_OK | X_OK) < 0)
		return fs_error_remedy(fs_error_os(errno, "open %s", from),
				       "name an aggregator's data directory, as its user or as root");
	FS_AUTO(fd) int dir = -1;
	struct fs_error *error = fs_dir_claim(from, &dir);
	if (error)
		return fs_error_remedy(error, "stop its aggregator first; agents spool meanwhile");
	bool was_done = false;
	error = fs_cluster_migrate(cluster,
				   &(struct fs_migration){ from, fs_sharing_import, report, &(int64_t){ 0 } },
				   &was_done);
	if (error && (error->code == FS_UNAVAILABLE || error->code == FS_TIMEOUT))
		return fs_error_wrap(
			error, "the migration has stopped, and goes on from there when it is run again");
	FS_TRY(error);
	printf(was_done ? "The cluster has %s already.\n"
			: "Copied %s into the cluster. Start its aggregators.\n",
	       from);
	return NULL;
}
