/* What `doctor` has found, as text or JSON. */
#pragma once

#include "cli/render/page.h"
#include "proto/checkup.h"

struct fs_checkup_view {
	bool json, is_of_process;
	const char *server_url;
	const struct fs_checks *server; /* NULL if that was not checked */
	const char *host;
	const Fs__Checkup *subject; /* the process or this host; NULL if no agent is installed */
};

/* Returns the worst health. */
Fs__Health fs_checkup_render(struct fs_page *page, const struct fs_checkup_view *view);
