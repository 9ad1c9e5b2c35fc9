/* What the page and the picture of a flame graph share. */
#pragma once

#include "cli/export/export.h"

/* Its hue in degrees, the same in every graph; negative for the grey of marks. */
int fs_flame_hue(const char *runtime);
/* From 0 to 1, by the name, so that neighbours differ and a function keeps its colour between graphs. */
double fs_flame_shade(const char *name);
/* Appends text for an HTML or XML element or attribute, with controls spelled out. */
void fs_flame_put_markup(struct fs_buffer *out, const char *text);

/* The files of the page, which the build turns into these. */
extern const unsigned char fs_flame_page_css[], fs_flame_page_html[], fs_flame_page_js[];
