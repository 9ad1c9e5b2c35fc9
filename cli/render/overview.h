/* What needs attention, on one screen. Each item has the command that goes deeper. */
#pragma once

#include "cli/render/page.h"

struct fs_overview {
	const Fs__CrashesReply *crashes;
	const Fs__HostsReply *hosts;
	/* Each of these is NULL if it could not be had; `missing` then says why. */
	const Fs__GroupsReply *services;
	const Fs__DiffReply *changes;
	const Fs__OutliersReply *outliers;
	const Fs__MemoryReply *memory;
	const char *missing;

	const char *options; /* the user's filters, as they go after a command */
	size_t limit;	     /* items of each kind; 0 for all */
	bool fits_screen;    /* fewer, if need be */
	bool json;
};

FS_MUST_CHECK struct fs_error *fs_overview_render(struct fs_page *page, const struct fs_overview *overview);
