#include "agent/inspect/checkup/checkup.h"

struct fs_error *fs_inspect_checkup(struct fs_inspection *inspection)
{
	struct fs_checks checks = { .arena = inspection->arena };
	Fs__Checkup checkup = FS__CHECKUP__INIT;
	Fs__InspectEvent event = FS__INSPECT_EVENT__INIT;
	if (inspection->request->target)
		FS_TRY(fs_checkup_process(inspection, &checks, &checkup));
	else
		fs_checkup_host(&checks, inspection->request->checkup->state_dir);
	FS_NEED(!checks.failed);
	checkup.checks = checks.items;
	checkup.n_checks = checks.count;
	event.checkup = &checkup;
	return fs_inspection_emit(inspection, &event);
}
