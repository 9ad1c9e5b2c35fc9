/* Finished paths in each format. Every writer appends to `out`. */
#pragma once

#include "cli/export/paths.h"
#include "cli/render/page.h"

/* What a file says about itself. The texts need no escaping beforehand, and none is NULL. */
struct fs_caption {
	const char *title; /* what the filters chose */
	const char *
		sides[FS_PATH_SIDES]; /* the range and its coverage; the base's is "" unless it is compared */
	int64_t since, until;
};

/* folded.c: a line for each path. The counts add up to the samples, and stand in the ratio of the CPU times.
 */
void fs_folded_write(const struct fs_paths *paths, struct fs_buffer *out);
/* pprof.c: one gzip-compressed perftools.profiles.Profile. */
FS_MUST_CHECK struct fs_error *fs_pprof_write(const struct fs_paths *paths, const struct fs_caption *caption,
					      struct fs_buffer *out);
/* flame_html.c: a page that needs nothing else. It is given paths that start at the root in either view. */
FS_MUST_CHECK struct fs_error *fs_flame_write_html(const struct fs_paths *paths,
						   const struct fs_caption *caption, bool inverted,
						   struct fs_buffer *out);
/* flame_svg.c: a picture without scripts. */
FS_MUST_CHECK struct fs_error *fs_flame_write_svg(const struct fs_paths *paths,
						  const struct fs_caption *caption, bool inverted,
						  struct fs_buffer *out);
